//! The borrowing cursor.

use std::fmt;
use std::sync::Arc;

use ebbdb_base::{Bytes, Direction, Edge, EdgeRef, Error, Result, SeqNo, Span, Stamp};
use ebbdb_tree::{Base, Merge, OperandChain, ReadPoint, Visibility};

use super::BatchView;
use super::source::Source;
use crate::events::Reads;
use crate::family::{FamilyState, SuperVersion};

/// After this many dead keys in a row, a cursor asks whether it is in a span that is known to be dead.
const DEAD_KEYS_BETWEEN_ASKING: usize = 8;
/// A cursor adds its reads to the family's counts after this many seeks, and when it is dropped.
const SEEKS_UNCOUNTED_MAX: u64 = 64;

/// What a cursor reads: one family, at one moment, within some bounds.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) family: Arc<FamilyState>,
    pub(crate) view: Arc<SuperVersion>,
    pub(crate) read_point: ReadPoint,
    pub(crate) span: Span,
    /// Under a custom comparator, the keys with a prefix need not be together, so each key is checked.
    pub(crate) prefix: Option<Bytes>,
    pub(crate) batch_view: Option<BatchView>,
}

/// Moves over a family in either direction, lending each entry until the next move.
///
/// It sees the family as it was when the cursor was made, and allocates nothing for each entry. While it lives it
/// holds that state's memory and files. Each move returns the entry that it comes to, or `None` beyond an end.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = ebbdb::Db::builder().open_or_create(dir.path())?;
/// let fruit = db.family("fruit", Default::default())?;
/// for name in ["apple", "cherry", "plum"] {
///     fruit.put(name, "ripe")?;
/// }
///
/// let mut cursor = fruit.cursor(..);
/// assert_eq!(cursor.seek("b")?.unwrap().0, b"cherry");
/// assert_eq!(cursor.previous()?.unwrap().0, b"apple");
/// assert_eq!(cursor.seek_for_previous("z")?.unwrap().0, b"plum");
/// assert_eq!(cursor.next()?, None);
/// # Ok::<(), ebbdb::Error>(())
/// ```
pub struct Cursor(Result<Walk>);

/// A key and its value.
type Entry<'a> = Option<(&'a [u8], &'a [u8])>;

struct Walk {
    merge: Merge<Source>,
    place: Place,
    scope: Scope,
    operands: OperandChain,
    /// The value, if `operands` is not empty.
    merged: Vec<u8>,
    uncounted_seeks: u64,
}

enum Place {
    Unset,
    /// At a live key, having moved this way.
    AtKey(Direction),
    /// Beyond the end that lies this way.
    Beyond(Direction),
    Failed(Error),
}

impl Cursor {
    pub(crate) fn new(scope: Result<Scope>) -> Self {
        Self(scope.map(|scope| Walk {
            merge: Merge::new(Source::all(&scope), scope.view.tree.order.clone()),
            place: Place::Unset,
            scope,
            operands: OperandChain::default(),
            merged: Vec::new(),
            uncounted_seeks: 0,
        }))
    }

