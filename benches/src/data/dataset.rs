use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::{Entries, Shape};
use crate::engine::Engine;

/// Entries with distinct keys, in the random order in which they are written.
pub struct Dataset {
    pub entries: Entries,
    shape: Option<Shape>,
}

#[derive(serde::Deserialize)]
struct Line {
    key: String,
    value: String,
}

impl Dataset {
    /// Uses the even ids, which leaves a missing key beside each present one.
    pub fn generate(shape: Shape, count: usize) -> Self {
        let ids = (0..count.min(shape.entries_max()) as u64).map(|index| 2 * index).collect();
        Self { entries: shuffled(ids, |id| (shape.key(id), shape.value(id))), shape: Some(shape) }
    }

    /// Reads up to `count` lines of `{"key": …, "value": …}`. A repeated key keeps its last value.
    pub fn read_json_lines(path: &Path, count: usize) -> Result<Self> {
        let read = || -> Result<BTreeMap<_, _>> {
            let text = std::fs::read_to_string(path)?;
            let lines = serde_json::Deserializer::from_str(&text).into_iter::<Line>().take(count);
            lines.map(|line| Ok(line.map(|line| (line.key.into_bytes(), line.value.into_bytes()))?)).collect()
        };
        let pairs = read().with_context(|| format!("reading {}", path.display()))?;
        ensure!(!pairs.is_empty(), "{} holds no entries", path.display());
        Ok(Self { entries: shuffled(pairs.into_iter().collect(), |pair| pair), shape: None })
    }

    /// A key that is absent but lies among the present ones, so that no table's key range rules it out.
    pub fn missing_key(&self, rng: &mut Rng) -> Vec<u8> {
        let index = rng.usize(..self.entries.len());
        match self.shape {
            Some(shape) => shape.key(2 * index as u64 + 1),
            // No UTF-8 text holds this byte.
            None => [self.entries.get(index).0, &[0xff]].concat(),
        }
    }

    /// Writes every entry, and waits for the flushes and compactions that follow.
    pub fn load(&self, engine: &impl Engine) -> Result<()> {
        self.entries.iter().try_for_each(|(key, value)| engine.put(key, value))?;
        engine.flush_and_settle()
    }
}

fn shuffled<T>(mut items: Vec<T>, entry: impl Fn(T) -> (Vec<u8>, Vec<u8>)) -> Entries {
    Rng::with_seed(1).shuffle(&mut items);
    let mut entries = Entries::default();
    items.into_iter().map(entry).for_each(|(key, value)| entries.push(&key, &value));
    entries
}
