//! Rules about the disk, and about dead data on it.

use super::vitals::{FamilyVitals, HOLD_MAX, Vitals};
use super::{Finding, NOTABLE_BYTES, Trouble, percent};
use crate::units::{Roughly, Size};

const EXPIRED_SHARE_MAX: f64 = 0.2;
const PINNED_SHARE_MAX: f64 = 0.2;
/// A flush and a few steps of compaction, or else a tenth of the database.
const ROOM_BYTES_MIN: u64 = 256 << 20;

const MAKE_ROOM: &str = "Free some space or enlarge the disk. To take it from expired data, call `Family::reclaim`, or \
                         stop the writer and run `ebb reclaim`";

fn is_over(share: f64, bytes: u64, of_bytes: u64) -> bool {
    bytes >= NOTABLE_BYTES && bytes as f64 > share * of_bytes as f64
}

pub(super) fn short_of_disk(vitals: &Vitals) -> Option<Finding> {
    let resumes = format!("{MAKE_ROOM}. Writes resume by themselves");
    if let Some(error) = &vitals.refused_write {
        return Some(Trouble::DiskFull.found(format!("The disk refused a write: {error}"), resumes));
    }
    let (disk, tables) = (vitals.stats.disk?, vitals.stats.total.disk_bytes);
    let left = format!("The disk has {} left of {}", Size(disk.available_bytes), Size(disk.capacity_bytes));
    if disk.available_bytes == 0 {
        return Some(Trouble::DiskFull.found(left, resumes));
    }
    let needed = (tables / 10).max(tables.min(ROOM_BYTES_MIN));
    (disk.available_bytes < needed).then(|| {
        let evidence = format!("{left}, and {} of tables need about {} to work in", Size(tables), Size(needed));
        Trouble::LowDisk.found(evidence, MAKE_ROOM)
    })
}

/// Tables that are about to be dropped whole do not count, because compaction is right to wait for that.
pub(super) fn expired_bytes(vitals: &Vitals, family: &FamilyVitals) -> Option<Finding> {
    let (expired, disk) = (family.stats.expired_bytes, family.stats.disk_bytes);
    if !is_over(EXPIRED_SHARE_MAX, expired, disk) || !family.could_compact {
        return None;
    }
    let evidence =
        format!("{} of its {} ({}) has expired and is still there", Size(expired), Size(disk), percent(expired, disk));
    let remedy = match vitals.history.activity.oldest_snapshot_age {
        Some(age) => format!("Drop the snapshot that has been open for {}: it keeps what was alive then", Roughly(age)),
        None if vitals.is_writer => {
            "Call `Family::reclaim`. If it comes back, compaction is behind: raise the I/O limit, or write less".into()
        }
        None => "If no writer has the database open, run `ebb reclaim`. If one has, its compaction is behind: raise \
                 its I/O limit, or write less"
            .into(),
    };
    Some(Trouble::ExpiredBytes.found(evidence, remedy))
}

pub(super) fn old_snapshot(vitals: &Vitals) -> Option<Finding> {
    let age = vitals.history.activity.oldest_snapshot_age.filter(|&age| age >= HOLD_MAX)?;
    let (disk, live) = (vitals.stats.total.disk_bytes, vitals.stats.total.live_bytes);
    let range_deleted: u64 = vitals.families.iter().map(|family| family.range_deleted_bytes).sum();
    let dead = (disk.saturating_sub(live) + range_deleted).min(disk);
    is_over(PINNED_SHARE_MAX, dead, disk).then(|| {
        let evidence = format!(
            "A snapshot has been open for {}, and about {} of the {} of tables is overwritten, deleted or expired",
            Roughly(age),
            Size(dead),
            Size(disk)
        );
        let remedy = "Drop the snapshot, with its clones and its readers. For a long read, open a copy made by \
                      `Db::checkpoint_to`";
        Trouble::OldSnapshot.found(evidence, remedy)
    })
}

pub(super) fn held_tables(vitals: &Vitals) -> Option<Finding> {
    is_over(PINNED_SHARE_MAX, vitals.long_held_bytes, vitals.stats.total.disk_bytes).then(|| {
        let held = Size(vitals.long_held_bytes);
        let evidence = format!("{held} of tables that compaction replaced over an hour ago is still on the disk");
        let remedy = "Drop any old cursor, iterator or `Checkpoint`. If a `Checkpointer` keeps them for the next \
                      checkpoint, take one";
        Trouble::HeldTables.found(evidence, remedy)
    })
}
