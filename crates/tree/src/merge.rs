//! Interleaves sorted sources into one cursor.

use std::cmp::Ordering;

use ebbdb_base::{Cover, Cursor, Direction, Edge, EdgeRef, InternalEntry, KeyOrder, Result, SeqNo, Span};

/// A cursor over several sources, of which an earlier one holds the newer versions of any key.
///
/// The sources that have a key wait in a sorted queue. Most keys come from the largest run, which then stays in front
/// for one comparison, and a source at the same key as the one ahead is marked so, which spares copying the key.
pub struct Merge<C> {
    sources: Vec<C>,
    order: KeyOrder,
    queue: Vec<Slot>,
    /// The slot whose source supplies the current version. Those before it are at the same key.
    supplier: usize,
    /// The last answer of each source that has range tombstones.
    covers: Vec<KnownCover>,
}

#[derive(Clone, Copy)]
struct Slot {
    /// The front of the key, as a number that rises in the direction of travel. Zero under a custom comparator.
    head: u128,
    source: u32,
    is_tied_with_previous: bool,
}

struct KnownCover {
    source: usize,
    reader: SeqNo,
    cover: Cover,
}

impl<C: Cursor> Merge<C> {
    /// Merges `sources`, newest first.
    pub fn new(sources: Vec<C>, order: KeyOrder) -> Self {
        let mut merge =
            Self { queue: Vec::with_capacity(sources.len()), sources, order, supplier: 0, covers: Vec::new() };
        merge.forget_covers();
        merge
    }

    /// Takes up the range tombstones that its sources have gained.
    #[inline]
    pub fn forget_covers(&mut self) {
        let nowhere = || Cover { seq: SeqNo(0), span: Span { start: Edge::Max, end: Edge::Max } };
        self.covers.clear();
        for source in (0..self.sources.len()).filter(|&source| self.sources[source].has_range_deletes()) {
            self.covers.push(KnownCover { source, reader: SeqNo(0), cover: nowhere() });
        }
    }

    /// The order of the keys.
    #[inline]
    pub fn order(&self) -> &KeyOrder {
        &self.order
    }

    /// The sources, which must not be moved.
    pub fn sources_mut(&mut self) -> &mut [C] {
        &mut self.sources
    }

