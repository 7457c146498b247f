//! Files, time and identifiers together.

use std::sync::Arc;

use ebbdb_base::Env;

use crate::{Crash, Op, SimClock, SimEntropy, SimFs};

/// One simulated machine. Clones are the same machine; [`fork`](Self::fork) makes another.
#[derive(Clone, Debug)]
pub struct World {
    /// Files.
    pub fs: SimFs,
    /// Time.
    pub clock: SimClock,
    /// Identifiers.
    pub entropy: SimEntropy,
}

impl World {
    /// A machine with an empty disk.
    pub fn new(seed: u64) -> Self {
        Self { fs: SimFs::new(seed), clock: SimClock::default(), entropy: SimEntropy::new(seed) }
    }

    /// This machine as the engine sees it.
    pub fn env(&self) -> Env {
        Env {
            fs: Arc::new(self.fs.clone()),
            clock: Arc::new(self.clock.clone()),
            entropy: Arc::new(self.entropy.clone()),
        }
    }

    /// The machine that `crash` would leave now. This one runs on, undisturbed. See [`SimFs::fork`].
    #[must_use]
    pub fn fork(&self, crash: Crash) -> Self {
        Self { fs: self.fs.fork(crash), clock: self.clock.fork(), entropy: self.entropy.fork(self.fs.op_count()) }
    }

    /// As [`SimFs::before_each_op`], for a hook that forks the whole machine.
    pub fn before_each_op(&self, hook: impl Fn(&World, &Op<'_>) + Send + Sync + 'static) {
        // The file system owns the hook, so a hook that owned the file system would leak both.
        let (clock, entropy) = (self.clock.clone(), self.entropy.clone());
        self.fs.before_each_op(move |fs, op| {
            hook(&Self { fs: fs.clone(), clock: clock.clone(), entropy: entropy.clone() }, op);
        });
    }
}
