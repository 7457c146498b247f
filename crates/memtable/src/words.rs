//! An array of atomic words that can be replaced by a larger one under its readers.
#![allow(unsafe_code, reason = "readers follow a raw pointer in place of taking a lock")]

use std::slice;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

use ebbdb_base::{Charge, PageLease, PageRequest};
use parking_lot::Mutex;

use crate::sync::Published;

/// Earlier arrays stay allocated, because a reader may still be in one. They add up to less than the last.
#[derive(Debug, Default)]
pub(crate) struct Words {
    /// Null, or a word that holds a length and is followed by that many.
    current: AtomicPtr<AtomicU64>,
    all: Mutex<Vec<PageLease>>,
}

impl Words {
    #[inline]
    pub(crate) fn current(&self) -> &[AtomicU64] {
        let start = self.current.observe();
        if start.is_null() {
            return &[];
        }
        // SAFETY: `replace` published `start` after writing the length, and `all` keeps the memory while `self` lives.
        unsafe { slice::from_raw_parts(start.add(1), (*start).load(Relaxed) as usize) }
    }

    /// Makes a zeroed array that takes at least `bytes`, lets `fill` copy into it, and then shows it to readers.
    pub(crate) fn replace(&self, bytes: usize, charge: &Charge, fill: impl FnOnce(&[AtomicU64])) {
        let pages = charge.take(PageRequest::Zeros(bytes));
        let (start, bytes) = (pages.start().cast::<AtomicU64>(), pages.len());
        self.all.lock().push(pages);
        // SAFETY: the pages are zeroed, aligned to eight and `bytes` long, and they live as long as `self`.
        let words = unsafe { slice::from_raw_parts(start, bytes / 8) };
        words[0].store(words.len() as u64 - 1, Relaxed);
        fill(&words[1..]);
        self.current.publish(start);
    }
}
