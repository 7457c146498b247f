//! Decides whether the process can afford another mapping. A file can do without one, and the heap cannot.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::sync::{Mutex, PoisonError};

use rustix::process::{Resource, getrlimit};

/// Half of what Linux allows a process by default.
pub(super) const MAPPINGS_MAX: usize = 32_000;

/// What the last count of the process's mappings left for ours.
struct Allowance {
    mappings: usize,
    /// Counting takes time, so the count serves this many more requests.
    requests_left: usize,
}

/// Whether there may be another mapping beside the `ours` that exist.
pub(super) fn allow_another(ours: usize) -> bool {
    static ALLOWANCE: Mutex<Allowance> = Mutex::new(Allowance { mappings: 0, requests_left: 0 });
    let mut allowance = ALLOWANCE.lock().unwrap_or_else(PoisonError::into_inner);
    if allowance.requests_left == 0 {
        *allowance = count_mappings(ours).unwrap_or(Allowance { mappings: MAPPINGS_MAX, requests_left: MAPPINGS_MAX });
    }
    allowance.requests_left -= 1;
    ours < allowance.mappings
}

/// Under any limit the heap may need all the rest, and we cannot know how much that will be.
pub(super) fn has_ample_address_space() -> bool {
    usize::BITS >= 64 && getrlimit(Resource::As).current.is_none()
}

/// We take at most half of the mappings that the rest of the process leaves.
fn count_mappings(ours: usize) -> Option<Allowance> {
    let limit: usize = fs::read_to_string("/proc/sys/vm/max_map_count").ok()?.trim().parse().ok()?;
    let all = BufReader::new(File::open("/proc/self/maps").ok()?).split(b'\n').map_while(Result::ok).count();
    let left_by_others = limit.saturating_sub(all.saturating_sub(ours));
    Some(Allowance { mappings: left_by_others / 2, requests_left: all / 64 + 16 })
}
