//! `ebb delete`

use std::ffi::OsString;
use std::ops::Bound::{Excluded, Included, Unbounded};

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use ebbdb::{Db, DbBuilder, ErrorKind};

use crate::arguments::{Keys, OneFamily, OptionsFile, Spelling};
use crate::database::{first_key_after, is_reversed, write_and_close};

/// Remove keys, or a whole range of them, even from a disk that is full
#[derive(Args)]
#[command(group = ArgGroup::new("what").args(["keys", "prefix", "from", "to"]).required(true).multiple(true))]
pub struct Delete {
    #[command(flatten)]
    target: OneFamily,
    /// The keys, which need not be there. Those that begin with a dash go after `--`
    #[arg(value_name = "KEY", allow_negative_numbers = true, conflicts_with_all = ["prefix", "from", "to"])]
    keys: Vec<OsString>,
    /// Every key that begins with this
    #[arg(long, allow_negative_numbers = true, conflicts_with_all = ["from", "to"])]
    prefix: Option<OsString>,
    /// This key and those after it, up to --to
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    from: Option<OsString>,
    /// The keys before this one, from --from on
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    to: Option<OsString>,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    options: OptionsFile,
}

impl Delete {
    pub fn run(self) -> Result<()> {
        self.options.change(&self.target.db, |builder| self.run_with(builder))
    }

    fn run_with(&self, builder: DbBuilder) -> Result<()> {
        let keys = self.keys.iter().map(|key| self.spelling.read("key", key)).collect::<Result<Vec<_>>>()?;
        write_and_close(builder.open(&self.target.db)?, |db| {
            let family = db.existing_family(&self.target.family)?;
            if keys.is_empty() {
                family.delete_range(self.range(is_reversed(&family)?)?)?;
                return free_space(db);
            }
            Ok(keys.iter().try_for_each(|key| family.delete(key))?)
        })
    }

    /// The range that is named, in the family's order.
    fn range(&self, is_reversed: bool) -> Result<Keys> {
        let read = |flag, argument| {
            let key = self.spelling.read_optional(flag, argument)?;
            // An unset variable in a script would otherwise remove everything.
            let is_empty = key.as_ref().is_some_and(Vec::is_empty);
            ensure!(!is_empty, "{flag} is empty; to remove a whole family, run `ebb drop-family`");
            Ok(key)
        };
        if let Some(prefix) = read("--prefix", &self.prefix)? {
            let (after, first) = (first_key_after(&prefix).map_or(Unbounded, Excluded), Included(prefix));
            return Ok(if is_reversed { (after, first) } else { (first, after) });
        }
        let (from, to) = (read("--from", &self.from)?, read("--to", &self.to)?);
        if let Some((from, to)) = from.as_ref().zip(to.as_ref()) {
            ensure!(
                if is_reversed { to < from } else { from < to },
                "the range holds no key: --to must be after --from"
            );
        }
        Ok((from.map_or(Unbounded, Included), to.map_or(Unbounded, Excluded)))
    }
}

/// Waits for the compactions that remove what was deleted. The keys are gone even if there is no room for those.
fn free_space(db: &Db) -> Result<()> {
    db.flush()?;
    match db.settle() {
        Err(error) if error.kind() == ErrorKind::NoSpace => Ok(()),
        settled => Ok(settled?),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use ebbdb::FamilyOptions;
    use ebbdb_testkit::{Rng, World};

    use super::*;
    use crate::Cli;
    use crate::commands::Command;

    #[test]
    fn a_full_disk_is_freed_by_deleting() {
        let (world, mut rng) = (World::new(1), Rng::new(1));
        let builder = || Db::builder().env(world.env()).memory(1 << 20);
        let db = builder().open_or_create("/db").unwrap();
        let family = db.family("default", FamilyOptions::default()).unwrap();
        for number in 0..20_000 {
            let noise: Vec<_> = (0..64).flat_map(|_| rng.next_u64().to_le_bytes()).collect();
            family.put(format!("{number:05}"), noise).unwrap();
        }
        db.settle().and_then(|()| db.close()).unwrap();
        let full = world.fs.used_bytes();
        world.fs.set_capacity(Some(full));

        for arguments in ["ebb delete /db 19999", "ebb delete /db --prefix 0"] {
            let Command::Delete(delete) = Cli::parse_from(arguments.split(' ')).command else { unreachable!() };
            delete.run_with(builder()).unwrap();
        }
        assert!(world.fs.used_bytes() < full * 7 / 10, "{} of {full} bytes are left", world.fs.used_bytes());
        assert_eq!(builder().open_read_only("/db").unwrap().existing_family("default").unwrap().iter().count(), 9999);
    }
}
