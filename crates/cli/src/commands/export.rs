//! `ebb export`

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use ebbdb_rocksdb_files::{self as files, Compression};

use crate::arguments::Families;
use crate::output::{Output, note};
use crate::{database, job, progress, units};

/// Write the live entries as SST files that RocksDB ingests, and a list of them
#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    families: Families,
    /// Where to write, which must be empty or absent
    dir: PathBuf,
    /// End each value with its time of writing, for a RocksDB that is opened with a TTL
    #[arg(long)]
    ttl_suffix: bool,
    /// A codec that the RocksDB was built with
    #[arg(long, value_enum, default_value_t = Codec::Snappy)]
    compression: Codec,
}

#[derive(Clone, Copy, ValueEnum)]
enum Codec {
    None,
    Snappy,
    Lz4,
}

impl Export {
    pub fn run(self, out: &mut Output) -> Result<()> {
        job::check_outside(&self.dir)?;
        let db = database::builder().open_read_only(&self.families.db)?;
        let families = self.families.chosen(&db)?;
        let stored = families.iter().map(|family| Ok(family.stats()?.keys)).sum::<Result<u64>>()?;
        let compression = match self.compression {
            Codec::None => Compression::None,
            Codec::Snappy => Compression::Snappy,
            Codec::Lz4 => Compression::Lz4,
        };
        let export = files::Export::new(&db).families(families).compression(compression).ttl_suffix(self.ttl_suffix);
        let bar = progress::of_entries("exporting", stored);
        let exported = export.write(&self.dir, move |done| bar.set_position(done)).context("nothing was exported")?;
        for family in &exported {
            let (name, entries) = (&family.name, units::entries(family.entries));
            out.report(match family.files.as_slice() {
                [] => format!("{name:?}: {entries}"),
                [only] => format!("{name:?}: {entries} in {only}"),
                [first, .., last] => format!("{name:?}: {entries} in {first} to {last}"),
            });
            if family.no_longer_expiring > 0 {
                let remedy = if family.ttl.is_some() { "; see --ttl-suffix" } else { ", which has no deadlines" };
                note(format_args!(
                    "{} of {name:?} will not expire in RocksDB{remedy}",
                    units::entries(family.no_longer_expiring)
                ));
            }
        }
        out.report(format_args!("exported {}", units::entries(exported.iter().map(|family| family.entries).sum())));
        Ok(())
    }
}
