//! Real directories, stores on the back end under test, and jobs that know what they have written.

use std::collections::BTreeSet;
use std::env;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ebbdb::checkpoint::{CheckpointManifest, CheckpointStore, Checkpointer, Restore, Restored};
use ebbdb::testing::Tuning;
use ebbdb::{Db, DbBuilder, Durability, Family, Result};
use tempfile::TempDir;

use crate::support::{Contents, assert_holds, key, noise, plain, tiny};

/// Where one test keeps everything.
pub struct Site {
    dir: TempDir,
    paths_given: AtomicUsize,
}

pub fn builder() -> DbBuilder {
    Db::builder().durability(Durability::Unlogged).tuning(Tuning { memtable_bytes: 1 << 20, ..tiny() })
}

impl Site {
    pub fn new() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), paths_given: AtomicUsize::new(0) }
    }

    /// One that is not in use.
    pub fn path(&self) -> PathBuf {
        self.dir.path().join(self.paths_given.fetch_add(1, SeqCst).to_string())
    }

    /// An empty store: in the bucket that `make test-s3` names, or else in a directory.
    pub fn store(&self) -> CheckpointStore {
        let Ok(bucket) = env::var("EBBDB_TEST_BUCKET") else { return CheckpointStore::open(self.path()).unwrap() };
        let endpoint = env::var("AWS_ENDPOINT_URL_S3").unwrap_or_default();
        assert!(endpoint.starts_with("https://127.0.0.1:"), "the tests are only for a server on this machine");
        let prefix = self.path().strip_prefix(self.dir.path().parent().unwrap()).unwrap().to_owned();
        CheckpointStore::open(format!("s3://{bucket}/job {}", prefix.display())).unwrap()
    }

    pub fn job(&self) -> Job {
        Job::at(&self.path(), Contents::new())
    }

    /// Restores into a new directory, and checks what it holds.
    #[track_caller]
    pub fn assert_restores(&self, restore: &Restore, expected: &Contents) -> Restored {
        let path = self.path();
        let restored = builder().restore(&path, restore, |_| {}).unwrap();
        Job::at(&path, expected.clone());
        restored
    }
}

/// A database with the one family "data".
pub struct Job {
    pub db: Db,
    pub data: Family,
    pub model: Contents,
}

impl Job {
    /// Opens or creates it, and checks that it holds `model`.
    #[track_caller]
    pub fn at(path: &Path, model: Contents) -> Self {
        Self::of(builder().open_or_create(path).unwrap(), model)
    }

    #[track_caller]
    pub fn of(db: Db, model: Contents) -> Self {
        let data = db.family("data", plain()).unwrap();
        assert_holds(&data, &model);
        Self { db, data, model }
    }

    /// Gives each key a value that no write has had.
    pub fn write(&mut self, numbers: impl IntoIterator<Item = usize>) {
        static WRITES: AtomicUsize = AtomicUsize::new(0);
        for number in numbers {
            let value = noise(WRITES.fetch_add(1, SeqCst), 100);
            self.data.put(key(number), &value).unwrap();
            self.model.insert(key(number), value);
        }
    }

    pub fn delete(&mut self, numbers: Range<usize>) {
        let keys = key(numbers.start)..key(numbers.end);
        self.model.retain(|key, _| !keys.contains(key));
        self.data.delete_range(keys).unwrap();
    }

    pub fn checkpointer(&self, store: &CheckpointStore) -> Checkpointer {
        self.db.checkpointer(store, Default::default()).unwrap()
    }

    /// Takes one checkpoint, as a writer that then leaves.
    pub fn save_to(&self, store: &CheckpointStore) -> CheckpointManifest {
        let checkpointer = self.checkpointer(store);
        let manifest = checkpoint(&checkpointer).unwrap();
        checkpointer.close().unwrap();
        manifest
    }
}

pub fn checkpoint(checkpointer: &Checkpointer) -> Result<CheckpointManifest> {
    checkpointer.begin("")?.wait()
}

/// The ids of the complete checkpoints, and those of the pending ones.
pub fn listed(store: &CheckpointStore) -> (Vec<u64>, Vec<u64>) {
    let listed = store.list().unwrap();
    let ids = |wanted| listed.iter().filter(|listed| listed.is_complete == wanted).map(|listed| listed.id).collect();
    (ids(true), ids(false))
}

pub fn objects(store: &CheckpointStore) -> BTreeSet<String> {
    store.backend().list().unwrap().into_iter().collect()
}

pub fn objects_of(manifest: &CheckpointManifest) -> BTreeSet<String> {
    manifest.files.iter().map(|file| file.location.clone().unwrap().object).collect()
}

pub fn put_object(store: &CheckpointStore, name: &str, bytes: &[u8]) {
    let mut upload = store.backend().create(name).unwrap();
    upload.write(bytes).unwrap();
    upload.finish().unwrap();
}

pub fn get_object(store: &CheckpointStore, name: &str, range: Range<u64>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    store.backend().read(name, range, &mut |piece| {
        bytes.extend_from_slice(piece);
        Ok(())
    })?;
    Ok(bytes)
}

/// Checks that the store holds its checkpoints, intact, and nothing else.
#[track_caller]
pub fn assert_tidy(store: &CheckpointStore) {
    store.verify(None, |_| {}).unwrap();
    let listed = store.list().unwrap();
    let reached: BTreeSet<_> =
        listed.iter().flat_map(|listed| objects_of(&store.manifest(listed.id).unwrap())).collect();
    let (manifests, tables): (BTreeSet<_>, _) = objects(store).into_iter().partition(|name| name.ends_with(".json"));
    assert_eq!((manifests.len(), tables), (listed.len(), reached));
}

pub fn tables_in(dir: &Path) -> BTreeSet<String> {
    let names = ebbdb::env::Env::default().names_in(dir).unwrap();
    names.into_iter().filter(|name| name.ends_with(".sst")).collect()
}
