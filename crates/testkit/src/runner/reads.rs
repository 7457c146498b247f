//! Operations that read.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ebbdb::{Comparator, Cursor, Db, Family, Reader, Snapshot};

use super::{Halt, Runner, Step, ensure, ensure_same};
use crate::model::{Contents, CursorModel, Entry, FamilyModel, Model, Times};
use crate::workload::{FamilyNo, Millis, Move, Order, Read, Scope, Slot};

pub(super) struct HeldCursor {
    cursor: Cursor,
    scope: Scope,
    model: CursorModel,
    has_failed: bool,
}

/// One family at one moment, in the database and in the model.
pub(super) struct Source {
    pub reader: Reader,
    pub model: Arc<FamilyModel>,
    now: Millis,
}

fn entry_at(cursor: &Cursor, order: Order, lead: Millis) -> Option<Entry> {
    let ((key, value), stamp) = cursor.entry().zip(cursor.stamp())?;
    let stamp = stamp.map_time(|time| time.plus(Duration::from_millis(lead)));
    Some(Entry { rank: order.rank(Bytes::copy_from_slice(key)), value: Bytes::copy_from_slice(value), stamp })
}

pub(super) fn scan(reader: &Reader, order: Order, lead: Millis) -> ebbdb::Result<Vec<Entry>> {
    let (mut cursor, mut entries) = (reader.cursor(..), Vec::new());
    while cursor.next()?.is_some() {
        entries.extend(entry_at(&cursor, order, lead));
    }
    Ok(entries)
}

/// Reads all of a database.
pub(crate) fn contents(db: &Db) -> ebbdb::Result<Contents> {
    let mut contents = Contents { times: Times::of(db), ..Contents::default() };
    for family in db.families() {
        let stats = family.stats()?;
        let order = [Order::Reversed, Order::Caseless].into_iter().find(|order| order.name() == stats.comparator);
        let number = family.name().parse().expect("families are named by their numbers");
        let ttl = stats.ttl.map(|ttl| ttl.as_millis() as Millis);
        contents.families.insert(number, (ttl, scan(&family, order.unwrap_or_default(), contents.times.lead)?));
    }
    Ok(contents)
}

impl Source {
    /// Which of a key's spellings is stored is the engine's choice, so a caseless prefix ends before its first letter.
    fn settled(&self, scope: &Scope) -> Scope {
        match scope {
            Scope::Prefix(prefix) if self.model.order == Order::Caseless => {
                Scope::Prefix(prefix.slice(..prefix.iter().position(u8::is_ascii_alphabetic).unwrap_or(prefix.len())))
            }
            _ => scope.clone(),
        }
    }

    fn cursor(&self, scope: &Scope) -> HeldCursor {
        let scope = self.settled(scope);
        let model = CursorModel::new(self.model.order, self.model.entries_in(&scope, self.now));
        let cursor = match &scope {
            Scope::Range(bounds) => self.reader.cursor(bounds.clone()),
            Scope::Prefix(prefix) => self.reader.prefix_cursor(prefix),
        };
        HeldCursor { cursor, scope, model, has_failed: false }
    }

    pub fn value(&self, key: &Bytes) -> Option<Bytes> {
        self.model.get(key, self.now).map(|entry| entry.value)
    }
}

impl Runner {
    fn source(&mut self, number: FamilyNo, snapshot: Option<Slot>) -> Step<Source> {
        let family = self.family(number)?;
        let then = snapshot.and_then(|slot| self.snapshots.get(&slot)).map(|(snapshot, then)| (snapshot, then));
        Ok(self.source_at(&family, number, then))
    }

    pub(super) fn source_at(&self, family: &Family, number: FamilyNo, then: Option<(&Snapshot, &Model)>) -> Source {
        let present = &self.model.families[&number];
        let Some((snapshot, then)) = then else {
            return Source { reader: Reader::clone(family), model: present.clone(), now: self.model.times.now };
        };
        // A family that was created since reads as empty, and FIFO spares no snapshot.
        let mut model = then.families.get(&number).cloned().unwrap_or_default();
        if (model.order, model.operator, model.is_lossy) != (present.order, present.operator, present.is_lossy) {
            let model = Arc::make_mut(&mut model);
            (model.order, model.operator, model.is_lossy) = (present.order, present.operator, present.is_lossy);
        }
        Source { reader: snapshot.read(family), model, now: then.times.now }
    }

    pub(super) fn read(&mut self, family: FamilyNo, snapshot: Option<Slot>, read: &Read) -> Step {
        let source = self.source(family, snapshot)?;
        self.read_from(&source, read)
    }

