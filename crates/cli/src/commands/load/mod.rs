//! `ebb load`

mod input;
mod sink;
mod writer;

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use ebbdb::DbBuilder;

use self::input::Input;
use self::sink::Sink;
use crate::arguments::{Expiry, OptionsFile};
use crate::database::write_and_close;
use crate::format::{Format, Record};
use crate::output::Output;
use crate::units;

/// Store the entries of a file, creating the database and its families if need be
#[derive(Args)]
pub struct Load {
    /// The database's directory
    db: PathBuf,
    /// The file, or - for standard input
    file: PathBuf,
    /// Load into this family [default: the one that each line names, or "default"]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    family: Option<String>,
    /// The format of the lines
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    expiry: Expiry,
    #[command(flatten)]
    options: OptionsFile,
}

impl Load {
    pub fn run(self, out: &mut Output) -> Result<()> {
        self.options.change(&self.db, |builder| self.run_with(builder, out))
    }

    fn run_with(&self, builder: DbBuilder, out: &mut Output) -> Result<()> {
        let mut input = Input::open(&self.file, self.format, self.family.clone())?;
        // The database is created only once a line has proved good.
        let builder = match input.peek(|record| matches!(record, Record::EventTime(_))) {
            Ok(Some(true)) => builder.event_time(),
            Ok(_) => builder,
            Err(error) => return Err(anyhow!("{}: {error:#}; nothing was stored", input.place())),
        };
        let entries = write_and_close(builder.open_or_create(&self.db)?, |db| {
            let mut sink = Sink::new(db, self.family.as_deref(), self.expiry);
            let read = input.for_each(|record| sink.take(record));
            let place = input.place();
            drop(input);
            match (read, sink.finish()) {
                (Ok(()), Ok(entries)) => Ok(entries),
                (Err(error), Ok(0)) => Err(anyhow!("{place}: {error:#}; no entry was stored")),
                (Err(error), Ok(entries)) => {
                    Err(anyhow!("{place}: {error:#}; stored {} before it, and none after", units::entries(entries)))
                }
                (_, Err(error)) => Err(error),
            }
        })?;
        out.report(format_args!("loaded {}", units::entries(entries)));
        Ok(())
    }
}
