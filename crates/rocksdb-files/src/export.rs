//! Writing a database as SST files that RocksDB ingests.

use std::path::Path;
use std::time::Duration;

use ebbdb::env::Env;
use ebbdb::{Db, Family, Result, Snapshot, Stamp};
use ebbdb_base::IoContext;
use serde::{Serialize, Serializer};

use crate::compression::Compression;
use crate::entry::{Entries, Entry, Tag, kind};
use crate::files::{check_empty, draft_of, number_in, publish};
use crate::stock::comparator_name;
use crate::table::TableWriter;
use crate::ttl;

/// The file that says which family each SST file belongs to. It is written last, so an export without it is unfinished.
pub const EXPORT_INDEX: &str = "export.json";

/// A file also ends when its index, which is built in memory, reaches this.
const INDEX_BYTES_MAX: usize = 16 << 20;
const ENTRIES_PER_REPORT: u64 = 4096;

/// Writes what a database holds at one moment: live entries only, with merge operands merged.
///
/// Files are named by numbers alone, such as `002-000001.sst` for the first of the third family. Those of one family do
/// not overlap, so RocksDB ingests them in one call.
#[derive(Clone, Debug)]
#[must_use]
pub struct Export {
    db: Db,
    families: Vec<Family>,
    env: Env,
    compression: Compression,
    has_ttl_suffix: bool,
    file_bytes: u64,
}

/// What was exported of one family.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ExportedFamily {
    /// Its name.
    pub name: String,
    /// The name of the comparator that RocksDB's family needs.
    pub comparator: String,
    /// Its TTL.
    #[serde(rename = "ttl_ms", serialize_with = "as_millis")]
    pub ttl: Option<Duration>,
    /// Its files, in the order of their keys. An empty family has none.
    pub files: Vec<String>,
    /// The entries in them.
    pub entries: u64,
    /// How many of those would have expired in ebbdb, and will not in RocksDB.
    pub no_longer_expiring: u64,
}

fn as_millis<S: Serializer>(ttl: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    ttl.map(|ttl| ttl.as_millis() as u64).serialize(serializer)
}

#[derive(Serialize)]
struct Index<'a> {
    ttl_suffix: bool,
    families: &'a [ExportedFamily],
}

impl Export {
    /// Prepares to export every family of `db`.
    pub fn new(db: &Db) -> Self {
        let (env, compression) = Default::default();
        Self { db: db.clone(), families: db.families(), env, compression, has_ttl_suffix: false, file_bytes: 256 << 20 }
    }

    /// Exports only these families.
    pub fn families(self, families: Vec<Family>) -> Self {
        Self { families, ..self }
    }

    /// How the files are compressed. [`Compression::Snappy`] by default.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    /// Ends each value with its time of writing, for a RocksDB that is opened as a `DBWithTTL` with the same TTLs.
    ///
    /// An entry with a deadline gets the time from which its family's TTL reaches that. One with no time gets the
    /// present. Without this, times are dropped.
    pub fn ttl_suffix(self, has_ttl_suffix: bool) -> Self {
        Self { has_ttl_suffix, ..self }
    }

    /// The size at which a file ends. 256 MiB by default.
    pub fn file_bytes(self, file_bytes: u64) -> Self {
        Self { file_bytes: file_bytes.max(1), ..self }
    }

    /// Replaces the file system that the export is written to.
    pub fn env(self, env: Env) -> Self {
        Self { env, ..self }
    }

    /// Writes the files to `dir`, which must be absent, empty, or hold an export that did not finish. It tells
    /// `progress` how many entries are done. After an error it removes the files.
    pub fn write(&self, dir: impl AsRef<Path>, mut progress: impl FnMut(u64)) -> Result<Vec<ExportedFamily>> {
        let dir = dir.as_ref();
        self.remove_unfinished(dir)?;
        check_empty(&self.env, dir, &[])?;
        self.env.create_dirs(dir)?;
        let mut exported = Vec::new();
        let written = self.write_all(dir, &mut exported, &mut progress);
        if written.is_err() {
            let index = [EXPORT_INDEX.to_owned(), draft_of(EXPORT_INDEX)];
            let names = index.iter().chain(exported.iter().flat_map(|family| &family.files));
            names.for_each(|name| _ = self.env.remove_if_present(&dir.join(name)));
        }
        written.map(|()| exported)
    }

