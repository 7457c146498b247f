//! Remembers the maps that are filled and cleared again and again.
//!
//! To learn whether a map is small enough to be cleared entry by entry, a cursor must pass all the entries that it has
//! had before. For such a map that costs far more than a range delete does, so it gets one without being read.

use std::cell::Cell;

use xxhash_rust::xxh3::xxh3_64;

/// Fewer entries than this do not count as a filling.
const ENTRIES_MIN: usize = 8;
const SLOTS: usize = 4096;

/// Of one state. A wrong answer costs only time, so each map has one slot, which another may take over.
#[derive(Default)]
pub(super) struct Refills {
    /// How many entries all its maps have been given.
    inserts: Cell<usize>,
    /// The hash of a map's prefix, and `inserts` as of its last clearing. It is empty until there is one to remember.
    slots: Vec<Option<(u64, usize)>>,
}

impl Refills {
    #[inline]
    pub(super) fn note_insert(&self) {
        self.inserts.set(self.inserts.get().wrapping_add(1));
    }

    /// How many entries a map may have been given since it was last cleared, if that looks like another filling.
    pub(super) fn entries_of(&self, prefix: &[u8]) -> Option<usize> {
        let hash = xxh3_64(prefix);
        let (known, inserts_then) = (*self.slots.get(hash as usize % SLOTS)?)?;
        Some(self.inserts.get().wrapping_sub(inserts_then)).filter(|&entries| known == hash && entries >= ENTRIES_MIN)
    }

    /// Takes note that a map was cleared of about this many entries.
    pub(super) fn note_clear(&mut self, prefix: &[u8], entries: usize) {
        if entries >= ENTRIES_MIN {
            let hash = xxh3_64(prefix);
            self.slots.resize(SLOTS, None);
            self.slots[hash as usize % SLOTS] = Some((hash, self.inserts.get()));
        }
    }
}
