//! The deserializer on which a type is run while it is [traced](super::trace). It records each node that it passes.

use std::any::{TypeId, type_name};
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::{fmt, mem};

use serde::de::value::{StrDeserializer, U32Deserializer};
use serde::de::{self, DeserializeSeed, Deserializer, Visitor};

use super::samples::{LENGTHS, NUMBERS, TEXTS, pick};
use super::{Member, Node, NodeId, Scalar};

/// Stands for a child that no run has reached.
pub(super) const UNREACHED: NodeId = NodeId::MAX;
const ATTEMPTS_MAX: usize = 2 * TEXTS.len();

/// A node, and the position of one of its children.
type Slot = (NodeId, usize);

/// What the runs have found so far, and what steers the present one.
#[derive(Default)]
pub(super) struct State {
    pub(super) nodes: Vec<Found>,
    /// The nodes by the types of their visitors. Meeting one again is what closes the cycle of a recursive type.
    by_visitor: HashMap<(TypeId, Option<Scalar>, usize), NodeId>,
    /// How many samples each type has refused on the way to the present goal.
    pub(super) attempts: HashMap<TypeId, usize>,
    /// The types whose samples are being made, outermost first.
    sampling: Vec<TypeId>,
    /// Whether the run has changed `attempts`, so that another may get further.
    pub(super) is_worth_repeating: bool,
    /// What the last identifier was read as. It is the same for a name and its aliases.
    pub(super) identity: Option<u64>,
}

pub(super) struct Found {
    pub(super) node: Node,
    /// The children to take from the root on, to come to it.
    pub(super) path: Vec<usize>,
    pub(super) type_name: &'static str,
}

/// What to do at the end of the path.
#[derive(Clone, Copy)]
pub(super) enum Goal<'a> {
    Arrive,
    /// Learn which field or variant has this name.
    Identify(&'a str),
    /// Give a struct only these fields, to learn whether it misses another.
    Supply(&'a [usize]),
}

/// Why a run ended.
#[derive(Debug)]
pub(super) enum Stop {
    Arrived,
    Missing(&'static str),
    Refused,
}

impl State {
    /// The probe for a run that takes the children in `path`, from the root on.
    pub(super) fn begin_run<'a>(&'a mut self, path: &'a [usize], goal: Goal<'a>) -> Probe<'a> {
        (self.is_worth_repeating, self.identity) = (false, None);
        Probe { state: self, slot: None, task: Task::Follow(path, goal) }
    }

    pub(super) fn members(&mut self, id: NodeId) -> Option<&mut Vec<Member>> {
        match &mut self.nodes[id].node {
            Node::Struct(members) | Node::Enum(members) => Some(members),
            _ => None,
        }
    }

    fn name_of(&mut self, (id, at): Slot) -> String {
        self.members(id).map_or(String::new(), |members| members[at].names[0].clone())
    }

    pub(super) fn child(&mut self, (id, at): Slot) -> &mut NodeId {
        self.nodes[id].node.child_mut(at)
    }

    /// Reads an identifier. Derived code makes an enum of it, whose discriminant tells which member it is.
    fn identify<'de, S: DeserializeSeed<'de>>(&mut self, seed: S, name: &str) -> Stop {
        if let Ok(member) = seed.deserialize(StrDeserializer::<Stop>::new(name))
            && size_of::<S::Value>() <= size_of::<u16>()
        {
            self.identity = Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(mem::discriminant(&member)));
        }
        Stop::Arrived
    }

    /// Makes a value that the type takes. If it refuses, the innermost type that did gets another sample next time.
    fn sample<'de, S: DeserializeSeed<'de>>(&mut self, seed: S, inherited: usize) -> Result<S::Value, Stop> {
        let key = typeid::of::<S>();
        let own = self.attempts.get(&key).copied().unwrap_or(0);
        if own == ATTEMPTS_MAX || self.sampling.contains(&key) {
            return Err(Stop::Refused);
        }
        self.sampling.push(key);
        // A type that checks a whole tuple or struct can only get another by a change of its parts.
        let task = Task::Sample(if own > 0 { own } else { inherited });
        let value = seed.deserialize(Probe { state: self, slot: None, task });
        self.sampling.pop();
        if value.is_err() && !mem::replace(&mut self.is_worth_repeating, true) {
            self.attempts.insert(key, own + 1);
        }
        value.map_err(|_| Stop::Refused)
    }
}

#[derive(Clone, Copy)]
enum Task<'a> {
    /// Take these children, one below the other.
    Follow(&'a [usize], Goal<'a>),
    /// Make the sample of this number.
    Sample(usize),
}

