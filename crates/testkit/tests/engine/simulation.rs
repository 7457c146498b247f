//! A slice of what `make simulate` runs.

use ebbdb_testkit::{Simulation, Tally, Violation};

#[test]
fn crashes_and_faults_break_no_promise() -> Result<(), Violation> {
    let mut tally = Tally::default();
    for seed in 0..40 {
        tally += Simulation::new(seed).run_and_explain()?;
    }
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
