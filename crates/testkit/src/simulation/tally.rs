//! Counts what simulations went through.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::AddAssign;

use ebbdb::Style;

use super::crashes::Image;
use super::faults::Trouble;
use crate::{Crash, SyncSite};

/// What simulations have passed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Crash points of each kind.
    pub crashes: BTreeMap<&'static str, u64>,
    /// Troubles of each kind that struck. One that lasts counts once.
    pub faults: BTreeMap<&'static str, u64>,
    /// Crash points in a database that had itself crashed, during its recovery or after.
    pub chained_crashes: u64,
    /// Crash points with an expiring family of each style.
    pub expiring_styles: BTreeMap<&'static str, u64>,
    /// How often each of the rarer things happened.
    pub happenings: BTreeMap<&'static str, u64>,
    /// Recovered databases that were written to.
    pub resumed: u64,
    /// Operations that a fault made fail.
    pub failed_calls: u64,
    /// Runs that ended early, in one of several allowed states that read alike.
    pub undecided: u64,
    /// The places in the engine that synced.
    pub sync_sites: BTreeSet<SyncSite>,
    /// A hash of every point, in order.
    pub digest: u64,
}

impl Tally {
    /// Crashes that were recovered from and judged.
    pub fn crash_points(&self) -> u64 {
        self.crashes.values().sum()
    }

    /// Troubles that struck, and whose outcome was judged.
    pub fn fault_points(&self) -> u64 {
        self.faults.values().sum()
    }

    /// Both together.
    pub fn points(&self) -> u64 {
        self.crash_points() + self.fault_points()
    }

    pub(super) fn count(&mut self, what: &'static str) {
        *self.happenings.entry(what).or_default() += 1;
    }

    pub(super) fn count_crash(&mut self, image: &Image, earlier_crashes: usize, styles: impl Iterator<Item = Style>) {
        let kind = if image.crash == Crash::Process { "of the process" } else { "power cuts" };
        *self.crashes.entry(kind).or_default() += 1;
        self.chained_crashes += u64::from(earlier_crashes > 0);
        for style in styles.map(Style::name).collect::<BTreeSet<_>>() {
            *self.expiring_styles.entry(style).or_default() += 1;
        }
        self.digest = image.digest(self.digest);
    }

    pub(super) fn count_fault(&mut self, trouble: Trouble, faults_fired: u64) {
        let kind = match trouble {
            Trouble::Once => "single errors",
            Trouble::Lasting => "lasting errors",
            Trouble::Full => "full disks",
        };
        *self.faults.entry(kind).or_default() += 1;
        self.digest = self.digest.rotate_left(7) ^ faults_fired;
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        let counts = [&mut self.crashes, &mut self.faults, &mut self.expiring_styles, &mut self.happenings];
        for (sums, more) in
            counts.into_iter().zip([other.crashes, other.faults, other.expiring_styles, other.happenings])
        {
            more.into_iter().for_each(|(kind, count)| *sums.entry(kind).or_default() += count);
        }
        self.chained_crashes += other.chained_crashes;
        self.resumed += other.resumed;
        self.failed_calls += other.failed_calls;
        self.undecided += other.undecided;
        self.sync_sites.extend(other.sync_sites);
        self.digest = self.digest.rotate_left(7) ^ other.digest;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |counts: &BTreeMap<&str, u64>| {
            counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect::<Vec<_>>().join(", ")
        };
        writeln!(f, "{} crash points: {}", self.crash_points(), list(&self.crashes))?;
        writeln!(f, "  during or after an earlier recovery: {}", self.chained_crashes)?;
        writeln!(f, "  with a TTL in force: {}", list(&self.expiring_styles))?;
        writeln!(f, "  recovered and then written to: {}", self.resumed)?;
        writeln!(f, "{} fault points: {}", self.fault_points(), list(&self.faults))?;
        writeln!(f, "  operations that failed: {}", self.failed_calls)?;
        self.happenings.iter().try_for_each(|(what, count)| writeln!(f, "{count} {what}"))?;
        write!(f, "{} runs ended early, in one of several allowed states that read alike", self.undecided)
    }
}
