//! One directory's names, and the changes to them that a power cut may undo.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use super::crash::Luck;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct InodeId(pub u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    File(InodeId),
    Dir,
}

#[derive(Clone)]
struct Edit {
    name: OsString,
    before: Option<Entry>,
    after: Option<Entry>,
}

#[derive(Clone, Default)]
pub(super) struct Dir {
    entries: BTreeMap<OsString, Entry>,
    /// Operations since the last sync, oldest first. The edits of one survive together or not at all.
    unsynced: Vec<Vec<Edit>>,
}

impl Dir {
    pub fn get(&self, name: &OsStr) -> Option<Entry> {
        self.entries.get(name).copied()
    }

    pub fn names(&self) -> Vec<OsString> {
        self.entries.keys().cloned().collect()
    }

    pub fn files(&self) -> impl Iterator<Item = (&OsStr, InodeId)> {
        self.entries.iter().filter_map(|(name, entry)| match entry {
            Entry::File(id) => Some((name.as_os_str(), *id)),
            Entry::Dir => None,
        })
    }

    /// Sets or removes names as one atomic operation.
    pub fn change(&mut self, names: &[(&OsStr, Option<Entry>)]) {
        let edits = names.iter().map(|&(name, after)| Edit { name: name.into(), before: self.set(name, after), after });
        let edits = edits.collect();
        self.unsynced.push(edits);
    }

    fn set(&mut self, name: &OsStr, entry: Option<Entry>) -> Option<Entry> {
        match entry {
            Some(entry) => self.entries.insert(name.to_owned(), entry),
            None => self.entries.remove(name),
        }
    }

    pub fn is_synced(&self) -> bool {
        self.unsynced.is_empty()
    }

    pub fn sync(&mut self) {
        self.unsynced.clear();
    }

    /// Makes the present state of one name durable.
    pub fn sync_name(&mut self, name: &OsStr) {
        self.unsynced.iter_mut().for_each(|edits| edits.retain(|edit| edit.name != name));
    }

    /// Whether a power cut could give the file back a name that it has lost here.
    pub fn may_revive(&self, id: InodeId) -> bool {
        self.unsynced.iter().flatten().any(|edit| edit.before == Some(Entry::File(id)))
    }

    pub fn cut_power(&mut self, luck: &mut Luck<'_>) {
        let operations = std::mem::take(&mut self.unsynced);
        for edit in operations.iter().flatten().rev() {
            self.set(&edit.name, edit.before);
        }
        for edits in operations {
            // Reusing a name whose renaming was lost would destroy a synced file that nobody removed.
            if luck.survives() && edits.iter().all(|edit| self.get(&edit.name) == edit.before) {
                for edit in edits {
                    self.set(&edit.name, edit.after);
                }
            }
        }
    }
}
