//! The kinds of crash, and the choice of what each one loses.

use std::ops::Range;

use super::file::Contents;
use crate::Rng;

const SECTOR_BYTES: usize = 512;
const PAGE_BYTES: usize = 4096;

/// How a machine stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    /// The process dies. The page cache stays, and what was unsynced still is.
    Process,
    /// The page cache is lost too.
    PowerCut(Survival),
}

/// How much of what was unsynced had reached the disk when the power failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Survival {
    /// None of it.
    Nothing,
    /// All of it, except what failed syncs lost.
    Everything,
    /// Anything from none to all: each page, sector, part of a sector, file length and directory operation on its own.
    /// Lost bytes read as zeros, garbage or the bytes of a removed file. The choice also depends on the file
    /// system's seed and operation count, so one seed serves for many crash points.
    Seeded(u64),
}

/// Decides, piece by piece, what reached the disk.
pub(super) struct Luck<'a> {
    rng: Rng,
    survivors_in_eight: usize,
    /// Removed files, whose blocks the device may have handed out again.
    recycled: &'a [Contents],
}

impl<'a> Luck<'a> {
    pub fn of_power_cut(survival: Survival, rng: &Rng, recycled: &'a [Contents]) -> Self {
        let (mut rng, odds): (_, &[usize]) = match survival {
            Survival::Nothing => (rng.clone(), &[0]),
            Survival::Everything => (rng.clone(), &[8]),
            // Some bugs need one thing lost among many kept, and others the reverse.
            Survival::Seeded(seed) => (rng.branch(seed), &[0, 1, 2, 4, 4, 4, 6, 7, 7, 8]),
        };
        Self { survivors_in_eight: *rng.pick(odds), rng, recycled }
    }

    pub fn of_failed_sync(mut rng: Rng, recycled: &'a [Contents]) -> Self {
        Self { survivors_in_eight: *rng.pick(&[0, 0, 4, 7]), rng, recycled }
    }

    pub fn survives(&mut self) -> bool {
        self.rng.below(8) < self.survivors_in_eight
    }

    /// Where a file ends, given the range that was unsynced.
    pub fn surviving_len(&mut self, unsynced: Range<usize>) -> usize {
        if self.survives() {
            return unsynced.end;
        }
        if self.survivors_in_eight == 0 {
            return unsynced.start;
        }
        let anywhere = unsynced.start + self.rng.below(unsynced.len());
        *self.rng.pick(&[unsynced.start, anywhere, (anywhere - anywhere % SECTOR_BYTES).max(unsynced.start)])
    }

    /// The parts of `dirty` that never reached the disk, and what is there instead.
    pub fn holes(&mut self, dirty: Range<usize>) -> Vec<Hole> {
        let unit_bytes = *self.rng.pick(&[SECTOR_BYTES, PAGE_BYTES]);
        let mut holes = Vec::new();
        let mut start = dirty.start;
        while start < dirty.end {
            let end = (start + 1).next_multiple_of(unit_bytes).min(dirty.end);
            if !self.survives() {
                let tear = start + self.rng.below(end - start);
                let lost = self.rng.pick(&[start..end, start..end, tear..end, start..tear + 1]).clone();
                holes.push(self.hole(lost));
            }
            start = end;
        }
        holes
    }

    fn hole(&mut self, lost: Range<usize>) -> Hole {
        let mut bytes = vec![0; lost.len()];
        match self.rng.below(3) {
            0 => self.rng.fill(&mut bytes),
            1 if !self.recycled.is_empty() => {
                // The same offset is the worst case: an old log's records line up with the new log's.
                let old = self.rng.pick(self.recycled).get(lost.start..).unwrap_or_default();
                bytes.iter_mut().zip(old).for_each(|(byte, old)| *byte = *old);
            }
            _ => {}
        }
        Hole { offset: lost.start, bytes }
    }
}

/// What the disk holds where a write never arrived.
#[derive(Clone)]
pub(super) struct Hole {
    pub offset: usize,
    pub bytes: Vec<u8>,
}
