//! Commits that change the shape of the database: creating, configuring and dropping families, and bulk loads.

use std::sync::{Arc, Weak};
use std::time::Duration;

use ebbdb_base::{Error, ErrorKind, FamilyId, KeyOrder, Progress, Result, SeqNo, Timestamp, TtlChange};
use ebbdb_compaction::NewTable;
use ebbdb_manifest::{Change, Edit, FamilyRecord, PREPARED_FAMILY, RunId, Settings, TableEntry};
use ebbdb_tree::ReadPoint;

use crate::commit::{CommitLock, CommitPipeline};
use crate::compaction::Compactor;
use crate::context::Context;
use crate::family::{ExclusiveEdit, FamilyState};
use crate::files::LiveFiles;
use crate::options::{FamilyOptions, Registry};
use crate::sealed::SealedQueue;
use crate::units::Size;
use crate::versions::{Install, VersionSet};

const NAME_BYTES_MAX: usize = 1024;

pub(crate) struct Admin {
    pub(crate) context: Arc<Context>,
    pub(crate) registry: Arc<Registry>,
    pub(crate) versions: Arc<VersionSet>,
    pub(crate) files: Arc<LiveFiles>,
    pub(crate) sealed: Arc<SealedQueue>,
    pub(crate) pipeline: Arc<CommitPipeline>,
    pub(crate) compactor: Arc<Compactor>,
}

/// What a change does if the writes before it cannot be flushed for lack of room.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OnFullDisk {
    /// It fails, so that no crash can keep the change and lose an earlier write.
    Fails,
    /// It goes on, because it is what will make room.
    GoesOn,
}

/// The stored options that a call changes.
struct OptionChanges {
    settings: Option<Settings>,
    /// The new TTL, which may be none.
    ttl: Option<Option<Duration>>,
}

pub(crate) fn check_unreserved(name: &str) -> Result<()> {
    if name == PREPARED_FAMILY {
        return Err(Error::invalid(format!("the family {name:?} is the engine's own, for prepared transactions")));
    }
    Ok(())
}

/// Returns the error if it is a full disk, and fails with any other.
fn full_disk_in(outcome: Result<()>) -> Result<Option<Error>> {
    outcome
        .map(|()| None)
        .or_else(|error| if error.kind() == ErrorKind::NoSpace { Ok(Some(error)) } else { Err(error) })
}

impl Admin {
    /// Opens the family, creating it if need be, with the options that are set.
    pub(crate) fn open_family(&self, name: &str, options: &FamilyOptions) -> Result<Arc<FamilyState>> {
        let status = &self.context.status;
        let from_file = self.registry.family_options.get(name).filter(|_| !status.is_read_only());
        let overridden = from_file.map(|file| options.overridden_by(file));
        let options = overridden.as_ref().unwrap_or(options);
        options.check()?;
        status.check_open()?;
        let family = match self.versions.families.named(name) {
            Some(family) => family,
            None if status.is_read_only() => return Err(self.no_such_family(name)),
            None => self.create_family(name, options)?,
        };
        self.configure(&family, options)?;
        Ok(family)
    }

    /// Gives the stored families the options that a file has for them.
    pub(crate) fn configure_from_file(&self) -> Result<()> {
        let mut named = self.registry.family_options.iter();
        named.try_for_each(|(name, options)| {
            self.versions.families.named(name).map_or(Ok(()), |family| self.configure(&family, options))
        })
    }

    pub(crate) fn no_such_family(&self, name: &str) -> Error {
        let names: Vec<_> = self.versions.families.all().iter().take(20).map(|family| family.name.clone()).collect();
        let missing =
            Error::new(ErrorKind::NotFound, format!("there is no family {name:?}; the database has {names:?}"));
        self.context.status.check_open().err().unwrap_or(missing)
    }

    fn create_family(&self, name: &str, options: &FamilyOptions) -> Result<Arc<FamilyState>> {
        if name.is_empty() || name.len() > NAME_BYTES_MAX {
            return Err(Error::invalid(format!(
                "a family's name takes 1 to {NAME_BYTES_MAX} bytes, not {}",
                name.len()
            )));
        }
        let comparator = options.comparator.as_deref().unwrap_or(KeyOrder::BYTEWISE_NAME).to_owned();
        let record = FamilyRecord { name: name.to_owned(), comparator, ..FamilyRecord::default() };
        self.registry.order(&record)?;
        let mut commits = self.pipeline.lock()?;
        if let Some(family) = self.versions.families.named(name) {
            return Ok(family);
        }
        let installed = self.versions.install(Install::default(), |catalog| {
            let family = FamilyId(catalog.next_family);
            let mut edit =
                Edit::from(Change::CreateFamily { family, name: record.name, comparator: record.comparator });
            edit.push(Change::Configure { family, settings: options.settings_over(&Settings::default()) });
            if let Some(ttl @ Some(_)) = options.ttl {
                // This TTL precedes every write to the family, so it needs no sequence number of its own.
                let change = TtlChange { seq: SeqNo(0), time: Timestamp::ZERO, ttl, horizon: Timestamp::ZERO };
                edit.push(Change::ChangeTtl { family, change });
            }
            edit
        });
        installed.map_err(|error| self.context.fail(error))?;
        let family = self.versions.families.named(name).ok_or_else(|| self.no_such_family(name))?;
        commits.add_family(&family)?;
        Ok(family)
    }

