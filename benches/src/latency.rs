//! How long calls took.

use std::time::Duration;

use hdrhistogram::Histogram;

const NANOS_MAX: u64 = 3_600_000_000_000;

pub struct Latencies(Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new_with_max(NANOS_MAX, 3).expect("the bounds are constants"))
    }
}

impl Latencies {
    #[inline]
    pub fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_nanos() as u64);
    }

    /// The time that this share of the calls did not exceed.
    pub fn micros_at(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1e3
    }
}
