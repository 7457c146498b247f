//! Where databases keep their files.

use std::sync::Arc;

use crate::Error;
use crate::budget::Claim;

/// A file system, and a budget that all the databases which are given it share.
#[derive(Clone)]
pub struct Env {
    pub(crate) native: ebbdb::env::Env,
    pub(crate) claim: Arc<Claim>,
}

impl Env {
    /// The real file system.
    pub fn new() -> Result<Self, Error> {
        Ok(Self { native: ebbdb::env::Env::default(), claim: Arc::default() })
    }

    /// A file system on the heap, which lasts as long as a clone of this or a database in it.
    pub fn mem_env() -> Result<Self, Error> {
        Ok(Self { native: ebbdb::env::Env::in_memory(), claim: Arc::default() })
    }
}