    /// Applies the options that are set and that differ from the family's.
    pub(crate) fn configure(&self, family: &Arc<FamilyState>, options: &FamilyOptions) -> Result<()> {
        self.change_options(family, options, OnFullDisk::Fails)
    }

    fn change_options(
        &self,
        family: &Arc<FamilyState>,
        options: &FamilyOptions,
        on_full_disk: OnFullDisk,
    ) -> Result<()> {
        options.check()?;
        let changes = || {
            let record = family.view()?.tree.record.clone();
            options.check_against(&record)?;
            let settings =
                Some(options.settings_over(&record.settings)).filter(|settings| *settings != record.settings);
            let ttl = options.ttl.filter(|&ttl| ttl != record.ttl.ttl());
            Ok::<_, Error>((settings.is_some() || ttl.is_some()).then_some(OptionChanges { settings, ttl }))
        };
        if changes()?.is_some() {
            let mut commits = self.after_all_commits(on_full_disk)?;
            if let Some(changes) = changes()? {
                self.install_options(&mut commits, family, changes, on_full_disk)?;
            }
        }
        if options.merge_operator.is_some() || options.filter.is_some() || options.pauses_compaction.is_some() {
            family.update(|view| {
                view.operator = options.merge_operator.clone().or(view.operator.take());
                view.filter = options.filter.clone().or(view.filter.take());
                view.is_compaction_paused = options.pauses_compaction.unwrap_or(view.is_compaction_paused);
            });
        }
        self.compactor.check(family);
        Ok(())
    }

    fn install_options(
        &self,
        commits: &mut CommitLock<'_>,
        family: &Arc<FamilyState>,
        OptionChanges { settings, ttl }: OptionChanges,
        on_full_disk: OnFullDisk,
    ) -> Result<()> {
        let (timeline, seq) = (&self.context.timeline, commits.take_seq());
        let mut exclusive = ExclusiveEdit::begin(timeline);
        let mut edit = Edit::default();
        edit.changes.extend(settings.map(|settings| Change::Configure { family: family.id, settings }));
        if let Some(ttl) = ttl {
            family.mark_timed();
            exclusive.hold_readers_of(family);
            let (history, trusted) = (family.view()?.tree.ttl().clone(), timeline.trusted());
            // What has expired for good goes by the trusted time, and entries that get their first TTL start their
            // lives at the time that readers go by. So a wrong clock shortens no life either way.
            let time = history.changes.iter().map(|change| change.time).fold(timeline.now(), Ord::max);
            edit.push(Change::ChangeTtl {
                family: family.id,
                change: TtlChange { time, ..history.next_change(seq, trusted, ttl) },
            });
            edit.push(Change::Advance { seq: SeqNo(0), time: trusted, wall: Timestamp::ZERO });
        }
        if self.sealed.bytes() == 0 {
            // The next run must not give `seq` out again. The catalog takes it only if earlier commits are flushed.
            edit.push(Change::Advance { seq, time: Timestamp::ZERO, wall: Timestamp::ZERO });
        }
        let install = Install { frees_space: on_full_disk == OnFullDisk::GoesOn, ..Install::default() };
        self.versions.install(install, |_| edit).map_err(|error| self.edit_failed(commits, error))?;
        exclusive.publish(seq, Timestamp::ZERO);
        commits.add_family(family)
    }

    /// Removes what has expired, under a new TTL if one is given. If it fails for lack of room, the TTL is unchanged.
    pub(crate) fn reclaim(
        &self,
        family: &Arc<FamilyState>,
        ttl: Option<Duration>,
        report: &mut dyn FnMut(Progress),
    ) -> Result<()> {
        self.context.status.check_writable()?;
        self.context.timeline.wall.trust_the_clock();
        let options = ttl.map_or_else(FamilyOptions::default, |ttl| FamilyOptions::default().ttl(ttl));
        options.check()?;
        let new_ttl =
            options.ttl.flatten().filter(|&ttl| family.view().is_ok_and(|view| view.tree.ttl().ttl() != Some(ttl)));
        if let Some(ttl) = new_ttl {
            self.check_room_to_reclaim(family, ttl)?;
            self.change_options(family, &options, OnFullDisk::GoesOn)?;
        }
        let reclaim = |report: &mut dyn FnMut(Progress)| {
            self.compactor.reclaim(family, report)?;
            // With room made, what is still in memory can follow.
            self.pipeline.flush()?;
            self.compactor.reclaim(family, &mut |_| {})
        };
        match reclaim(report) {
            // The new TTL has destroyed data, so it stands. Background work frees the rest once there is room.
            Err(error) if new_ttl.is_some() && error.is_passing() => Ok(()),
            reclaimed => reclaimed,
        }
    }

