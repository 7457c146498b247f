//! Arguments that several commands take.

use std::ffi::{OsStr, OsString};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use ebbdb::{Db, DbBuilder, ErrorKind, Family, Options};

use crate::format::{hex, text};
use crate::units::parse_duration;
use crate::{database, job};

pub const DEFAULT_FAMILY: &str = "default";

/// A range of keys.
pub type Keys = (Bound<Vec<u8>>, Bound<Vec<u8>>);

/// One family of a database.
#[derive(Args)]
pub struct OneFamily {
    /// The database's directory
    pub db: PathBuf,
    /// The family
    #[arg(long, value_name = "NAME", default_value = DEFAULT_FAMILY, value_parser = NonEmptyStringValueParser::new())]
    pub family: String,
}

impl OneFamily {
    pub fn open_read_only(&self) -> Result<Family> {
        Ok(database::builder().open_read_only(&self.db)?.existing_family(&self.family)?)
    }
}

/// Every family of a database, unless one is named.
#[derive(Args)]
pub struct Families {
    /// The database's directory
    pub db: PathBuf,
    /// Only this family [default: all]
    #[arg(long, value_name = "NAME")]
    pub family: Option<String>,
}

impl Families {
    pub fn chosen(&self, db: &Db) -> Result<Vec<Family>> {
        Ok(match &self.family {
            Some(name) => vec![db.existing_family(name)?],
            None => db.families(),
        })
    }
}

/// The options of a command that writes.
#[derive(Args, Default)]
pub struct OptionsFile {
    /// Take the options of the database and its families from this TOML file
    #[arg(long, value_name = "FILE")]
    options: Option<PathBuf>,
}

impl OptionsFile {
    /// A builder with the file's options, for a command that opens no database.
    pub fn for_new_database(&self) -> Result<DbBuilder> {
        Ok(database::builder().options(&self.options.as_ref().map(Options::load).transpose()?.unwrap_or_default()))
    }

    /// Runs a command that opens the database at `db` for writing, through the builder that it is given. A job's
    /// database is refused. If the command fails, each TTL is left as it was.
    pub fn change<T>(&self, db: &Path, command: impl FnOnce(DbBuilder) -> Result<T>) -> Result<T> {
        job::check_outside(db)?;
        let builder = self.builder(db)?;
        database::restoring_ttls(db, || command(builder))
    }

    /// A builder with the file's options, unless they would destroy data in the database at `db`.
    fn builder(&self, db: &Path) -> Result<DbBuilder> {
        let Some(path) = &self.options else { return Ok(database::builder()) };
        let options = Options::load(path)?;
        let families = match database::builder().open_read_only(db) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            db => db?.stats()?.families,
        };
        for family in families {
            ensure!(
                !options.family(&family.name).is_some_and(|options| options.would_destroy_data_of(&family)),
                "{}: nothing was changed: the family {:?} would get a shorter TTL or a tighter FIFO limit, which \
                 destroys data; to shorten a TTL, first run `ebb reclaim --ttl`",
                path.display(),
                family.name
            );
        }
        Ok(database::builder().options(&options))
    }
}

/// How keys and values are spelled.
#[derive(Args, Clone, Copy)]
pub struct Spelling {
    /// Keys and values are in hexadecimal, both those given and those printed
    #[arg(long)]
    pub hex: bool,
}

impl Spelling {
    /// The bytes that an argument stands for. `what` names it in an error.
    pub fn read(self, what: &str, argument: &OsStr) -> Result<Vec<u8>> {
        self.decode(what, argument.as_encoded_bytes().to_vec())
    }

    pub fn read_optional(self, what: &str, argument: &Option<OsString>) -> Result<Option<Vec<u8>>> {
        argument.as_ref().map(|argument| self.read(what, argument)).transpose()
    }

    pub fn decode(self, what: &str, bytes: Vec<u8>) -> Result<Vec<u8>> {
        if self.hex { hex::decode(bytes.trim_ascii()).with_context(|| format!("bad {what}")) } else { Ok(bytes) }
    }

    /// Appends `bytes` in a form that takes one line and is safe on a terminal.
    pub fn write(self, out: &mut Vec<u8>, bytes: &[u8]) {
        if self.hex { hex::write_lower(out, bytes) } else { text::write_escaped(out, bytes) }
    }
}

/// When new entries expire.
#[derive(Args, Clone, Copy)]
pub struct Expiry {
    /// Create the family with this TTL, which applies to all its entries, such as 7d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub ttl: Option<Duration>,
    /// Expire what is written now after this long, whatever the family's TTL, such as 90s
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub lifetime: Option<Duration>,
}