    /// Goes to the first key.
    pub fn seek_first(&mut self) -> Result<Entry<'_>> {
        self.moved(|walk| walk.seek(Edge::Min, Direction::Forward))
    }

    /// Goes to the last key.
    pub fn seek_last(&mut self) -> Result<Entry<'_>> {
        self.moved(|walk| walk.seek(Edge::Max, Direction::Backward))
    }

    /// Goes to the first key at or after `key`.
    pub fn seek(&mut self, key: impl AsRef<[u8]>) -> Result<Entry<'_>> {
        self.moved(|walk| walk.seek(Edge::Before(key.as_ref()), Direction::Forward))
    }

    /// Goes to the last key at or before `key`.
    pub fn seek_for_previous(&mut self, key: impl AsRef<[u8]>) -> Result<Entry<'_>> {
        self.moved(|walk| walk.seek(Edge::After(key.as_ref()), Direction::Backward))
    }

    /// Goes to the next key, or to the first if the cursor is new or before the start.
    #[inline]
    #[allow(clippy::should_implement_trait, reason = "`Iterator` cannot lend")]
    pub fn next(&mut self) -> Result<Entry<'_>> {
        self.step(Direction::Forward)
    }

    /// Goes to the previous key, or to the last if the cursor is new or past the end.
    #[inline]
    pub fn previous(&mut self) -> Result<Entry<'_>> {
        self.step(Direction::Backward)
    }

    /// The entry that the cursor is at.
    #[inline(always)]
    pub fn entry(&self) -> Entry<'_> {
        let walk = self.at_key()?;
        Some((walk.merge.key(), if walk.operands.is_empty() { walk.merge.version().value } else { &walk.merged }))
    }

    /// The time of the entry that the cursor is at. A merged value has that of its newest operand.
    pub fn stamp(&self) -> Option<Stamp> {
        let walk = self.at_key()?;
        let version = if walk.operands.is_empty() { walk.merge.version() } else { walk.operands.operands.get(0) };
        let ttl = walk.scope.view.tree.ttl();
        Some(walk.scope.family.timeline.stamp_for_user(ttl.stamp_as_of(
            walk.scope.read_point.seq,
            version.stamp,
            version.seq,
        )))
    }

    /// Has it see `view` at `read_point`, within the same bounds, and leaves it nowhere.
    pub(crate) fn move_to(
        &mut self,
        view: &Arc<SuperVersion>,
        read_point: ReadPoint,
        batch_view: Option<&BatchView>,
    ) -> Result<()> {
        let walk = self.0.as_mut().map_err(|error| error.clone())?;
        if Arc::ptr_eq(view, &walk.scope.view) && walk.scope.batch_view.is_none() && batch_view.is_none() {
            (walk.scope.read_point, walk.place) = (read_point, Place::Unset);
            walk.merge.forget_covers();
            walk.merge.sources_mut().iter_mut().for_each(|source| source.set_reader(read_point.seq));
        } else {
            let (view, batch_view) = (view.clone(), batch_view.cloned());
            *self = Self::new(Ok(Scope { view, read_point, batch_view, ..walk.scope.clone() }));
        }
        Ok(())
    }

    /// A new cursor that sees the family as this one does, and keeps within `span` in place of this one's bounds.
    pub(crate) fn beside(&self, span: Span) -> Self {
        Self::new(self.scope().map(|scope| Scope { span, prefix: None, ..scope.clone() }))
    }

    #[inline]
    pub(super) fn step(&mut self, direction: Direction) -> Result<Entry<'_>> {
        self.moved(|walk| walk.step(direction))
    }

    pub(crate) fn scope(&self) -> Result<&Scope> {
        self.0.as_ref().map(|walk| &walk.scope).map_err(Error::clone)
    }

    #[inline]
    fn at_key(&self) -> Option<&Walk> {
        self.0.as_ref().ok().filter(|walk| matches!(walk.place, Place::AtKey(_)))
    }

    #[inline(always)]
    fn moved(&mut self, movement: impl FnOnce(&mut Walk) -> Result<()>) -> Result<Entry<'_>> {
        let walk = self.0.as_mut().map_err(|error| error.clone())?;
        if let Err(error) = movement(walk) {
            // The cursor fails until the next seek, so that a failure is never followed by an answer with a gap in it.
            walk.place = Place::Failed(error.clone());
            return Err(error);
        }
        Ok(self.entry())
    }
}

impl fmt::Debug for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cursor").field("key", &self.entry().map(|(key, _)| key.escape_ascii().to_string())).finish()
    }
}

impl Drop for Walk {
    fn drop(&mut self) {
        self.count_reads();
    }
}

impl Walk {
    fn count_reads(&mut self) {
        let tally = self.scope.family.counts.reads();
        tally.add(Reads::Seeks, std::mem::take(&mut self.uncounted_seeks));
        for source in self.merge.sources_mut() {
            if let Source::Run(run) = source {
                tally.add_blocks(run.take_block_reads());
            }
        }
    }

    fn seek(&mut self, edge: EdgeRef<'_>, direction: Direction) -> Result<()> {
        self.uncounted_seeks += 1;
        if self.uncounted_seeks == SEEKS_UNCOUNTED_MAX {
            self.count_reads();
        }
        let entrance = direction.reversed().exit(&self.scope.span).borrowed();
        let has_key = self.merge.seek(direction.further(edge, entrance, self.merge.order()), direction)?;
        if self.arrive(has_key, direction)? { Ok(()) } else { self.pass_dead_keys(direction, 0) }
    }

    fn step(&mut self, direction: Direction) -> Result<()> {
        if !matches!(self.place, Place::AtKey(moving) if moving == direction) {
            return self.turn(direction);
        }
        let has_key = self.merge.step(direction)?;
        if self.arrive(has_key, direction)? { Ok(()) } else { self.pass_dead_keys(direction, DEAD_KEYS_BETWEEN_ASKING) }
    }

    #[cold]
    fn turn(&mut self, direction: Direction) -> Result<()> {
        match &self.place {
            Place::Failed(error) => Err(error.clone()),
            Place::Beyond(end) if *end == direction => Ok(()),
            Place::Unset | Place::Beyond(_) => {
                self.seek(direction.reversed().exit(&Span::ALL).map(|_| &[][..]), direction)
            }
            Place::AtKey(_) => self.seek(direction.past(self.merge.key()).owned().borrowed(), direction),
        }
    }

