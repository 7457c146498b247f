//! Finds a key's first node from its hash, without a lock.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use ebbdb_base::platform::{HUGE_PAGE_BYTES, prefetch};
use ebbdb_base::{Charge, KeyHash, PageRequest};

use crate::arena::{Arena, Handle};
use crate::sync::Published;
use crate::words::Words;

const BYTES_MIN: usize = 256;
/// Eight bytes a slot at a load of two thirds, beyond which linear probing slows quickly.
const BYTES_PER_KEY: usize = 12;
/// After each so many keys, the index asks a background thread to prepare the memory that it may need next.
const KEYS_PER_REQUEST: usize = 4096;

/// Open addressing. A slot holds the hash's upper half above a handle, so growing never reads a key. Slots are
/// written once.
#[derive(Debug, Default)]
pub(crate) struct HashIndex {
    slots: Words,
    /// What has been counted for the next array before it is made.
    charged_ahead: AtomicUsize,
}

/// Where a key that is absent would go.
pub(crate) struct Vacancy(usize);

#[inline]
fn home(hash: u64, slots: usize) -> usize {
    (((hash >> 32) * slots as u64) >> 32) as usize
}

/// The first slot from the hash's home on that is empty or that `is_wanted`, with its contents.
#[inline]
fn probe(slots: &[AtomicU64], hash: u64, is_wanted: impl Fn(u64) -> bool) -> (usize, u64) {
    let mut at = home(hash, slots.len());
    loop {
        let slot = slots.get(at).map_or(0, Published::observe);
        if slot == 0 || is_wanted(slot) {
            return (at, slot);
        }
        at = if at + 1 == slots.len() { 0 } else { at + 1 };
    }
}

impl HashIndex {
    #[inline]
    pub(crate) fn prefetch(&self, hash: KeyHash) {
        let slots = self.slots.current();
        prefetch(slots.as_ptr().wrapping_add(home(hash.0, slots.len())));
    }

    #[inline]
    pub(crate) fn find(&self, arena: &Arena, key: &[u8], hash: KeyHash) -> Result<Handle, Vacancy> {
        let (at, slot) = probe(self.slots.current(), hash.0, |slot| {
            slot >> 32 == hash.0 >> 32
                && Handle::from_bits(slot as u32).is_some_and(|first| arena.node(first).key() == key)
        });
        Handle::from_bits(slot as u32).ok_or(Vacancy(at))
    }

    /// Fills the vacancy that the last `find` gave.
    #[inline]
    pub(crate) fn insert(&self, vacancy: Vacancy, hash: KeyHash, first: Handle) {
        self.slots.current()[vacancy.0].publish(hash.0 >> 32 << 32 | u64::from(Handle::to_bits(Some(first))));
    }

    /// Makes room for `keys` in all. This voids any vacancy.
    #[inline]
    pub(crate) fn reserve(&self, keys: usize, charge: &Charge) {
        if keys * BYTES_PER_KEY > self.slots.current().len() * 8 {
            self.grow(keys, charge);
        } else if keys.is_multiple_of(KEYS_PER_REQUEST) {
            self.request_ahead(keys, charge);
        }
    }

    /// Requests a larger array if this one is nearly full, and otherwise one of the same size for the next memtable.
    #[cold]
    fn request_ahead(&self, keys: usize, charge: &Charge) {
        let bytes = (self.slots.current().len() + 1) * 8;
        let is_full_in = |more: usize| (keys + more) * BYTES_PER_KEY > bytes - 8;
        let next = if is_full_in(4 * KEYS_PER_REQUEST) { self.grown_bytes(keys, charge) } else { bytes };
        charge.request(PageRequest::Zeros(next));
        // The larger array is charged early. If that fills the memtable, it is sealed before the index has to grow.
        if keys > 0
            && is_full_in(KEYS_PER_REQUEST)
            && self.charged_ahead.compare_exchange(0, next, Relaxed, Relaxed).is_ok()
        {
            charge.grow(next);
        }
    }

    fn grown_bytes(&self, keys: usize, charge: &Charge) -> usize {
        // The writer waits while it grows, so it does that less often where it is a small part of the memtable.
        let bytes = self.slots.current().len() * 8;
        let factor = if 4 * bytes < charge.bytes() / 3 { 4 } else { 2 };
        let wanted = (keys * BYTES_PER_KEY + 8).max(bytes * factor).max(BYTES_MIN);
        wanted.next_power_of_two().min(wanted.next_multiple_of(HUGE_PAGE_BYTES))
    }

    #[cold]
    fn grow(&self, keys: usize, charge: &Charge) {
        let old = self.slots.current();
        let charged = self.charged_ahead.swap(0, Relaxed);
        charge.shrink(charged);
        self.slots.replace(self.grown_bytes(keys, charge).max(charged), charge, |new| {
            for slot in old.iter().map(|slot| slot.load(Relaxed)).filter(|&slot| slot != 0) {
                new[probe(new, slot, |_| false).0].store(slot, Relaxed);
            }
        });
        charge.request(PageRequest::Zeros((self.slots.current().len() + 1) * 8));
    }
}