    pub(super) fn read_from(&self, source: &Source, read: &Read) -> Step {
        if source.model.is_lossy {
            return self.check_scan(source);
        }
        let start = self.start();
        match read {
            Read::Get(key) => {
                let expected = source.value(key);
                ensure_same(read, self.judge_read(start, source.reader.contains(key))?, expected.is_some())?;
                ensure_same(read, self.judge_read(start, source.reader.get(key))?, expected)
            }
            Read::MultiGet(keys) => {
                let values = self.judge_read(start, source.reader.multi_get(keys))?;
                ensure_same("the length of a multi-get", values.len(), keys.len())?;
                keys.iter().zip(values).try_for_each(|(key, value)| ensure_same(key, value, source.value(key)))
            }
            Read::Iterate(scope, ends) => self.iterate(source, scope, *ends),
            Read::Walk(scope, moves) => self.walk(&mut source.cursor(scope), moves),
        }
    }

    fn check_scan(&self, Source { reader, model, now }: &Source) -> Step {
        let found = self.judge_read(self.start(), scan(reader, model.order, self.model.times.lead))?;
        ensure(model.explains(&found, *now), || format!("a scan at {now} gave {}", model.difference(&found, *now)))
    }

    fn iterate(&self, source: &Source, scope: &Scope, mut ends: u8) -> Step {
        let scope = source.settled(scope);
        let mut expected = VecDeque::from(source.model.entries_in(&scope, source.now));
        let mut iter = match scope {
            Scope::Range(bounds) => source.reader.range(bounds),
            Scope::Prefix(prefix) => source.reader.prefix(prefix),
        };
        let start = self.start();
        for _ in 0..expected.len() + 2 {
            let (what, found, expected) = match ends & 1 {
                0 => ("next", iter.next(), expected.pop_front()),
                _ => ("next_back", iter.next_back(), expected.pop_back()),
            };
            let found = self.judge_read(start, found.transpose())?;
            let found = found.map(|(key, value)| (source.model.order.rank(key).key, value));
            ensure_same(what, found, expected.map(|entry| (entry.rank.key, entry.value)))?;
            ends = ends.rotate_right(1);
        }
        Ok(())
    }

    fn walk(&self, HeldCursor { cursor, model, has_failed, .. }: &mut HeldCursor, moves: &[Move]) -> Step {
        for movement in moves {
            let start = self.start();
            let moved = match movement {
                Move::First => cursor.seek_first(),
                Move::Last => cursor.seek_last(),
                Move::Seek(key) => cursor.seek(key),
                Move::SeekForPrevious(key) => cursor.seek_for_previous(key),
                Move::Next => cursor.next(),
                Move::Previous => cursor.previous(),
            };
            if *has_failed && matches!(movement, Move::Next | Move::Previous) {
                ensure(moved.is_err(), || "a cursor stepped on after a failure".to_owned())?;
                continue;
            }
            *has_failed = moved.is_err();
            match self.judge_read(start, moved.map(|entry| entry.is_some())) {
                Err(Halt::Failed) => {}
                has_entry => {
                    let found = entry_at(cursor, model.order, self.model.times.lead);
                    ensure_same(movement, has_entry?, found.is_some())?;
                    ensure_same(movement, found.as_ref(), model.go(movement))?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn open_cursor(&mut self, slot: Slot, family: FamilyNo, snapshot: Option<Slot>, scope: &Scope) -> Step {
        let held = self.cursors.remove(&slot);
        let source = self.source(family, snapshot)?;
        if !source.model.is_lossy {
            let refreshed = held.and_then(|HeldCursor { mut cursor, scope, .. }| {
                cursor.refresh(&source.reader).ok().map(|()| HeldCursor { cursor, ..source.cursor(&scope) })
            });
            let opened = refreshed.unwrap_or_else(|| source.cursor(scope));
            self.cursors.insert(slot, opened);
        }
        Ok(())
    }

    pub(super) fn move_cursor(&mut self, slot: Slot, moves: &[Move]) -> Step {
        let Some(mut held) = self.cursors.remove(&slot) else { return Ok(()) };
        let walked = self.walk(&mut held, moves);
        self.cursors.insert(slot, held);
        walked
    }

    pub(super) fn snapshot(&mut self, slot: Slot) -> Step {
        let snapshot = self.db().snapshot();
        ensure_same("a snapshot's time", snapshot.time().as_millis() + self.model.times.lead, self.model.times.now)?;
        self.snapshots.insert(slot, (snapshot, self.model.clone()));
        Ok(())
    }

    pub(super) fn read_all(&mut self) -> Step {
        let moments: Vec<_> = self.snapshots.keys().copied().map(Some).chain([None]).collect();
        for family in self.model.families.keys().copied().collect::<Vec<_>>() {
            for &moment in &moments {
                let source = self.source(family, moment)?;
                self.check_scan(&source)?;
                if !source.model.is_lossy {
                    self.iterate(&source, &Scope::ALL, u8::MAX)?;
                    let keys = source.model.keys().chain(self.model.families[&family].keys()).cloned().collect();
                    self.read(family, moment, &Read::MultiGet(keys))?;
                }
            }
        }
        Ok(())
    }
}
