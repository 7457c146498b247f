//! Lengthens a TTL, or lifts a FIFO limit, as of when the database was last open.
//!
//! In RocksDB they are options of one open, and nothing expires while the database is closed. In the engine they are
//! stored, and would first remove all that had aged meanwhile, which the program now wants to keep.

use std::sync::Arc;
use std::time::Duration;

use ebbdb::compat::StoredFamily;
use ebbdb::env::{Clock, Env};
use ebbdb::{DbBuilder, FamilyOptions, Style};

use super::Opening;
use super::directory::locked;
use crate::error::Result;

/// The engine's time starts at the later of the stored time and the system's, so under this it goes on from the stored.
struct NoDate(Arc<dyn Clock>);

impl Clock for NoDate {
    fn wall(&self) -> Duration {
        Duration::ZERO
    }

    fn monotonic(&self) -> Duration {
        self.0.monotonic()
    }

    fn sleep(&self, duration: Duration) {
        self.0.sleep(duration);
    }
}

fn max_age(style: Option<Style>) -> Option<Duration> {
    if let Some(Style::Fifo { max_age, .. }) = style { max_age } else { None }
}

fn is_longer(new: Option<Duration>, old: Option<Duration>) -> bool {
    old.is_some_and(|old| new.is_none_or(|new| new > old))
}

impl Opening<'_> {
    pub(super) fn relax_limits(&self, builder: &DbBuilder, stored: &[StoredFamily]) -> Result<()> {
        let change_for = |stored: &'_ StoredFamily| {
            let family = self.families.iter().find(|family| family.name == stored.name)?;
            let (ttl, style) = (self.ttl_of(family), family.options.family.native_style());
            let change = FamilyOptions::default().ttl(if is_longer(ttl, stored.ttl) { ttl } else { stored.ttl });
            if is_longer(max_age(style), max_age(stored.style)) {
                return Some((&family.name, change.style(style)));
            }
            is_longer(ttl, stored.ttl).then_some((&family.name, change))
        };
        let changes: Vec<_> = stored.iter().filter_map(change_for).collect();
        if changes.is_empty() || !self.access.is_writable() {
            return Ok(());
        }
        let env = self.options.database.native_env();
        let builder = builder.clone().env(Env { clock: Arc::new(NoDate(env.clock.clone())), ..env });
        let db = builder.open(self.path).map_err(|error| locked(error, self.path))?;
        changes.into_iter().try_for_each(|(name, change)| db.family(name, change).map(drop))?;
        Ok(db.close()?)
    }
}
