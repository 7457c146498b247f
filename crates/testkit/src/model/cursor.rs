//! A cursor, as a position in a list.

use super::Entry;
use crate::workload::{Move, Order};

pub(crate) struct CursorModel {
    pub order: Order,
    entries: Vec<Entry>,
    /// Counted from one, so that zero is before the start. `None` until the first move.
    place: Option<usize>,
}

impl CursorModel {
    pub fn new(order: Order, entries: Vec<Entry>) -> Self {
        Self { order, entries, place: None }
    }

    /// Returns the entry that the move comes to.
    pub fn go(&mut self, movement: &Move) -> Option<&Entry> {
        let (entries, order) = (&self.entries, self.order);
        let place = match (movement, self.place) {
            (Move::First, _) | (Move::Next, None) => 1,
            (Move::Last, _) | (Move::Previous, None) => entries.len(),
            (Move::Next, Some(place)) => place.min(entries.len()) + 1,
            (Move::Previous, Some(place)) => place.saturating_sub(1),
            (Move::Seek(key), _) => entries.partition_point(|entry| entry.rank < order.rank(key.clone())) + 1,
            (Move::SeekForPrevious(key), _) => entries.partition_point(|entry| entry.rank <= order.rank(key.clone())),
        };
        self.place = Some(place);
        entries.get(place.checked_sub(1)?)
    }
}
