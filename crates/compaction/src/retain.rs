//! Decides which versions of a key survive a rewrite.
//!
//! The snapshots cut history into stripes. Nobody can see between the versions in one stripe, so only what they add
//! up to is kept, as judged by the stripe's oldest reader, for whom the least has expired.

use ebbdb_base::{Cursor, InternalEntry, Kind, Result, SeqNo, Stamp, TtlHistory, VALUE_BYTES_MAX, check_sizes};
use ebbdb_tree::{Merge, MergeOperator, Operands, ReadPoint, Visibility};

use crate::{CompactionFilter, Decision};

/// Where the surviving versions go, and what lies under them there.
pub(crate) trait Destination {
    /// Whether older data, outside the rewrite, may hold something live under `key`.
    fn may_hide(&self, key: &[u8]) -> Result<bool>;
    /// Takes a surviving version. A key's versions come newest first.
    fn keep(&mut self, key: &[u8], version: &InternalEntry<'_>, is_first: bool) -> Result<()>;
}

/// What lies under a stripe's operands.
#[derive(Clone, Copy)]
enum Base<'a> {
    Value(InternalEntry<'a>),
    /// A delete or an expired value, which must go on hiding whatever is older.
    Tombstone(SeqNo),
    /// Nothing, or nothing that a range tombstone leaves.
    Nothing,
    /// Whatever older stripes or runs hold.
    Unknown,
}

pub(crate) struct CompactionIterator<'a> {
    pub(crate) read_points: &'a [ReadPoint],
    pub(crate) ttl: &'a TtlHistory,
    pub(crate) operator: Option<&'a dyn MergeOperator>,
    pub(crate) filter: Option<&'a mut dyn CompactionFilter>,
    /// With nothing older anywhere, numbers that every reader sees are lowered to this, and then take no space.
    pub(crate) settled_seq: Option<SeqNo>,
    pub(crate) has_filtered: bool,
    pub(crate) scratch: Scratch,
}

#[derive(Default)]
pub(crate) struct Scratch {
    operands: Operands,
    folded: Vec<u8>,
    has_kept: bool,
}

