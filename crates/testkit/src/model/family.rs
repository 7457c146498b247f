//! One family.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeBounds;

use bytes::Bytes;
use ebbdb::{Stamp, Style, Timestamp};

use super::Times;
use crate::workload::{Bounds, FamilySpec, Millis, Operator, Options, Order, Scope};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FamilyModel {
    pub order: Order,
    pub operator: Option<Operator>,
    /// Whether FIFO has had a limit, so that any entry may be missing.
    pub is_lossy: bool,
    settings: Settings,
    /// Entries written up to this time had expired when a TTL was last changed.
    expired_through: Option<Millis>,
    /// The latest time that readers went by at a change of the TTL.
    ttl_changed_at: Millis,
    pub has_had_ttl: bool,
    cells: BTreeMap<Rank, Cell>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Settings {
    ttl: Option<Millis>,
    jitter: Millis,
    style: Option<Style>,
    period: Option<Millis>,
}

/// What has been written to a key since it was last deleted. Each part expires by itself.
#[derive(Clone, Debug, Default, PartialEq)]
struct Cell {
    value: Option<Item>,
    operands: Vec<Item>,
}

/// A value or an operand.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Item {
    pub bytes: Bytes,
    pub stamp: Stamp,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Mutation {
    Put(Bytes, Item),
    Merge(Bytes, Item),
    Delete(Bytes),
    DeleteRange(Bounds),
}

impl Mutation {
    /// Its key, unless it has a range.
    pub fn key(&self) -> Option<&Bytes> {
        match self {
            Self::Put(key, _) | Self::Merge(key, _) | Self::Delete(key) => Some(key),
            Self::DeleteRange(_) => None,
        }
    }

    pub fn touches(&self, key: &Bytes, order: Order) -> bool {
        let rank = order.rank(key.clone());
        match self {
            Self::DeleteRange(bounds) => order.range(bounds).contains(&rank),
            _ => self.key().is_some_and(|own| order.rank(own.clone()) == rank),
        }
    }
}

/// A key, in the one spelling that stands for all that are equal to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rank {
    pub key: Bytes,
    is_reversed: bool,
}

impl Ord for Rank {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.is_reversed { other.key.cmp(&self.key) } else { self.key.cmp(&other.key) }
    }
}

impl PartialOrd for Rank {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Order {
    pub(crate) fn rank(self, key: Bytes) -> Rank {
        let key = if self == Self::Caseless { key.to_ascii_lowercase().into() } else { key };
        Rank { key, is_reversed: self == Self::Reversed }
    }

    fn range(self, (start, end): &Bounds) -> impl RangeBounds<Rank> + use<> {
        (start.clone().map(|key| self.rank(key)), end.clone().map(|key| self.rank(key)))
    }
}

/// What a cursor shows of a key.
#[derive(Clone, PartialEq)]
pub(crate) struct Entry {
    pub rank: Rank,
    pub value: Bytes,
    pub stamp: Stamp,
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, len) = (&self.rank.key, self.value.len());
        write!(f, "{key:?} = {:?} ({len} bytes, {:?})", self.value.slice(..len.min(24)), self.stamp)
    }
}

impl FamilyModel {
    pub fn new(spec: &FamilySpec) -> Self {
        let mut family = Self { order: spec.order, operator: spec.operator, ..Self::default() };
        family.configure(&spec.options, Times::default());
        family
    }

    pub fn ttl(&self) -> Option<Millis> {
        self.settings.ttl
    }

    pub fn jitter(&self) -> Millis {
        self.settings.jitter
    }

    pub fn style(&self) -> Option<Style> {
        self.settings.style
    }

    pub fn is_changed_by(&self, options: &Options) -> bool {
        self.settings_after(options) != self.settings
    }

    fn settings_after(&self, options: &Options) -> Settings {
        Settings {
            ttl: options.ttl.unwrap_or(self.settings.ttl),
            jitter: options.jitter.unwrap_or(self.settings.jitter),
            style: options.style.unwrap_or(self.settings.style),
            period: options.period.unwrap_or(self.settings.period),
        }
    }

    pub fn configure(&mut self, options: &Options, times: Times) {
        let old = self.settings;
        self.settings = self.settings_after(options);
        if let Some(Style::Fifo { max_bytes, max_age }) = self.settings.style {
            self.is_lossy |= max_bytes.is_some() || max_age.is_some();
        }
        if self.settings.ttl == old.ttl {
            return;
        }
        self.has_had_ttl = true;
        self.expired_through = self.expired_through.max(old.ttl.and_then(|ttl| times.trusted.checked_sub(ttl)));
        self.ttl_changed_at = self.ttl_changed_at.max(times.now);
        let items = self.cells.values_mut().flat_map(|cell| cell.value.iter_mut().chain(&mut cell.operands));
        for item in items.filter(|item| item.stamp == Stamp::Timeless) {
            item.stamp = Stamp::Written(Timestamp::from_millis(self.ttl_changed_at));
        }
    }

    pub fn apply(&mut self, mutation: &Mutation) {
        let rank = |key: &Bytes| self.order.rank(key.clone());
        match mutation {
            Mutation::Put(key, item) => {
                self.cells.insert(rank(key), Cell { value: Some(item.clone()), operands: Vec::new() });
            }
            Mutation::Merge(key, item) => self.cells.entry(rank(key)).or_default().operands.push(item.clone()),
            Mutation::Delete(key) => _ = self.cells.remove(&rank(key)),
            Mutation::DeleteRange(bounds) => {
                let range = self.order.range(bounds);
                self.cells.retain(|rank, _| !range.contains(rank));
            }
        }
    }

