//! Brings the working database to where the job resumes: its own checkpoint, those of its ancestors, or nothing.

use std::path::PathBuf;

use ebbdb::checkpoint::{CheckpointManifest, Checkpointer, Restore};
use ebbdb::{Db, Error, ErrorKind, Result};

use crate::metadata::Metadata;
use crate::{BackendBuilder, CheckpointStore, CheckpointerOptions, Millis};

pub(crate) struct Resumption<'a> {
    pub(crate) options: &'a BackendBuilder,
    pub(crate) store: &'a CheckpointStore,
    /// Of the working database.
    pub(crate) path: PathBuf,
    /// What an empty backend would have.
    pub(crate) wanted: Metadata,
}

pub(crate) struct Resumed {
    pub(crate) db: Db,
    pub(crate) checkpointer: Checkpointer,
    pub(crate) metadata: Metadata,
}

impl Resumption<'_> {
    pub(crate) fn run(self) -> Result<Resumed> {
        let (options, mut uploads) = (self.options, self.options.checkpointer.clone());
        let (db, metadata) = if let Some(manifest) = self.own_checkpoint()? {
            self.restore_own(&manifest)?
        } else if options.ancestors.is_empty() {
            self.start_empty()?
        } else {
            uploads = options.ancestors.iter().fold(uploads, CheckpointerOptions::inherit_from);
            self.rescale()?
        };
        if db.has_event_time() != metadata.has_event_time {
            return Err(Error::invalid("the database and the backend disagree on event time").in_file(&self.path));
        }
        Ok(Resumed { checkpointer: db.checkpointer(self.store, uploads)?, db, metadata })
    }

    fn own_checkpoint(&self) -> Result<Option<CheckpointManifest>> {
        let Some(id) = self.options.checkpoint_id else { return self.store.latest() };
        let is_own = self.options.ancestors.is_empty() || self.store.list()?.iter().any(|listed| listed.id == id);
        is_own.then(|| self.store.manifest(id)).transpose()
    }

    fn restore_own(&self, manifest: &CheckpointManifest) -> Result<(Db, Metadata)> {
        // Before the takeover, so that a mistaken option fences nobody.
        self.read_own(manifest)?;
        // An earlier writer may complete one more until it is fenced.
        let id = self.options.checkpoint_id;
        let restore = id.map_or_else(|| Restore::latest(self.store), |id| Restore::id(self.store, id));
        let (db, manifests) = self.restore(restore.take_over())?;
        Ok((db, self.read_own(&manifests[0])?))
    }

    fn read_own(&self, manifest: &CheckpointManifest) -> Result<Metadata> {
        let metadata = self.read(self.store, manifest)?;
        let (stored, wanted) = (metadata.key_groups, self.wanted.key_groups);
        let problem = if stored != wanted {
            format!("the checkpoint holds {stored}, not {wanted}: rescale from this store into a new one")
        } else if !self.options.ancestors.is_empty() && metadata.rescaled_from != self.ancestors_places() {
            "this store has checkpoints that do not stem from the stores to rescale from: use a new one".to_owned()
        } else {
            return Ok(metadata);
        };
        Err(Error::invalid(problem).in_file(&self.store.place()))
    }

    fn read(&self, store: &CheckpointStore, manifest: &CheckpointManifest) -> Result<Metadata> {
        Metadata::from_bytes(&manifest.metadata)
            .and_then(|metadata| metadata.check_fits(&self.wanted).map(|()| metadata))
            .map_err(|error| error.in_file(&store.place()))
    }

    fn rescale(&self) -> Result<(Db, Metadata)> {
        let owned = self.wanted.key_groups.range();
        let mut combined = Metadata {
            rescaled_from: self.ancestors_places(),
            watermark: Millis::MAX,
            key_shape: None,
            ..self.wanted.clone()
        };
        let mut parts = Vec::new();
        for store in &self.options.ancestors {
            let none =
                || Error::new(ErrorKind::NotFound, "there is no checkpoint to rescale from").in_file(&store.place());
            let id = self.options.checkpoint_id;
            let manifest = id.map_or_else(|| store.latest()?.ok_or_else(none), |id| store.manifest(id))?;
            let metadata = self.read(store, &manifest)?;
            let theirs = metadata.key_groups.range();
            let taken = theirs.start.max(owned.start)..theirs.end.min(owned.end);
            combined.absorb(&metadata, &taken)?;
            if !taken.is_empty() {
                // That of the task which lags, so that no timer fires early and no record turns late.
                combined.watermark = combined.watermark.min(metadata.watermark);
                let rows = taken.start.to_be_bytes()..taken.end.to_be_bytes();
                parts.push((taken, Restore::id(store, manifest.id).range(rows)));
            }
        }

        parts.sort_by_key(|(taken, _)| taken.start);
        let starts = parts.iter().map(|(taken, _)| taken.start).chain([owned.end]);
        let ends = [owned.start].into_iter().chain(parts.iter().map(|(taken, _)| taken.end));
        if let Some((end, start)) = ends.zip(starts).find(|(end, start)| end != start) {
            let (count, group) = if end < start { ("none", end) } else { ("more than one", start) };
            return Err(Error::invalid(format!("{count} of the stores to rescale from holds the key group {group}")));
        }
        let restore = parts.into_iter().map(|(_, part)| part).reduce(Restore::and).expect("the parts cover a range");
        Ok((self.restore(restore)?.0, combined))
    }

    fn restore(&self, restore: Restore) -> Result<(Db, Vec<CheckpointManifest>)> {
        let restored = self.options.engine.clone().restore(&self.path, &restore.replace(), |_| {})?;
        Ok((self.options.engine.clone().open(&self.path)?, restored.checkpoints))
    }

    fn start_empty(&self) -> Result<(Db, Metadata)> {
        // A run that ended before its first checkpoint has left state that its replay must not see.
        if self.store.exists()? {
            self.options.engine.clone().destroy(&self.path)?;
        }
        let db = self.options.engine.clone().open_or_create(&self.path)?;
        if !db.families().is_empty() {
            let message = format!(
                "no backend has used this checkpoint store, but {} holds state: correct the store's address, or remove \
                 that directory to start afresh",
                self.path.display()
            );
            return Err(Error::new(ErrorKind::NotFound, message).in_file(&self.store.place()));
        }
        Ok((db, self.wanted.clone()))
    }

    fn ancestors_places(&self) -> Vec<String> {
        let mut places: Vec<_> =
            self.options.ancestors.iter().map(|store| store.place().display().to_string()).collect();
        places.sort();
        places
    }
}
