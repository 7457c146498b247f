//! The one writer of a store.
//!
//! Takeover, publication and retirement are each a compare-and-swap of the head, so a writer that has been replaced
//! can change nothing. An object is removed only after a head that does not reach it has committed, and a later head
//! names only what the one before reached and what its own writer wrote.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use ebbdb_base::{Env, Error, ErrorKind, Result, TableId};
use parking_lot::Mutex;

use super::upload::parcels;
use super::{CheckpointStore, Head, Listed, ObjectName};
use crate::{CheckpointManifest, HeadVersion, Location, Transfer};

const TAKEOVER_TRIES: usize = 100;
/// A host that sends no notices at all must not fill the store.
const PENDING_MAX: usize = 64;
/// A replaced writer may leave objects at any later time, so the search for them is repeated.
const CHECKPOINTS_BETWEEN_SWEEPS: u64 = 256;

/// Uploads, publishes and retires checkpoints, one call at a time.
pub struct StoreWriter {
    store: CheckpointStore,
    env: Env,
    retain: usize,
    head: Head,
    /// `None` after a swap whose outcome is unknown. Until that is settled, nothing is reused or removed.
    version: Option<HeadVersion>,
    fenced: Option<Error>,
    /// The files of each manifest that the head lists or may list, by the manifest's object.
    contents: HashMap<String, HashMap<TableId, Location>>,
    /// Files that this writer has stored. Those that the next published checkpoint does not use are given up.
    unlisted: HashMap<TableId, Location>,
    /// Every object that is this writer's to remove once nothing needs it.
    owned: BTreeSet<String>,
    /// How many more checkpoints are published before orphans are looked for.
    until_sweep: u64,
}

impl StoreWriter {
    /// Becomes the store's writer, creating the store if need be. Any earlier writer can change nothing from now on.
    pub fn take_over(store: &CheckpointStore, env: &Env, retain: usize) -> Result<Self> {
        let (head, version) = claim(store, format!("{:032x}", env.entropy.unique()))?;
        let mut writer = Self {
            store: store.clone(),
            env: env.clone(),
            retain,
            head,
            version: Some(version),
            fenced: None,
            contents: HashMap::new(),
            unlisted: HashMap::new(),
            owned: BTreeSet::new(),
            until_sweep: 0,
        };
        let present: HashSet<_> = store.backend.list()?.into_iter().collect();
        for listed in &writer.head.checkpoints {
            let files = match store.read_manifest(listed) {
                Ok(manifest) => manifest.files,
                // It must not keep the job from making sound ones.
                Err(error) if error.kind() == ErrorKind::Corruption => {
                    tracing::warn!(%error, "a checkpoint is damaged");
                    Vec::new()
                }
                Err(error) => return Err(error),
            };
            let located = files.into_iter().filter_map(|file| Some((file.id, file.location?)));
            let files: HashMap<_, _> = located.filter(|(_, location)| present.contains(&location.object)).collect();
            writer
                .owned
                .extend(files.values().map(|location| location.object.clone()).chain([listed.manifest.clone()]));
            writer.contents.insert(listed.manifest.clone(), files);
        }
        writer.sweep();
        Ok(writer)
    }

    /// The store that it writes.
    pub fn store(&self) -> &CheckpointStore {
        &self.store
    }

    /// The lowest id that a new checkpoint may have.
    pub fn next_id(&self) -> u64 {
        self.head.next_id
    }

    /// Settles any doubt about the head. Call this before asking what is [stored](Self::is_stored).
    pub fn prepare(&mut self) -> Result<()> {
        self.fenced.clone().map_or(Ok(()), Err)?;
        if self.version.is_none() {
            // A swap that was given up may yet land. One that succeeds after it rules that out.
            let (head, version) = self.read_own_head()?;
            (self.head, self.version) = (head.clone(), Some(version));
            self.swap(head)?;
        }
        Ok(())
    }

    /// Whether the next checkpoint can name this table without uploading it.
    pub fn is_stored(&self, table: TableId) -> bool {
        self.location(table).is_some()
    }

    fn location(&self, table: TableId) -> Option<&Location> {
        self.unlisted.get(&table).or_else(|| self.listed_files().rev().find_map(|files| files.get(&table)))
    }

    fn listed_files(&self) -> impl DoubleEndedIterator<Item = &HashMap<TableId, Location>> {
        self.head.checkpoints.iter().filter_map(|listed| self.contents.get(&listed.manifest))
    }

