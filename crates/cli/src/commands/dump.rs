//! `ebb dump`

use std::fs;

use anyhow::{Result, ensure};
use clap::Args;
use ebbdb::{Family, Reader, Snapshot, Stamp};
use indicatif::ProgressBar;

use crate::arguments::{DEFAULT_FAMILY, Families};
use crate::database;
use crate::format::{Format, Options, jsonl, ldb};
use crate::output::{Output, note};
use crate::{progress, units};

const ENTRIES_BETWEEN_REPORTS: u64 = 1024;

/// Print every live entry, as of one moment, in a form that `load` reads
#[derive(Args)]
pub struct Dump {
    #[command(flatten)]
    source: Families,
    /// The format of the lines
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write key_hex and value_hex even for text
    #[arg(long)]
    hex: bool,
}

impl Dump {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let db = database::builder().open_read_only(&self.source.db)?;
        let (families, moment) = (self.source.chosen(&db)?, db.snapshot());
        let bar = progress_over(&families)?;
        match self.format {
            Format::Jsonl => {
                if db.has_event_time() {
                    out.line(|line| jsonl::write_event_time(line, moment.time()))?;
                }
                families.iter().try_for_each(|family| self.write_jsonl(family, &moment, &bar, out))
            }
            Format::Ldb => {
                let names: Vec<_> = families.iter().map(|family| family.name()).collect();
                ensure!(names.len() <= 1, "the ldb format holds one family; choose one of {names:?} with --family");
                families.iter().try_for_each(|family| write_ldb(family, &moment, &bar, out))
            }
        }
    }

    fn write_jsonl(&self, family: &Family, moment: &Snapshot, bar: &ProgressBar, out: &mut Output) -> Result<()> {
        // The dump of a chosen family does not name it, so that it can be loaded into any other.
        let name = Some(family.name()).filter(|&name| self.source.family.is_none() && name != DEFAULT_FAMILY);
        let (writer, reader) = (jsonl::Writer::new(name, self.hex), moment.read(family));
        let options = Options::of(&family.stats()?);
        if options != Options::default() || (name.is_some() && reader.cursor(..).next()?.is_none()) {
            out.line(|line| writer.write_options(line, options))?;
        }
        write_entries(&reader, bar, out, |line, key, value, stamp| writer.write_entry(line, key, value, stamp))
    }
}

fn write_ldb(family: &Family, moment: &Snapshot, bar: &ProgressBar, out: &mut Output) -> Result<()> {
    let mut timed = 0;
    write_entries(&moment.read(family), bar, out, |line, key, value, stamp| {
        timed += u64::from(stamp != Stamp::Timeless);
        ldb::write(line, key, value);
    })?;
    bar.finish_and_clear();
    if Options::of(&family.stats()?).is_reversed() {
        note(format_args!("the ldb format has no options, so the family's reverse order is left out"));
    }
    if timed > 0 {
        note(format_args!("the ldb format has no times, so the expiry of {} is left out", units::entries(timed)));
    }
    Ok(())
}

fn write_entries(
    reader: &Reader,
    bar: &ProgressBar,
    out: &mut Output,
    mut write: impl FnMut(&mut Vec<u8>, &[u8], &[u8], Stamp),
) -> Result<()> {
    let mut cursor = reader.cursor(..);
    let mut written = 0u64;
    cursor.seek_first()?;
    while let Some(((key, value), stamp)) = cursor.entry().zip(cursor.stamp()) {
        out.line(|line| write(line, key, value, stamp))?;
        written += 1;
        if written.is_multiple_of(ENTRIES_BETWEEN_REPORTS) {
            bar.inc(ENTRIES_BETWEEN_REPORTS);
        }
        cursor.next()?;
    }
    Ok(())
}

/// Hidden unless the dump goes to a file: a bar would garble the entries, a pager, or the bar of a `load`.
fn progress_over(families: &[Family]) -> Result<ProgressBar> {
    if !fs::metadata("/dev/stdout").is_ok_and(|stdout| stdout.is_file()) {
        return Ok(ProgressBar::hidden());
    }
    let keys = families.iter().map(|family| Ok(family.stats()?.keys)).sum::<Result<_>>()?;
    Ok(progress::of_entries("dumping", keys))
}
