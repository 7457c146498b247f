//! The copy itself: one thread reads RocksDB's files while the caller's builds ebbdb's tables.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;
use std::{mem, panic, thread};

use ebbdb::env::Env;
use ebbdb::{Db, Error, ErrorKind, Family, FamilyOptions, Loader, Progress, Result, Stamp, Style};
use ebbdb_base::IoContext;

use super::ages::Ages;
use super::plan::{FamilyPlan, Plan};
use super::write_behind::WriteBehind;
use super::{Imported, ImportedFamily, Note};
use crate::entry::Pairs;
use crate::scan::{Merge, Meter, Replayed, Scratch, replay, resolve};

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_QUEUED: usize = 16;
const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// Bulk loads use no memtable or cache, so this is ample.
const DATABASE_MEMORY_BYTES: usize = 64 << 20;

enum Message {
    /// Each has the time and the sequence number of its last write.
    Entries(Pairs<(Stamp, u64)>),
    EndOfFamily,
}

/// What either thread gets when the other has failed. The other's error is the one to report.
fn abandoned() -> Error {
    Error::new(ErrorKind::Aborted, "the import was abandoned")
}

impl Plan<'_> {
    /// Makes a database in the empty directory `dir`, and closes it.
    pub(super) fn copy_to(self, dir: &Path, progress: &mut dyn FnMut(Progress)) -> Result<Imported> {
        let env = &self.import.source.env;
        let env = Env { fs: Arc::new(WriteBehind(env.fs.clone())), ..env.clone() };
        let builder = Db::builder().env(env).memory(DATABASE_MEMORY_BYTES);
        let comparators: BTreeMap<_, _> =
            self.families.values().map(|plan| (plan.name.clone(), plan.comparator.clone())).collect();
        let db = ebbdb::compat::with_comparators_by_family(builder, move |family| comparators.get(family)?.clone())
            .open_or_create(dir)?;
        let targets: Vec<_> = self
            .families
            .values()
            .map(|plan| Ok((create(&db, plan)?, plan.ttl, plan.ages.clone().unwrap_or_default())))
            .collect::<Result<_>>()?;
        let (meter, total_bytes) = (Meter::default(), self.source_bytes());
        let mut report = |done_bytes: u64| progress(Progress { done_bytes: done_bytes.min(total_bytes), total_bytes });
        let imported = thread::scope(|scope| {
            let (sender, receiver) = mpsc::sync_channel(CHUNKS_QUEUED);
            let reader = thread::Builder::new().name("ebb-import".to_owned());
            let reader =
                reader.spawn_scoped(scope, || self.read(dir, &meter, sender)).trying("start a thread for", dir)?;
            let loaded = targets
                .iter()
                .map(|(family, ttl, ages)| load(family, *ttl, ages, &receiver, &mut || report(meter.bytes())));
            let loaded: Result<Vec<_>> = loaded.collect();
            drop(receiver);
            match (reader.join().unwrap_or_else(|cause| panic::resume_unwind(cause)), loaded) {
                (Ok(notes), Ok(families)) => Ok(Imported { families, notes }),
                (_, Err(error)) if error.kind() != ErrorKind::Aborted => Err(error),
                (Err(error), _) | (_, Err(error)) => Err(error),
            }
        })?;
        db.close()?;
        report(total_bytes);
        Ok(imported)
    }

    fn read(mut self, scratch_dir: &Path, meter: &Meter, sender: SyncSender<Message>) -> Result<Vec<Note>> {
        let (source, limits) = (&self.import.source, self.import.limits);
        let mut scratch = Scratch::new(&source.env, scratch_dir, limits, meter);
        let orders: BTreeMap<_, _> = self.families.iter().map(|(&id, family)| (id, family.order.clone())).collect();
        let Replayed { runs: mut unflushed, torn_tails, undecided } =
            replay(&self.logs, &self.manifest, &orders, &mut scratch)?;
        if let Some(name) = undecided.first().filter(|_| self.refuses_undecided) {
            let message = format!("the transaction {name:?} is prepared: first commit it or roll it back with RocksDB");
            return Err(Error::unsupported(message).in_file(&source.dir));
        }
        self.notes.extend(torn_tails.into_iter().map(Note::TornTail));
        self.notes.extend(undecided.into_iter().map(Note::UndecidedTransaction));
        let send = |message| sender.send(message).map_err(|_| abandoned());
        for (id, FamilyPlan { order, meaning, runs, .. }) in self.families {
            let runs = unflushed.remove(&id).into_iter().flatten().chain(runs).collect();
            let merge = Merge::new(scratch.narrow(runs, &order)?, &source.env, &order, meter)?;
            let mut chunk = Pairs::default();
            let resolved = resolve(merge, &meaning, (source, limits, meter), |key, value, stamp, seq| {
                ebbdb_base::check_sizes(key, value)?;
                chunk.push(key, value, (stamp, seq));
                if chunk.bytes() < CHUNK_BYTES {
                    return Ok(());
                }
                // A chunk with a large value takes as many places in the queue as its bytes would.
                let places = (chunk.bytes() / CHUNK_BYTES).min(CHUNKS_QUEUED + 1);
                (0..places).try_for_each(|_| send(Message::Entries(mem::take(&mut chunk))))
            });
            resolved.map_err(|error| error.in_file(&source.dir))?;
            send(Message::Entries(chunk))?;
            send(Message::EndOfFamily)?;
        }
        Ok(self.notes)
    }
}

fn create(db: &Db, plan: &FamilyPlan) -> Result<Family> {
    // Any other style would merge the runs. The limits are left to the program, so that the import drops nothing.
    let style = plan.ages.as_ref().map(|_| Style::Fifo { max_bytes: None, max_age: None });
    db.family(&plan.name, FamilyOptions::default().comparator(plan.order.name()).ttl(plan.ttl).style(style))
}

fn load(
    family: &Family,
    ttl: Option<Duration>,
    ages: &Ages,
    messages: &Receiver<Message>,
    report: &mut dyn FnMut(),
) -> Result<ImportedFamily> {
    let mut loaders = (0..ages.runs()).map(|_| family.loader()).collect::<Result<Vec<_>>>()?;
    let now = family.db().now();
    let mut imported = ImportedFamily { name: family.name().to_owned(), entries: 0, expired: 0, ttl };
    loop {
        let chunk = match messages.recv_timeout(REPORT_INTERVAL) {
            Ok(Message::Entries(chunk)) => chunk,
            Ok(Message::EndOfFamily) => return Loader::finish_all(loaders).map(|()| imported),
            Err(RecvTimeoutError::Timeout) => Pairs::default(),
            Err(RecvTimeoutError::Disconnected) => return Err(abandoned()),
        };
        for (key, value, (stamp, seq)) in chunk.iter() {
            if matches!((stamp, ttl), (Stamp::Written(written), Some(ttl)) if written.plus(ttl) <= now) {
                imported.expired += 1;
            } else {
                loaders[ages.run_of(seq)].put_stamped(key, value, stamp)?;
                imported.entries += 1;
            }
        }
        report();
    }
}
