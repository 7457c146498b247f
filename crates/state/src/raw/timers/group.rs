//! The timers of one key group: the earliest in memory, and the rest only in rows.
//!
//! A timer that is registered and gone again between two checkpoints, while it is among the earliest, never has a row.
//! Each write comes before the change in memory that relies on it, so a failed one can be repeated.

use std::collections::VecDeque;

use ebbdb::{Family, Result};

use crate::Millis;
use crate::raw::row::{self, TimerRow};

pub(super) const CACHED_TIMER_BYTES: usize = size_of::<Cached>();

pub(super) struct Store {
    pub(super) family: Family,
    /// What one group may cache. It caches one timer whatever this says.
    pub(super) cache_bytes: usize,
}

pub(super) struct Group {
    /// Every timer before `frontier`, in order.
    cached: VecDeque<Cached>,
    cached_bytes: usize,
    /// The timers from here on are known only by their rows. `None` means that there are none.
    frontier: Option<TimerRow>,
    /// The first and the last of the rows that have fired and are still stored. No row between them is alive.
    fired: Option<(TimerRow, TimerRow)>,
}

struct Cached {
    row: TimerRow,
    is_stored: bool,
}

impl Cached {
    fn bytes(&self) -> usize {
        CACHED_TIMER_BYTES + if self.row.spilled() { self.row.len() } else { 0 }
    }
}

impl Group {
    pub(super) fn new(group: u16, may_have_rows: bool) -> Self {
        let frontier = may_have_rows.then(|| TimerRow::from_slice(&group.to_be_bytes()));
        Self { cached: VecDeque::new(), cached_bytes: 0, frontier, fired: None }
    }

    /// No timer is earlier than this. If any is cached, it is the time of the first.
    #[inline]
    pub(super) fn bound(&self) -> Option<Millis> {
        self.cached.front().map(|first| &first.row).or(self.frontier.as_ref()).map(|row| row::time_of(row))
    }

    #[inline]
    pub(super) fn has_cached(&self) -> bool {
        !self.cached.is_empty()
    }

    #[inline]
    pub(super) fn insert(&mut self, row: &[u8], store: &Store) -> Result<()> {
        if self.is_past_frontier(row) {
            return store.family.put(row, []);
        }
        if let Err(at) = self.search(row) {
            self.cache(at, Cached { row: row.into(), is_stored: false }, store);
        }
        while self.cached_bytes > store.cache_bytes && self.cached.len() > 1 {
            self.evict_last(store)?;
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, row: &[u8], store: &Store) -> Result<()> {
        if self.is_past_frontier(row) {
            return store.family.delete(row);
        }
        let Ok(at) = self.search(row) else { return Ok(()) };
        if self.cached[at].is_stored {
            store.family.delete(row)?;
        }
        self.take(at);
        Ok(())
    }

    /// Takes the first cached timer.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<TimerRow> {
        let Cached { row, is_stored } = self.take(0)?;
        if is_stored {
            let last = TimerRow::from_slice(&row);
            match &mut self.fired {
                Some(fired) => fired.1 = last,
                None => self.fired = Some((TimerRow::from_slice(&row), last)),
            }
        }
        Some(row)
    }

    /// Fills the empty cache from the frontier on, so that no seek walks over what has fired.
    pub(super) fn load(&mut self, store: &Store) -> Result<()> {
        let Some(start) = self.frontier.clone() else { return Ok(()) };
        let end = (row::group_of(&start) + 1).to_be_bytes();
        let mut cursor = store.family.cursor(&start[..]..&end[..]);
        loop {
            let next = cursor.next().inspect_err(|_| (self.cached, self.cached_bytes) = Default::default())?;
            let next = next.map(|(row, _)| Cached { row: row.into(), is_stored: true });
            match next {
                Some(timer) if !self.has_cached() || self.cached_bytes + timer.bytes() <= store.cache_bytes => {
                    self.cache(self.cached.len(), timer, store);
                }
                _ => {
                    self.frontier = next.map(|timer| timer.row);
                    return Ok(());
                }
            }
        }
    }

    /// How many timers are only in memory.
    pub(super) fn unstored(&self) -> usize {
        self.cached.iter().filter(|timer| !timer.is_stored).count()
    }

    pub(super) fn write_back(&mut self, store: &Store) -> Result<()> {
        self.delete_fired(store)?;
        for timer in self.cached.iter_mut().filter(|timer| !timer.is_stored) {
            store.family.put(&timer.row, [])?;
            timer.is_stored = true;
        }
        Ok(())
    }

    fn evict_last(&mut self, store: &Store) -> Result<()> {
        // The frontier may move back to among the fired rows, where a timer has been registered again.
        self.delete_fired(store)?;
        let at = self.cached.len() - 1;
        if !self.cached[at].is_stored {
            store.family.put(&self.cached[at].row, [])?;
        }
        self.frontier = self.take(at).map(|timer| timer.row);
        Ok(())
    }

    pub(super) fn delete_fired(&mut self, store: &Store) -> Result<()> {
        match &self.fired {
            None => {}
            Some((first, last)) if first == last => store.family.delete(first)?,
            Some((first, last)) => store.family.delete_range(first..=last)?,
        }
        self.fired = None;
        Ok(())
    }

    #[inline]
    fn cache(&mut self, at: usize, timer: Cached, store: &Store) {
        let length = self.cached.len();
        // Doubling, but not past the group's share.
        if length == self.cached.capacity() {
            self.cached.reserve_exact(length.min((store.cache_bytes / CACHED_TIMER_BYTES).saturating_sub(length)) + 1);
        }
        self.cached_bytes += timer.bytes();
        self.cached.insert(at, timer);
    }

    #[inline]
    fn take(&mut self, at: usize) -> Option<Cached> {
        self.cached.remove(at).inspect(|timer| self.cached_bytes -= timer.bytes())
    }

    #[inline]
    fn is_past_frontier(&self, row: &[u8]) -> bool {
        self.frontier.as_ref().is_some_and(|frontier| row >= &frontier[..])
    }

    #[inline]
    fn search(&self, row: &[u8]) -> Result<usize, usize> {
        self.cached.binary_search_by(|timer| timer.row[..].cmp(row))
    }
}