/// The deserializer that a type is run on.
pub(super) struct Probe<'a> {
    state: &'a mut State,
    /// Where the node belongs. The root and samples have no place.
    slot: Option<Slot>,
    task: Task<'a>,
}

impl<'a> Probe<'a> {
    /// Records the node that `V` visits, and gives access to its children, unless the run ends here.
    fn enter<'de, V: Visitor<'de>>(self, node: Node) -> Result<Children<'a>, Stop> {
        let Self { state, slot, task } = self;
        let count = node.children().len();
        let Task::Follow(path, goal) = task else { return Ok(Children { state, id: UNREACHED, task, next: 0, count }) };
        let scalar = if let Node::Scalar(scalar) = node { Some(scalar) } else { None };
        let visitor = if scalar.is_some() { TypeId::of::<Scalar>() } else { typeid::of::<V>() };
        let id = *state.by_visitor.entry((visitor, scalar, count)).or_insert(state.nodes.len());
        if id == state.nodes.len() {
            let path = slot.map_or(Vec::new(), |(parent, at)| [&state.nodes[parent].path[..], &[at]].concat());
            state.nodes.push(Found { node, path, type_name: type_name::<V::Value>() });
        }
        if let Some(slot) = slot {
            *state.child(slot) = id;
        }
        match (path, goal) {
            ([], Goal::Arrive) => Err(Stop::Arrived),
            _ => Ok(Children { state, id, task, next: 0, count }),
        }
    }

    /// Records a scalar, and gives the number of the sample to offer for it.
    fn scalar<'de, V: Visitor<'de>>(self, scalar: Scalar) -> Result<usize, Stop> {
        match self.enter::<V>(Node::Scalar(scalar))?.task {
            Task::Sample(attempt) => Ok(attempt),
            Task::Follow(..) => Err(Stop::Refused),
        }
    }
}

fn members(names: &[&str]) -> Vec<Member> {
    names.iter().zip(0..).map(|(name, index)| Member::new(name, index, UNREACHED)).collect()
}

macro_rules! numbers {
    ($($method:ident $visit:ident $scalar:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
            visitor.$visit(pick(&NUMBERS, self.scalar::<V>(Scalar::$scalar)?) as _)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Stop;

    numbers! {
        deserialize_u8 visit_u8 U8, deserialize_u16 visit_u16 U16, deserialize_u32 visit_u32 U32,
        deserialize_u64 visit_u64 U64, deserialize_u128 visit_u128 U128, deserialize_i8 visit_i8 I8,
        deserialize_i16 visit_i16 I16, deserialize_i32 visit_i32 I32, deserialize_i64 visit_i64 I64,
        deserialize_i128 visit_i128 I128, deserialize_f32 visit_f32 F32, deserialize_f64 visit_f64 F64,
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Stop> {
        Err(Stop::Refused)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_bool(pick(&[false, true], self.scalar::<V>(Scalar::Bool)?))
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_char(pick(&['a', 'A', '1'], self.scalar::<V>(Scalar::Char)?))
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_borrowed_str(pick(&TEXTS, self.scalar::<V>(Scalar::Str)?))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_borrowed_bytes(&[1; 64][..pick(&LENGTHS, self.scalar::<V>(Scalar::Bytes)?)])
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.scalar::<V>(Scalar::Unit).and_then(|_| visitor.visit_unit())
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let mut children = self.enter::<V>(Node::Option(UNREACHED))?;
        match children.on_path(0) {
            Some(probe) => visitor.visit_some(probe),
            None => visitor.visit_none(),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_seq(self.enter::<V>(Node::Seq(UNREACHED))?.emptied_at_first())
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_map(self.enter::<V>(Node::Map(UNREACHED, UNREACHED))?.emptied_at_first())
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_seq(self.enter::<V>(Node::Tuple(vec![UNREACHED; length]))?)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, names: &[&str], visitor: V) -> Result<V::Value, Stop> {
        let children = self.enter::<V>(Node::Struct(members(names)))?;
        match children.task {
            Task::Follow([], _) => visitor.visit_map(Fields(children, 0)).and(Err(Stop::Arrived)),
            Task::Follow(..) if !children.state.attempts.contains_key(&typeid::of::<V>()) => {
                let Children { state, id, task, next, count } = children;
                let outcome = visitor.visit_map(Fields(Children { state, id, task, next, count }, 0));
                // A visitor that was written by hand may take its fields only in order, as postcard gives them.
                if matches!(outcome, Err(Stop::Refused)) && !mem::replace(&mut state.is_worth_repeating, true) {
                    state.attempts.insert(typeid::of::<V>(), 0);
                }
                outcome
            }
            _ => visitor.visit_seq(children),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: &[&str], visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_enum(self.enter::<V>(Node::Enum(members(names)))?)
    }
}

/// The children of a node, of which those that are not on the path are samples.
struct Children<'a> {
    state: &'a mut State,
    id: NodeId,
    task: Task<'a>,
    next: usize,
    count: usize,
}

impl Children<'_> {
    /// The first samples of a collection are empty, which ends a recursion.
    fn emptied_at_first(self) -> Self {
        let is_empty = matches!(self.task, Task::Sample(attempt) if attempt < TEXTS.len());
        Self { count: if is_empty { 0 } else { self.count }, ..self }
    }

    fn on_path(&mut self, at: usize) -> Option<Probe<'_>> {
        let Task::Follow([first, rest @ ..], goal) = self.task else { return None };
        (*first == at).then_some(Probe { state: self.state, slot: Some((self.id, at)), task: Task::Follow(rest, goal) })
    }

    /// The probe for the fields of the variant that was chosen.
    fn variant(&mut self) -> Probe<'_> {
        match self.task {
            Task::Follow([_, rest @ ..], goal) => {
                Probe { state: self.state, slot: Some((self.id, self.next)), task: Task::Follow(rest, goal) }
            }
            task => Probe { state: self.state, slot: None, task },
        }
    }

    fn take<'de, S: DeserializeSeed<'de>>(&mut self, at: usize, seed: S) -> Result<S::Value, Stop> {
        let attempt = if let Task::Sample(attempt) = self.task { attempt } else { 0 };
        match self.on_path(at) {
            Some(probe) => seed.deserialize(probe),
            None => self.state.sample(seed, attempt),
        }
    }

    fn take_next<'de, S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        self.next += 1;
        (self.next <= self.count).then(|| self.take(self.next - 1, seed)).transpose()
    }
}

