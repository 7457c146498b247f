//! Remembers stretches of keys that are all deleted or expired, so that cursors jump them.
//!
//! A queue reads its first key, deletes it and adds a later one. Without this, each read would walk every key deleted
//! so far. Writers pay nothing: a memtable can list its writes in order, so a reader brings the spans up to date by
//! cutting out the keys written since they were last checked.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ebbdb_base::{Direction, Edge, Expiry, KeyOrder, Kind, SeqNo, Span};
use ebbdb_tree::ReadPoint;
use parking_lot::Mutex;

use super::{FamilyState, SuperVersion};

const SPANS_MAX: usize = 1 << 15;
/// Checking a write costs about as much as walking a dead key. Beyond a few for each key saved, start over.
const WRITES_CHECKED_PER_DEAD_KEY: usize = 4;
const WRITES_CHECKED_MIN: usize = 256;

pub(crate) struct DeadSpans {
    /// How many dead keys in a row are worth remembering.
    pub(crate) threshold: usize,
    has_any: AtomicBool,
    state: Mutex<DeadSpansState>,
}

#[derive(Default)]
struct DeadSpansState {
    /// In order and disjoint.
    spans: Vec<DeadSpan>,
    /// No value or operand up to this number was written into a span after it was proved.
    checked: SeqNo,
    dead_keys: usize,
}

/// It holds for readers at or after the moment that proved it.
#[derive(Clone)]
struct DeadSpan {
    span: Span,
    seq: SeqNo,
    /// A later reader may take less to have expired, if a TTL was lengthened under a clock on probation.
    expiry: Expiry,
}

impl DeadSpans {
    pub(crate) fn new(threshold: usize) -> Self {
        Self { threshold, has_any: AtomicBool::new(false), state: Mutex::default() }
    }

    #[inline]
    pub(crate) fn has_any(&self) -> bool {
        self.has_any.load(Relaxed)
    }

    /// If `key` is in a span that is dead for `read_point`, the edge at which a cursor moving in `direction` leaves that.
    pub(crate) fn exit(
        &self,
        family: &FamilyState,
        order: &KeyOrder,
        read_point: &ReadPoint,
        key: &[u8],
        direction: Direction,
    ) -> Option<Edge> {
        let mut state = self.state.lock();
        if state.checked < read_point.seq {
            self.check_writes(&mut state, family);
        }
        let dead = &state.spans[state.position_of(key, order)?];
        (dead.seq <= read_point.seq && read_point.expiry.is_as_late_as(&dead.expiry))
            .then(|| direction.exit(&dead.span).clone())
    }

    /// Takes note that `read_point` found nothing live in `span`, for which it walked `dead_keys`.
    pub(crate) fn remember(&self, family: &FamilyState, read_point: &ReadPoint, span: Span, dead_keys: usize) {
        let mut state = self.state.lock();
        self.check_writes(&mut state, family);
        // Loaded after that, so it has every write up to `state.checked`.
        let Ok(view) = family.view() else { return };
        let dead = DeadSpan { span, seq: read_point.seq, expiry: read_point.expiry };
        let mut new = DeadSpansState { spans: vec![dead], checked: read_point.seq, dead_keys };
        new.cut_out_writes(&view);
        for dead in new.spans {
            state.replace(dead, &view.tree.order);
        }
        state.dead_keys += dead_keys;
        self.has_any.store(!state.spans.is_empty(), Relaxed);
    }

    /// Brings the spans up to date.
    pub(crate) fn catch_up(&self, family: &FamilyState) {
        if self.has_any() {
            self.check_writes(&mut self.state.lock(), family);
        }
    }

    fn check_writes(&self, state: &mut DeadSpansState, family: &FamilyState) {
        // The number comes first, so that the view has every write up to it.
        let visible = family.timeline.visible();
        match family.view() {
            Ok(view) => state.cut_out_writes(&view),
            Err(_) => state.clear(),
        }
        state.checked = visible;
        self.has_any.store(!state.spans.is_empty(), Relaxed);
    }
}

impl DeadSpansState {
    fn clear(&mut self) {
        (self.spans, self.dead_keys) = (Vec::new(), 0);
    }

    fn position_of(&self, key: &[u8], order: &KeyOrder) -> Option<usize> {
        let at = self.spans.partition_point(|dead| order.is_after(key, dead.span.end.borrowed()));
        self.spans.get(at).filter(|dead| order.is_after(key, dead.span.start.borrowed())).map(|_| at)
    }

    fn cut_out_writes(&mut self, view: &SuperVersion) {
        if self.spans.is_empty() || self.checked < view.tables_seq {
            return self.clear();
        }
        let (checked, order) = (self.checked, &view.tree.order);
        let allowed = WRITES_CHECKED_MIN + self.dead_keys * WRITES_CHECKED_PER_DEAD_KEY;
        let writes = view
            .memtables
            .iter()
            .flat_map(|memtable| memtable.writes())
            .take_while(|(_, version)| version.seq > checked);
        for (count, (key, version)) in writes.enumerate() {
            if count > allowed || self.spans.len() > SPANS_MAX {
                return self.clear();
            }
            if version.kind != Kind::Delete
                && let Some(at) = self.position_of(key, order)
                && self.spans[at].seq < version.seq
            {
                let hole = Span { start: Edge::Before(key).owned(), end: Edge::After(key).owned() };
                self.cut(at..at + 1, &hole, None, order);
            }
        }
    }

    fn replace(&mut self, new: DeadSpan, order: &KeyOrder) {
        if self.spans.len() >= SPANS_MAX {
            self.clear();
        }
        let start = self.spans.partition_point(|dead| !order.precedes(&new.span.start, &dead.span.end));
        let end = start + self.spans[start..].partition_point(|dead| order.precedes(&dead.span.start, &new.span.end));
        self.cut(start..end, &new.span.clone(), Some(new), order);
    }

    /// Takes `hole` out of the spans at `positions`, which are all that it overlaps, and puts `filling` there.
    fn cut(&mut self, positions: std::ops::Range<usize>, hole: &Span, filling: Option<DeadSpan>, order: &KeyOrder) {
        let old = &self.spans[positions.clone()];
        let remnant = |dead: Option<&DeadSpan>, side: usize| {
            dead.and_then(|dead| Some(DeadSpan { span: dead.span.without(hole, order)[side].take()?, ..*dead }))
        };
        let pieces = [remnant(old.first(), 0), filling, remnant(old.last(), 1)];
        self.spans.splice(positions, pieces.into_iter().flatten());
    }
}
