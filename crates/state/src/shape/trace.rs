//! Finds a type's shape by watching what its `Deserialize` asks for.
//!
//! One run cannot show a whole type: it takes one variant of each enum, and ends at the first value that is refused.
//! So each part has a run of its own, which is steered to it and stops there. A struct's field is reached by its name,
//! and needs no value for the others. Only a tuple needs [samples](super::samples) of the elements that come first.

use std::any::type_name;
use std::mem;

use serde::de::DeserializeOwned;

use super::probe::{Found, Goal, Probe, State, Stop, UNREACHED};
use super::{Member, Node, NodeId, ROOT, Shape};

impl Shape {
    pub(crate) fn of<T: DeserializeOwned>() -> Self {
        let mut tracer = Tracer { run: |probe| T::deserialize(probe).map(drop), state: State::default() };
        tracer.reach(&[], Goal::Arrive);
        if tracer.state.nodes.is_empty() {
            return Self(vec![Node::Opaque(short_name(type_name::<T>()))]);
        }
        let mut next = ROOT;
        while next < tracer.state.nodes.len() {
            tracer.explore(next);
            next += 1;
        }
        Self(tracer.state.nodes.into_iter().map(|found| found.node).collect())
    }
}

/// A type's name without the paths of modules, so that moving the type does not change it.
fn short_name(name: &str) -> String {
    let is_path = |letter: char| letter.is_alphanumeric() || "_:{}".contains(letter);
    name.split_inclusive(|letter| !is_path(letter)).filter_map(|path| path.rsplit("::").next()).collect()
}

struct Tracer {
    run: fn(Probe<'_>) -> Result<(), Stop>,
    state: State,
}

impl Tracer {
    fn reach(&mut self, path: &[usize], goal: Goal<'_>) -> Option<Stop> {
        self.state.attempts.clear();
        loop {
            let stop = (self.run)(self.state.begin_run(path, goal));
            if !self.state.is_worth_repeating {
                return stop.err();
            }
        }
    }

    fn explore(&mut self, id: NodeId) {
        let path = self.state.nodes[id].path.clone();
        self.join_aliases(id, &path);
        for at in 0..self.state.nodes[id].node.children().len() {
            if *self.state.child((id, at)) == UNREACHED {
                self.reach(&[&path[..], &[at]].concat(), Goal::Arrive);
            }
            if *self.state.child((id, at)) == UNREACHED {
                let type_name = self.state.nodes[id].type_name;
                let opaque = Found { node: Node::Opaque(short_name(type_name)), path: Vec::new(), type_name };
                *self.state.child((id, at)) = self.state.nodes.len();
                self.state.nodes.push(opaque);
            }
        }
        if matches!(self.state.nodes[id].node, Node::Struct(_)) {
            self.mark_required(id, &path);
        }
    }

    /// Serde lists aliases as if they were further members, next to the name that they stand for.
    fn join_aliases(&mut self, id: NodeId, path: &[usize]) {
        let (mut joined, mut last) = (Vec::<Member>::new(), None);
        for member in self.state.members(id).map_or(Vec::new(), |members| members.clone()) {
            self.reach(path, Goal::Identify(&member.names[0]));
            let is_alias = mem::replace(&mut last, self.state.identity) == last && last.is_some();
            match joined.last_mut() {
                Some(previous) if is_alias => previous.names.extend(member.names),
                _ => joined.push(Member { index: joined.len() as u32, ..member }),
            }
        }
        if let Some(members) = self.state.members(id) {
            *members = joined;
        }
    }

    /// A struct names only the first field that it misses. If that one takes no sample, those after it cannot be asked
    /// about, and count as having defaults.
    fn mark_required(&mut self, id: NodeId, path: &[usize]) {
        let mut required = Vec::new();
        while let Some(Stop::Missing(name)) = self.reach(path, Goal::Supply(&required)) {
            let fields = self.state.members(id).into_iter().flatten();
            let mut missed = fields.filter(|field| !field.is_required && field.names.iter().any(|own| own == name));
            let Some(field) = missed.next() else { return };
            field.is_required = true;
            required.push(field.index as usize);
        }
    }
}