    /// Has the back end copy here the `wanted` tables that `source` keeps, so that they need no upload.
    pub fn inherit(
        &mut self,
        source: &CheckpointStore,
        wanted: &HashSet<TableId>,
        transfer: &Transfer<'_>,
    ) -> Result<()> {
        self.prepare()?;
        let mut found = HashMap::new();
        for listed in source.list()? {
            let files = source.read_manifest(&listed)?.files.into_iter();
            found.extend(
                files
                    .filter(|file| wanted.contains(&file.id) && !self.is_stored(file.id))
                    .filter_map(|file| Some((file.id, file.location?))),
            );
        }
        let originals: BTreeSet<_> = found.values().map(|location| location.object.clone()).collect();
        let rename = |from: String| {
            Some((ObjectName::parse(&from)?.renewed(self.head.epoch, &*self.env.entropy).to_string(), from))
        };
        let copies: Vec<_> = originals.into_iter().filter_map(rename).collect();
        self.owned.extend(copies.iter().map(|(to, _)| to.clone()));
        let made = Mutex::new(BTreeMap::new());
        let copied = transfer.for_each(&copies, |(to, from)| {
            if self.store.backend.copy_from(&*source.backend, from, to)? {
                made.lock().insert(from, to);
            }
            Ok(())
        });
        let made = made.into_inner();
        let relocated =
            |(id, Location { object, offset })| Some((id, Location { object: (*made.get(&object)?).clone(), offset }));
        self.unlisted.extend(found.into_iter().filter_map(relocated));
        copied
    }

    /// Stores the files of `manifest` that are not stored yet, from `dir`; then the manifest; and then lists it.
    ///
    /// `started` is when its barrier was, by the monotonic clock. What a failed call has stored serves the next.
    pub fn upload(
        &mut self,
        mut manifest: CheckpointManifest,
        dir: &Path,
        started: Duration,
        is_complete: bool,
        transfer: &Transfer<'_>,
    ) -> Result<CheckpointManifest> {
        self.prepare()?;
        self.check_room_for(manifest.id, is_complete)?;
        self.remove_unneeded();
        self.send_files(&manifest, dir, transfer)?;
        for file in &mut manifest.files {
            file.location = self.location(file.id).cloned();
        }
        manifest.upload_time = self.env.clock.monotonic().saturating_sub(started);

        let (object, bytes) = (
            ObjectName::new(self.head.epoch, &*self.env.entropy, ObjectName::MANIFEST).to_string(),
            manifest.to_json(),
        );
        self.owned.insert(object.clone());
        let mut upload = self.store.backend.create(&object)?;
        upload.write(&bytes)?;
        upload.finish()?;
        self.store.backend.sync_objects()?;
        transfer.check_wanted()?;

        let files: HashMap<_, _> =
            manifest.files.iter().filter_map(|file| Some((file.id, file.location.clone()?))).collect();
        self.unlisted.retain(|id, _| files.contains_key(id));
        self.contents.insert(object.clone(), files);
        let mut head = self.head.clone();
        head.next_id = manifest.id + 1;
        head.checkpoints.push(Listed {
            id: manifest.id,
            is_complete,
            manifest: object,
            manifest_bytes: bytes.len() as u64,
        });
        self.publish(head)?;
        self.until_sweep = self.until_sweep.saturating_sub(1);
        if self.until_sweep == 0 {
            self.sweep();
        }
        Ok(manifest)
    }

    fn check_room_for(&self, id: u64, is_complete: bool) -> Result<()> {
        if id < self.head.next_id || id == u64::MAX {
            return Err(Error::invalid(format!(
                "a checkpoint's id must rise: {id} is not at least {}",
                self.head.next_id
            )));
        }
        if !is_complete && self.head.checkpoints.iter().filter(|listed| !listed.is_complete).count() >= PENDING_MAX {
            return Err(Error::new(
                ErrorKind::Busy,
                format!("{PENDING_MAX} checkpoints wait to be completed or aborted"),
            ));
        }
        Ok(())
    }

    fn send_files(&mut self, manifest: &CheckpointManifest, dir: &Path, transfer: &Transfer<'_>) -> Result<()> {
        let mut seen = HashSet::new();
        let files = manifest
            .catalog
            .entries()
            .map(|entry| entry.file)
            .filter(|file| !self.is_stored(file.id) && seen.insert(file.id));
        let parcels = parcels(files, self.head.epoch, &self.env);
        for parcel in &parcels {
            self.owned.insert(parcel.object.clone());
            transfer.expect(parcel.bytes());
        }
        let unlisted = Mutex::new(&mut self.unlisted);
        transfer.for_each(&parcels, |parcel| {
            parcel.send(&*self.store.backend, &self.env, dir, transfer)?;
            unlisted.lock().extend(parcel.locations());
            Ok(())
        })
    }

    /// Makes a pending checkpoint count, and gives up the pending ones before it. Says whether the store keeps it as
    /// complete, so a notice may be late or repeated.
    pub fn complete(&mut self, id: u64) -> Result<bool> {
        self.edit(|checkpoints| {
            checkpoints.iter_mut().filter(|listed| listed.id == id).for_each(|listed| listed.is_complete = true)
        })?;
        Ok(self.head.checkpoints.iter().any(|listed| listed.id == id))
    }

    /// Gives up a pending checkpoint. Any other id is ignored, so a notice may be late or repeated.
    pub fn abort(&mut self, id: u64) -> Result<()> {
        self.edit(|checkpoints| checkpoints.retain(|listed| listed.id != id || listed.is_complete))
    }

