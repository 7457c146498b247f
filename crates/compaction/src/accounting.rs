//! How much of a family is live, from its tables' properties blocks alone.

use ebbdb_base::{Edge, Expiry, KeyOrder, Kind, Span, Stamp, Timestamp};
use ebbdb_sst::SampledKey;
use ebbdb_tree::{Run, Tree, VirtualTable};
use foldhash::HashMap;

/// A family's disk, by what is in it. All but the total are estimates.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// The size of its tables.
    pub disk_bytes: u64,
    /// What a full compaction would leave.
    pub live_bytes: u64,
    /// Entries that have expired and are still there.
    pub expired_bytes: u64,
    /// Live keys.
    pub keys: u64,
}

/// Estimates what `tree` holds.
pub fn usage(tree: &Tree, expiry: &Expiry) -> Usage {
    let mut overlap = OverlapEstimate::new(tree, expiry);
    let mut deleted = Vec::new();
    for (at, run) in tree.runs.iter().enumerate() {
        overlap.add_with(run, |virtual_table| deleted_share(virtual_table, &deleted, &tree.order));
        if run.has_range_deletes() && at + 1 < tree.runs.len() {
            add_range_deletes(run, &mut deleted);
        }
    }
    Usage {
        disk_bytes: tree.file_bytes(),
        live_bytes: (tree.bytes() as f64 * overlap.kept_share()) as u64,
        expired_bytes: expired_bytes(tree, expiry) as u64,
        keys: overlap.keys.round() as u64,
    }
}

/// Adds the spans that `run` deletes to `deleted`, which stays in order and disjoint.
fn add_range_deletes(run: &Run, deleted: &mut Vec<Span>) {
    let order = run.order();
    let deletes = run
        .virtual_tables()
        .iter()
        .flat_map(|virtual_table| virtual_table.range_deletes_in(virtual_table.span(), order));
    deleted.extend(deletes.map(|delete| delete.span));
    deleted.sort_by(|left, right| order.compare_edges(left.start.borrowed(), right.start.borrowed()));
    deleted.dedup_by(|next, kept| {
        let touches = !order.precedes(&kept.end, &next.start);
        if touches {
            *kept = kept.hull(next, order);
        }
        touches
    });
}

/// About what share of a virtual table lies in the `deleted` spans.
fn deleted_share(virtual_table: &VirtualTable, deleted: &[Span], order: &KeyOrder) -> f64 {
    /// Many spans are judged by a sample.
    const SAMPLES: usize = 256;
    let after = &deleted[deleted.partition_point(|span| !order.precedes(&virtual_table.span().start, &span.end))..];
    let within = &after[..after.partition_point(|span| order.precedes(&span.start, &virtual_table.span().end))];
    let stride = within.len().div_ceil(SAMPLES).max(1);
    let sampled: u64 =
        within.iter().step_by(stride).filter_map(|span| bytes_between_middles(virtual_table, span, order)).sum();
    (sampled as f64 * stride as f64 / virtual_table.bytes().max(1) as f64).min(1.0)
}

/// The bytes of `span`, with each end taken to lie in the middle of its block. Unlike whole blocks, that does not add
/// up to too much over many short spans.
fn bytes_between_middles(virtual_table: &VirtualTable, span: &Span, order: &KeyOrder) -> Option<u64> {
    if span.covers(virtual_table.span(), order) {
        return Some(virtual_table.bytes());
    }
    let part = virtual_table.span().intersection(span, order)?;
    let block_at = |edge: &Edge| virtual_table.table().bytes_in(&Span { start: edge.clone(), end: edge.clone() }).ok();
    Some(virtual_table.bytes_in(&part, order).saturating_sub((block_at(&part.start)? + block_at(&part.end)?) / 2))
}

/// About how much of `tree`'s disk has expired.
pub fn expired_bytes(tree: &Tree, expiry: &Expiry) -> f64 {
    tree.virtual_tables().map(|virtual_table| virtual_table.bytes() as f64 * expired_share(virtual_table, expiry)).sum()
}

