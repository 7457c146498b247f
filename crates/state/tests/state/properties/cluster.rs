//! The tasks of a job on one simulated machine, each beside its model.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ebbdb_state::{KeyGroups, Millis};
use ebbdb_testkit::{Crash, World};

use super::model::Model;
use super::ops::{Access, Domain, EXPIRIES, KEYS, MAX_PARALLELISM, NAMESPACES, Place, SHAPES, Step};
use super::task::Task;
use crate::support::{options, store};

const FIRST_WATERMARK: Millis = 100;

pub struct Cluster {
    world: World,
    has_event_time: bool,
    cached_timers: usize,
    /// The directories of the tasks before the last rescale.
    ancestors: Vec<String>,
    members: Vec<Member>,
    tasks: Vec<Task>,
    rescales: usize,
}

struct Member {
    dir: String,
    groups: KeyGroups,
    model: Model,
    /// The model when the task began, and at each checkpoint since, whose offset is its position here.
    saved: Vec<Model>,
}

impl Cluster {
    pub fn new(has_event_time: bool, cached_timers: usize) -> Self {
        let (ancestors, members, tasks) = Default::default();
        let mut cluster =
            Self { world: World::new(0), has_event_time, cached_timers, ancestors, members, tasks, rescales: 0 };
        cluster.start(2, |_| Model::empty());
        cluster
    }

    pub fn take(&mut self, step: &Step) {
        match *step {
            Step::Access(place, expiry, ref access) => {
                let (at, group) = self.owner_of(place);
                let now = if self.has_event_time {
                    self.members[at].model.expiry_time
                } else {
                    self.now(at, Domain::Processing)
                };
                let expected = self.members[at].model.access(group, place, expiry, access, now);
                assert_eq!(self.tasks[at].access(place, expiry, access).unwrap(), expected, "{step:?}");
            }
            Step::Register(place, domain, ref delays) => {
                delays.iter().for_each(|&delay| self.set_timer(place, domain, delay, true));
            }
            Step::Delete(place, domain, delay) => self.set_timer(place, domain, delay, false),
            Step::Fire { task, domain, most } => self.fire(task % self.tasks.len(), domain, most),
            Step::AdvanceWatermark { task, by } => {
                let count = self.tasks.len();
                for at in (0..count).filter(|&at| task.is_none_or(|task| task % count == at)) {
                    self.advance_watermark(at, self.members[at].model.watermark + by);
                }
            }
            Step::Tick(millis) => self.world.clock.advance(Duration::from_millis(millis as u64)),
            Step::Flush => self.tasks.iter().for_each(|task| task.backend.db().flush().unwrap()),
            Step::Compact => {
                self.tasks
                    .iter()
                    .flat_map(|task| task.backend.db().families())
                    .for_each(|family| family.compact().unwrap());
            }
            Step::Checkpoint => self.checkpoint(),
            Step::Crash(crash) => self.reopen(self.world.fork(crash), false),
            Step::CrashInCheckpoint(crash, at) => {
                let (remains, has_ended) = self.crash_during(crash, at, Self::checkpoint);
                self.reopen(remains, !has_ended);
            }
            Step::CrashInRestore(crash, at) => {
                self.world = self.world.fork(Crash::Process);
                let (remains, _) = self.crash_during(crash, at, |cluster| cluster.reopen(cluster.world.clone(), false));
                self.reopen(remains, false);
            }
            Step::Rescale(parallelism) => self.rescale(parallelism),
        }
    }

    /// Reads every state at each millisecond until all has expired, and fires every timer.
    pub fn check_everything(&mut self) {
        let places = KEYS.into_iter().flat_map(|key| NAMESPACES.map(|namespace| Place { key, namespace }));
        let states = EXPIRIES.into_iter().flat_map(|expiry| SHAPES.map(|shape| (expiry, shape)));
        for _ in 0..10 {
            for (place, (expiry, shape)) in
                places.clone().flat_map(|place| states.clone().map(move |state| (place, state)))
            {
                self.take(&Step::Access(place, expiry, Access::ReadAll(shape)));
            }
            self.take(&Step::Tick(1));
            self.take(&Step::AdvanceWatermark { task: None, by: 1 });
            (0..self.tasks.len()).for_each(|at| self.fire(at, Domain::Event, usize::MAX));
        }
        for at in 0..self.tasks.len() {
            self.advance_watermark(at, Millis::MAX);
            [Domain::Event, Domain::Processing].into_iter().for_each(|domain| self.fire(at, domain, usize::MAX));
        }
    }

    fn owner_of(&mut self, place: Place) -> (usize, u16) {
        let group = self.tasks[0].backend.group_of(place.key).unwrap();
        (self.members[0].groups.task_of(group, self.tasks.len() as u16).into(), group)
    }

    fn now(&self, at: usize, domain: Domain) -> Millis {
        match domain {
            Domain::Event => self.members[at].model.watermark,
            Domain::Processing => self.world.env().clock.wall().as_millis() as Millis,
        }
    }

