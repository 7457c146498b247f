use anyhow::{Result, ensure};

use super::{Digest, Entries};
use crate::engine::Engine;

/// Keys to read, each with the answer expected.
#[derive(Default)]
pub struct Lookups {
    keys: Entries,
    answers: Vec<Option<Digest>>,
}

impl Lookups {
    pub fn push(&mut self, key: &[u8], answer: Option<Digest>) {
        self.keys.push(key, &[]);
        self.answers.push(answer);
    }

    pub fn len(&self) -> usize {
        self.answers.len()
    }

    pub fn is_empty(&self) -> bool {
        self.answers.is_empty()
    }

    /// Puts each key to `ask`, and fails at the first wrong answer.
    pub fn check(&self, mut ask: impl FnMut(&[u8]) -> Result<Option<Digest>>) -> Result<()> {
        for ((key, _), &expected) in self.keys.iter().zip(&self.answers) {
            ensure!(ask(key)? == expected, "wrong answer for key \"{}\"", key.escape_ascii());
        }
        Ok(())
    }

    pub fn check_gets(&self, engine: &impl Engine) -> Result<()> {
        self.check(|key| engine.get(key, Digest::of))
    }
}