    /// Refuses a new TTL that could free nothing on the disk as it is.
    fn check_room_to_reclaim(&self, family: &FamilyState, ttl: Duration) -> Result<()> {
        let refused_flush = full_disk_in(self.pipeline.flush())?;
        let (view, now) = (family.shared_view()?, self.context.timeline.now());
        let oldest = ReadPoint { seq: SeqNo::MAX, expiry: view.tree.ttl().expiry_under(ttl, now) };
        let room = self.context.free_bytes().map(|free| free + self.files.reserve.table_room());
        match (self.compactor.room_to_reclaim(family, oldest)?, refused_flush) {
            (Some(needed), _) if room.is_some_and(|room| room < needed) => {
                let message = format!("rewriting the first table needs {} of free space", Size(needed));
                Err(Error::new(ErrorKind::NoSpace, message).in_file(&self.context.dir.path))
            }
            // Unflushed entries can expire under the new TTL only if they had one before.
            (None, Some(error)) if view.memtables.is_empty() || view.tree.ttl().ttl().is_none() => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) fn drop_family(&self, name: &str) -> Result<()> {
        check_unreserved(name)?;
        let mut commits = self.pipeline.lock()?;
        let family = self.versions.families.named(name).ok_or_else(|| self.no_such_family(name))?;
        // An earlier checkpoint still needs the family's last writes flushed. On a full disk that checkpoint fails.
        for generation in self.sealed.generations().into_iter().filter(|generation| generation.has_barrier()) {
            let (number, barrier) = (generation.number, generation.barrier.clone());
            drop(generation);
            if let Some(error) = full_disk_in(self.sealed.wait_for(number))? {
                barrier.iter().filter_map(Weak::upgrade).for_each(|slot| slot.fail(error.clone()));
            }
        }
        let install = Install { frees_space: true, ..Install::default() };
        let installed = self.versions.install(install, |_| Edit::from(Change::DropFamily { family: family.id }));
        installed.map_err(|error| self.edit_failed(&mut commits, error))?;
        commits.remove_family(family.id);
        self.sealed.reconsider();
        self.compactor.check(&family);
        Ok(())
    }

    /// Puts each run of tables on top of its family, in order, as one commit.
    pub(crate) fn ingest(&self, runs: Vec<(Arc<FamilyState>, Vec<NewTable>)>) -> Result<()> {
        let mut commits = self.after_all_commits(OnFullDisk::Fails)?;
        let timeline = &self.context.timeline;
        let exclusive = ExclusiveEdit::begin(timeline);
        let (mut install, mut loads, time) = (Install::default(), Vec::new(), timeline.now());
        for (family, tables) in runs {
            let (seq, has_ttl) = (commits.take_seq(), family.view()?.tree.ttl().ttl().is_some());
            let stamp = |table: &NewTable| TableEntry {
                seqs: (seq, seq),
                seq_override: Some(seq),
                time_overrides: has_ttl.then_some((seq, Some(time))).into_iter().collect(),
                ..table.virtual_table.entry().clone()
            };
            loads.push((family, tables.iter().map(stamp).collect::<Vec<_>>()));
            install.tables.extend(tables);
            install.seq = Some(seq);
        }
        let Some(seq) = install.seq else { return Ok(()) };
        let installed = self.versions.install(install, |catalog| {
            let mut edit = Edit::from(Change::Advance { seq, time: timeline.trusted(), wall: Timestamp::ZERO });
            for (run, (family, entries)) in (catalog.next_run..).zip(&loads) {
                edit.add_run(family.id, RunId(run), entries.clone());
            }
            edit
        });
        installed.map_err(|error| self.edit_failed(&mut commits, error))?;
        exclusive.publish(seq, Timestamp::ZERO);
        drop(commits);
        for (family, entries) in loads {
            family
                .counts
                .update(|counts| counts.flushed_bytes += entries.iter().map(|entry| entry.file.size).sum::<u64>());
            self.compactor.check(&family);
        }
        Ok(())
    }

    /// The disk may hold an edit that failed, and a crash would then apply it under later commits: a dropped family
    /// would take them with it. So no commit is logged until another edit has replaced that one. Returns the error.
    fn edit_failed(&self, commits: &mut CommitLock<'_>, error: Error) -> Error {
        commits.seal();
        self.context.fail(error)
    }

    /// Takes the commit lock with every earlier commit in the tables.
    fn after_all_commits(&self, on_full_disk: OnFullDisk) -> Result<CommitLock<'_>> {
        let tolerate =
            |flushed| if on_full_disk == OnFullDisk::GoesOn { full_disk_in(flushed).map(drop) } else { flushed };
        // A first flush runs without the lock, so that writers are held up only for what they write meanwhile.
        tolerate(self.pipeline.flush())?;
        let mut commits = self.pipeline.lock()?;
        let generation = commits.seal();
        tolerate(self.sealed.wait_unless_futile(generation))?;
        Ok(commits)
    }
}
