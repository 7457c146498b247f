//! A back end that lets a test step in before each call to another.

use std::ops::Range;
use std::path::PathBuf;

use ebbdb::checkpoint::{Backend, CheckpointStore, HeadVersion, Upload};
use ebbdb::{Error, ErrorKind, Result};

pub enum Call<'a> {
    Create(&'a str),
    Read(&'a str),
    /// With the condition, which may be changed.
    Swap(&'a mut Option<HeadVersion>),
}

struct Watched<F>(CheckpointStore, F);

/// The same store, where a call fails if `before` does.
pub fn watched(
    store: &CheckpointStore,
    before: impl Fn(Call<'_>) -> Result<()> + Send + Sync + 'static,
) -> CheckpointStore {
    CheckpointStore::on(Watched(store.clone(), before))
}

pub fn outage() -> Result<()> {
    Err(Error::new(ErrorKind::Io, "the store is down"))
}

impl<F: Fn(Call<'_>) -> Result<()> + Send + Sync + 'static> Backend for Watched<F> {
    fn place(&self, name: &str) -> PathBuf {
        self.0.backend().place(name)
    }

    fn create(&self, name: &str) -> Result<Box<dyn Upload + '_>> {
        self.1(Call::Create(name))?;
        self.0.backend().create(name)
    }

    fn read(&self, name: &str, range: Range<u64>, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.1(Call::Read(name))?;
        self.0.backend().read(name, range, sink)
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.0.backend().remove(name)
    }

    fn list(&self) -> Result<Vec<String>> {
        self.0.backend().list()
    }

    fn read_head(&self) -> Result<Option<(Vec<u8>, HeadVersion)>> {
        self.0.backend().read_head()
    }

    fn swap_head(&self, expected: Option<&HeadVersion>, bytes: &[u8]) -> Result<Option<HeadVersion>> {
        let mut expected = expected.cloned();
        self.1(Call::Swap(&mut expected))?;
        self.0.backend().swap_head(expected.as_ref(), bytes)
    }
}
