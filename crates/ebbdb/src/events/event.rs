//! What happens in a database, as listeners and `tracing` hear of it.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use ebbdb_base::{Error, Stall};
use ebbdb_checkpoint::Figures;
use ebbdb_compaction::Trigger;
use ebbdb_wal::TornTail;

use crate::units::{Roughly, Size};

/// Something that has happened. It displays as one line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A family's memtable is in tables.
    #[non_exhaustive]
    Flush {
        /// The family.
        family: String,
        /// The memory that it took.
        memtable_bytes: u64,
        /// The size of the tables.
        written_bytes: u64,
        /// How long it took, with the memtables that were flushed together with it.
        duration: Duration,
    },
    /// A compaction has finished.
    #[non_exhaustive]
    Compaction {
        /// The family.
        family: String,
        /// Why it ran.
        trigger: Trigger,
        /// The size of the tables that it merged, moved or dropped.
        input_bytes: u64,
        /// The size of those that it wrote.
        written_bytes: u64,
        /// How long it worked, leaving out the turns of other compactions.
        duration: Duration,
    },
    /// Writers were slowed, stopped or refused. Stalls are added up, and reported at most once a second.
    #[non_exhaustive]
    Stall {
        /// Why.
        cause: Stall,
        /// For how long in all.
        duration: Duration,
    },
    /// A failure has stopped writes until the database is reopened.
    #[non_exhaustive]
    Stopped {
        /// The failure.
        error: Error,
    },
    /// The disk has refused a write. Reads go on, and the work is tried again.
    #[non_exhaustive]
    DiskFull {
        /// The refusal.
        error: Error,
    },
    /// The disk that was full has taken tables again.
    Resumed,
    /// The system's clock has stepped forward by over a minute, or at an open by over some family's TTL.
    #[non_exhaustive]
    ClockStep {
        /// By how much.
        step: Duration,
        /// At first it is not, and nothing is removed for it. A step while open is reported again once it has lasted.
        is_believed: bool,
    },
    /// Opening dropped the end of a log, which was never synced.
    TornTail(TornTail),
    /// A checkpoint is in its store.
    #[non_exhaustive]
    Checkpoint {
        /// Its id.
        id: u64,
        /// What it cost.
        figures: Figures,
    },
    /// A checkpoint could not be stored.
    #[non_exhaustive]
    CheckpointFailed {
        /// Its id.
        id: u64,
        /// Why.
        error: Error,
    },
    /// The listener fell so far behind that events were dropped, of any of its databases.
    #[non_exhaustive]
    Missed {
        /// How many.
        events: u64,
    },
}

impl Event {
    pub(super) fn trace(&self, db: &Path) {
        let db = db.display();
        match self {
            Self::Flush { family, memtable_bytes, written_bytes, duration } => {
                tracing::debug!(target: "ebbdb", %db, family, memtable_bytes, written_bytes, ?duration, "flushed");
            }
            Self::Compaction { family, trigger, input_bytes, written_bytes, duration } => {
                tracing::debug!(target: "ebbdb", %db, family, ?trigger, input_bytes, written_bytes, ?duration, "compacted");
            }
            Self::Checkpoint { id, figures: Figures { new_bytes, full_bytes, upload_time, .. } } => {
                tracing::info!(target: "ebbdb", %db, id, new_bytes, full_bytes, ?upload_time, "stored a checkpoint");
            }
            Self::Stall { cause, duration } => tracing::info!(target: "ebbdb", %db, ?cause, ?duration, "held writers"),
            Self::Resumed => tracing::info!(target: "ebbdb", %db, "{self}"),
            Self::Stopped { .. } | Self::CheckpointFailed { .. } => tracing::error!(target: "ebbdb", %db, "{self}"),
            _ => tracing::warn!(target: "ebbdb", %db, "{self}"),
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flush { family, written_bytes, duration, .. } => {
                write!(f, "flushed {} of {family:?} in {}", Size(*written_bytes), Roughly(*duration))
            }
            Self::Compaction { family, trigger, input_bytes, written_bytes, duration } => {
                let (input, written, duration) = (Size(*input_bytes), Size(*written_bytes), Roughly(*duration));
                write!(f, "compacted {input} of {family:?} for {trigger:?}, writing {written} in {duration}")
            }
            Self::Stall { cause, duration } => write!(f, "writers were held for {}: {cause}", Roughly(*duration)),
            Self::Stopped { error } => write!(f, "the database has stopped taking writes: {error}"),
            Self::DiskFull { error } => write!(f, "the disk is full: {error}"),
            Self::Resumed => f.write_str("the disk has room again"),
            Self::ClockStep { step, is_believed: false } => {
                write!(f, "the system clock stepped forward by {}; expiry follows if that lasts", Roughly(*step))
            }
            Self::ClockStep { step, is_believed: true } => {
                write!(f, "the system clock's step of {} has lasted, and expiry follows it", Roughly(*step))
            }
            Self::TornTail(TornTail { path, offset, bytes }) => {
                write!(f, "dropped {bytes} bytes that were never synced: {} at offset {offset}", path.display())
            }
            Self::Checkpoint { id, figures } => {
                let (new, full, time) = (Size(figures.new_bytes), Size(figures.full_bytes), figures.upload_time);
                write!(f, "stored checkpoint {id} in {}: {new} new of {full}", Roughly(time))
            }
            Self::CheckpointFailed { id, error } => write!(f, "checkpoint {id} failed: {error}"),
            Self::Missed { events } => write!(f, "the listener was too slow, and missed {events} events"),
        }
    }
}