    /// A family with the same options and no past.
    pub fn emptied(&self) -> Self {
        let has_had_ttl = self.ttl().is_some();
        Self { expired_through: None, ttl_changed_at: 0, has_had_ttl, cells: BTreeMap::new(), ..*self }
    }

    /// Takes in what is alive in `source` at `now`, and within all of `ranges`.
    pub fn take_in(&mut self, source: &Self, ranges: &[&Bounds], now: Millis) {
        self.is_lossy |= source.is_lossy;
        let is_within = |rank| ranges.iter().all(|bounds| source.order.range(bounds).contains(rank));
        self.cells.extend(
            source.live_cells(now).filter(|(rank, _)| is_within(*rank)).map(|(rank, cell)| (rank.clone(), cell)),
        );
    }

    /// How many values and operands have not expired.
    pub fn live_items(&self, now: Millis) -> usize {
        self.live_cells(now).map(|(_, cell)| cell.value.iter().count() + cell.operands.len()).sum()
    }

    pub fn has_perishable_data(&self, now: Millis) -> bool {
        !self.is_lossy && self.entries(now).any(|entry| self.has_expired(entry.stamp, Millis::MAX))
    }

    fn live_cells(&self, now: Millis) -> impl Iterator<Item = (&Rank, Cell)> {
        self.cells.iter().map(move |(rank, Cell { value, operands })| {
            let is_live = |item: &&Item| !self.has_expired(item.stamp, now);
            let operands = operands.iter().filter(is_live).cloned().collect();
            (rank, Cell { value: value.as_ref().filter(is_live).cloned(), operands })
        })
    }

    /// The earliest time at which all that has expired by `now` still has.
    pub fn time_needed(&self, now: Millis) -> Millis {
        let stamps = self.cells.values().filter_map(|cell| Some(cell.value.as_ref()?.stamp));
        let deadlines = stamps.filter_map(|stamp| if let Stamp::Deadline(at) = stamp { Some(at) } else { None });
        if self.has_had_ttl { now } else { deadlines.map(|at| at.as_millis().min(now)).max().unwrap_or(0) }
    }

    fn has_expired(&self, stamp: Stamp, now: Millis) -> bool {
        match stamp {
            Stamp::Timeless => false,
            Stamp::Deadline(deadline) => deadline.as_millis() <= now,
            Stamp::Written(written) => {
                Some(written.as_millis()) <= self.expired_through
                    || self.ttl().is_some_and(|ttl| written.as_millis() + ttl <= now)
            }
        }
    }

    fn entry(&self, rank: &Rank, cell: &Cell, now: Millis) -> Option<Entry> {
        let is_live = |item: &&Item| !self.has_expired(item.stamp, now);
        let base = cell.value.as_ref().filter(is_live);
        let operands = cell.operands.iter().filter(is_live);
        let Some(newest) = operands.clone().next_back() else {
            return base.map(|Item { bytes, stamp }| Entry { rank: rank.clone(), value: bytes.clone(), stamp: *stamp });
        };
        let (base, operands) = (base.map(|item| &item.bytes[..]), operands.map(|item| &item.bytes[..]));
        let value = match self.operator.expect("only a family with an operator takes operands") {
            Operator::Append => base.into_iter().chain(operands).collect::<Vec<_>>().concat(),
            Operator::Counter => {
                let number = |bytes: &[u8]| u64::from_le_bytes(bytes.try_into().expect("a counter has eight bytes"));
                base.into_iter().chain(operands).map(number).fold(0, u64::wrapping_add).to_le_bytes().to_vec()
            }
            Operator::Brackets => {
                let bracketed = operands.flat_map(|operand| [b"(", operand, b")"]);
                [base.unwrap_or(b"none")].into_iter().chain(bracketed).collect::<Vec<_>>().concat()
            }
        };
        Some(Entry { rank: rank.clone(), value: value.into(), stamp: newest.stamp })
    }

    pub fn get(&self, key: &Bytes, now: Millis) -> Option<Entry> {
        let (rank, cell) = self.cells.get_key_value(&self.order.rank(key.clone()))?;
        self.entry(rank, cell, now)
    }

    /// Every key that has not been deleted, expired or not.
    pub fn keys(&self) -> impl Iterator<Item = &Bytes> {
        self.cells.keys().map(|rank| &rank.key)
    }

    pub fn entries(&self, now: Millis) -> impl DoubleEndedIterator<Item = Entry> {
        self.cells.iter().filter_map(move |(rank, cell)| self.entry(rank, cell, now))
    }

    pub fn entries_in(&self, scope: &Scope, now: Millis) -> Vec<Entry> {
        match scope {
            Scope::Prefix(prefix) => self.entries(now).filter(|entry| entry.rank.key.starts_with(prefix)).collect(),
            Scope::Range(bounds) => {
                let range = self.order.range(bounds);
                self.entries(now).filter(|entry| range.contains(&entry.rank)).collect()
            }
        }
    }

    /// Whether a full scan may give `found`.
    pub fn explains(&self, found: &[Entry], now: Millis) -> bool {
        let mut expected = self.entries(now);
        if self.is_lossy {
            return found.iter().all(|found| expected.any(|entry| entry == *found));
        }
        found.iter().all(|found| expected.next().as_ref() == Some(found)) && expected.next().is_none()
    }

    pub fn difference(&self, found: &[Entry], now: Millis) -> String {
        let expected: Vec<_> = self.entries(now).collect();
        let only_in = |these: &[Entry], those: &[Entry]| -> Vec<_> {
            these.iter().filter(|entry| !those.contains(entry)).take(4).cloned().collect()
        };
        format!("{:?} in place of {:?}", only_in(found, &expected), only_in(&expected, found))
    }
}
