//! Checks the order of a family that has the default comparator's name, but not the same code as before.
//!
//! RocksDB compares only the names of comparators, so a program may give its own function the default one's name, and
//! may add or drop that function between opens. That is sound only if the function orders keys by their bytes.

use std::fmt::Display;

use ebbdb::compat::StoredFamily;
use ebbdb::{Comparator, DbBuilder};

use super::Opening;
use crate::Error;
use crate::comparator::{BYTEWISE, Bytewise};
use crate::error::Result;

/// How many of a family's first keys are compared.
const KEYS_CHECKED: usize = 1024;

impl Opening<'_> {
    pub(super) fn check_orders(&self, builder: &DbBuilder, stored: &[StoredFamily]) -> Result<()> {
        let changed_order = |stored: &StoredFamily| -> Option<&dyn Comparator> {
            let family = self.families.iter().find(|family| family.name == stored.name)?;
            match (stored.comparator.as_deref(), &family.options.family.comparator) {
                (None, Some(given)) => Some(&**given),
                (Some(BYTEWISE), None) => Some(&Bytewise),
                _ => None,
            }
        };
        let changed: Vec<_> = stored.iter().filter_map(|stored| Some((&stored.name, changed_order(stored)?))).collect();
        if changed.is_empty() {
            return Ok(());
        }
        // Read-only, so that nothing is compacted in the wrong order.
        let db = builder.clone().open_read_only(self.path).map_err(|error| {
            // The engine takes tables that are out of order for damage, which would invite a repair.
            if error.to_string().contains(BYTEWISE) { other_order(error) } else { error.into() }
        })?;
        for (name, order) in changed {
            // A key that needs the program's merge operator ends the walk.
            let entries = db.existing_family(name)?.iter().map_while(|entry| entry.ok());
            let keys = Vec::from_iter(entries.map(|(key, _)| key).take(KEYS_CHECKED));
            if !keys.is_sorted_by(|left, right| order.compare(left, right).is_lt()) {
                return Err(other_order(format_args!("column family {name}")));
            }
        }
        Ok(())
    }
}

fn other_order(place: impl Display) -> Error {
    Error::invalid(format_args!(
        "{place}: a family has the comparator name {BYTEWISE}, but its keys are stored in another order: open it with \
         the function that it was written with, or with none if it had none"
    ))
}
