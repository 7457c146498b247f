//! What a database has been told and has promised, and so which states a crash may leave.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use crate::Crash;
use crate::model::{Change, Contents, Model, Times};
use crate::workload::Millis;

/// How a change reaches the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// Through the log: it survives only with every logged change before it.
    Log,
    /// Through a flush: it survives only with every change before it.
    Flush,
    /// By itself, before its call returns.
    Direct,
}

/// What a call that succeeds has made safe from a power cut, its own change included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Promise {
    Nothing,
    Logged,
    Everything,
}

#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub change: Arc<Change>,
    pub route: Route,
    pub times: Times,
    /// Its call failed or never returned, so it may be there or not.
    pub is_doubtful: bool,
}

#[derive(Clone, Debug)]
enum Fact {
    Event(Event),
    Promise(Promise),
    PowerCut,
    /// The database held just this. Unless that was durable, a power cut may yet take it further back.
    State {
        model: Model,
        is_durable: bool,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct History {
    /// Each with the file operations of the call that established it.
    facts: Vec<(Range<u64>, Fact)>,
    pub has_event_time: bool,
    /// The most that each of the database's times has been.
    pub latest: Times,
}

/// What a recovered database was found to be.
pub(crate) enum Verdict {
    Is(Model),
    /// Several states would read the same now, and not later.
    Undecided,
}

impl Verdict {
    pub fn model(self) -> Option<Model> {
        if let Self::Is(model) = self { Some(model) } else { None }
    }
}

impl History {
    pub fn new(has_event_time: bool) -> Self {
        Self { facts: Vec::new(), has_event_time, latest: Times::default() }
    }

    pub fn note(&mut self, ops: Range<u64>, event: Event) {
        self.facts.push((ops, Fact::Event(event)));
    }

    /// `model` is the state that the call left.
    pub fn promise(&mut self, ops: Range<u64>, promise: Promise, model: &Model) {
        if promise == Promise::Everything && self.doubts() == 0 {
            self.facts.push((ops, Fact::State { model: model.clone(), is_durable: true }));
        } else if promise != Promise::Nothing {
            self.facts.push((ops, Fact::Promise(promise)));
        }
    }

    /// Takes note of what an open found.
    pub fn recovered(&mut self, ops: Range<u64>, model: Model) {
        let is_durable =
            matches!(self.facts.last(), None | Some((_, Fact::PowerCut | Fact::State { is_durable: true, .. })));
        self.facts.push((ops, Fact::State { model, is_durable }));
    }

    /// Whether the database is known to have been created.
    pub fn has_database(&self) -> bool {
        self.facts.iter().any(|(_, fact)| matches!(fact, Fact::State { .. }))
    }

    /// How many changes are in doubt. Each doubles the states to consider.
    pub fn doubts(&self) -> usize {
        let recent = self.facts.iter().rev().take_while(|(_, fact)| !matches!(fact, Fact::State { .. }));
        recent.filter(|(_, fact)| matches!(fact, Fact::Event(Event { is_doubtful: true, .. }))).count()
    }

    /// The history of the machine that `crash` left just before the file operation with this number.
    pub fn cut(&self, op: u64, crash: Crash) -> Self {
        let begun = &self.facts[..self.facts.partition_point(|(ops, _)| ops.start <= op)];
        let is_base =
            |(ops, fact): &(Range<u64>, Fact)| ops.end <= op && matches!(fact, Fact::State { is_durable: true, .. });
        let needed = &begun[begun.iter().rposition(is_base).unwrap_or(0)..];
        let facts = needed.iter().filter_map(|(ops, fact)| match fact {
            _ if ops.end <= op => Some(fact.clone()),
            Fact::Event(event) => Some(Fact::Event(Event { is_doubtful: true, ..event.clone() })),
            _ => None,
        });
        let power_cut = (crash != Crash::Process).then_some(Fact::PowerCut);
        Self { facts: facts.chain(power_cut).map(|fact| (0..0, fact)).collect(), ..*self }
    }

    /// Checks what was read from a database that was opened now, with the wall clock at `wall`.
    pub fn check(&self, contents: &Contents, wall: Millis) -> Result<(), String> {
        let found = self.for_each_explanation(contents, Some(wall), &mut |_| ControlFlow::Break(()));
        if found.is_break() { Ok(()) } else { Err(self.complaint(contents)) }
    }

    /// As [`check`](Self::check), and says which state it is.
    pub fn identify(&self, contents: &Contents, wall: Millis) -> Result<Verdict, String> {
        self.identify_at(contents, Some(wall))
    }

    /// As [`identify`](Self::identify), for a replica that has caught up. It has followed the clock by itself.
    pub fn identify_replica(&self, contents: &Contents) -> Result<Verdict, String> {
        self.identify_at(contents, None)
    }

    /// `wall` is the wall clock, if the database has just been opened.
    fn identify_at(&self, contents: &Contents, wall: Option<Millis>) -> Result<Verdict, String> {
        let mut found: Option<Model> = None;
        let search = self.for_each_explanation(contents, wall, &mut |model| {
            let first = found.get_or_insert_with(|| model.clone());
            first.time_floor = first.time_floor.min(model.time_floor);
            if (&first.families, &first.prepared) == (&model.families, &model.prepared) {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        });
        let model = found.ok_or_else(|| self.complaint(contents))?;
        let time_floor = if self.has_event_time { contents.times.now } else { model.time_floor };
        Ok(if search.is_break() {
            Verdict::Undecided
        } else {
            Verdict::Is(Model { times: contents.times, time_floor, ..model })
        })
    }

    fn complaint(&self, contents: &Contents) -> String {
        let mut differences = Vec::new();
        _ = self.for_each_state(&mut |model| {
            differences.push(model.difference(contents));
            ControlFlow::Continue(())
        });
        let (count, ends) = (differences.len(), (differences.first(), differences.last()));
        let (first, last) = (ends.0.cloned().unwrap_or_default(), ends.1.cloned().unwrap_or_default());
        format!(
            "the database is in none of {count} allowed states\n  against the first: {first}\n  against the last: {last}"
        )
    }

    fn for_each_explanation(
        &self,
        contents: &Contents,
        wall: Option<Millis>,
        visit: &mut Visitor<'_>,
    ) -> ControlFlow<()> {
        self.for_each_state(&mut |model| {
            let times = contents.times;
            let is_time_right = match self.has_event_time {
                true => times.now <= model.times.now,
                false => wall
                    .is_none_or(|wall| times.may_be_at_open(self.latest, wall, |time| model.has_perishable_data(time))),
            };
            if is_time_right && times.trusted >= model.time_floor && model.explains(contents) {
                visit(model)
            } else {
                ControlFlow::Continue(())
            }
        })
    }

    /// Visits each state that an open may find now.
    fn for_each_state(&self, visit: &mut Visitor<'_>) -> ControlFlow<()> {
        // Going back in time, with what has been promised for all that is earlier.
        let mut later: Vec<(&Event, Promise)> = Vec::new();
        let mut promised = Promise::Logged;
        for (_, fact) in self.facts.iter().rev() {
            match fact {
                Fact::PowerCut => promised = Promise::Nothing,
                Fact::Promise(promise) => promised = promised.max(*promise),
                Fact::Event(event) => later.push((event, promised)),
                Fact::State { model, is_durable } => {
                    explore(model.clone(), &later, Reach::Everything, visit)?;
                    if *is_durable || promised > Promise::Nothing {
                        return ControlFlow::Continue(());
                    }
                    later.retain(|(event, _)| event.route == Route::Direct);
                }
            }
        }
        explore(Model::default(), &later, Reach::Everything, visit)
    }
}

type Visitor<'a> = dyn FnMut(&Model) -> ControlFlow<()> + 'a;

/// Which changes can still survive, given those that were lost before them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Direct,
    Logged,
    Everything,
}

/// Visits what `events`, which are newest first, may make of `model`.
fn explore(mut model: Model, events: &[(&Event, Promise)], reach: Reach, visit: &mut Visitor<'_>) -> ControlFlow<()> {
    for (at, &(event, promised)) in events.iter().enumerate().rev() {
        let (needs, reach_if_lost) = match event.route {
            Route::Direct => (Reach::Direct, None),
            Route::Log => (Reach::Logged, (promised < Promise::Logged).then_some(Reach::Direct)),
            Route::Flush => (Reach::Everything, (promised < Promise::Everything).then_some(Reach::Logged)),
        };
        if reach < needs {
            continue;
        }
        if let Some(reach) = if event.is_doubtful { Some(reach) } else { reach_if_lost } {
            explore(model.clone(), &events[..at], reach, visit)?;
        }
        if model.apply(&event.change, event.times).is_none() {
            return ControlFlow::Continue(());
        }
    }
    visit(&model)
}
