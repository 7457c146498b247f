//! Damages a table under a database that has it open, on a copy of the machine.

use ebbdb::{Db, ErrorKind, TableReads};

use super::calls::unexcused;
use super::lifecycle::PATH;
use super::plugins::builder;
use super::reads::{contents, scan};
use super::{Halt, Runner, Step, ensure, ensure_same};
use crate::model::Contents;
use crate::workload::{Harm, Opening};
use crate::{Crash, Rng, SimFs};

const SECTOR_BYTES: usize = 512;

/// `None` for an error that reports the damage.
fn unless_reported<T>(result: ebbdb::Result<T>) -> Step<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Corruption && error.path().is_some() => Ok(None),
        result => result.map(Some).map_err(|error| unexcused(&error)),
    }
}

/// Says whether there was a table to harm.
fn harm_a_table(fs: &SimFs, harm: Harm, rng: &mut Rng) -> std::io::Result<bool> {
    let is_table =
        |file: &std::path::PathBuf| file.starts_with(PATH) && file.extension().is_some_and(|end| end == "sst");
    let tables: Vec<_> = fs.files().into_iter().filter(is_table).collect();
    let Some(table) = tables.get(rng.below(tables.len())) else { return Ok(false) };
    let len = fs.read(table)?.len();
    let at = rng.below(len);
    let sector = at - at % SECTOR_BYTES;
    match harm {
        Harm::FlippedBit => fs.flip_bit(table, 8 * at + rng.below(8))?,
        Harm::ZeroedSector => fs.overwrite(table, sector, &vec![0; SECTOR_BYTES.min(len - sector)])?,
        Harm::Cut => fs.truncate(table, at)?,
        Harm::Swapped => fs.swap(table, rng.pick(&tables))?,
    }
    Ok(true)
}

impl Runner {
    /// Every read must give an error or the answer from before, also once compaction has met the damage.
    pub(super) fn damage(&self, harm: Harm, place: u16) -> Step {
        let world = self.world.fork(Crash::Process);
        world.fs.set_capacity(None);
        // A simulated mapping keeps the bytes that it was made of.
        let opening = Opening { table_reads: TableReads::Pread, ..self.setup.opening };
        let open = || builder(&world, &opening, self.setup.has_event_time).open(PATH);
        let opened = open().and_then(|db| db.flush().and_then(|()| Ok((contents(&db)?, db))));
        let (before, db) = opened.map_err(|error| unexcused(&error))?;
        if !harm_a_table(&world.fs, harm, &mut Rng::new(place.into()))
            .map_err(|error| Halt::Wrong(error.to_string()))?
        {
            return Ok(());
        }
        self.read_damaged(&db, &before)?;
        let compacted = db.families().iter().try_for_each(|family| family.compact());
        if compacted.as_ref().is_err_and(|error| error.kind() != ErrorKind::Stopped) {
            unless_reported(compacted)?;
        }
        self.read_damaged(&db, &before)?;
        drop(db);
        unless_reported(open())?.map_or(Ok(()), |db| self.read_damaged(&db, &before))
    }

    fn read_damaged(&self, db: &Db, before: &Contents) -> Step {
        for (number, (_, entries)) in &before.families {
            // The copy may have a family whose creation or drop is in doubt, and FIFO may drop any entry.
            let Some(model) = self.model.families.get(number).filter(|model| !model.is_lossy) else { continue };
            let family = db.existing_family(&number.to_string()).map_err(|error| unexcused(&error))?;
            let found = unless_reported(scan(&family, model.order, before.times.lead))?;
            ensure(found.as_ref().is_none_or(|found| found == entries), || format!("a scan of damage gave {found:?}"))?;
            self.count(if found.is_some() { "scans that damage left right" } else { "scans that reported damage" });
            for entry in entries {
                if let Some(value) = unless_reported(family.get(&entry.rank.key))? {
                    ensure_same("a get after damage", value.as_ref(), Some(&entry.value))?;
                }
            }
        }
        Ok(())
    }
}
