//! Brings the tables of a restore into its directory.
//!
//! A table gets its real name only once it is checked and synced, so a restore that is cut short can go on.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ebbdb_base::{Env, Error, ErrorKind, IoContext, Result};
use ebbdb_sst::{TableDir, TableFile};
use parking_lot::Mutex;

use super::{RestoreReport, RestoreSource};
use crate::backend::FileUpload;
use crate::transfer::Sink;
use crate::{Transfer, Upload};

const PARTIAL_SUFFIX: &str = ".part";

/// Whether this is the name of a table that a restore had not finished fetching.
pub fn is_partial_table(name: &str) -> bool {
    name.strip_suffix(PARTIAL_SUFFIX).and_then(TableDir::id_in).is_some()
}

/// A directory that may have some of the tables.
pub(super) struct LocalDir {
    path: PathBuf,
    names: HashSet<String>,
    is_trusted: bool,
}

impl LocalDir {
    pub(super) fn survey(env: &Env, path: PathBuf, is_trusted: bool) -> Result<Self> {
        Ok(Self { names: env.names_in(&path)?.into_iter().collect(), path, is_trusted })
    }

    /// A database has synced its tables. Files from anywhere else are copied, so that they can be synced.
    fn can_be_linked(&self) -> bool {
        self.names.contains(ebbdb_manifest::MANIFEST_NAME)
    }
}

pub(super) struct Fetch<'a, 't> {
    dir: &'a TableDir,
    present: HashSet<String>,
    locals: Vec<LocalDir>,
    sources: &'a [RestoreSource],
    transfer: &'a Transfer<'t>,
}

/// Damage in a local copy only means that the table must come from elsewhere.
fn unless_damaged(outcome: Result<()>, first_damage: &mut Option<Error>) -> Result<bool> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Corruption => {
            first_damage.get_or_insert(error);
            Ok(false)
        }
        outcome => outcome.map(|()| true),
    }
}

impl<'a, 't> Fetch<'a, 't> {
    pub(super) fn new(
        dir: &'a TableDir,
        locals: Vec<LocalDir>,
        sources: &'a [RestoreSource],
        transfer: &'a Transfer<'t>,
    ) -> Result<Self> {
        let names = dir.env.names_in(&dir.path)?;
        let mut partial = names.iter().filter(|name| is_partial_table(name));
        partial.try_for_each(|name| dir.env.remove_if_present(&dir.path.join(name)))?;
        Ok(Self { dir, present: names.into_iter().collect(), locals, sources, transfer })
    }

    pub(super) fn all(&self, mut files: Vec<TableFile>) -> Result<RestoreReport> {
        files.sort_by_key(|file| std::cmp::Reverse(file.size));
        files.iter().for_each(|file| self.transfer.expect(file.size));
        let report = Mutex::new(RestoreReport { files: files.len(), ..RestoreReport::default() });
        self.transfer.for_each(&files, |file| {
            let mut damage = None;
            if self.reuse(file, &mut damage)? {
                report.lock().reused_bytes += file.size;
            } else {
                self.download(file, damage)?;
                report.lock().fetched_bytes += file.size;
            }
            Ok(())
        })?;
        Ok(report.into_inner())
    }

    fn reuse(&self, file: &TableFile, damage: &mut Option<Error>) -> Result<bool> {
        let (fs, name, target) = (&*self.dir.env.fs, TableDir::name_of(file.id), self.dir.path_of(file.id));
        let check = |path: &Path| self.transfer.read_local(fs, path, file, &mut |_| Ok(()));
        if self.present.contains(&name) {
            if unless_damaged(check(&target), damage)? {
                return Ok(true);
            }
            self.dir.env.remove_if_present(&target)?;
        }
        for local in self.locals.iter().filter(|local| local.names.contains(&name)) {
            let source = local.path.join(&name);
            let is_linkable =
                if local.is_trusted { true } else { local.can_be_linked() && unless_damaged(check(&source), damage)? };
            if is_linkable && fs.hard_link(&source, &target).is_ok() {
                return self.transfer.advance(if local.is_trusted { file.size } else { 0 }).map(|()| true);
            }
            if unless_damaged(self.write(file, |sink| self.transfer.read_local(fs, &source, file, sink)), damage)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// After a rescale several sources may have the same table, and any will do.
    fn download(&self, file: &TableFile, local_damage: Option<Error>) -> Result<()> {
        let mut damage = None;
        for source in self.sources {
            if let Some((store, stored)) = source.store.as_ref().zip(source.manifest.file(file.id).ok())
                && unless_damaged(self.write(file, |sink| store.read_file(stored, self.transfer, sink)), &mut damage)?
            {
                return Ok(());
            }
        }
        let absent = || {
            Error::corruption(format!("the table {} is in none of the directories given", TableDir::name_of(file.id)))
        };
        Err(damage.or(local_damage).unwrap_or_else(absent))
    }

    fn write(&self, file: &TableFile, read: impl FnOnce(&mut Sink<'_>) -> Result<()>) -> Result<()> {
        let (fs, target) = (&*self.dir.env.fs, self.dir.path_of(file.id));
        let partial = self.dir.path.join(TableDir::name_of(file.id) + PARTIAL_SUFFIX);
        let written = FileUpload::create(fs, &partial).and_then(|mut output| {
            read(&mut |piece| output.write(piece))?;
            output.sync()?;
            fs.rename(&partial, &target).trying("rename", &partial)
        });
        written.inspect_err(|_| _ = fs.remove_file(&partial))
    }
}