impl<'de> de::SeqAccess<'de> for Children<'_> {
    type Error = Stop;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        self.take_next(seed)
    }
}

impl<'de> de::MapAccess<'de> for Children<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        self.take_next(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        self.take_next(seed)?.ok_or(Stop::Refused)
    }

    /// Most maps ask for both at once, so their values can be reached with no sample of a key.
    fn next_entry_seed<K, V>(&mut self, key: K, value: V) -> Result<Option<(K::Value, V::Value)>, Stop>
    where
        K: DeserializeSeed<'de>,
        V: DeserializeSeed<'de>,
    {
        if let Some(probe) = self.on_path(1) {
            return value.deserialize(probe).and(Err(Stop::Refused));
        }
        self.next_key_seed(key)?.map(|key| Ok((key, self.next_value_seed(value)?))).transpose()
    }
}

/// A struct's fields by name, and the position of the last one named.
struct Fields<'a>(Children<'a>, usize);

impl<'de> de::MapAccess<'de> for Fields<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        let Children { state, id, task, next, .. } = &mut self.0;
        let wanted = match *task {
            Task::Follow([], Goal::Identify(name)) => return Err(state.identify(seed, name)),
            Task::Follow([], Goal::Supply(fields)) => fields,
            Task::Follow([first, ..], _) => std::slice::from_ref(first),
            _ => &[],
        };
        let Some(&at) = wanted.get(*next) else { return Ok(None) };
        (*next, self.1) = (*next + 1, at);
        seed.deserialize(StrDeserializer::new(&state.name_of((*id, at)))).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        self.0.take(self.1, seed)
    }
}

impl<'de> de::EnumAccess<'de> for Children<'_> {
    type Error = Stop;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Stop> {
        let at = match self.task {
            Task::Follow([], Goal::Identify(name)) => return Err(self.state.identify(seed, name)),
            Task::Follow([first, ..], _) => *first,
            Task::Sample(attempt) if self.count > 0 => attempt % self.count,
            _ => return Err(Stop::Refused),
        };
        Ok((seed.deserialize(U32Deserializer::new(at as u32))?, Self { next: at, ..self }))
    }
}

impl<'de> de::VariantAccess<'de> for Children<'_> {
    type Error = Stop;

    fn unit_variant(mut self) -> Result<(), Stop> {
        de::Deserialize::deserialize(self.variant())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(mut self, seed: S) -> Result<S::Value, Stop> {
        self.take(self.next, seed)
    }

    fn tuple_variant<V: Visitor<'de>>(mut self, length: usize, visitor: V) -> Result<V::Value, Stop> {
        self.variant().deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(mut self, names: &'static [&'static str], visitor: V) -> Result<V::Value, Stop> {
        self.variant().deserialize_struct("", names, visitor)
    }
}

impl de::Error for Stop {
    fn custom<T>(_: T) -> Self {
        Self::Refused
    }

    fn missing_field(name: &'static str) -> Self {
        Self::Missing(name)
    }
}

impl std::error::Error for Stop {}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the type is being traced")
    }
}
