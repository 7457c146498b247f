//! Takes the images that crashes would leave, while a workload runs on.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Crash, Op, OpKind, Rng, Survival, World};

/// After one fault in so many, the next file operations are crashed too: one of these numbers of them.
const FAULTS_PER_AFTERMATH: usize = 8;
const AFTERMATH_OPS: [usize; 3] = [3, 10, 40];
/// Each recovery reads the whole database, so one that is larger than this is crashed ever less often.
const EXHAUSTIVE_BYTES_MAX: u64 = 48 << 10;
const SPARSE_ONE_IN: usize = 25;

/// A machine as a crash left it, just before a file operation.
pub(crate) struct Image {
    pub world: World,
    pub crash: Crash,
    pub op: u64,
    kind: OpKind,
    path: PathBuf,
}

impl Image {
    /// Mixes where and how it crashed, and how much was left, into `seed`.
    pub fn digest(&self, seed: u64) -> u64 {
        let place = xxh3_64_with_seed(self.path.as_os_str().as_encoded_bytes(), seed);
        xxh3_64_with_seed(
            [self.op, self.kind as u64, self.world.fs.used_bytes()].map(u64::to_le_bytes).as_flattened(),
            place,
        )
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { crash, op, kind, path, .. } = self;
        write!(f, "after {crash:?} before file operation {op}, {kind:?} of {}", path.display())
    }
}

/// Which crashes are tried before each file operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exposure {
    /// One of every kind.
    EveryKind,
    /// One, of any kind.
    OneKind,
    /// As that, but only for a while after some faults. Before those, the run is like one with none.
    AfterFaults,
    /// One, of any kind, before a few of them, however large the database is.
    Sparse,
}

pub(crate) struct Camera(Arc<Mutex<Film>>);

struct Film {
    rng: Rng,
    exposure: Exposure,
    faults_seen: u64,
    shots_left: usize,
    images: Vec<Image>,
}

impl Camera {
    pub fn watch(world: &World, exposure: Exposure, rng: Rng) -> Self {
        let film = Arc::new(Mutex::new(Film { rng, exposure, faults_seen: 0, shots_left: 0, images: Vec::new() }));
        let shared = Arc::downgrade(&film);
        world.before_each_op(move |world, op| {
            if let Some(film) = shared.upgrade().filter(|_| op.kind.mutates()) {
                film.lock().expose(world, op);
            }
        });
        Self(film)
    }

    pub fn take(&self) -> Vec<Image> {
        std::mem::take(&mut self.0.lock().images)
    }
}

impl Film {
    fn expose(&mut self, world: &World, op: &Op<'_>) {
        let faults = world.fs.faults_fired();
        if std::mem::replace(&mut self.faults_seen, faults) != faults && self.rng.one_in(FAULTS_PER_AFTERMATH) {
            self.shots_left = *self.rng.pick(&AFTERMATH_OPS);
        }
        if self.exposure == Exposure::AfterFaults {
            let Some(left) = self.shots_left.checked_sub(1) else { return };
            self.shots_left = left;
        }
        let by_size = (1 + world.fs.used_bytes() / EXHAUSTIVE_BYTES_MAX).pow(2) as usize;
        if !self.rng.one_in(if self.exposure == Exposure::Sparse { SPARSE_ONE_IN } else { by_size }) {
            return;
        }
        let some = Survival::Seeded(self.rng.next_u64());
        let [some, nothing, everything] = [some, Survival::Nothing, Survival::Everything].map(Crash::PowerCut);
        let one = *self.rng.pick(&[Crash::Process, Crash::Process, some, some, some, some, nothing, everything]);
        let every = [Crash::Process, some, nothing, everything];
        for &crash in if self.exposure == Exposure::EveryKind { &every[..] } else { std::slice::from_ref(&one) } {
            let world = world.fork(crash);
            world.fs.set_capacity(None);
            for log in world.fs.files().into_iter().filter(|file| file.extension().is_some_and(|end| end == "wal")) {
                world.fs.add_room(log, *self.rng.pick(&[0, 0, 3, 200])).expect("it was just listed");
            }
            // The machine may come back later, or with its clock set back.
            world.clock.step_wall(*self.rng.pick(&[0, 0, 0, 0, 2, 700_000, -3, -100_000_000]));
            self.images.push(Image { world, crash, op: op.number, kind: op.kind, path: op.path.to_owned() });
        }
    }
}
