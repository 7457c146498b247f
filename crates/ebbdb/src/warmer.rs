//! Loads filters and indexes after an open, so that neither the open nor the first reads wait for them.

use std::sync::{Arc, Weak};

use ebbdb_sst::Table;
use parking_lot::Mutex;

use crate::family::FamilyState;

#[derive(Default)]
pub(crate) struct Warmer {
    /// The next is last.
    tables: Mutex<Vec<Weak<Table>>>,
}

impl Warmer {
    /// Takes on up to `bytes` of them, newest runs first, since every read asks those.
    pub(crate) fn new(families: &[Arc<FamilyState>], mut bytes: u64) -> Self {
        let views: Vec<_> = families.iter().filter_map(|family| family.shared_view().ok()).collect();
        let virtual_tables = views.iter().flat_map(|view| view.tree.virtual_tables());
        let fits = |table: &&Arc<Table>| bytes.checked_sub(table.lookup_bytes()).map(|left| bytes = left).is_some();
        let mut tables: Vec<_> =
            virtual_tables.map(|virtual_table| virtual_table.table()).take_while(fits).map(Arc::downgrade).collect();
        tables.reverse();
        Self { tables: Mutex::new(tables) }
    }

    /// Sees to one table. Says whether there was one.
    pub(crate) fn step(&self) -> bool {
        let Some(table) = self.tables.lock().pop() else { return false };
        table.upgrade().inspect(|table| table.load_lookup_ahead());
        true
    }
}
