//! Workloads: what they can do, and how seeds and raw bytes become them.

mod dice;
mod draw;
mod op;
mod shapes;

pub use self::op::*;
use self::{dice::Dice, draw::Draw, shapes::Mix};
use crate::Rng;

/// A workload.
#[derive(Clone, Debug)]
pub struct Case {
    /// How it starts.
    pub setup: Setup,
    /// What it does.
    pub ops: Vec<Op>,
}

impl Case {
    /// How many bytes decide the setup, and the mix of operations, keys, values and times.
    pub const HEAD_BYTES: usize = 128;
    /// How many bytes decide one operation.
    pub const OP_BYTES: usize = 32;

    /// The workload that any bytes stand for: [`HEAD_BYTES`](Self::HEAD_BYTES), and then
    /// [`OP_BYTES`](Self::OP_BYTES) for each operation. Missing bytes count as zeros, and lower ones make simpler
    /// choices. No operation's bytes affect another, which suits shrinkers and fuzzers.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let (head, body) = bytes.split_at(bytes.len().min(Self::HEAD_BYTES));
        let mut dice = Dice::new(head);
        let mix = Mix::roll(&mut dice, draw::KINDS.iter().map(|&(weight, _)| weight));
        let mut draw = Draw { dice, mix: &mix };
        let (setup, foundation) = (draw.setup(), draw.foundation());
        let ops = body.chunks(Self::OP_BYTES).map(|bytes| Draw { dice: Dice::new(bytes), mix: &mix }.op());
        let ops = foundation.into_iter().chain(ops).collect();
        Self { setup, ops }
    }

    /// The workload that `seed` names, with the bytes for `len` operations.
    pub fn from_seed(seed: u64, len: usize) -> Self {
        let mut bytes = vec![0; Self::HEAD_BYTES + len * Self::OP_BYTES];
        Rng::new(seed).fill(&mut bytes);
        Self::from_bytes(&bytes)
    }

    /// Leaves out operations for as long as it still `fails`.
    #[must_use]
    pub fn shrunk(mut self, mut fails: impl FnMut(&Self) -> bool) -> Self {
        let mut width = self.ops.len().div_ceil(2);
        while width > 0 {
            let len = self.ops.len();
            for start in (0..len).step_by(width).rev() {
                let mut smaller = self.clone();
                smaller.ops.drain(start..(start + width).min(self.ops.len()));
                if fails(&smaller) {
                    self = smaller;
                }
            }
            if width > 1 || self.ops.len() == len {
                width /= 2;
            }
        }
        self
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(f, "{:?}", self.setup)?;
        self.ops.iter().enumerate().try_for_each(|(at, op)| writeln!(f, "{at:4}: {op:?}"))
    }
}
