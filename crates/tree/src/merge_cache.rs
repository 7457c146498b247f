//! Remembers what long chains of merge operands came to, so that reading a counter does not get slower with each merge.
//!
//! A read walks a key's operands from the newest. When it comes to the very operand at which an earlier read left its
//! result, it takes that result as its base and stops.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ebbdb_base::{Charge, Expiry, InternalEntry, MemoryAccount, Result, SeqNo, Stamp};
use foldhash::HashMap;
use parking_lot::RwLock;
use smallvec::SmallVec;

use crate::{MergeOperator, Operands, ReadPoint, Tree};

/// A read that has merged this many operands leaves its result.
const OPERANDS_MIN: usize = 32;
/// A result is kept only if it is this small for each operand, so that a list which grows is not copied over and over.
const VALUE_BYTES_PER_OPERAND_MAX: usize = 24;
/// The results for later times are worked out only for a value of at most this size.
const STEP_BYTES_MAX: usize = 64;
/// About what a value takes beside its bytes.
const OVERHEAD_BYTES: usize = 64;

/// The results of one family's long merges, by key.
pub struct MergeCache {
    results: RwLock<HashMap<Box<[u8]>, Arc<Merged>>>,
    has_any: AtomicBool,
    memory: MemoryAccount,
}

/// What a key's versions come to, up to one operand.
struct Merged {
    seq: SeqNo,
    /// What had expired when the result was worked out. A reader for whom less has expired cannot use it.
    expiry: Expiry,
    steps: Arc<Steps>,
    /// The operands that came after those in `steps`, combined into one.
    later: Option<Vec<u8>>,
    _charge: Charge,
}

/// The value as it is, and as it will be after each of its oldest parts has expired.
struct Steps {
    values: Vec<Part>,
    _charge: Charge,
}

/// The merged value of some versions, which is valid until the oldest of them expires.
struct Part {
    bytes: Vec<u8>,
    oldest: Lifetime,
}

/// All that decides when a version expires.
#[derive(Clone, Copy)]
struct Lifetime {
    stamp: Stamp,
    seq: SeqNo,
}

impl Lifetime {
    fn of(version: &InternalEntry<'_>) -> Self {
        Self { stamp: version.stamp, seq: version.seq }
    }

    /// Whether this surely expires no later than a newer version with the lifetime `newer`.
    fn ends_by(self, newer: Self) -> bool {
        match (self.stamp, newer.stamp) {
            (Stamp::Timeless, Stamp::Timeless) => true,
            (Stamp::Written(own), Stamp::Written(other)) => own <= other,
            _ => false,
        }
    }

    fn has_ended(self, expiry: &Expiry) -> bool {
        expiry.has_expired(self.stamp, self.seq)
    }
}

impl Merged {
    /// The operands to apply over a step: those that it has combined, and then the ones at `newer`.
    fn operands_with<'a>(&'a self, operands: &'a Operands, newer: Range<usize>) -> SmallVec<[&'a [u8]; 8]> {
        self.later.as_deref().into_iter().chain(operands.oldest_first(newer)).collect()
    }

    fn step_for(&self, expiry: &Expiry) -> Option<&Part> {
        let is_as_late = expiry.is_as_late_as(&self.expiry);
        let values = &self.steps.values;
        values.get(values.partition_point(|step| step.oldest.has_ended(expiry))).filter(|_| is_as_late)
    }
}

/// What lies under the operands that a read has gathered.
#[derive(Clone, Copy)]
pub enum Base<'a> {
    /// No value: the key was never put, or is deleted or expired.
    Absent,
    /// A live value.
    Value(InternalEntry<'a>),
    /// An earlier result, which takes the place of the oldest of the operands too.
    Cached,
}

/// The operands that one read has gathered for a key, newest first.
#[derive(Default)]
pub struct OperandChain {
    /// The operands themselves.
    pub operands: Operands,
    /// How many of the newest operands are a transaction's own, and so are no part of what is cached.
    uncommitted: usize,
    cached: Option<Arc<Merged>>,
}

