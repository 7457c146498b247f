//! Runs simulations, seed after seed, until enough crash and fault points have passed.

#![allow(clippy::disallowed_methods, reason = "it reports its own speed, in real time")]

use std::fmt::Display;
use std::ops::AddAssign;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use ebbdb_testkit::{CheckpointSimulation, CheckpointTally, Simulation, Tally, Violation};

const USAGE: &str = "usage: simulate POINTS CHECKPOINT_POINTS FIRST_SEED";
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|argument| argument.parse()).collect();
    let Ok(&[points, checkpoint_points, first_seed]) = numbers.as_deref() else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    let engine = Campaign {
        subject: "the engine",
        replay: "POINTS=1 CHECKPOINT_POINTS=0",
        simulate: |seed| Simulation::new(seed).run_and_explain(),
        points_in: Tally::points,
    };
    let checkpoints = Campaign {
        subject: "checkpoints",
        replay: "POINTS=0 CHECKPOINT_POINTS=1",
        simulate: |seed| CheckpointSimulation::new(seed).run(),
        points_in: CheckpointTally::points,
    };
    match engine.run(points, first_seed).and_then(|()| checkpoints.run(checkpoint_points, first_seed)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(complaint) => {
            eprintln!("{complaint}");
            ExitCode::FAILURE
        }
    }
}

struct Campaign<T> {
    subject: &'static str,
    /// The variables for make that run one seed of it.
    replay: &'static str,
    simulate: fn(u64) -> Result<T, Violation>,
    points_in: fn(&T) -> u64,
}

impl<T: Default + AddAssign + Display> Campaign<T> {
    fn run(&self, points: u64, first_seed: u64) -> Result<(), String> {
        let Self { subject, replay, simulate, points_in } = self;
        let (started, mut reported) = (Instant::now(), Instant::now());
        let (mut tally, mut seed) = (T::default(), first_seed);
        while points_in(&tally) < points {
            tally += simulate(seed)
                .map_err(|violation| format!("{violation}\n\nTo replay it: make simulate {replay} SEED={seed}"))?;
            seed = seed.wrapping_add(1);
            if reported.elapsed() >= REPORT_INTERVAL {
                reported = Instant::now();
                eprintln!("{subject}: {} of {points} points; next is seed {seed}", points_in(&tally));
            }
        }
        let (passed, seconds, seeds) =
            (points_in(&tally), started.elapsed().as_secs_f64(), seed.wrapping_sub(first_seed));
        if passed > 0 {
            let rate = passed as f64 / seconds;
            println!(
                "{subject}: {passed} points passed in {seconds:.0} s ({rate:.0} a second), in {seeds} seeds from {first_seed}"
            );
            println!("{tally}");
        }
        Ok(())
    }
}
