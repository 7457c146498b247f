//! The manifest's file: a snapshot of the catalog, then edits.

use std::path::{Path, PathBuf};

use ebbdb_base::format::FileKind;
use ebbdb_base::{Env, Error, Fs, IoContext, Result};
use ebbdb_wal::{LogIdentity, LogReader, LogWriter, TornTail};

use crate::{Catalog, Change, Edit};

/// A manifest.
pub const MANIFEST: FileKind = FileKind { magic: *b"ebbdbMAN", name: "manifest" };
/// The manifest's name in a database's directory.
pub const MANIFEST_NAME: &str = "MANIFEST";
/// Where a new manifest is written, before it takes the place of the old.
pub const MANIFEST_DRAFT_NAME: &str = "MANIFEST.new";

/// How a manifest ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ManifestEnd {
    /// With its snapshot, as a close leaves it.
    Snapshot,
    /// With an edit, which may not have been synced.
    Edit,
    /// With an edit that was never synced, and was dropped.
    Torn(TornTail),
}

impl ManifestEnd {
    /// What was dropped.
    pub fn torn(self) -> Option<TornTail> {
        if let Self::Torn(tail) = self { Some(tail) } else { None }
    }
}

/// Reads the catalog of the database in `dir`.
pub fn read_manifest(fs: &dyn Fs, dir: &Path) -> Result<(Catalog, ManifestEnd)> {
    let mut log = LogReader::open(fs, &dir.join(MANIFEST_NAME), MANIFEST)?;
    let mut catalog = Catalog { id: log.identity().db, ..Catalog::default() };
    let (mut has_snapshot, mut end) = (false, ManifestEnd::Snapshot);
    while let Some(record) = log.next_record()? {
        let edit = Edit::decode(record).map_err(|error| log.locate(error))?;
        if has_snapshot == matches!(edit.changes.first(), Some(Change::Begin { .. })) {
            return Err(log.locate(Error::corruption("the manifest's snapshot is not its first record")));
        }
        if std::mem::replace(&mut has_snapshot, true) {
            end = ManifestEnd::Edit;
        }
        catalog.apply(&edit).map_err(|error| log.locate(error))?;
    }
    // The snapshot was synced before the file got its name.
    let torn = log.finish(if has_snapshot { 0 } else { u64::MAX })?;
    Ok((catalog, torn.map_or(end, ManifestEnd::Torn)))
}

/// Makes edits durable.
pub struct ManifestWriter {
    env: Env,
    dir: PathBuf,
    /// `None` if the file on disk must not be appended to: it is another run's, or a write to it failed.
    log: Option<LogWriter>,
    /// Whether the file is another run's, and is only a snapshot.
    is_adopted: bool,
    snapshot_bytes: u64,
    edit_bytes_min: u64,
}

impl ManifestWriter {
    /// A writer that starts a new file with its first write, and again when the edits outgrow both the snapshot and
    /// `edit_bytes_min`.
    pub fn new(env: Env, dir: &Path, edit_bytes_min: u64) -> Self {
        Self { env, dir: dir.to_owned(), log: None, is_adopted: false, snapshot_bytes: 0, edit_bytes_min }
    }

    /// Lets a file that ends with its [snapshot](ManifestEnd::Snapshot) stand until the first write, and makes it
    /// durable. Its contents were synced before it got its name.
    pub fn adopt(&mut self) -> Result<()> {
        self.env.sync_dir(&self.dir).map(|()| self.is_adopted = true)
    }

    /// About how large the file is.
    pub fn size(&self) -> u64 {
        self.log.as_ref().map_or(self.snapshot_bytes, LogWriter::size)
    }

    /// Whether the file holds more than a snapshot, or may.
    pub fn has_edits(&self) -> bool {
        !self.is_adopted && self.log.as_ref().is_none_or(|log| log.size() > self.snapshot_bytes)
    }

    /// Makes `edit` durable. `result` is the catalog with it applied.
    ///
    /// After an error the disk may hold either catalog, until a later call succeeds.
    pub fn write(&mut self, edit: &Edit, result: &Catalog) -> Result<()> {
        let limit = self.snapshot_bytes + self.snapshot_bytes.max(self.edit_bytes_min);
        let Some(mut log) = self.log.take().filter(|log| log.size() <= limit) else { return self.rewrite(result) };
        log.append(|out| edit.encode(out))?;
        log.sync()?;
        // An empty record vouches for the edit, so that later damage to it is not taken for a torn tail.
        self.log = log.append(|_| {}).is_ok().then_some(log);
        Ok(())
    }

    /// Replaces the file with a snapshot of `catalog`. A crash leaves the old file or the new one.
    pub fn rewrite(&mut self, catalog: &Catalog) -> Result<()> {
        (self.log, self.is_adopted) = (None, false);
        let draft = self.dir.join(MANIFEST_DRAFT_NAME);
        let log = self.publish(catalog, &draft).inspect_err(|_| _ = self.env.fs.remove_file(&draft))?;
        self.snapshot_bytes = log.size();
        self.log = Some(log);
        Ok(())
    }

    fn publish(&self, catalog: &Catalog, draft: &Path) -> Result<LogWriter> {
        self.env.remove_if_present(draft)?;
        let identity = LogIdentity { db: catalog.id, number: self.env.entropy.unique() as u64 };
        let mut log = LogWriter::create(&*self.env.fs, draft, MANIFEST, identity)?;
        log.append(|out| catalog.snapshot().encode(out))?;
        log.sync()?;
        let path = self.dir.join(MANIFEST_NAME);
        self.env.fs.rename(draft, &path).trying("replace", &path)?;
        self.env.sync_dir(&self.dir)?;
        Ok(log.renamed(&path))
    }
}
