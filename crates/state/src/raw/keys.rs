//! Lists the keys that have state.

use ebbdb::{Cursor, Result};

use super::{Backend, State, row};
use crate::Kind;

impl Backend {
    /// Each key and namespace in which a state holds anything, as of now, by key group. The state may be changed
    /// meanwhile. This refreshes no TTL.
    pub fn keys(&self, state: State) -> Result<Keys> {
        let kind = self.states.any(state)?.kind;
        // The rows of timers are ordered by time, so they are refused as any call of the wrong kind is.
        let declared = self.states.get(state, if kind.is_timers() { Kind::Value } else { kind.shape() })?;
        Ok(Keys { cursor: declared.family.cursor(..), is_map: kind == Kind::Map })
    }
}

/// Walks the keys of a state, lending each until the next.
#[derive(Debug)]
pub struct Keys {
    cursor: Cursor,
    is_map: bool,
}

/// A key and a namespace that have state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Key<'a> {
    /// The key's group.
    pub group: u16,
    /// The key.
    pub key: &'a [u8],
    /// The namespace.
    pub namespace: &'a [u8],
}

impl Keys {
    /// The next key.
    #[allow(clippy::should_implement_trait, reason = "`Iterator` cannot lend")]
    pub fn next(&mut self) -> Result<Option<Key<'_>>> {
        let found = match self.cursor.entry().filter(|_| self.is_map) {
            Some((entry, _)) => {
                let after_map = row::after_prefix(&entry[..entry.len() - row::parse_scope(entry)?.1.len()]);
                self.cursor.seek(after_map)?
            }
            None => self.cursor.next()?,
        };
        found.map(|(row, _)| Ok(row::parse_scope(row)?.0)).transpose()
    }
}
