//! Takes in SST files, by copying their contents through the engine's bulk load.

use std::path::Path;
use std::sync::Arc;

use ebbdb::{Comparator, Loader, Stamp};
use ebbdb_rocksdb_files::{Change, SstReader, split_ttl_suffix};

use super::comparator_of;
use crate::batch::Write;
use crate::db::{Access, Core, DBInner, Source};
use crate::error::Result;
use crate::handle::Handle;
use crate::timestamps::stored_value;
use crate::{AsColumnFamilyRef, DBCommon, Error, ThreadMode};

/// How files are ingested.
#[derive(Default)]
pub struct IngestExternalFileOptions {
    removes_files: bool,
    refuses_overlap: bool,
    is_behind: bool,
}

impl IngestExternalFileOptions {
    /// Removes the files once they are ingested. Their contents are copied either way.
    pub fn set_move_files(&mut self, v: bool) {
        self.removes_files = v;
    }

    /// A hint: earlier snapshots never see what is ingested.
    pub fn set_snapshot_consistency(&mut self, _v: bool) {}

    /// With `false`, the ingestion fails if the family has a live key within a file's range.
    pub fn set_allow_global_seqno(&mut self, v: bool) {
        self.refuses_overlap = !v;
    }

    /// A hint: an ingestion always flushes first.
    pub fn set_allow_blocking_flush(&mut self, _v: bool) {}

    /// **Refused** if set: what is ingested always goes over what the family holds.
    pub fn set_ingest_behind(&mut self, v: bool) {
        self.is_behind = v;
    }
}

impl<T: ThreadMode, D: DBInner> DBCommon<T, D> {
    /// Applies the files of an [`SstFileWriter`](crate::SstFileWriter), or of RocksDB's, as one durable commit. Where
    /// they overlap, the later one wins.
    pub fn ingest_external_file<P: AsRef<Path>>(&self, paths: Vec<P>) -> Result<(), Error> {
        self.ingest_external_file_opts(&IngestExternalFileOptions::default(), paths)
    }

    /// As [`ingest_external_file`](Self::ingest_external_file), with options.
    pub fn ingest_external_file_opts<P: AsRef<Path>>(
        &self,
        opts: &IngestExternalFileOptions,
        paths: Vec<P>,
    ) -> Result<(), Error> {
        ingest(self.core(), &self.core().default, opts, &paths)
    }

    /// As [`ingest_external_file`](Self::ingest_external_file), into a family.
    pub fn ingest_external_file_cf<P: AsRef<Path>>(
        &self,
        cf: &impl AsColumnFamilyRef,
        paths: Vec<P>,
    ) -> Result<(), Error> {
        self.ingest_external_file_cf_opts(cf, &IngestExternalFileOptions::default(), paths)
    }

    /// As [`ingest_external_file`](Self::ingest_external_file), into a family and with options.
    pub fn ingest_external_file_cf_opts<P: AsRef<Path>>(
        &self,
        cf: &impl AsColumnFamilyRef,
        opts: &IngestExternalFileOptions,
        paths: Vec<P>,
    ) -> Result<(), Error> {
        ingest(self.core(), cf.inner(), opts, &paths)
    }
}

fn ingest(core: &Core, handle: &Handle, options: &IngestExternalFileOptions, paths: &[impl AsRef<Path>]) -> Result<()> {
    core.check_writable()?;
    if options.is_behind {
        return Err(Error::unsupported("set_ingest_behind: ebbdb ingests only over what a family holds"));
    }
    if paths.is_empty() {
        return Err(Error::invalid("external_files[0] is empty"));
    }
    let env = core.settings.native_env();
    let comparator = comparator_of(&handle.options.lock());
    let has_ttl_suffix = matches!(core.access, Access::Expiring(_));
    let mut load = Load { handle, comparator, has_ttl_suffix, options, loaders: Vec::new(), last_key: None };
    for path in paths {
        load.add_file(SstReader::open_in(&env, path.as_ref(), load.comparator.clone())?)?;
    }
    Loader::finish_all(load.loaders)?;
    for path in paths.iter().filter(|_| options.removes_files) {
        if let Err(error) = env.remove_if_present(path.as_ref()) {
            core.settings.logger.warn(format_args!("an ingested file stays: {error}"));
        }
    }
    Ok(())
}

