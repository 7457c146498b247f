//! A timer queue: each round takes the earliest timer, deletes it and sets a later one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use anyhow::{Result, ensure};

use crate::engine::{Cursor, Engine};

const PENDING_TIMERS: u64 = 100_000;
const DELAY_MILLIS_MAX: u64 = 60_000;

/// A deadline and then an id, both big-endian. The value is empty, as in Flink.
type Key = [u8; 16];

#[derive(Clone, Copy)]
pub enum SeekFrom {
    LastKey,
    /// Passes over every timer deleted so far, unless the engine remembers where they end.
    Start,
}

struct Round {
    fires: Key,
    sets: Key,
}

pub struct Timers {
    initial: Vec<Key>,
    rounds: Vec<Round>,
}

impl Timers {
    pub fn plan(rounds: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut later_timer = |now: u64, id: u64| (now + rng.u64(1..=DELAY_MILLIS_MAX), id);
        let key = |(deadline, id): (u64, u64)| (u128::from(deadline) << 64 | u128::from(id)).to_be_bytes();

        let initial: Vec<_> = (0..PENDING_TIMERS).map(|id| later_timer(0, id)).collect();
        let mut pending: BinaryHeap<_> = initial.iter().copied().map(Reverse).collect();
        let round = |_| {
            let Reverse(fires) = pending.pop().expect("each round replaces the timer that it takes");
            let sets = later_timer(fires.0, fires.1);
            pending.push(Reverse(sets));
            Round { fires: key(fires), sets: key(sets) }
        };
        Self { rounds: (0..rounds).map(round).collect(), initial: initial.into_iter().map(key).collect() }
    }

    pub fn rounds(&self) -> usize {
        self.rounds.len()
    }

    pub fn load(&self, engine: &impl Engine) -> Result<()> {
        self.initial.iter().try_for_each(|key| engine.put(key, &[]))?;
        engine.flush_and_settle()
    }

    /// Plays `rounds`, which must follow on from those already played.
    pub fn play(&self, engine: &impl Engine, rounds: Range<usize>, from: SeekFrom) -> Result<()> {
        let mut cursor = engine.cursor();
        for index in rounds {
            let round = &self.rounds[index];
            let start: &[u8] = match from {
                SeekFrom::LastKey if index > 0 => &self.rounds[index - 1].fires,
                _ => &[],
            };
            let mut is_expected = false;
            cursor.refresh()?;
            cursor.read(start, 1, |key, value| is_expected = key == round.fires && value.is_empty())?;
            ensure!(is_expected, "round {index} found the wrong timer");
            engine.delete(&round.fires)?;
            engine.put(&round.sets, &[])?;
        }
        Ok(())
    }
}