    /// An export that was killed has left the draft of its index, which it creates first.
    fn remove_unfinished(&self, dir: &Path) -> Result<()> {
        let (names, draft) = (self.env.names_in(dir)?, draft_of(EXPORT_INDEX));
        if !names.contains(&draft) || names.iter().any(|name| name == EXPORT_INDEX) {
            return Ok(());
        }
        let is_table = |name: &&String| {
            name.split_once('-')
                .is_some_and(|(family, file)| number_in(family, "", "").and(number_in(file, "", ".sst")).is_some())
        };
        names.iter().filter(is_table).chain([&draft]).try_for_each(|name| self.env.remove_if_present(&dir.join(name)))
    }

    fn write_all(&self, dir: &Path, exported: &mut Vec<ExportedFamily>, progress: &mut dyn FnMut(u64)) -> Result<()> {
        let draft = dir.join(draft_of(EXPORT_INDEX));
        self.env.fs.create_new(&draft).trying("create", &draft)?;
        self.env.sync_dir(dir)?;
        let snapshot = self.db.snapshot();
        let mut done = 0;
        for (number, family) in self.families.iter().enumerate() {
            let stats = family.stats()?;
            exported.push(ExportedFamily {
                name: stats.name,
                comparator: comparator_name(&stats.comparator).to_owned(),
                ttl: stats.ttl,
                files: Vec::new(),
                entries: 0,
                no_longer_expiring: 0,
            });
            let out = &mut exported[number];
            self.write_family(&snapshot, family, (dir, number), out, &mut |entries| progress(done + entries))?;
            done += out.entries;
        }
        self.env.sync_dir(dir)?;
        let index = serde_json_wasm::to_string(&Index { ttl_suffix: self.has_ttl_suffix, families: exported });
        publish(&self.env, dir, EXPORT_INDEX, (index.expect("it holds only strings and integers") + "\n").as_bytes())
    }

    fn write_family(
        &self,
        snapshot: &Snapshot,
        family: &Family,
        (dir, number): (&Path, usize),
        out: &mut ExportedFamily,
        progress: &mut dyn FnMut(u64),
    ) -> Result<()> {
        let mut cursor = snapshot.read(family).cursor(..);
        let mut suffixed = Vec::new();
        cursor.seek_first()?;
        while cursor.entry().is_some() {
            let name = format!("{number:03}-{:06}.sst", out.files.len() + 1);
            let path = dir.join(&name);
            let mut table = TableWriter::create(&self.env, &path, self.compression)?;
            out.files.push(name);
            while let Some((key, mut value)) = cursor.entry()
                && table.file_bytes() < self.file_bytes
                && table.index_bytes() < INDEX_BYTES_MAX
            {
                let stamp = cursor.stamp().unwrap_or_default();
                let expires_here = out.ttl.is_some() || matches!(stamp, Stamp::Deadline(_));
                out.no_longer_expiring += u64::from(expires_here && !(self.has_ttl_suffix && out.ttl.is_some()));
                if self.has_ttl_suffix {
                    let written = match (stamp, out.ttl) {
                        (Stamp::Written(time), _) => time,
                        (Stamp::Deadline(deadline), Some(ttl)) => deadline.minus(ttl),
                        _ => snapshot.time(),
                    };
                    value.clone_into(&mut suffixed);
                    suffixed.extend(ttl::suffix(written)?);
                    value = &suffixed;
                }
                table.add(Entry { key, tag: Tag::new(0, kind::VALUE), value })?;
                out.entries += 1;
                if out.entries.is_multiple_of(ENTRIES_PER_REPORT) {
                    progress(out.entries);
                }
                cursor.next()?;
            }
            table.finish(&out.comparator, &Entries::default())?.0.sync().trying("sync", &path)?;
        }
        progress(out.entries);
        Ok(())
    }
}
