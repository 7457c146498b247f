//! Lets several parties pause in the middle of their calls, in an order that a seed decides.
//!
//! Each has a thread only so that it has a stack. One runs at a time, so a run replays exactly.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use parking_lot::{Condvar, Mutex};

use crate::{Rng, Violation};

/// How many chances to pause a party lets go by. Some faults need a long pause, and others a quick exchange.
const TURN_LENGTHS: [usize; 8] = [0, 0, 1, 2, 5, 15, 60, 300];

pub(super) struct Stage {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    rng: Rng,
    /// The parties that have not ended.
    cast: Vec<usize>,
    parties: usize,
    /// `None` before the first turn and after the last.
    turn: Option<usize>,
    chances_left: usize,
    violation: Option<Violation>,
}

impl State {
    fn start_turn(&mut self) {
        self.turn = self.cast.get(self.rng.below(self.cast.len())).copied();
        self.chances_left = *self.rng.pick(&TURN_LENGTHS);
    }
}

impl Stage {
    pub fn new(rng: Rng) -> Arc<Self> {
        let state = State { rng, cast: Vec::new(), parties: 0, turn: None, chances_left: 0, violation: None };
        Arc::new(Self { state: Mutex::new(state), changed: Condvar::new() })
    }

    /// Adds a party, which waits for its turn.
    pub fn enter(self: &Arc<Self>, act: impl FnOnce() -> Result<(), Violation> + Send + 'static) {
        let (stage, mut state) = (self.clone(), self.state.lock());
        let party = state.parties;
        state.parties += 1;
        state.cast.push(party);
        thread::spawn(move || {
            stage.changed.wait_while(&mut stage.state.lock(), |state| state.turn != Some(party));
            let acted = catch_unwind(AssertUnwindSafe(act));
            stage.note(acted.unwrap_or_else(|_| Err(Violation("a call panicked".to_owned()))));
            let mut state = stage.state.lock();
            state.cast.retain(|other| *other != party);
            state.start_turn();
            stage.changed.notify_all();
        });
    }

    /// Gives the others a chance to run.
    pub fn pause(&self) {
        let mut state = self.state.lock();
        let party = state.turn;
        match state.chances_left.checked_sub(1) {
            Some(left) => state.chances_left = left,
            None => state.start_turn(),
        }
        if state.turn != party {
            self.changed.notify_all();
            self.changed.wait_while(&mut state, |state| state.turn != party);
        }
    }

    /// Keeps the first violation.
    pub fn note(&self, outcome: Result<(), Violation>) {
        let mut state = self.state.lock();
        state.violation = state.violation.take().or(outcome.err());
    }

    pub fn outcome(&self) -> Result<(), Violation> {
        self.state.lock().violation.clone().map_or(Ok(()), Err)
    }

    /// Runs until every party has ended.
    pub fn play(&self) -> Result<(), Violation> {
        let mut state = self.state.lock();
        state.start_turn();
        self.changed.notify_all();
        self.changed.wait_while(&mut state, |state| state.turn.is_some());
        drop(state);
        self.outcome()
    }
}