    /// Stops at the merge's key if it is live, or at the end. Returns `false` if the key is dead.
    #[inline(always)]
    fn arrive(&mut self, has_key: bool, direction: Direction) -> Result<bool> {
        if !has_key
            || direction.has_passed(self.merge.key(), direction.exit(&self.scope.span).borrowed(), self.merge.order())
        {
            self.place = Place::Beyond(direction);
            return Ok(true);
        }
        self.place = Place::AtKey(direction);
        if self.scope.prefix.as_ref().is_some_and(|prefix| !self.merge.key().starts_with(prefix)) {
            return Ok(false);
        }
        self.resolve()
    }

    /// Goes down the key's versions until one settles it. Says whether it has a value.
    #[inline(always)]
    fn resolve(&mut self) -> Result<bool> {
        if !self.operands.is_empty() {
            self.operands.clear();
        }
        let deleted_below = self.merge.deleted_below(self.scope.read_point.seq);
        self.merge.load()?;
        let has_base = loop {
            let version = self.merge.version();
            let has_version = match self.scope.read_point.judge(&version, deleted_below) {
                Visibility::Value => break true,
                Visibility::Absent => break false,
                Visibility::Operand => {
                    let Scope { view, read_point, batch_view, .. } = &self.scope;
                    // A transaction's own writes are shown with the reader's sequence number.
                    let is_committed = batch_view.is_none() || version.seq < read_point.seq;
                    if self.operands.push(&view.merge_cache, self.merge.key(), read_point, &version, is_committed) {
                        return self
                            .operands
                            .merge(view.merge_context()?, self.merge.key(), read_point, Base::Cached, &mut self.merged)
                            .map(|()| true);
                    }
                    self.merge.older()?
                }
                Visibility::Skip if version.seq > self.scope.read_point.seq => {
                    self.merge.skip_newer(self.scope.read_point.seq)?
                }
                Visibility::Skip => self.merge.older()?,
            };
            if !has_version {
                break false;
            }
        };
        if self.operands.is_empty() {
            return Ok(has_base);
        }
        let base = if has_base { Base::Value(self.merge.version()) } else { Base::Absent };
        self.operands.merge(
            self.scope.view.merge_context()?,
            self.merge.key(),
            &self.scope.read_point,
            base,
            &mut self.merged,
        )?;
        Ok(true)
    }

    /// Goes on from a dead key to a live one or the end, jumping spans that are known to be dead and remembering new
    /// ones. It first asks about them after `until_asking` keys.
    #[inline(never)]
    fn pass_dead_keys(&mut self, direction: Direction, mut until_asking: usize) -> Result<()> {
        let may_remember = self.scope.prefix.is_none();
        let mut entrance = None;
        let (mut walked, mut jumps, mut covered) = (0, 0, 0);
        loop {
            let Scope { family, view, read_point, batch_view, .. } = &self.scope;
            covered += usize::from(self.merge.deleted_below(read_point.seq) != SeqNo(0));
            let mut exit = None;
            if until_asking == 0 {
                until_asking = DEAD_KEYS_BETWEEN_ASKING;
                // A lone dead key after a seek is common, and not worth a copy.
                if walked > 0 || view.dead_spans.has_any() || view.dead_spans.threshold <= 1 {
                    entrance.get_or_insert_with(|| direction.reversed().past(self.merge.key()).owned());
                }
                if view.dead_spans.has_any() {
                    exit = view.dead_spans.exit(family, self.merge.order(), read_point, self.merge.key(), direction);
                }
                // The spans know nothing of uncommitted writes.
                if let Some((batch_view, far)) = batch_view.as_ref().zip(exit.as_ref()) {
                    exit =
                        batch_view.first_between(direction.past(self.merge.key()), far.borrowed(), direction).or(exit);
                }
            }
            let has_key = match &exit {
                Some(exit) => self.merge.seek(exit.borrowed(), direction)?,
                None => self.merge.step_past_deleted(read_point.seq, direction)?,
            };
            (walked, jumps, until_asking) = (walked + 1, jumps + usize::from(exit.is_some()), until_asking - 1);
            if self.arrive(has_key, direction)? {
                break;
            }
        }

        if covered > 0 {
            self.merge.sources_mut().iter().for_each(|source| source.note_covered_keys(covered));
        }
        let Scope { family, view, read_point, span, batch_view, .. } = &self.scope;
        // Extending a known span pays sooner than adding one.
        let threshold = if jumps == 0 { view.dead_spans.threshold } else { view.dead_spans.threshold / 8 + 1 };
        if let Some(entrance) = entrance.filter(|_| may_remember && walked >= threshold) {
            let exit = match self.place {
                Place::AtKey(_) => direction.reversed().past(self.merge.key()).owned(),
                _ => direction.exit(span).clone(),
            };
            if batch_view.as_ref().is_some_and(|batch_view| {
                batch_view.first_between(entrance.borrowed(), exit.borrowed(), direction).is_some()
            }) {
                return Ok(());
            }
            let (start, end) = if direction == Direction::Forward { (entrance, exit) } else { (exit, entrance) };
            view.dead_spans.remember(family, read_point, Span { start, end }, walked);
        }
        Ok(())
    }
}
