//! A store of checkpoints: what anyone may do with one, without taking it over.

mod head;
mod upload;
mod writer;

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ebbdb_base::{Env, Error, ErrorKind, Progress, Result};

use self::head::Head;
pub use self::head::Listed;
pub(crate) use self::head::ObjectName;
pub use self::writer::StoreWriter;
use crate::backend::DirectoryBackend;
use crate::transfer::{Sink, collecting};
use crate::{Backend, CheckpointFile, CheckpointManifest, HeadVersion, Location, Transfer};

/// How often a reader starts over because a live writer retired what it was reading.
const TRIES_BESIDE_A_WRITER: usize = 20;

/// A place that keeps the checkpoints of one database. Clones share it.
///
/// Making one touches nothing. It can be read, restored from and collected while a job writes to it.
#[derive(Clone)]
pub struct CheckpointStore {
    pub(crate) backend: Arc<dyn Backend>,
}

/// What [`CheckpointStore::collect_garbage`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Collected {
    /// The objects that it removed.
    pub removed: usize,
    /// The objects of the present writer that no checkpoint names yet. They are removed after the next takeover.
    pub left_to_the_writer: usize,
}

impl CheckpointStore {
    /// The store at a directory's path, or with the `s3` feature at an `s3://bucket/prefix` address, with the AWS
    /// settings in the environment.
    pub fn open(address: impl AsRef<Path>) -> Result<Self> {
        let address = address.as_ref();
        match address.to_str().and_then(|address| address.split_once("://")) {
            None => Self::in_directory(address, Env::default()),
            #[cfg(feature = "s3")]
            Some(("s3", rest)) => Self::in_s3(&format!("s3://{rest}"), &crate::S3Settings::from_env()),
            #[cfg(not(feature = "s3"))]
            Some(("s3", _)) => Err(Error::unsupported("an s3:// address needs a build with the feature `s3`")),
            // The rest is not repeated, because it may hold a password.
            Some((scheme, _)) => Err(Error::unsupported(format!("a store is a path or s3://, not {scheme}://"))),
        }
    }

    /// The store in a directory of `env`'s file system, which needs hard links.
    pub fn in_directory(path: impl AsRef<Path>, env: Env) -> Result<Self> {
        DirectoryBackend::new(env, path.as_ref()).map(Self::on)
    }

    /// The store on any back end.
    pub fn on(backend: impl Backend) -> Self {
        Self { backend: Arc::new(backend) }
    }

    /// What keeps its bytes, for a back end that wraps another. Changing anything through it can damage the store.
    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// Where it is.
    pub fn place(&self) -> PathBuf {
        self.backend.place("")
    }

    /// Whether a writer has ever taken it over. If not, its address may be mistyped.
    pub fn exists(&self) -> Result<bool> {
        Ok(self.read_head()?.is_some())
    }

    /// The checkpoints that it keeps, oldest first. A store that was never written to has none.
    pub fn list(&self) -> Result<Vec<Listed>> {
        Ok(self.read_head()?.map(|(head, _)| head.checkpoints).unwrap_or_default())
    }

    /// The manifest of the latest complete checkpoint, if there is one.
    pub fn latest(&self) -> Result<Option<CheckpointManifest>> {
        self.with_steady_head(|head| {
            head.checkpoints
                .iter()
                .rfind(|listed| listed.is_complete)
                .map(|listed| self.read_manifest(listed))
                .transpose()
        })
    }

    /// The manifest of the checkpoint with this id.
    pub fn manifest(&self, id: u64) -> Result<CheckpointManifest> {
        self.with_steady_head(|head| match head.checkpoints.iter().find(|listed| listed.id == id) {
            Some(listed) => self.read_manifest(listed),
            None => {
                let ids: Vec<_> = head.checkpoints.iter().map(|listed| listed.id).collect();
                Err(Error::new(ErrorKind::NotFound, format!("there is no checkpoint {id}; the store has {ids:?}"))
                    .in_file(&self.place()))
            }
        })
    }

    /// Reads every file of the checkpoint with this id, or of all checkpoints, and checks it against its manifest.
    /// Returns how many bytes that was.
    pub fn verify(&self, id: Option<u64>, mut report: impl FnMut(Progress) + Send) -> Result<u64> {
        let mut verified = HashSet::new();
        let mut bytes = 0u64;
        self.with_steady_head(|head| {
            let manifests = match id {
                Some(id) => vec![self.manifest(id)?],
                None => head.checkpoints.iter().map(|listed| self.read_manifest(listed)).collect::<Result<_>>()?,
            };
            let key = |file: &CheckpointFile| (file.id, file.location.as_ref().map(|location| location.object.clone()));
            let files =
                manifests.iter().flat_map(|manifest| &manifest.files).filter(|file| !verified.contains(&key(file)));
            let files: Vec<_> = files.map(|file| (key(file), file)).collect::<BTreeMap<_, _>>().into_values().collect();
            let transfer = Transfer::new(Transfer::THREADS, &mut report);
            files.iter().for_each(|file| transfer.expect(file.size));
            let passed = parking_lot::Mutex::new((&mut verified, &mut bytes));
            transfer.for_each(&files, |file| {
                self.read_file(file, &transfer, &mut |_| Ok(()))?;
                let (verified, bytes) = &mut *passed.lock();
                verified.insert(key(file));
                **bytes += file.size;
                Ok(())
            })
        })?;
        Ok(bytes)
    }

