//! Keeps back some disk in filler files, so that a full one can still be freed by deleting.
//!
//! A delete frees nothing until it is logged, tables are rewritten without its keys, and the manifest says so. Each of
//! those steps has a filler of its own, so that an earlier step cannot take the room of a later one.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ebbdb_base::{Access, Env, KeyHash};
use ebbdb_compaction::TableSizes;
use parking_lot::Mutex;

/// The fillers in the order of [`Purpose`], and the name under which a new one is written.
pub(crate) const NAMES: [&str; 4] = ["RESERVE", "RESERVE.table", "RESERVE.log", "RESERVE.new"];
/// A database with less data than this has too little to free.
const DATA_BYTES_MIN: u64 = 1 << 20;
/// No filler is larger than the data divided by this.
const DATA_BYTES_PER_FILLER_BYTE: u64 = 16;
/// What the file system itself may need for a few new files.
const SLACK_BYTES: u64 = 16 << 10;

/// What a filler keeps room for, in the order in which they are made again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A new manifest.
    Manifest,
    /// The rewrite of one table.
    Table,
    /// A new log, and deletes in it.
    Log,
}

/// The fillers of one database.
pub struct Reserve {
    env: Env,
    dir: PathBuf,
    sizes: TableSizes,
    /// A lower bound on the size of the logs, which count as data until they are flushed.
    log_bytes: AtomicU64,
    state: Mutex<ReserveState>,
}

#[derive(Default)]
struct ReserveState {
    bytes: [u64; 3],
    wanted: [u64; 3],
    /// How many rewrites are using the room of the table's filler.
    loans: usize,
    /// Whether deletes are using the room of the log's filler. That lasts until a flush succeeds.
    is_log_room_lent: bool,
    is_closed: bool,
}

/// The room for rewriting a table. It is reserved again when this is dropped.
pub struct Loan<'a>(&'a Reserve);

impl Reserve {
    /// Takes over the fillers among `names`, which are the files that an earlier run left.
    pub fn new(env: &Env, dir: &Path, sizes: TableSizes, names: &[String]) -> Self {
        let size = |at: usize| {
            let is_there = names.iter().any(|name| name == NAMES[at]);
            is_there
                .then(|| env.fs.open(&dir.join(NAMES[at]), Access::Sequential).ok())
                .flatten()
                .map_or(0, |file| file.size())
        };
        let bytes = std::array::from_fn(size);
        let state = Mutex::new(ReserveState { bytes, wanted: bytes, ..ReserveState::default() });
        Self { env: env.clone(), dir: dir.to_owned(), sizes, log_bytes: AtomicU64::new(0), state }
    }

    /// Gives a filler up. Says whether that has freed anything.
    pub fn release(&self, purpose: Purpose) -> bool {
        let mut state = self.state.lock();
        state.is_log_room_lent |= purpose == Purpose::Log;
        self.remove(&mut state, purpose as usize)
    }

    /// Gives up the filler for a table until the loan is dropped.
    pub fn lend_table_room(&self) -> Loan<'_> {
        self.state.lock().loans += 1;
        self.release(Purpose::Table);
        Loan(self)
    }

    /// The room that a loan would give.
    pub fn table_room(&self) -> u64 {
        self.state.lock().bytes[Purpose::Table as usize]
    }

    /// Whether deletes are using the room of the log's filler.
    pub fn is_log_room_lent(&self) -> bool {
        self.state.lock().is_log_room_lent
    }

    /// Counts unflushed logs as data, until the next flush.
    pub fn note_log_bytes(&self, bytes: u64) {
        self.log_bytes.store(bytes, Relaxed);
    }

    /// Says that a flush has succeeded.
    pub fn note_flush(&self) {
        self.log_bytes.store(0, Relaxed);
        self.state.lock().is_log_room_lent = false;
    }

    /// Brings the fillers into proportion with the database, as far as there is room.
    pub fn adjust(&self, table_bytes: u64, manifest_bytes: u64) {
        let mut state = self.state.lock();
        let data_bytes = table_bytes.saturating_add(self.log_bytes.load(Relaxed));
        // The sizes are powers of two, so that a growing database seldom has them written again.
        let most = if data_bytes < DATA_BYTES_MIN { 0 } else { 1 << (data_bytes / DATA_BYTES_PER_FILLER_BYTE).ilog2() };
        let manifest = SLACK_BYTES + 2 * manifest_bytes;
        let table = SLACK_BYTES + self.sizes.for_family_of(data_bytes);
        let wanted = [manifest, table, manifest + table / 8].map(|bytes| bytes.next_power_of_two().min(most));
        // A filler shrinks only when it is far too large, because the manifest's size goes up and down.
        state.wanted = std::array::from_fn(|at| match state.wanted[at] {
            old if (wanted[at]..=most.min(4 * wanted[at])).contains(&old) => old,
            _ => wanted[at],
        });
        self.fill(&mut state);
    }

    /// Stops making fillers.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
    }

    fn remove(&self, state: &mut ReserveState, at: usize) -> bool {
        let is_there = std::mem::take(&mut state.bytes[at]) > 0;
        is_there && !state.is_closed && self.env.fs.remove_file(&self.dir.join(NAMES[at])).is_ok()
    }

    fn fill(&self, state: &mut ReserveState) {
        let is_lent = [false, state.loans > 0, state.is_log_room_lent];
        for at in (0..is_lent.len()).filter(|&at| !is_lent[at] && !state.is_closed).collect::<Vec<_>>() {
            if state.bytes[at] > state.wanted[at] {
                self.remove(state, at);
            }
            if state.bytes[at] < state.wanted[at] {
                let free = self.env.fs.space(&self.dir).map_or(u64::MAX, |space| space.available_bytes);
                let bytes = state.wanted[at].min(free);
                if bytes > state.bytes[at] && self.write(NAMES[at], bytes).is_ok() {
                    state.bytes[at] = bytes;
                }
            }
        }
    }

    /// The old filler stays until the new one is whole, so that no other program can take its room.
    fn write(&self, name: &str, bytes: u64) -> std::io::Result<()> {
        let draft = self.dir.join(NAMES[3]);
        // Bytes that do not compress take their room on every file system.
        let words = (0..bytes.min(1 << 20).div_ceil(8)).map(|word| KeyHash::of(&word.to_le_bytes()).0);
        let noise: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        let write = || {
            _ = self.env.fs.remove_file(&draft);
            let file = self.env.fs.create_new(&draft)?;
            let mut starts = (0..bytes).step_by(noise.len());
            starts.try_for_each(|start| file.append(&noise[..noise.len().min((bytes - start) as usize)]))?;
            self.env.fs.rename(&draft, &self.dir.join(name))
        };
        write().inspect_err(|_| _ = self.env.fs.remove_file(&draft))
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.loans -= 1;
        self.0.fill(&mut state);
    }
}