struct Load<'a> {
    handle: &'a Handle,
    comparator: Option<Arc<dyn Comparator>>,
    /// As in RocksDB, a file for a database with a TTL must end each value with its time.
    has_ttl_suffix: bool,
    options: &'a IngestExternalFileOptions,
    loaders: Vec<Loader>,
    /// The last key of the last loader.
    last_key: Option<Vec<u8>>,
}

impl Load<'_> {
    fn add_file(&mut self, mut file: SstReader) -> Result<()> {
        let mut ranges = file.range_deletes().peekable();
        if ranges.peek().is_some() {
            self.start_run()?;
        }
        for (start, end) in ranges {
            self.handle.check(Write::DeleteRange(start, end))?;
            self.check_vacant(start..end)?;
            self.loader().delete_range(start..end)?;
        }
        let mut first_key = None;
        while let Some((key, change)) = file.next()? {
            // Files that follow one another make one sorted run.
            if first_key.is_none() && (self.loaders.is_empty() || !self.follows_last(key)) {
                self.start_run()?;
            }
            first_key.get_or_insert_with(|| key.to_vec());
            self.add(key, change)?;
            key.clone_into(self.last_key.get_or_insert_default());
        }
        first_key.as_ref().zip(self.last_key.as_ref()).map_or(Ok(()), |(first, last)| self.check_vacant(first..=last))
    }

    fn follows_last(&self, key: &[u8]) -> bool {
        let compare =
            |last: &[u8]| self.comparator.as_ref().map_or_else(|| last.cmp(key), |order| order.compare(last, key));
        self.last_key.as_deref().is_none_or(|last| compare(last).is_lt())
    }

    fn start_run(&mut self) -> Result<()> {
        self.loaders.push(self.handle.family.loader()?);
        self.last_key = None;
        Ok(())
    }

    fn loader(&mut self) -> &mut Loader {
        self.loaders.last_mut().expect("a run is started before anything is added")
    }

    fn check_vacant(&self, range: impl ebbdb::KeyRange) -> Result<()> {
        if self.options.refuses_overlap && self.handle.family.cursor(range).seek_first()?.is_some() {
            return Err(Error::invalid("Global seqno is required, but disabled"));
        }
        Ok(())
    }

    fn add(&mut self, key: &[u8], change: Change<'_>) -> Result<()> {
        let handle = self.handle;
        let has_timestamps = handle.history.is_some();
        if handle.history.as_ref().is_some_and(|history| history.split(key).is_none()) {
            return Err(handle.wrong_use_of_timestamps());
        }
        Ok(match change {
            Change::Put(value) if has_timestamps => self.loader().put(key, stored_value(Some(value))),
            Change::Delete | Change::DeleteAtTimestamp if has_timestamps => self.loader().put(key, stored_value(None)),
            Change::DeleteAtTimestamp => return Err(handle.wrong_use_of_timestamps()),
            Change::Put(stored) if self.has_ttl_suffix => {
                let (value, written) = split_ttl_suffix(stored)?;
                self.loader().put_stamped(key, value, Stamp::Written(written))
            }
            Change::Put(value) => self.loader().put(key, value),
            Change::Delete => self.loader().delete(key),
            Change::Merge(stored) => {
                handle.check(Write::Merge(key, stored))?;
                let operand = if self.has_ttl_suffix { split_ttl_suffix(stored)?.0 } else { stored };
                self.loader().merge(key, operand)
            }
            _ => return Err(Error::unsupported("the file holds a kind of entry that cannot be ingested")),
        }?)
    }
}