impl CompactionIterator<'_> {
    /// Passes on what survives of the key that `input` is at, and has loaded.
    #[inline]
    pub(crate) fn retain<C: Cursor>(&mut self, input: &mut Merge<C>, output: &mut impl Destination) -> Result<()> {
        self.scratch.has_kept = false;
        let mut stripe = self.read_points.len() - 1;
        let mut is_settled = false;
        loop {
            if stripe > 0 {
                let seq = input.version().seq;
                if seq <= self.read_points[stripe - 1].seq {
                    self.close_stripe(stripe, input.key(), Base::Unknown, output)?;
                    (stripe, is_settled) = (self.read_points.partition_point(|read_point| read_point.seq < seq), false);
                }
            }
            if !is_settled {
                let read_point = &self.read_points[stripe];
                let deleted_below = input.deleted_below(read_point.seq);
                let mut version = input.version();
                let visibility = read_point.judge(&version, deleted_below);
                version.stamp = self.ttl.stamp_as_of(read_point.seq, version.stamp, version.seq);
                let base = match visibility {
                    Visibility::Skip => None,
                    Visibility::Operand => {
                        self.scratch.operands.push(&version);
                        None
                    }
                    Visibility::Value => Some(Base::Value(version)),
                    Visibility::Absent if version.seq < deleted_below => Some(Base::Nothing),
                    Visibility::Absent => Some(Base::Tombstone(version.seq)),
                };
                if let Some(base) = base {
                    self.close_stripe(stripe, input.key(), base, output)?;
                    is_settled = true;
                }
            }
            let has_version = match stripe.checked_sub(1) {
                _ if !is_settled => input.older()?,
                Some(older_stripe) => input.skip_newer(self.read_points[older_stripe].seq)?,
                None => false,
            };
            if !has_version {
                break;
            }
        }
        if self.scratch.operands.is_empty() {
            return Ok(());
        }
        let base = if output.may_hide(input.key())? { Base::Unknown } else { Base::Nothing };
        self.close_stripe(stripe, input.key(), base, output)
    }

    #[inline(always)]
    fn close_stripe(&mut self, stripe: usize, key: &[u8], base: Base<'_>, output: &mut impl Destination) -> Result<()> {
        if !self.scratch.operands.is_empty() && self.fold_operands(stripe, key, base, output)? {
            return Ok(());
        }
        match base {
            Base::Value(version) => self.keep_value(stripe, key, version, output),
            Base::Tombstone(seq) => self.keep_tombstone(stripe, key, seq, output),
            Base::Nothing | Base::Unknown => Ok(()),
        }
    }

    /// Keeps the operands, folded where they expire together. Says whether the base went into them.
    #[inline(never)]
    fn fold_operands(
        &mut self,
        stripe: usize,
        key: &[u8],
        base: Base<'_>,
        output: &mut impl Destination,
    ) -> Result<bool> {
        let (mut operands, mut folded) =
            (std::mem::take(&mut self.scratch.operands), std::mem::take(&mut self.scratch.folded));
        let mut has_taken_base = false;
        let mut start = 0;
        while start < operands.len() {
            let newest = operands.get(start);
            let end =
                (start..operands.len()).find(|&at| operands.get(at).stamp != newest.stamp).unwrap_or(operands.len());
            let under = if end == operands.len() { foldable(base, newest.stamp) } else { None };
            let group = operands.oldest_first(start..end);
            let mut succeeds = |fold: &dyn Fn(&dyn MergeOperator, &mut Vec<u8>) -> bool| {
                folded.clear();
                self.operator.is_some_and(|operator| fold(operator, &mut folded)) && folded.len() <= VALUE_BYTES_MAX
            };
            if under.is_some_and(|under| succeeds(&|operator, out| operator.merge(key, under, &group, out).is_ok())) {
                has_taken_base = true;
                self.keep_value(stripe, key, InternalEntry { kind: Kind::Put, value: &folded, ..newest }, output)?;
            } else if group.len() > 1 && succeeds(&|operator, out| operator.combine(key, &group, out)) {
                self.keep(stripe, key, InternalEntry { value: &folded, ..newest }, output)?;
            } else {
                (start..end).try_for_each(|at| self.keep(stripe, key, operands.get(at), output))?;
            }
            start = end;
        }
        operands.clear();
        (self.scratch.operands, self.scratch.folded) = (operands, folded);
        Ok(has_taken_base)
    }

    #[inline(always)]
    fn keep_value(
        &mut self,
        stripe: usize,
        key: &[u8],
        version: InternalEntry<'_>,
        output: &mut impl Destination,
    ) -> Result<()> {
        let is_seen_by_snapshot = stripe + 1 < self.read_points.len();
        let Some(filter) = self.filter.as_mut().filter(|_| !is_seen_by_snapshot) else {
            return self.keep(stripe, key, version, output);
        };
        let decision = filter.decide(key, version.value);
        self.has_filtered |= decision != Decision::Keep;
        match decision {
            Decision::Keep => self.keep(stripe, key, version, output),
            Decision::Remove => self.keep_tombstone(stripe, key, version.seq, output),
            Decision::Change(value) => {
                check_sizes(key, &value)?;
                self.keep(stripe, key, InternalEntry { value: &value, ..version }, output)
            }
        }
    }

    fn keep_tombstone(&mut self, stripe: usize, key: &[u8], seq: SeqNo, output: &mut impl Destination) -> Result<()> {
        if stripe > 0 || output.may_hide(key)? {
            self.keep(stripe, key, InternalEntry::delete(seq), output)
        } else {
            Ok(())
        }
    }

    #[inline(always)]
    fn keep(
        &mut self,
        stripe: usize,
        key: &[u8],
        mut version: InternalEntry<'_>,
        output: &mut impl Destination,
    ) -> Result<()> {
        if let Some(settled) = self.settled_seq.filter(|_| stripe == 0) {
            version.seq = version.seq.min(settled);
        }
        output.keep(key, &version, !std::mem::replace(&mut self.scratch.has_kept, true))
    }
}

/// The value to fold operands with `stamp` into, if the result would expire just as its parts do.
fn foldable(base: Base<'_>, stamp: Stamp) -> Option<Option<&[u8]>> {
    match base {
        Base::Value(version) => (version.stamp == stamp).then_some(Some(version.value)),
        Base::Tombstone(_) | Base::Nothing => Some(None),
        Base::Unknown => None,
    }
}
