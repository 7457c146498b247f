//! Options as text: `write_buffer_size=64M;compaction_options_fifo={max_table_files_size=1G}`.

use std::fmt::{Display, Write};

use super::names::{self, Form};
use crate::comparator::{BYTEWISE, REVERSE_BYTEWISE};
use crate::error::Result;
use crate::merge_operator::Operator;
use crate::slice_transform::Prefixes;
use crate::{Cache, DBCompactionStyle, Error, Options};

const STYLES: [(&str, DBCompactionStyle); 3] = [
    ("kCompactionStyleLevel", DBCompactionStyle::Level),
    ("kCompactionStyleUniversal", DBCompactionStyle::Universal),
    ("kCompactionStyleFIFO", DBCompactionStyle::Fifo),
];

/// Splits `text` at the semicolons that are outside braces. A value loses its braces.
fn pairs(text: &str) -> Result<Vec<(&str, &str)>> {
    let mut depth = 0i64;
    let mut is_boundary = |letter| {
        depth += i64::from(letter == '{') - i64::from(letter == '}');
        letter == ';' && depth == 0
    };
    let parts: Vec<_> = unbraced(text).split(&mut is_boundary).filter(|part| !part.trim().is_empty()).collect();
    if depth != 0 {
        return Err(Error::invalid("Mismatched curly braces for nested options"));
    }
    let no_equals = || Error::invalid("Mismatched key value pair, '=' expected");
    let pairs = parts.into_iter().map(|part| part.split_once('=').ok_or_else(no_equals));
    pairs.map(|pair| pair.map(|(name, value)| (name.trim(), unbraced(value)))).collect()
}

fn unbraced(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).map_or(text, str::trim)
}

struct Setting<'a> {
    name: &'a str,
    value: &'a str,
}

impl Setting<'_> {
    fn malformed(&self) -> Error {
        Error::invalid(format_args!("Error parsing {}: {:?}", self.name, self.value))
    }

    fn refused(&self) -> Error {
        Error::unsupported(format_args!("the option {}={} is not one that ebbdb has", self.name, self.value))
    }

    fn flag(&self) -> Result<bool> {
        match self.value {
            "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(self.malformed()),
        }
    }

    fn integer<T: TryFrom<i128>>(&self) -> Result<T> {
        let end = self.value.find(|letter: char| letter.is_ascii_alphabetic()).unwrap_or(self.value.len());
        let (digits, unit) = self.value.split_at(end);
        let power = unit.chars().next().map_or(Some(0), |unit| Some("KMGT".find(unit.to_ascii_uppercase())? + 1));
        let number = digits.trim().parse::<i128>().ok().zip(power);
        let scaled = number.and_then(|(number, power)| number.checked_mul(1 << (10 * power)));
        scaled.and_then(|number| T::try_from(number).ok()).ok_or_else(|| self.malformed())
    }

    fn is_null(&self) -> bool {
        matches!(self.value, "" | "nullptr")
    }

    fn check_hint(&self) -> Result<()> {
        let unknown = || Error::invalid(format_args!("Unrecognized option: {}", self.name));
        match names::form_of(self.name).ok_or_else(unknown)? {
            Form::Flag => self.flag().map(drop),
            Form::Integer => self.integer::<i128>().map(drop),
            Form::Real => self.value.parse::<f64>().map(drop).map_err(|_| self.malformed()),
            Form::Other => Ok(()),
        }
    }
}

impl Options {
    /// A copy of these with what `opts_str` sets, such as `"write_buffer_size=64M;max_open_files=-1"`.
    ///
    /// It fails for a name that RocksDB does not have, and for C++ code other than its own comparators and merge operators.
    pub fn get_options_from_string<S: AsRef<str>>(&mut self, opts_str: S) -> Result<Options, Error> {
        let text = opts_str.as_ref();
        if text.contains('\0') {
            return Err(Error::bare("options string must not contain NUL (0x00) bytes".to_owned()));
        }
        let mut options = self.clone();
        pairs(text)?.into_iter().try_for_each(|(name, value)| options.set_by_name(name, value))?;
        Ok(options)
    }

    /// Sets what may change while a family is open.
    pub(crate) fn set_while_open(&mut self, settings: &[(&str, &str)]) -> Result<()> {
        if settings.is_empty() {
            return Err(Error::invalid("empty input"));
        }
        for &(name, value) in settings {
            if name.contains('\0') || value.contains('\0') {
                return Err(Error::bare(format!("Invalid option name or value: {name:?} = {value:?}")));
            }
            if names::form_of(name).is_some() && !names::may_change_while_open(name) {
                return Err(Error::invalid(format_args!("Option not changeable: {name}")));
            }
            self.set_by_name(name, unbraced(value))?;
        }
        Ok(())
    }

