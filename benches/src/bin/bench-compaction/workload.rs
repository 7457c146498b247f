use ebbdb_bench::data::Popularity;
use fastrand::Rng;

use crate::recorder::Recorder;
use crate::script::Script;

/// The first is the warm-up.
const TTLS: usize = 4;
/// Without a TTL, the warm-up fills the database in as many flushes.
const FLUSHES_TO_FILL: usize = 20;
const STEADY_FLUSHES: usize = 60;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Workload {
    #[value(name = "write-once-20")]
    WriteOnce20,
    #[value(name = "write-once-500")]
    WriteOnce500,
    SkewedTtl,
    Uniform,
    Queue,
    ReadHeavy,
}

impl Workload {
    pub fn title(self) -> &'static str {
        match self {
            Self::WriteOnce20 => "Keys written once, 20 flushes a TTL",
            Self::WriteOnce500 => "Keys written once, 500 flushes a TTL",
            Self::SkewedTtl => "Skewed updates, 20 flushes a TTL",
            Self::Uniform => "Uniform updates",
            Self::Queue => "A queue",
            Self::ReadHeavy => "Nine skewed gets to each uniform update",
        }
    }

    pub fn has_ttl(self) -> bool {
        matches!(self, Self::WriteOnce20 | Self::WriteOnce500 | Self::SkewedTtl)
    }

    pub fn script(self, entries: usize) -> Script {
        let warm_up = if self == Self::WriteOnce500 { 500 } else { FLUSHES_TO_FILL };
        let flushes = if self.has_ttl() { TTLS * warm_up } else { warm_up + STEADY_FLUSHES };
        let turns_per_flush = entries / warm_up;
        let keys = turns_per_flush * warm_up;
        let mut recorder = Recorder::new(self.has_ttl().then_some(keys), self == Self::Queue);
        let rng = &mut Rng::with_seed(1);

        for turn in 0..flushes * turns_per_flush {
            match self {
                Self::WriteOnce20 | Self::WriteOnce500 => recorder.put(turn),
                Self::SkewedTtl => recorder.put(Popularity::Skewed.pick(rng, keys)),
                _ if turn < keys => recorder.put(turn),
                Self::Uniform => recorder.put(rng.usize(..keys)),
                Self::Queue => {
                    recorder.pop(turn - keys);
                    recorder.put(turn);
                }
                Self::ReadHeavy if turn % 10 == 0 => recorder.put(rng.usize(..keys)),
                Self::ReadHeavy => recorder.get(Popularity::Skewed.pick(rng, keys)),
            }
            if (turn + 1) % turns_per_flush == 0 {
                recorder.flush();
            }
        }
        recorder.finish(warm_up)
    }
}
