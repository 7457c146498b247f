//! A slice of what `make simulate` runs.

use ebbdb_testkit::{Simulation, Tally, Violation};

const HAPPENINGS: [&str; 12] = [
    "catch-ups of replicas",
    "catch-ups that left out unlogged commits",
    "commits that were paced",
    "compactions for reads",
    "deletes on a full disk",
    "full disks freed by deleting",
    "opens on a full disk",
    "opens under a clock far ahead, whose hidden entries came back",
    "opens under a clock far behind",
    "scans that damage left right",
    "scans that reported damage",
    "uploads that compaction yielded to",
];

#[test]
fn crashes_and_faults_break_no_promise() -> Result<(), Violation> {
    let mut tally = Tally::default();
    for seed in 0..200 {
        tally += Simulation::new(seed).run_and_explain()?;
        if seed >= 40 && tally.happenings.len() == HAPPENINGS.len() {
            break;
        }
    }
    assert_eq!(tally.happenings.keys().copied().collect::<Vec<_>>(), HAPPENINGS, "something never happened");
    let kinds = (tally.crashes.len(), tally.faults.len(), tally.expiring_styles.len());
    assert_eq!(kinds, (2, 3, 3), "a kind of crash, fault or style was never tried:\n{tally}");
    assert!(tally.chained_crashes > 0 && tally.failed_calls > 0, "{tally}");
    Ok(())
}

#[test]
fn a_seed_replays_exactly() -> Result<(), Violation> {
    let run = || (1000..1004).map(|seed| Simulation::new(seed).run()).collect::<Result<Vec<_>, _>>();
    let (first, second) = (run()?, run()?);
    assert_eq!(first, second);
    assert!(first.windows(2).all(|pair| pair[0].digest != pair[1].digest));
    Ok(())
}