    /// Removes what earlier writers left and no checkpoint names. This is safe beside a live writer, which does the
    /// same by itself.
    pub fn collect_garbage(&self) -> Result<Collected> {
        let (epoch, reached) = self.with_steady_head(|head| {
            let mut reached = HashSet::new();
            for listed in &head.checkpoints {
                reached.extend(self.read_manifest(listed)?.objects().chain([&*listed.manifest]).map(str::to_owned));
            }
            Ok((head.epoch, reached))
        })?;
        let mut collected = Collected::default();
        let objects = self.backend.list()?;
        let orphans = objects
            .iter()
            .filter(|name| !reached.contains(*name))
            .filter_map(|name| Some((name, ObjectName::parse(name)?)));
        for (name, parsed) in orphans {
            // A writer names only what this head reaches, and what it or a later one has written.
            if parsed.epoch >= epoch {
                collected.left_to_the_writer += 1;
                continue;
            }
            if collected.removed == 0 {
                self.backend.sync_head()?;
            }
            self.backend.remove(name)?;
            collected.removed += 1;
        }
        Ok(collected)
    }

    /// Runs `read` again if it fails while the head changes: a writer removes objects once they are retired.
    fn with_steady_head<T>(&self, mut read: impl FnMut(&Head) -> Result<T>) -> Result<T> {
        let current = || Ok::<_, Error>(self.read_head()?.map(|(head, _)| head).unwrap_or_default());
        let mut head = current()?;
        for _ in 0..TRIES_BESIDE_A_WRITER {
            let error = match read(&head) {
                Err(error) if error.kind() == ErrorKind::Corruption => error,
                result => return result,
            };
            let stale = std::mem::replace(&mut head, current()?);
            if head == stale {
                return Err(error);
            }
        }
        Err(Error::new(ErrorKind::Busy, "the store's head keeps changing").in_file(&self.place()))
    }

    fn read_head(&self) -> Result<Option<(Head, HeadVersion)>> {
        let mut found = self.backend.read_head()?;
        // The head is written before any object. Without it they must not pass for an empty store.
        if found.is_none() && self.backend.list()?.iter().any(|name| ObjectName::parse(name).is_some()) {
            let missing = || Error::corruption("the store has objects, and its head is missing").in_file(&self.place());
            found = Some(self.backend.read_head()?.ok_or_else(missing)?);
        }
        let decode = |(bytes, version): (Vec<u8>, _)| {
            Ok((Head::decode(&bytes).map_err(|error| error.in_file(&self.place()))?, version))
        };
        found.map(decode).transpose()
    }

    fn read_manifest(&self, listed: &Listed) -> Result<CheckpointManifest> {
        let mut bytes = Vec::new();
        self.backend.read(&listed.manifest, 0..listed.manifest_bytes, &mut collecting(&mut bytes))?;
        let manifest = CheckpointManifest::from_json(&bytes).and_then(|manifest| {
            if manifest.id != listed.id || manifest.files.iter().any(|file| file.location.is_none()) {
                return Err(Error::corruption(format!("the object is not the manifest of checkpoint {}", listed.id)));
            }
            Ok(manifest)
        });
        manifest.map_err(|error| error.in_file(&self.backend.place(&listed.manifest)))
    }

    /// Reads one file of a checkpoint, checked.
    pub(crate) fn read_file(&self, file: &CheckpointFile, transfer: &Transfer<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let location = file.location.as_ref().filter(|location| ObjectName::parse(&location.object).is_some());
        let nowhere = || Error::invalid(format!("the manifest does not say where in a store the table {} is", file.id));
        let Location { object, offset } = location.ok_or_else(nowhere)?;
        let read = |sink: &mut Sink<'_>| self.backend.read(object, *offset..offset.saturating_add(file.size), sink);
        transfer.checked(&file.table(), (&self.backend.place(object), *offset), read, sink)
    }
}

impl fmt::Debug for CheckpointStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CheckpointStore").field(&self.place()).finish()
    }
}

/// Takes `store` over, and **removes** all but its latest `count` complete checkpoints. Any earlier writer of it fails
/// from now on.
pub fn retain_latest(store: &CheckpointStore, count: usize) -> Result<()> {
    let mut writer = StoreWriter::take_over(store, &Env::default(), usize::MAX)?;
    writer.retain_latest(count)?;
    writer.finish()
}
