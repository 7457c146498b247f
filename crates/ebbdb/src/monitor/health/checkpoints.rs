//! Rules about checkpoints.

use std::time::Duration;

use super::vitals::Vitals;
use super::{Finding, NOTABLE_BYTES, Trouble, percent};
use crate::history::median_upload_time;
use crate::units::{Roughly, Size};

/// One large or slow checkpoint is a rebase or a hiccup. This many in a row are a trend.
const TREND: usize = 3;
/// The second checkpoint of a state that grows evenly from nothing is half new.
const NEW_SHARE_MAX: f64 = 0.6;
const SLOWDOWN_MAX: u32 = 2;
const SLOW_FROM: Duration = Duration::from_secs(5);
const BASELINE_AGE_MAX: Duration = Duration::from_hours(7 * 24);
const MISSED_CHECKPOINTS_MAX: u32 = 4;
const STALE_FROM: Duration = Duration::from_hours(1);

pub(super) fn failed(vitals: &Vitals) -> Option<Finding> {
    let error = vitals.checkpoint_failure.as_ref()?;
    let remedy = if error.kind() == ebbdb_base::ErrorKind::Fenced {
        "Stop this instance of the job: another has taken its place"
    } else {
        "See that the store can be reached and has room. The next checkpoint reuses what this one uploaded"
    };
    Some(Trouble::CheckpointFailed.found(format!("The last checkpoint failed: {error}"), remedy))
}

pub(super) fn stale(vitals: &Vitals) -> Option<Finding> {
    let stored_at = vitals.stored_at.as_ref()?;
    let last_flush = vitals.families.iter().filter_map(|family| family.last_flush).max()?;
    let evidence = match stored_at.last() {
        None => "The store has no complete checkpoint, and the database holds data".to_owned(),
        Some(&latest) => {
            let interval = stored_at.windows(2).map(|pair| pair[1].since(pair[0])).max().unwrap_or_default();
            if last_flush.since(latest) < STALE_FROM.max(interval * MISSED_CHECKPOINTS_MAX) {
                return None;
            }
            let (age, lost) = (Roughly(vitals.wall.since(latest)), Roughly(last_flush.since(latest)));
            format!("The last complete checkpoint is {age} old, and a restore would lose {lost} of writes")
        }
    };
    let remedy = "See that this is the job's store, and that the job takes checkpoints and completes them";
    Some(Trouble::StaleCheckpoint.found(evidence, remedy))
}

pub(super) fn low_reuse(vitals: &Vitals) -> Option<Finding> {
    let recent: &[_; TREND] = vitals.checkpoints.last_chunk()?;
    let is_mostly_new = |new: u64, full: u64| new >= NOTABLE_BYTES && new as f64 > NEW_SHARE_MAX * full as f64;
    recent.iter().all(|checkpoint| is_mostly_new(checkpoint.new_bytes, checkpoint.full_bytes)).then(|| {
        let (new, full) = (recent[TREND - 1].new_bytes, recent[TREND - 1].full_bytes);
        let evidence = format!(
            "Each of the last {TREND} checkpoints was mostly new; the last uploaded {} of its {}, and reused {}",
            Size(new),
            Size(full),
            percent(full - new, full)
        );
        let remedy = "Checkpoint more often than the state turns over. Do not compact by hand between checkpoints, and \
                      prefer a TTL to a compaction filter or FIFO, after which a family is uploaded anew";
        Trouble::LowCheckpointReuse.found(evidence, remedy)
    })
}

pub(super) fn slower(vitals: &Vitals) -> Option<Finding> {
    let count = Some(vitals.checkpoints.len()).filter(|&count| count >= TREND)?;
    // A store keeps three by default, one of which must be the baseline.
    let (earlier, recent) = vitals.checkpoints.split_at((count - TREND).max(1));
    let now = recent.iter().map(|checkpoint| checkpoint.upload_time).min()?;
    let mut last_week =
        vitals.history.samples.iter().filter(|sample| vitals.wall.since(sample.wall) <= BASELINE_AGE_MAX);
    let before =
        median_upload_time(earlier).into_iter().chain(last_week.find_map(|sample| sample.upload_time)).min()?;
    (now >= SLOW_FROM && now >= before.saturating_mul(SLOWDOWN_MAX)).then(|| {
        let evidence = format!(
            "The last {} checkpoints took {} or more, against {} before; the last uploaded {}",
            recent.len(),
            Roughly(now),
            Roughly(before),
            Size(recent[recent.len() - 1].new_bytes)
        );
        let remedy = "If the uploads have grown, checkpoint more often or split the state. If not, the store or the \
                      I/O limit is the cause";
        Trouble::SlowerCheckpoints.found(evidence, remedy)
    })
}
