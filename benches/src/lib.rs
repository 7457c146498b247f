//! What the benchmark binaries share: the engines, their data, and the means to measure and report.

pub mod data;
pub mod disk;
pub mod engine;
pub mod latency;
pub mod table;
pub mod timers;
pub mod usage;

pub const MIB: usize = 1 << 20;

/// Inside cargo's output, because the system's temporary directory may be held in memory.
pub const DATA_DIR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/data");

/// The upper median, or `None` of no samples.
pub fn median(samples: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied()
}

/// The name that selects `value` on the command line.
pub fn flag_name(value: &impl clap::ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// The chosen values in the order of their declaration, or all of them if none was chosen.
pub fn chosen_or_all<T: clap::ValueEnum + PartialEq>(chosen: &[T]) -> Vec<T> {
    T::value_variants().iter().filter(|value| chosen.is_empty() || chosen.contains(value)).cloned().collect()
}