/// What a family gives a read that merges.
#[derive(Clone, Copy)]
pub struct MergeContext<'a> {
    /// The family's tables.
    pub tree: &'a Tree,
    /// Its merge operator.
    pub operator: &'a dyn MergeOperator,
    /// Its earlier results.
    pub cache: &'a MergeCache,
}

/// One merge of a key's committed operands.
#[derive(Clone, Copy)]
struct MergeInput<'a> {
    operator: &'a dyn MergeOperator,
    key: &'a [u8],
    expiry: &'a Expiry,
    chain: &'a OperandChain,
    base: Base<'a>,
}

impl OperandChain {
    /// Whether it has no operand.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.operands.is_empty()
    }

    /// Makes it ready for another key.
    #[inline]
    pub fn clear(&mut self) {
        self.operands.clear();
        (self.uncommitted, self.cached) = (0, None);
    }

    /// Adds the next older operand. If this returns `true`, the read has come to [`Base::Cached`] and is over.
    #[inline]
    pub fn push(
        &mut self,
        cache: &MergeCache,
        key: &[u8],
        read_point: &ReadPoint,
        operand: &InternalEntry<'_>,
        is_committed: bool,
    ) -> bool {
        if is_committed && self.operands.len() == self.uncommitted {
            self.cached = cache.find(key);
        }
        self.operands.push(operand);
        self.uncommitted += usize::from(!is_committed);
        self.cached
            .as_ref()
            .is_some_and(|merged| merged.seq == operand.seq && merged.step_for(&read_point.expiry).is_some())
    }

    /// Sets `out` to the key's value, and has the cache keep that if it took much work.
    pub fn merge(
        &self,
        MergeContext { tree, operator, cache }: MergeContext<'_>,
        key: &[u8],
        read_point: &ReadPoint,
        base: Base<'_>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let count = self.operands.len();
        let (value, operands) = match (base, &self.cached) {
            (Base::Cached, Some(merged)) => {
                let step = merged.step_for(&read_point.expiry).map(|step| &step.bytes[..]);
                (step, merged.operands_with(&self.operands, 0..count - 1))
            }
            (Base::Value(version), _) => (Some(version.value), self.operands.oldest_first(0..count)),
            _ => (None, self.operands.oldest_first(0..count)),
        };
        let apply = |operands: &[&[u8]], out: &mut Vec<u8>| match value.filter(|_| operands.is_empty()) {
            Some(value) => {
                value.clone_into(out);
                Ok(())
            }
            None => Operands::apply(operator, key, value, operands, out),
        };
        apply(&operands, out)?;
        let is_long = count - self.uncommitted >= OPERANDS_MIN.max(out.len() / VALUE_BYTES_PER_OPERAND_MAX);
        // A compaction gives many old versions the number of the last change of TTL, so that identifies none of them.
        if is_long && self.operands.get(self.uncommitted).seq > tree.ttl().last_change() {
            let mut committed = out.clone();
            if self.uncommitted == 0 || apply(&operands[..operands.len() - self.uncommitted], &mut committed).is_ok() {
                cache.keep(MergeInput { operator, key, expiry: &read_point.expiry, chain: self, base }, committed);
            }
        }
        Ok(())
    }
}

impl MergeCache {
    /// An empty cache, whose results count against `memory`.
    pub fn new(memory: MemoryAccount) -> Self {
        Self { results: RwLock::default(), has_any: AtomicBool::new(false), memory }
    }

    /// An empty cache under the same budget.
    pub fn emptied(&self) -> Arc<Self> {
        Arc::new(Self::new(self.memory.clone()))
    }

    #[inline]
    fn find(&self, key: &[u8]) -> Option<Arc<Merged>> {
        self.has_any.load(Relaxed).then(|| self.results.read().get(key).cloned())?
    }

