//! Gathers all that the rules judge.

use std::time::Duration;

use ebbdb_base::{Error, ErrorKind, FamilyId, Result, Timestamp};
use ebbdb_checkpoint::{CheckpointStore, Figures};
use ebbdb_compaction::is_expiring;
use ebbdb_manifest::Style;
use ebbdb_tree::Readers;
use ebbdb_tree::Tree;

use crate::api::Db;
use crate::events::RECENT_CHECKPOINTS;
use crate::history::History;
use crate::monitor::{FamilyStats, Stats};

/// Work that the disk refused is tried again every few seconds, so an older refusal has been overcome.
const REFUSAL_AGE_MAX: Duration = Duration::from_mins(1);
/// No ordinary read holds a snapshot or a table for this long.
pub(super) const HOLD_MAX: Duration = Duration::from_hours(1);

pub(super) struct Vitals {
    /// Without its families, which are beside it.
    pub(super) stats: Stats,
    pub(super) families: Vec<FamilyVitals>,
    pub(super) wall: Timestamp,
    pub(super) is_writer: bool,
    /// Its last sample is the present.
    pub(super) history: History,
    pub(super) failure: Option<Error>,
    pub(super) refused_write: Option<Error>,
    /// The part of `stats.held_bytes` that has been held for [`HOLD_MAX`].
    pub(super) long_held_bytes: u64,
    /// A step forward of the system's clock that readers do not go by yet.
    pub(super) unfollowed_clock_step: Option<Duration>,
    pub(super) clock_stepped_back: Duration,
    /// How far `wall` is ahead of the system's clock.
    clock_lead: Duration,
    pub(super) names_in_options: Vec<String>,
    /// The recent ones, oldest first.
    pub(super) checkpoints: Vec<Figures>,
    pub(super) checkpoint_failure: Option<Error>,
    /// When each complete checkpoint in the store was taken, if a store was given.
    pub(super) stored_at: Option<Vec<Timestamp>>,
}

pub(super) struct FamilyVitals {
    pub(super) id: FamilyId,
    pub(super) stats: FamilyStats,
    /// For how long it can grow before anything leaves it by itself. `None` is for ever.
    pub(super) grows_for: Option<Duration>,
    pub(super) is_expiring: bool,
    /// Whether a compaction would be due, if no snapshot were open and the present time were durable.
    pub(super) could_compact: bool,
    /// What range deletes hide, which the estimate of live bytes leaves out.
    pub(super) range_deleted_bytes: u64,
    pub(super) uncompressed_bytes: u64,
    pub(super) last_flush: Option<Timestamp>,
    pub(super) lacks_operator: bool,
}

impl Vitals {
    pub(super) fn of(db: &Db) -> Result<Self> {
        // Background work reads the clock only every few seconds, and in a read-only database not at all.
        db.engine().upkeep.follow_clock();
        let (engine, context, mut stats) = (db.engine(), &db.engine().context, db.stats()?);
        let families = std::mem::take(&mut stats.families).into_iter();
        let (clock, long_ago) = (&context.timeline.wall, context.monotonic().checked_sub(HOLD_MAX));
        Ok(Self {
            stats,
            families: families.filter_map(|family| FamilyVitals::of(db, family)).collect(),
            history: engine.upkeep.sampler.review(),
            wall: clock.now(),
            is_writer: !context.status.is_read_only(),
            failure: context.status.check_failure().err(),
            refused_write: context.recorder.refused_write(REFUSAL_AGE_MAX),
            long_held_bytes: long_ago.map_or(0, |before| engine.files.held_bytes(before)),
            unfollowed_clock_step: clock.unfollowed_step(),
            clock_stepped_back: clock.stepped_back(),
            clock_lead: clock.lead(),
            names_in_options: engine.registry.family_options.keys().cloned().collect(),
            checkpoints: context.recorder.recent_checkpoints(),
            checkpoint_failure: context.recorder.checkpoint_failure(),
            stored_at: None,
        })
    }

    pub(super) fn with_store(mut self, store: &CheckpointStore) -> Result<Self> {
        let listed = store.list()?;
        let (mut figures, mut stored_at) = (Vec::new(), Vec::new());
        let last_complete = listed.iter().rposition(|listed| listed.is_complete).unwrap_or(usize::MAX);
        for listed in &listed[listed.len().saturating_sub(RECENT_CHECKPOINTS).min(last_complete)..] {
            let manifest = match store.manifest(listed.id) {
                // A live writer has retired it, and so has just completed another.
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    stored_at.push(self.wall);
                    continue;
                }
                manifest => manifest?,
            };
            figures.push(manifest.figures());
            stored_at.extend(listed.is_complete.then(|| manifest.taken_at().plus(self.clock_lead)));
        }
        if figures.len() > self.checkpoints.len() {
            self.checkpoints = figures;
        }
        stored_at.sort_unstable();
        Ok(Self { stored_at: Some(stored_at), ..self })
    }
}

impl FamilyVitals {
    /// `None` if it has just been dropped.
    fn of(db: &Db, stats: FamilyStats) -> Option<Self> {
        let engine = db.engine();
        let view = engine.versions.families.named(&stats.name)?.shared_view().ok()?;
        let (tree, now) = (&view.tree, engine.context.timeline.now());
        let unhindered = Readers { snapshots: Vec::new(), durable_time: now };
        let is_capped =
            matches!(stats.style, Style::Fifo { max_bytes, max_age } if max_bytes.is_some() || max_age.is_some());
        let grows_for = match tree.ttl().changes.last().and_then(|change| Some((change.time, change.ttl?))) {
            Some((since, ttl)) if !is_capped => {
                let earliest = tree
                    .virtual_tables()
                    .map(|virtual_table| virtual_table.properties().written.earliest().unwrap_or(since))
                    .min();
                Some(ttl.saturating_sub(now.since(earliest.unwrap_or(now))))
            }
            _ => (is_capped || is_expiring(tree)).then_some(Duration::ZERO),
        };
        Some(Self {
            id: tree.id,
            grows_for,
            is_expiring: is_expiring(tree),
            could_compact: engine.compactor.outlook(&view, &unhindered).plan.is_some(),
            range_deleted_bytes: range_deleted_bytes(tree),
            uncompressed_bytes: tree
                .virtual_tables()
                .map(|virtual_table| virtual_table.properties().bytes)
                .fold(0, u64::saturating_add),
            last_flush: tree.virtual_tables().map(|virtual_table| virtual_table.properties().age.newest).max(),
            lacks_operator: stats.merge_operator.is_some() && view.operator.is_none(),
            stats,
        })
    }
}

/// Judged by a few tombstones for each table, so that very many cost no more.
fn range_deleted_bytes(tree: &Tree) -> u64 {
    const DELETES_MAX: usize = 16;
    let deletes: Vec<_> = tree
        .virtual_tables()
        .flat_map(|virtual_table| virtual_table.range_deletes_in(virtual_table.span(), &tree.order).take(DELETES_MAX))
        .collect();
    let hidden = tree.virtual_tables().map(|virtual_table| {
        let over = deletes.iter().filter(|delete| delete.seq > virtual_table.entry().seqs.1).take(DELETES_MAX);
        over.map(|delete| virtual_table.bytes_in(&delete.span, &tree.order)).sum::<u64>().min(virtual_table.bytes())
    });
    hidden.sum()
}