    /// As [`Cursor::seek`].
    pub fn seek(&mut self, edge: EdgeRef<'_>, direction: Direction) -> Result<bool> {
        self.queue.clear();
        self.supplier = 0;
        if self.sources.len() > 1 {
            self.sources.iter_mut().for_each(|source| source.prepare_seek(edge, direction));
        }
        // Every prepared seek is made, even after one has failed.
        let mut failure = None;
        for source in (0..self.sources.len()).rev() {
            match self.sources[source].seek(edge, direction) {
                Ok(true) => self.enqueue(source as u32, direction),
                Ok(false) => {}
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(!self.queue.is_empty()), Err)
    }

    /// As [`Cursor::step`].
    #[inline(always)]
    pub fn step(&mut self, direction: Direction) -> Result<bool> {
        let (source, runner_up) = (self.queue[0].source as usize, self.queue.get(1));
        if runner_up.is_some_and(|slot| slot.is_tied_with_previous) {
            return self.step_tied(direction);
        }
        if !self.sources[source].step(direction)? {
            self.queue.remove(0);
            return Ok(!self.queue.is_empty());
        }
        if runner_up.is_some() {
            self.sink(0, direction);
        }
        Ok(true)
    }

    #[inline(never)]
    fn step_tied(&mut self, direction: Direction) -> Result<bool> {
        self.supplier = 0;
        let tied = self.queue[1..].iter().take_while(|slot| slot.is_tied_with_previous).count();
        for at in (0..=tied).rev() {
            if self.sources[self.queue[at].source as usize].step(direction)? {
                self.sink(at, direction);
            } else {
                self.queue.remove(at);
            }
        }
        Ok(!self.queue.is_empty())
    }

    /// As [`Cursor::load`].
    #[inline(always)]
    pub fn load(&mut self) -> Result<()> {
        self.supplier_mut().load()
    }

    /// As [`Cursor::older`].
    #[inline]
    pub fn older(&mut self) -> Result<bool> {
        Ok(self.supplier_mut().older()? || self.next_supplier()?)
    }

    /// As [`Cursor::skip_newer`].
    #[inline(never)]
    pub fn skip_newer(&mut self, seq: SeqNo) -> Result<bool> {
        while !self.supplier_mut().skip_newer(seq)? {
            if !self.next_supplier()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn supplier_mut(&mut self) -> &mut C {
        &mut self.sources[self.queue[self.supplier].source as usize]
    }

    /// Goes to the next older source that has the current key, if there is one.
    #[inline]
    fn next_supplier(&mut self) -> Result<bool> {
        if !self.queue.get(self.supplier + 1).is_some_and(|slot| slot.is_tied_with_previous) {
            return Ok(false);
        }
        self.supplier += 1;
        self.load().map(|()| true)
    }

    /// The current key.
    #[inline]
    pub fn key(&self) -> &[u8] {
        self.key_at(0)
    }

    /// The current version.
    #[inline(always)]
    pub fn version(&self) -> InternalEntry<'_> {
        self.sources[self.queue[self.supplier].source as usize].version()
    }

    /// The number of the newest range tombstone over the current key that `reader` sees, or zero.
    #[inline]
    pub fn deleted_below(&mut self, reader: SeqNo) -> SeqNo {
        if self.covers.is_empty() {
            SeqNo(0)
        } else {
            self.newest_cover(reader).map_or(SeqNo(0), |known| known.cover.seq)
        }
    }

    /// As [`step`](Self::step), but also passes whatever the range tombstone over this key hides in older sources.
    #[inline(always)]
    pub fn step_past_deleted(&mut self, reader: SeqNo, direction: Direction) -> Result<bool> {
        if self.covers.is_empty() { self.step(direction) } else { self.step_past_cover(reader, direction) }
    }

    fn step_past_cover(&mut self, reader: SeqNo, direction: Direction) -> Result<bool> {
        let hidden = self.newest_cover(reader).map(|known| (known.source, direction.exit(&known.cover.span).clone()));
        let has_key = self.step(direction)?;
        let Some((newer, exit)) = hidden.filter(|_| has_key) else { return Ok(has_key) };
        for Slot { source, .. } in std::mem::take(&mut self.queue) {
            let cursor = &mut self.sources[source as usize];
            let is_hidden =
                source as usize > newer && !direction.has_passed(cursor.key(), exit.borrowed(), &self.order);
            if !is_hidden || cursor.seek(exit.borrowed(), direction)? {
                self.enqueue(source, direction);
            }
        }
        Ok(!self.queue.is_empty())
    }

    fn newest_cover(&mut self, reader: SeqNo) -> Option<&KnownCover> {
        let key = self.sources[self.queue[0].source as usize].key();
        self.covers.iter_mut().find_map(|known| {
            if known.reader != reader || !known.cover.span.contains(key, &self.order) {
                (known.reader, known.cover) = (reader, self.sources[known.source].cover(key, reader));
            }
            (known.cover.seq != SeqNo(0)).then_some(&*known)
        })
    }

    #[inline]
    fn key_at(&self, at: usize) -> &[u8] {
        self.sources[self.queue[at].source as usize].key()
    }

    fn enqueue(&mut self, source: u32, direction: Direction) {
        self.queue.insert(0, Slot { head: 0, source, is_tied_with_previous: false });
        self.sink(0, direction);
    }

    /// Moves the slot at `at` to its place among those behind it, which are in order.
    #[inline(always)]
    fn sink(&mut self, at: usize, direction: Direction) {
        let source = self.queue[at].source;
        let head = if self.order.is_bytewise() { self.sources[source as usize].wide_head() } else { 0 };
        let head = if direction == Direction::Forward { head } else { !head };
        let mut place = at;
        while let Some(&next) = self.queue.get(place + 1).filter(|next| next.head < head) {
            self.queue[place] = next;
            place += 1;
        }
        self.queue[place] = Slot { head, source, is_tied_with_previous: false };
        if self.queue.get(place + 1).is_some_and(|next| next.head == head) {
            self.sink_by_key(place, direction);
        }
    }

    #[inline(never)]
    fn sink_by_key(&mut self, at: usize, direction: Direction) {
        let Slot { head, source, .. } = self.queue[at];
        let key = self.key_at(at);
        // The first slot that does not come before this one. Try the nearest, then bisect.
        let (mut low, mut high, mut middle) = (at + 1, self.queue.len(), at + 1);
        let mut is_tie = false;
        while low < high {
            let ordering = self.order.compare(self.key_at(middle), key);
            match if direction == Direction::Forward { ordering } else { ordering.reverse() } {
                Ordering::Less => low = middle + 1,
                ordering => (high, is_tie) = (middle, ordering.is_eq()),
            }
            middle = (low + high) / 2;
        }
        let queue = &mut self.queue[..];
        let mut place = low;
        if is_tie {
            while queue
                .get(place)
                .is_some_and(|slot| slot.source < source && (place == low || slot.is_tied_with_previous))
            {
                place += 1;
            }
            queue[low].is_tied_with_previous = place == low;
        }
        for to in at..place - 1 {
            queue[to] = queue[to + 1];
        }
        queue[place - 1] = Slot { head, source, is_tied_with_previous: place > low };
    }
}