    #[cold]
    fn keep(&self, input: MergeInput<'_>, value: Vec<u8>) {
        let seq = input.chain.operands.get(input.chain.uncommitted).seq;
        // A read in an old snapshot must not take away the result that current readers go on from.
        let is_newest = input.chain.cached.as_ref().is_none_or(|known| known.seq <= seq);
        let Some((steps, later)) = is_newest.then(|| self.summarise(input, value)).flatten() else { return };
        let bytes = 2 * OVERHEAD_BYTES + input.key.len() + later.as_ref().map_or(0, Vec::len);
        let mut results = self.results.write();
        if !self.memory.has_room_for(bytes) {
            // Keys that are no longer read would otherwise keep out those that are.
            results.clear();
        }
        let merged = Merged { seq, expiry: *input.expiry, steps, later, _charge: self.memory.charge(bytes) };
        results.insert(input.key.into(), Arc::new(merged));
        self.has_any.store(true, Relaxed);
    }

    /// The `steps` and the `later` operand of a result. There are none if the versions do not expire oldest first.
    fn summarise(&self, input: MergeInput<'_>, value: Vec<u8>) -> Option<(Arc<Steps>, Option<Vec<u8>>)> {
        let MergeInput { operator, key, expiry, chain: OperandChain { operands, uncommitted, cached }, base } = input;
        let lifetime = |position| Lifetime::of(&operands.get(position));
        let (newest, oldest) = (*uncommitted, operands.len() - 1);
        (newest..oldest).all(|newer| lifetime(newer + 1).ends_by(lifetime(newer))).then_some(())?;
        let first_to_end = match (base, cached) {
            (Base::Cached, Some(merged)) if merged.steps.values.len() > 1 => {
                let mut later = Vec::new();
                let is_combined = operator.combine(key, &merged.operands_with(operands, newest..oldest), &mut later);
                return is_combined.then(|| (merged.steps.clone(), Some(later)));
            }
            (Base::Cached, Some(merged)) => merged.step_for(expiry)?.oldest,
            (Base::Value(version), _) => Some(Lifetime::of(&version)).filter(|base| base.ends_by(lifetime(oldest)))?,
            _ => lifetime(oldest),
        };
        let has_steps = !matches!(base, Base::Cached) && lifetime(newest).stamp != Stamp::Timeless;
        let mut values = vec![Part { bytes: value, oldest: first_to_end }];
        if has_steps && values[0].bytes.len() <= STEP_BYTES_MAX {
            values.extend(later_steps(operator, key, operands, newest).unwrap_or_default());
        }
        let bytes = |values: &[Part]| values.iter().map(|step| OVERHEAD_BYTES + step.bytes.len()).sum::<usize>();
        // A key takes at most half of the room that is left, so that other keys find some too.
        while values.len() > 1 && !self.memory.has_room_for(2 * bytes(&values)) {
            values.truncate(values.len() / 2);
        }
        values.shrink_to_fit();
        Some((Arc::new(Steps { _charge: self.memory.charge(bytes(&values)), values }), None))
    }
}

/// For each time at which some of `operands` were written, oldest first, the value of those from that time on. It is
/// `None` if the operator cannot combine operands.
fn later_steps(operator: &dyn MergeOperator, key: &[u8], operands: &Operands, newest: usize) -> Option<Vec<Part>> {
    let (mut steps, mut newer, mut start) = (Vec::new(), None::<Vec<u8>>, newest);
    while start < operands.len() {
        let stamp = operands.get(start).stamp;
        let end = (start..operands.len()).find(|&at| operands.get(at).stamp != stamp).unwrap_or(operands.len());
        let (mut combined, mut bytes) = (Vec::new(), Vec::new());
        let mut group = operands.oldest_first(start..end);
        group.extend(newer.as_deref());
        operator.combine(key, &group, &mut combined).then_some(())?;
        operator.merge(key, None, &[&combined], &mut bytes).ok().filter(|()| combined.len() <= STEP_BYTES_MAX)?;
        drop(group);
        steps.push(Part { bytes, oldest: Lifetime::of(&operands.get(end - 1)) });
        (newer, start) = (Some(combined), end);
    }
    steps.reverse();
    Some(steps)
}
