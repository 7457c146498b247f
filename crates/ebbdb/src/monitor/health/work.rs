//! Rules about whether the engine can do its work, and keeps up with it.

use std::time::Duration;

use ebbdb_base::Stall;

use super::vitals::{FamilyVitals, Vitals};
use super::{Finding, NOTABLE_BYTES, Trouble, percent};
use crate::options_file::nearest;
use crate::units::{Roughly, Size};

const STALLED_SHARE_MAX: f64 = 0.2;
const STALLED_MIN: Duration = Duration::from_secs(10);
const CACHE_MISSES_MIN: u64 = 10_000;
const KEEP_UP: &str = "Raise the I/O limit, use a faster disk, or write less";

pub(super) fn stopped(vitals: &Vitals) -> Option<Finding> {
    let remedy = "Put the cause right, and reopen the database. If files are damaged, restore a checkpoint, or run \
                  `ebb verify` and `ebb repair`";
    Some(Trouble::Stopped.found(vitals.failure.as_ref()?.to_string(), remedy))
}

pub(super) fn over_budget(vitals: &Vitals) -> Option<Finding> {
    let memory = &vitals.stats.memory;
    let allowed = memory.budget_bytes + (memory.budget_bytes / 10).max(NOTABLE_BYTES);
    (vitals.is_writer && memory.used_bytes() > allowed).then(|| {
        let evidence = format!(
            "{} is held under a budget of {}: {} by write buffers and {} by open tables",
            Size(memory.used_bytes()),
            Size(memory.budget_bytes),
            Size(memory.write_buffer_bytes),
            Size(memory.table_bytes)
        );
        let remedy = "Drop old cursors and iterators, which keep flushed write buffers, and commit smaller batches. If \
                      it is the tables, raise the budget";
        Trouble::OverBudget.found(evidence, remedy)
    })
}

pub(super) fn clock_step(vitals: &Vitals) -> Option<Finding> {
    if vitals.stats.has_event_time || !vitals.families.iter().any(|family| family.is_expiring) {
        return None;
    }
    let (evidence, remedy) = match vitals.unfollowed_clock_step {
        Some(step) => (
            format!("The system's clock has stepped forward by {}", Roughly(step)),
            "If that is wrong, set it back now: after five minutes expiry follows it, and data is gone for good",
        ),
        None if !vitals.clock_stepped_back.is_zero() => (
            format!("The system's clock has been set back by {}", Roughly(vitals.clock_stepped_back)),
            "Check that the clock is right. Stored entries keep the time that they have left either way, and new \
             deadlines go by the clock",
        ),
        None => return None,
    };
    Some(Trouble::ClockStep.found(evidence, remedy))
}

pub(super) fn write_stalls(vitals: &Vitals) -> Option<Finding> {
    let activity = &vitals.history.activity;
    let stalled: Duration = activity.stalled.iter().sum();
    let (cause, _) = Stall::ALL.into_iter().zip(activity.stalled).max_by_key(|&(_, time)| time)?;
    (stalled >= STALLED_MIN.max(activity.span.mul_f64(STALLED_SHARE_MAX))).then(|| {
        let (stalled, span) = (Roughly(stalled), Roughly(activity.span));
        let evidence = format!("Writers were held for {stalled} in the last {span}, mostly because {cause}");
        let more_memory = if cause == Stall::WriteBuffers { ". For bursts, raise the memory budget" } else { "" };
        Trouble::WriteStalls.found(evidence, format!("{KEEP_UP}{more_memory}"))
    })
}

pub(super) fn compaction_backlog(vitals: &Vitals, family: &FamilyVitals) -> Option<Finding> {
    let stats = &family.stats;
    (stats.backlog > 0.0).then(|| {
        let effect = if stats.backlog < 1.0 { "slowed" } else { "stopped" };
        let evidence = format!(
            "It has {} sorted runs, and its next compaction reads {}; writers are {effect}",
            stats.sorted_runs,
            Size(stats.pending_compaction_bytes)
        );
        let offline = if vitals.is_writer { "" } else { ". With no writer, run `ebb compact`" };
        let remedy = format!("{KEEP_UP}. The universal style rewrites less than the leveled one{offline}");
        Trouble::CompactionBacklog.found(evidence, remedy)
    })
}

/// A cache that could hold all the data is only cold.
pub(super) fn poor_cache_hit_rate(vitals: &Vitals) -> Option<Finding> {
    let activity = &vitals.history.activity;
    let (hits, misses, budget) = (activity.cache_hits, activity.cache_misses, activity.memory_budget_bytes);
    let data = vitals.families.iter().map(|family| family.uncompressed_bytes).fold(0, u64::saturating_add);
    let is_crowded = data > budget / 2 || vitals.stats.memory.used_bytes() > budget / 4 * 3;
    (misses >= CACHE_MISSES_MIN && misses > hits && is_crowded).then(|| {
        let evidence = format!(
            "The cache had {} of {} blocks in the last {}, with {} of data under a memory budget of {}",
            percent(hits, hits + misses),
            hits + misses,
            Roughly(activity.span),
            Size(data),
            Size(budget)
        );
        let remedy = "Raise the memory budget, or lower the write buffers' share of it. If reads are spread evenly \
                      over far more data than memory, no cache helps: leave the memory to the kernel's";
        Trouble::PoorCacheHitRate.found(evidence, remedy)
    })
}

pub(super) fn missing_merge_operator(vitals: &Vitals, family: &FamilyVitals) -> Option<Finding> {
    let name = family.stats.merge_operator.as_ref().filter(|_| vitals.is_writer && family.lacks_operator)?;
    let evidence = format!("Its merge operator {name:?} was not supplied, so reads of merged keys fail");
    Some(Trouble::MissingMergeOperator.found(evidence, "Pass it to `DbBuilder::merge_operator`"))
}

pub(super) fn unused_options(vitals: &Vitals) -> impl Iterator<Item = Finding> {
    let names = || vitals.families.iter().map(|family| family.stats.name.as_str());
    let unused = vitals.names_in_options.iter().filter(move |name| names().all(|known| known != *name));
    unused.filter_map(move |name| {
        let nearest = nearest(name, names())?;
        let evidence =
            format!("The options name the family {name:?}, which does not exist; the nearest is {nearest:?}");
        Some(Trouble::UnusedOptions.found(evidence, "Correct the name in the options, or remove its table"))
    })
}
