//! Checkpoints through the public API. The tests under `store` run on a directory, or on S3 under `make test-s3`.
#![allow(clippy::disallowed_methods, reason = "these tests use real files and threads")]

mod fixture;
mod forged;
mod local;
mod store;
#[allow(dead_code, reason = "the engine's tests use the rest")]
#[path = "../engine/support.rs"]
mod support;
