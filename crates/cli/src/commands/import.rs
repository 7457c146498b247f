//! `ebb import`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use ebbdb_rocksdb_files::{self as files, Source, StockOperator};

use crate::output::{Output, note};
use crate::{job, progress, units};

/// Make a new database of what a RocksDB directory holds, which is never changed
#[derive(Args)]
pub struct Import {
    /// RocksDB's directory: a closed database, or a checkpoint
    source: PathBuf,
    /// The new database's directory, which must be empty or absent
    db: PathBuf,
    /// The source is a DBWithTTL: give every family, or one, this TTL, such as 7d or none
    #[arg(long, value_name = "[FAMILY=]DURATION", value_parser = parse_ttl)]
    ttl: Vec<Setting<Option<Duration>>>,
    /// Merge with this operator of RocksDB's, such as uint64add or stringappend:DELIMITER [default: the recorded one]
    #[arg(long, value_name = "[FAMILY=]NAME", value_parser = parse_operator)]
    merge_operator: Vec<Setting<StockOperator>>,
    /// Where RocksDB's logs are, if it had a wal_dir
    #[arg(long, value_name = "DIR")]
    wal_dir: Option<PathBuf>,
    /// Another directory of tables, if it had db_paths or cf_paths
    #[arg(long, value_name = "DIR")]
    table_dir: Vec<PathBuf>,
}

/// A value for one family, or for all.
#[derive(Clone)]
struct Setting<T> {
    family: Option<String>,
    value: T,
}

fn parse_ttl(text: &str) -> Result<Setting<Option<Duration>>> {
    let (family, ttl) = text.rsplit_once('=').map_or((None, text), |(family, ttl)| (Some(family.to_owned()), ttl));
    Ok(Setting { family, value: (ttl != "none").then(|| units::parse_duration(ttl)).transpose()? })
}

fn parse_operator(text: &str) -> Result<Setting<StockOperator>> {
    let operator = |text: &str| match text.split_once(':') {
        Some(("stringappend", delimiter)) => Some(StockOperator::StringAppend(delimiter.into())),
        _ => StockOperator::parse(text).ok(),
    };
    // A family's name and a delimiter may both hold a `=`.
    let for_one = text.match_indices('=').map(|(at, _)| (Some(&text[..at]), &text[at + 1..]));
    [(None, text)]
        .into_iter()
        .chain(for_one)
        .find_map(|(family, name)| Some(Setting { family: family.map(str::to_owned), value: operator(name)? }))
        .context("the operators are put, uint64add, stringappend[:DELIMITER], max, bytesxor and sortlist")
}

impl Import {
    pub fn run(self, out: &mut Output) -> Result<()> {
        job::check_outside(&self.db)?;
        let source = self.wal_dir.into_iter().fold(Source::new(self.source), Source::wal_dir);
        let mut import = files::Import::new(self.table_dir.into_iter().fold(source, Source::table_dir));
        for Setting { family, value } in self.ttl {
            import = match family {
                Some(family) => import.ttl_of(&family, value),
                None => import.ttl(value),
            };
        }
        for Setting { family, value } in self.merge_operator {
            import = match family {
                Some(family) => import.merge_operator_of(&family, Arc::new(value)),
                None => import.merge_operator(Arc::new(value)),
            };
        }
        let imported = import.into_new(&self.db, progress::reporter("importing")).context("nothing was imported")?;
        imported.notes.iter().for_each(note);
        for family in &imported.families {
            let expiry = match family.ttl {
                Some(_) => format!(
                    " with {}, and {} left out as expired",
                    units::ttl(family.ttl),
                    units::entries(family.expired)
                ),
                None => String::new(),
            };
            out.report(format_args!("{:?}: {}{expiry}", family.name, units::entries(family.entries)));
        }
        out.report(format_args!(
            "imported {}",
            units::entries(imported.families.iter().map(|family| family.entries).sum())
        ));
        Ok(())
    }
}
