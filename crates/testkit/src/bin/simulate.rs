//! Runs simulations, seed after seed, until enough crash and fault points have passed.

#![allow(clippy::disallowed_methods, reason = "it reports its own speed, in real time")]

use std::process::ExitCode;
use std::time::{Duration, Instant};

use ebbdb_testkit::{Simulation, Tally};

const USAGE: &str = "usage: simulate POINTS FIRST_SEED";
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|argument| argument.parse()).collect();
    let Ok(&[points, first_seed]) = numbers.as_deref() else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    let (started, mut reported) = (Instant::now(), Instant::now());
    let (mut tally, mut seed) = (Tally::default(), first_seed);
    while tally.points() < points {
        match Simulation::new(seed).run_and_explain() {
            Ok(passed) => tally += passed,
            Err(violation) => {
                eprintln!("{violation}\n\nTo replay it: make simulate POINTS=1 SEED={seed}");
                return ExitCode::FAILURE;
            }
        }
        seed = seed.wrapping_add(1);
        if reported.elapsed() >= REPORT_INTERVAL {
            reported = Instant::now();
            eprintln!("{} of {points} points; next is seed {seed}", tally.points());
        }
    }
    let (seconds, seeds) = (started.elapsed().as_secs_f64(), seed.wrapping_sub(first_seed));
    let rate = tally.points() as f64 / seconds;
    println!(
        "{} points passed in {seconds:.0} s ({rate:.0} a second), in {seeds} seeds from {first_seed}",
        tally.points()
    );
    println!("{tally}");
    ExitCode::SUCCESS
}