    /// Retires all but the latest `count` complete checkpoints.
    pub(super) fn retain_latest(&mut self, count: usize) -> Result<()> {
        self.edit(|checkpoints| {
            let mut surplus = checkpoints.iter().filter(|listed| listed.is_complete).count().saturating_sub(count);
            checkpoints.retain(|listed| {
                let is_retired = listed.is_complete && surplus > 0;
                surplus -= usize::from(is_retired);
                !is_retired
            });
        })
    }

    /// Removes what was kept for a next checkpoint.
    pub fn finish(&mut self) -> Result<()> {
        self.prepare()?;
        self.unlisted.clear();
        self.remove_unneeded();
        Ok(())
    }

    fn edit(&mut self, change: impl FnOnce(&mut Vec<Listed>)) -> Result<()> {
        self.prepare()?;
        let mut head = self.head.clone();
        change(&mut head.checkpoints);
        if head == self.head { Ok(()) } else { self.publish(head) }
    }

    /// Applies retention, swaps the head, and removes what that has retired.
    fn publish(&mut self, mut head: Head) -> Result<()> {
        let complete: Vec<_> =
            head.checkpoints.iter().filter(|listed| listed.is_complete).map(|listed| listed.id).collect();
        let (oldest_kept, latest) = (complete.get(complete.len().saturating_sub(self.retain)), complete.last());
        head.checkpoints.retain(|listed| Some(&listed.id) >= if listed.is_complete { oldest_kept } else { latest });
        self.swap(head)?;
        self.remove_unneeded();
        Ok(())
    }

    fn swap(&mut self, mut head: Head) -> Result<()> {
        head.revision += 1;
        let (bytes, expected) = (head.encode()?, self.version.take());
        let version = match self.store.backend.swap_head(expected.as_ref(), &bytes)? {
            Some(version) => version,
            // A retried request fails against its own success.
            None => match self.read_own_head()? {
                (found, version) if found == head => self.store.backend.sync_head().map(|()| version)?,
                _ => {
                    return Err(Error::new(ErrorKind::Busy, "the store's head changed under its writer")
                        .in_file(&self.store.place()));
                }
            },
        };
        (self.head, self.version) = (head, Some(version));
        Ok(())
    }

    fn read_own_head(&mut self) -> Result<(Head, HeadVersion)> {
        match self.store.read_head()? {
            Some((head, version)) if head.writer == self.head.writer => Ok((head, version)),
            _ => {
                // What this writer has stored since is an earlier epoch's now.
                self.sweep();
                let error = Error::new(ErrorKind::Fenced, "another writer has taken the checkpoint store over");
                Err(self.fenced.insert(error.in_file(&self.store.place())).clone())
            }
        }
    }

    /// What cannot be removed now is tried again later.
    fn remove_unneeded(&mut self) {
        let listed: HashSet<_> = self.head.checkpoints.iter().map(|listed| listed.manifest.as_str()).collect();
        self.contents.retain(|manifest, _| listed.contains(manifest.as_str()));
        let files = self.contents.values().chain([&self.unlisted]).flat_map(HashMap::values);
        let needed: HashSet<_> = files.map(|location| location.object.as_str()).chain(listed).collect();
        let mut has_failed = false;
        self.owned.retain(|object| {
            needed.contains(object.as_str()) || has_failed || {
                let removed = self.store.backend.remove(object);
                has_failed =
                    removed.inspect_err(|error| tracing::warn!(%error, "cannot remove a retired object yet")).is_err();
                has_failed
            }
        });
    }

    /// One that fails, as it does until a damaged manifest is retired, is tried again after each checkpoint.
    fn sweep(&mut self) {
        match self.store.collect_garbage() {
            Ok(_) => self.until_sweep = CHECKPOINTS_BETWEEN_SWEEPS,
            Err(error) => tracing::warn!(%error, "cannot remove what earlier writers left yet"),
        }
    }
}

/// Swaps in a head of the next epoch.
fn claim(store: &CheckpointStore, writer: String) -> Result<(Head, HeadVersion)> {
    for _ in 0..TAKEOVER_TRIES {
        let (found, expected) = store.read_head()?.unzip();
        let found = found.unwrap_or_default();
        let head = Head {
            epoch: found.epoch + u64::from(found.writer != writer),
            writer: writer.clone(),
            revision: found.revision + 1,
            next_id: found.next_id.max(1),
            ..found
        };
        let bytes = head.encode()?;
        let Some(version) = store.backend.swap_head(expected.as_ref(), &bytes)? else { continue };
        // The same swap again must be refused. If it is not, it has changed nothing, and no more must follow.
        if store.backend.swap_head(expected.as_ref(), &bytes)?.is_some() {
            let message = "the store ignores conditional writes, and so could not keep a stale writer out";
            return Err(Error::unsupported(message).in_file(&store.place()));
        }
        // Creating the head has tried only the condition that there is none. Some stores honour no other.
        if expected.is_some() {
            return Ok((head, version));
        }
    }
    Err(Error::new(ErrorKind::Busy, "the store's head keeps changing").in_file(&store.place()))
}