    fn advance_watermark(&mut self, at: usize, to: Millis) {
        self.members[at].model.advance_watermark(to);
        self.tasks[at].backend.advance_watermark(to).unwrap();
    }

    fn set_timer(&mut self, place: Place, domain: Domain, delay: Millis, is_wanted: bool) {
        let (at, group) = self.owner_of(place);
        let time = self.now(at, domain) + delay;
        let (model, id) = (&mut self.members[at].model.timers[domain as usize], (time, group, place.key.len(), place));
        let Task { backend, timers, .. } = &mut self.tasks[at];
        let (scope, timers) = (&mut backend.key_in(place.key, &place.namespace).unwrap(), &timers[domain as usize]);
        if is_wanted {
            model.insert(id);
            timers.register(scope, time).unwrap();
        } else {
            model.remove(&id);
            timers.delete(scope, time).unwrap();
        }
    }

    fn fire(&mut self, at: usize, domain: Domain, most: usize) {
        let (now, model, task) = (self.now(at, domain), &mut self.members[at].model, &mut self.tasks[at]);
        for _ in 0..most {
            let expected = model.next_due(domain, now - Millis::from(matches!(domain, Domain::Processing)));
            assert_eq!(task.next_due(domain), expected, "{domain:?} timers of task {at}");
            if expected.is_none() {
                let earliest = model.timers[domain as usize].first().map(|timer| timer.0);
                return assert_eq!(task.timers[domain as usize].earliest(&mut task.backend).unwrap(), earliest);
            }
        }
    }

    fn checkpoint(&mut self) {
        for (member, task) in self.members.iter_mut().zip(&mut self.tasks) {
            task.backend.checkpoint([(&member.dir, member.saved.len() as u64)]).unwrap();
            task.backend.wait_for_checkpoints().unwrap();
            member.saved.push(member.model.clone());
        }
    }

    /// What a crash at a file operation of `work` leaves, or else one after it, and whether it was after.
    fn crash_during(&mut self, crash: Crash, at: u64, work: impl FnOnce(&mut Self)) -> (World, bool) {
        let remains = Arc::new(OnceLock::new());
        let (slot, number) = (remains.clone(), self.world.fs.op_count() + at);
        self.world.before_each_op(move |world, op| {
            if op.number == number {
                slot.get_or_init(|| world.fork(crash));
            }
        });
        work(self);
        self.world.fs.clear_hook();
        remains.get().map_or_else(|| (self.world.fork(crash), true), |world| (world.clone(), false))
    }

    fn reopen(&mut self, world: World, may_lack_last_checkpoint: bool) {
        self.tasks.clear();
        self.world = world;
        let ancestors: Vec<_> = self.ancestors.iter().map(|dir| store(&self.world, dir)).collect();
        let options = options(&self.world).cached_timers(self.cached_timers).rescale_from(&ancestors);
        let options = if self.has_event_time { options.event_time() } else { options };
        for at in 0..self.members.len() {
            let member = &mut self.members[at];
            let backend = options.clone().key_groups(member.groups).open(&member.dir).unwrap();
            let offset = backend.restored_offsets().get(&member.dir).map_or(0, |&offset| offset as usize);
            if may_lack_last_checkpoint && offset + 2 == member.saved.len() {
                member.saved.pop();
            }
            assert_eq!(offset + 1, member.saved.len(), "a stored checkpoint was lost");
            member.model = member.saved[offset].clone();
            assert_eq!(backend.watermark(), member.model.watermark);
            self.tasks.push(Task::declare(backend).unwrap());
            self.advance_watermark(at, FIRST_WATERMARK);
        }
    }

    fn rescale(&mut self, parallelism: u16) {
        self.checkpoint();
        let (old, has_event_time) = (std::mem::take(&mut self.members), self.has_event_time);
        self.ancestors = old.iter().map(|member| member.dir.clone()).collect();
        self.rescales += 1;
        let sources: Vec<_> = old.iter().map(|member| (member.groups.range(), &member.model)).collect();
        self.start(parallelism, |groups| Model::rescaled(&sources, &groups.range(), has_event_time));
        for task in &self.tasks {
            let offsets = old.iter().map(|member| (member.dir.clone(), member.saved.len() as u64 - 1));
            assert_eq!(*task.backend.restored_offsets(), offsets.collect());
        }
    }

    fn start(&mut self, parallelism: u16, first_model: impl Fn(KeyGroups) -> Model) {
        let member = |task| {
            let groups = KeyGroups::of_task(task, parallelism, MAX_PARALLELISM).unwrap();
            let model = first_model(groups);
            Member { dir: format!("/run-{}/task-{task}", self.rescales), groups, saved: vec![model.clone()], model }
        };
        self.members = (0..parallelism).map(member).collect();
        self.reopen(self.world.fork(Crash::Process), false);
    }
}