    /// An unknown name or a bad value is an invalid argument. What ebbdb refuses is not implemented.
    pub(crate) fn set_by_name(&mut self, name: &str, value: &str) -> Result<()> {
        let setting = Setting { name, value };
        match name {
            "create_if_missing" => self.create_if_missing(setting.flag()?),
            "create_missing_column_families" => self.create_missing_column_families(setting.flag()?),
            "error_if_exists" => self.set_error_if_exists(setting.flag()?),
            "use_fsync" => self.set_use_fsync(setting.flag()?),
            "track_and_verify_wals_in_manifest" => self.set_track_and_verify_wals_in_manifest(setting.flag()?),
            "write_dbid_to_manifest" => self.set_write_dbid_to_manifest(setting.flag()?),
            "allow_mmap_reads" => self.set_allow_mmap_reads(setting.flag()?),
            "wal_recovery_mode" => self.database.refuses_torn_logs = value == "kAbsoluteConsistency",
            "wal_dir" => self.set_wal_dir(value),
            "WAL_ttl_seconds" => self.set_wal_ttl_seconds(setting.integer()?),
            "WAL_size_limit_MB" => self.set_wal_size_limit_mb(setting.integer()?),
            "db_write_buffer_size" => self.set_db_write_buffer_size(setting.integer()?),
            "rate_limiter_bytes_per_sec" => self.set_ratelimiter(setting.integer()?, 0, 0),
            "write_buffer_size" => self.set_write_buffer_size(setting.integer()?),
            "max_write_buffer_number" => self.set_max_write_buffer_number(setting.integer()?),
            "disable_auto_compactions" => self.set_disable_auto_compactions(setting.flag()?),
            "enable_blob_files" => self.set_enable_blob_files(setting.flag()?),
            "ttl" => self.set_ttl(setting.integer()?),
            "periodic_compaction_seconds" => self.set_periodic_compaction_seconds(setting.integer()?),
            "compaction_style" if value == "kCompactionStyleNone" => self.set_disable_auto_compactions(true),
            "compaction_style" => {
                let style = STYLES.iter().find(|(known, _)| *known == value).ok_or_else(|| setting.malformed())?;
                self.set_compaction_style(style.1);
            }
            // The old form of this option is the size alone.
            "compaction_options_fifo" if !value.contains('=') => self.family.fifo_bytes = Some(setting.integer()?),
            "compaction_options_fifo" | "block_based_table_factory" => {
                for (field, value) in pairs(value)? {
                    self.set_by_name(&format!("{name}.{field}"), value)?;
                }
            }
            "compaction_options_fifo.max_table_files_size" => self.family.fifo_bytes = Some(setting.integer()?),
            "block_based_table_factory.block_cache" => {
                self.family.cache = setting.integer().ok().map(Cache::new_lru_cache).or(self.family.cache.take());
            }
            "prefix_extractor" if setting.is_null() => self.family.prefixes = None,
            "prefix_extractor" => self.family.prefixes = Some(Prefixes::named(value).ok_or_else(|| setting.refused())?),
            "comparator" if value == BYTEWISE => self.family.comparator = None,
            "comparator" if value == REVERSE_BYTEWISE => {
                self.set_comparator(value, Box::new(|left, right| right.cmp(left)));
            }
            "merge_operator" if setting.is_null() => self.family.operator = None,
            "merge_operator" => self.family.operator = Some(Operator::stock(value).ok_or_else(|| setting.refused())?),
            "disallow_memtable_writes" if setting.flag()? => return Err(setting.refused()),
            "comparator"
            | "compaction_filter"
            | "compaction_filter_factory"
            | "wal_filter"
            | "env"
            | "rate_limiter"
                if !setting.is_null() =>
            {
                return Err(setting.refused());
            }
            _ => setting.check_hint()?,
        }
        Ok(())
    }

    /// What `get_options_from_string` needs to bring back the options of a database.
    pub(crate) fn database_text(&self) -> String {
        let (database, mut text) = (&self.database, Text::default());
        text.add("create_if_missing", database.creates_if_missing.then_some(true));
        text.add("create_missing_column_families", database.creates_missing_families.then_some(true));
        text.add("use_fsync", database.uses_fsync.then_some(true));
        text.add("allow_mmap_reads", (database.table_reads == ebbdb::TableReads::Pread).then_some(false));
        text.add("wal_recovery_mode", database.refuses_torn_logs.then_some("kAbsoluteConsistency"));
        text.add("WAL_ttl_seconds", Some(database.wal_ttl_seconds).filter(|&seconds| seconds > 0));
        text.add("WAL_size_limit_MB", Some(database.wal_size_limit_mb).filter(|&size| size > 0));
        text.add("db_write_buffer_size", database.write_buffer_bytes);
        text.0
    }

    /// The same for a family, but for the program's own code.
    pub(crate) fn family_text(&self) -> String {
        let (family, mut text) = (&self.family, Text::default());
        let comparator = family.comparator.as_ref().map(|comparator| &comparator.name);
        text.add("comparator", comparator.filter(|name| *name == REVERSE_BYTEWISE));
        let operator = family.operator.as_ref().and_then(|operator| operator.stock.as_ref());
        text.add("merge_operator", operator.map(|description| format!("{{{}}}", unbraced(description))));
        text.add("prefix_extractor", family.prefixes.and_then(Prefixes::name));
        text.add("compaction_style", STYLES.iter().find(|known| Some(known.1) == family.style).map(|known| known.0));
        text.add("compaction_options_fifo.max_table_files_size", family.fifo_bytes);
        text.add("ttl", family.ttl_seconds);
        text.add("periodic_compaction_seconds", family.period_seconds);
        text.add("disable_auto_compactions", family.is_compaction_paused.then_some(true));
        text.add("write_buffer_size", family.write_buffer_bytes);
        text.add("max_write_buffer_number", family.write_buffers);
        text.0
    }
}

#[derive(Default)]
struct Text(String);

impl Text {
    fn add(&mut self, name: &str, value: Option<impl Display>) {
        if let Some(value) = value {
            _ = write!(self.0, "{name}={value};");
        }
    }
}
