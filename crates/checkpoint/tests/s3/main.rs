//! The S3 back end against a scripted server on loopback, which fails as a real one cannot be made to.
#![allow(clippy::disallowed_methods, reason = "these tests use real files and sockets")]

mod secrets;
mod server;
mod trouble;

use ebbdb_base::{ErrorKind, Result};

/// Checks that a call failed, and how.
#[track_caller]
fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.map(drop).expect_err("the call fails");
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?} is not {kind:?}: {words}");
}