/// About what share of a virtual table has expired.
pub(crate) fn expired_share(virtual_table: &VirtualTable, expiry: &Expiry) -> f64 {
    let (properties, entry) = (virtual_table.properties(), virtual_table.entry());
    let written = properties.written.bytes_before(expiry.horizon.max(entry.expiry_floor.horizon));
    let deadlines = properties
        .deadlines
        .bytes_before(Timestamp::from_millis(expiry.now.max(entry.expiry_floor.now).as_millis() + 1));
    let has_timeless_expired =
        expiry.has_expired(virtual_table.adjust_stamp(Stamp::Timeless, entry.seqs.1), entry.seqs.1);
    let timeless = if has_timeless_expired { properties.timeless_bytes as f64 } else { 0.0 };
    ((written + deadlines + timeless) / (properties.bytes as f64).max(1.0)).min(1.0)
}

/// Goes down a tree's runs with their samples of keys, to say how much of each the newer ones have overwritten.
pub(crate) struct OverlapEstimate<'a> {
    expiry: &'a Expiry,
    /// The ranks below this are in every sample.
    limit: u32,
    /// The ranks met so far, and whether a put or a delete has settled each.
    seen: HashMap<u32, bool>,
    bytes: f64,
    /// Of those: overwritten or deleted, and not expired.
    dead_bytes: f64,
    expired_bytes: f64,
    keys: f64,
}

impl<'a> OverlapEstimate<'a> {
    pub(crate) fn new(tree: &Tree, expiry: &'a Expiry) -> Self {
        /// Enough for an error under one percent.
        const SAMPLED_KEYS_MAX: f64 = 8192.0;
        let keys: f64 = tree.virtual_tables().map(|virtual_table| virtual_table.properties().keys as f64).sum();
        let enough = (f64::from(SampledKey::RANKS) * (SAMPLED_KEYS_MAX / keys).min(1.0)) as u32;
        let limit =
            tree.virtual_tables().map(|virtual_table| virtual_table.properties().sample.limit()).fold(enough, u32::min);
        Self { expiry, limit, seen: HashMap::default(), bytes: 0.0, dead_bytes: 0.0, expired_bytes: 0.0, keys: 0.0 }
    }

    /// Takes in the next older run.
    pub(crate) fn add(&mut self, run: &Run) {
        self.add_with(run, |_| 0.0);
    }

    /// As [`add`](Self::add), where newer range deletes hide the `deleted_share` of each virtual table.
    fn add_with(&mut self, run: &Run, deleted_share: impl Fn(&VirtualTable) -> f64) {
        for virtual_table in run.virtual_tables() {
            let properties = virtual_table.properties();
            let (mut values, mut overwritten, mut repeated) = (0u32, 0u32, 0u32);
            for key in properties.sample.below(self.limit) {
                let was_settled = self.seen.get(&key.rank()).copied();
                self.seen.insert(key.rank(), was_settled == Some(true) || key.kind() != Kind::Merge);
                if key.kind() != Kind::Delete {
                    values += 1;
                    overwritten += u32::from(was_settled == Some(true));
                    repeated += u32::from(was_settled.is_some());
                }
            }
            let share_of_values = |count: u32| f64::from(count) / f64::from(values.max(1));
            let share = |part: u64, whole: u64| (part as f64 / whole.max(1) as f64).min(1.0);
            let in_values = share(
                properties.timeless_bytes + properties.written.bytes + properties.deadlines.bytes,
                properties.bytes,
            );
            let current = (1.0 - share_of_values(overwritten)) * (1.0 - share(properties.shadowed, properties.entries));
            let expired = expired_share(virtual_table, self.expiry);
            let unexpired = (in_values - expired).max(0.0) * (1.0 - deleted_share(virtual_table));

            let bytes = virtual_table.bytes() as f64;
            self.bytes += bytes;
            self.expired_bytes += bytes * expired;
            self.dead_bytes += bytes * (1.0 - expired - unexpired * current);
            let keys = properties.keys.saturating_sub(properties.tombstones) as f64 * virtual_table.share();
            self.keys += keys * (1.0 - share_of_values(repeated)) * unexpired / in_values.max(f64::MIN_POSITIVE);
        }
    }

    /// The share of the bytes that are tombstones, or under newer versions.
    pub(crate) fn dead_share(&self) -> f64 {
        self.dead_bytes / self.bytes.max(1.0)
    }

    /// The share of the bytes that a merge would write again.
    pub(crate) fn kept_share(&self) -> f64 {
        (1.0 - (self.dead_bytes + self.expired_bytes) / self.bytes.max(1.0)).max(0.0)
    }
}
