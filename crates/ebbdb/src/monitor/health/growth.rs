//! Rules about how the database changes over hours and weeks.

use std::time::Duration;

use ebbdb_base::Timestamp;

use super::vitals::{FamilyVitals, Vitals};
use super::{Finding, NOTABLE_BYTES, Trouble};
use crate::units::{Roughly, Size};

const DAY: Duration = Duration::from_hours(24);
/// The shortest in which growth is steady gives the rate. The longer ones catch a family that seldom flushes.
const WINDOWS: [Duration; 3] = [DAY, Duration::from_hours(7 * 24), Duration::from_hours(28 * 24)];
const WINDOW_MIN: Duration = Duration::from_hours(6);
/// Growth is steady if each of these parts of a window has a quarter of its due. A bulk load has all in one.
const PARTS: u32 = 4;
/// Well above the error in the estimate of live bytes.
const GROWN_SHARE_MIN: f64 = 0.05;
const WARNING_PERIOD: Duration = Duration::from_hours(14 * 24);
const EVENT_TIME_REST_MAX: Duration = Duration::from_hours(1);

struct Growth {
    from_bytes: u64,
    to_bytes: u64,
    window: Duration,
}

impl Growth {
    fn bytes_in(&self, time: Duration) -> f64 {
        (self.to_bytes - self.from_bytes) as f64 * time.div_duration_f64(self.window)
    }
}

fn steady_growth(vitals: &Vitals, family: &FamilyVitals) -> Option<Growth> {
    let samples = &vitals.history.samples;
    let known_for = vitals.wall.since(samples.iter().find(|sample| sample.live_bytes.contains_key(&family.id))?.wall);
    let size_at = |wall: Timestamp| {
        let sample = samples.iter().rfind(|sample| sample.wall <= wall);
        sample.and_then(|sample| sample.live_bytes.get(&family.id).copied()).unwrap_or(0)
    };
    let windows = WINDOWS.into_iter().map(|window| window.min(known_for)).filter(|&window| window >= WINDOW_MIN);
    windows.into_iter().find_map(|window| {
        let earlier = (1..=PARTS).rev().map(|parts| size_at(vitals.wall.minus(window * parts / PARTS)));
        let sizes: Vec<_> = earlier.chain([family.stats.live_bytes]).collect();
        let (from_bytes, to_bytes) = (sizes[0], family.stats.live_bytes);
        let grown = to_bytes.checked_sub(from_bytes)?;
        let is_steady = sizes.windows(2).all(|pair| pair[1].saturating_sub(pair[0]) >= grown / u64::from(4 * PARTS));
        let is_notable = grown >= NOTABLE_BYTES && grown as f64 >= GROWN_SHARE_MIN * to_bytes as f64;
        (is_steady && is_notable).then_some(Growth { from_bytes, to_bytes, window })
    })
}

/// When the disk is full, if that is within ten years. A family with a TTL grows only until its first entries expire.
fn time_until_full(vitals: &Vitals) -> Option<Duration> {
    let room = vitals.stats.disk?.available_bytes as f64;
    let growing = vitals.families.iter().filter_map(|family| Some((steady_growth(vitals, family)?, family.grows_for)));
    let growing: Vec<_> = growing.collect();
    let is_full_in = |time: Duration| {
        growing.iter().map(|(growth, end)| growth.bytes_in(time.min(end.unwrap_or(time)))).sum::<f64>() > room
    };
    let (mut early, mut late) = (Duration::ZERO, Some(3650 * DAY).filter(|&late| is_full_in(late))?);
    while late - early > Duration::from_secs(1) {
        let middle = (early + late) / 2;
        *(if is_full_in(middle) { &mut late } else { &mut early }) = middle;
    }
    Some(late)
}

pub(super) fn without_ttl(vitals: &Vitals, family: &FamilyVitals) -> Option<Finding> {
    let growth = steady_growth(vitals, family).filter(|_| family.grows_for.is_none())?;
    let outlook = time_until_full(vitals).map(|time| format!("; the disk is full in about {}", Roughly(time)));
    let evidence = format!(
        "It has no TTL, and its live data has grown steadily from {} to {} in {}, or {} a day{}",
        Size(growth.from_bytes),
        Size(growth.to_bytes),
        Roughly(growth.window),
        Size(growth.bytes_in(DAY) as u64),
        outlook.unwrap_or_default()
    );
    let remedy = "Give the family a TTL, or delete the keys that the job has finished with. If it is meant to grow, \
                  plan the disk for that";
    Some(Trouble::GrowthWithoutTtl.found(evidence, remedy))
}

pub(super) fn disk_filling(vitals: &Vitals) -> Option<Finding> {
    let time = time_until_full(vitals).filter(|&time| time <= WARNING_PERIOD)?;
    let growing = vitals.families.iter().filter(|family| family.grows_for != Some(Duration::ZERO));
    let rates = growing.filter_map(|family| Some((steady_growth(vitals, family)?.bytes_in(DAY) as u64, family)));
    let (rate, fastest) = rates.max_by_key(|&(rate, _)| rate)?;
    let evidence = format!(
        "The {} left on the disk is gone in about {}; {:?} grows the most, by {} a day",
        Size(vitals.stats.disk?.available_bytes),
        Roughly(time),
        fastest.stats.name,
        Size(rate)
    );
    Some(Trouble::DiskFilling.found(evidence, "Enlarge the disk, or give that family a TTL or a shorter one"))
}

pub(super) fn event_time_stopped(vitals: &Vitals) -> Option<Finding> {
    let samples = &vitals.history.samples;
    let time = samples.last()?.time;
    if !vitals.stats.has_event_time || !vitals.families.iter().any(|family| family.is_expiring) {
        return None;
    }
    let still = &samples[samples.iter().rposition(|sample| sample.time != time).map_or(0, |moved| moved + 1)..];
    // A job that has merely gone idle is at rest, so only the time between writes counts.
    let mut before_writes = still.windows(2).filter(|pair| pair[0].seq < pair[1].seq).map(|pair| pair[0].wall);
    let (first, last) = (before_writes.next()?, before_writes.next_back()?);
    let has_written_between = before_writes.next().is_some();
    (has_written_between && last.since(first) >= EVENT_TIME_REST_MAX).then(|| {
        let evidence = format!(
            "Event time has stood at {} ms for at least {} while writes went on, so nothing expires",
            time.as_millis(),
            Roughly(last.since(first))
        );
        let remedy = "Find what holds the job's watermark back, such as an idle partition, and see that the job calls \
                      `Db::advance_time`";
        Trouble::EventTimeStopped.found(evidence, remedy)
    })
}
