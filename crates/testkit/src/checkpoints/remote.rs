//! Where a simulated store is kept: in a directory on a machine of its own, or in a bucket.

use std::collections::BTreeSet;

use ebbdb::checkpoint::CheckpointStore;

use super::bucket::{Bucket, Fate};
use super::require;
use crate::{Crash, Failure, Fault, Survival, Violation, World};

#[derive(Clone)]
pub(super) enum Remote {
    Directory(World, String),
    Bucket(Bucket),
}

impl Remote {
    pub fn store(&self) -> CheckpointStore {
        match self {
            Self::Directory(world, path) => {
                CheckpointStore::in_directory(path, world.env()).expect("the path is sound")
            }
            Self::Bucket(bucket) => CheckpointStore::on(bucket.clone()),
        }
    }

    /// Has `hook` decide the fate of each request or file operation, given whether that changes anything.
    pub fn before_each_call(&self, hook: impl Fn(bool) -> Fate + Send + Sync + 'static) {
        match self {
            Self::Bucket(bucket) => bucket.before_each_request(hook),
            Self::Directory(world, _) => world.fs.before_each_op(move |fs, op| {
                let fault = Fault::at(op.number, Failure::Io);
                match hook(op.kind.mutates()) {
                    Fate::Served => {}
                    Fate::Refused => fs.inject(fault),
                    Fate::Late(_) => fs.inject(fault.short_write()),
                    Fate::Unanswered | Fate::Repeated => fs.inject(fault.after_effect()),
                }
            }),
        }
    }

    /// The store as it would be if all its users crashed now, and with a power cut its machine too.
    pub fn fork(&self, crash: Crash) -> Self {
        match self {
            Self::Directory(world, path) => Self::Directory(world.fork(crash), path.clone()),
            Self::Bucket(bucket) => {
                Self::Bucket(bucket.fork(!matches!(crash, Crash::Process | Crash::PowerCut(Survival::Nothing))))
            }
        }
    }

    /// Checks that it has only what its checkpoints need, and at most so many heads and drafts.
    pub fn check_tidy(&self, heads_max: usize) -> Result<(), Violation> {
        let mut names: BTreeSet<String> = match self {
            Self::Bucket(bucket) => bucket.names().into_iter().collect(),
            Self::Directory(world, path) => {
                let files = world.fs.files().into_iter().filter(|file| file.starts_with(path));
                files.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect()
            }
        };
        let store = self.store();
        let listed = store.list()?;
        for listed in &listed {
            for location in store.manifest(listed.id)?.files.into_iter().filter_map(|file| file.location) {
                names.remove(&location.object);
            }
        }
        let manifests = names.iter().filter(|name| name.ends_with(".json")).count();
        let heads = names.iter().filter(|name| name.starts_with("HEAD-") || name.starts_with("DRAFT-")).count();
        require(manifests == listed.len() && heads <= heads_max && manifests + heads == names.len(), || {
            format!("beside the tables of {} checkpoints, the store holds {names:?}", listed.len())
        })
    }
}
