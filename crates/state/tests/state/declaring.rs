//! Names, kinds and codecs.

use ebbdb_state::{
    Backend, Codec, Compact, Declaration, Kind, ListState, MapState, ReducingState, Result, Timers, ValueState,
    Verbatim,
};
use ebbdb_testkit::World;

use crate::support::{assert_refused, open, options, save, ttl};

struct Decimal;

impl Codec<u64> for Decimal {
    fn name(&self) -> &str {
        "decimal"
    }

    fn encode(&self, value: &u64, out: &mut Vec<u8>) -> Result<(), String> {
        if *value == 13 { Err("unlucky".to_owned()) } else { Verbatim.encode(value.to_string().as_str(), out) }
    }

    fn decode(&self, bytes: &[u8]) -> Result<u64, String> {
        String::from_utf8_lossy(bytes).parse().map_err(|_| "not a number".to_owned())
    }
}

#[test]
fn a_restored_state_keeps_its_kind_and_codec() {
    let world = World::new(0);
    let mut backend = open(&world);
    let count: ValueState<u64> = backend.value(Declaration::with_codec("count", Decimal)).unwrap();
    count.set(&mut backend.key("a").unwrap(), &42).unwrap();
    let _: MapState<str, u64> = backend.map_with("map", Verbatim).unwrap();
    let _: Timers = backend.event_timers("timers").unwrap();
    save(&mut backend);
    drop(backend);

    let mut backend = open(&world);
    let decimal = || Declaration::with_codec("count", Decimal);
    assert_refused(backend.list::<u64, ()>(decimal()), r#""count" is value state, and cannot be opened as list state"#);
    assert_refused::<ReducingState<u64>>(backend.reducing(decimal(), u64::max), "as reducing state");
    assert_refused(backend.value::<u64, ()>("count"), r#"by the codec "decimal", not "postcard""#);
    assert_refused(backend.map::<str, u64, ()>("map"), r#""utf-8 => postcard", not "postcard => postcard""#);
    assert_refused(backend.processing_timers::<()>("timers"), "is event-time timers");
    let count: ValueState<u64> = backend.value(decimal()).unwrap();
    assert_eq!(count.get(&mut backend.key("a").unwrap()).unwrap(), Some(42));
}

#[test]
fn a_name_has_one_meaning_within_a_run() {
    let mut backend = open(&World::new(0));
    let layout = |name| Declaration::<u64>::with_codec("cart", Compact::named(name));
    let [first, second]: [ValueState<u64>; 2] = [(); 2].map(|()| backend.value(layout("v1")).unwrap());
    first.set(&mut backend.key("a").unwrap(), &1).unwrap();
    assert_eq!(second.get(&mut backend.key("a").unwrap()).unwrap(), Some(1));
    assert_refused(backend.value::<u64, ()>(layout("v2")), r#""postcard:v1", not "postcard:v2""#);
    assert_refused(backend.value::<u64, ()>(layout("v1").ttl(ttl(5))), "with another TTL");
}

#[test]
fn a_refused_declaration_leaves_the_name_free() {
    let mut backend = open(&World::new(0));
    assert_refused(backend.value::<u64, ()>(Declaration::new("name").ttl(ttl(0))), "at least a millisecond");
    assert_refused(backend.declare("name", Kind::EventTimers, "", Some(ttl(5))), "cannot have a TTL");
    backend.list::<u64, ()>("name").unwrap();
}

#[test]
fn a_codec_that_fails_is_named_with_the_state_and_writes_nothing() {
    let mut backend = open(&World::new(0));
    let list: ListState<u64> = backend.list(Declaration::with_codec("list", Decimal)).unwrap();
    let single: ValueState<u8> = backend.value("single").unwrap();
    let as_bytes = backend.declare("single", Kind::Value, "postcard", None).unwrap();
    let group = backend.group_of("a").unwrap();
    backend.scope(group, b"\x01a", b"").unwrap().set_value(as_bytes, &[1, 2]).unwrap();
    let scope = &mut backend.key("a").unwrap();
    assert_refused(list.extend(scope, &[12, 13]), r#""decimal" cannot encode a u64 of the state "list": unlucky"#);
    assert_eq!(list.get(scope).unwrap(), [0; 0]);
    assert_refused(single.get(scope), "1 of its 2 bytes are left over");
}

#[test]
fn empty_and_long_elements_and_keys_are_kept() {
    let mut backend = open(&World::new(0));
    let list: ListState<str> = backend.list(Declaration::with_codec("list", Verbatim)).unwrap();
    let texts = [0, 127, 128, 0, 20_000].map(|length| "x".repeat(length));
    for key in &texts[..3] {
        let scope = &mut backend.key(key).unwrap();
        texts.iter().for_each(|text| list.push(scope, text).unwrap());
        assert_eq!(list.get(scope).unwrap(), texts);
    }
    assert_refused(backend.key(&"x".repeat(8 << 20)), "must take under 8 MiB");
}

#[test]
fn a_handle_serves_only_its_own_backend_and_kind() {
    let world = World::new(0);
    let (mut first, mut second): (_, Backend<str>) = (open(&world), options(&world).open("/other").unwrap());
    let [of_first, _]: [ValueState<u64>; 2] = [first.value("a").unwrap(), second.value("b").unwrap()];
    assert_refused(of_first.set(&mut second.key("a").unwrap(), &1), "declared by another backend");

    let list = first.declare("list", Kind::List, "bytes", None).unwrap();
    assert_refused(first.scope(0, b"a", b"").unwrap().set_value(list, b""), r#""list" is list state"#);
    assert_refused(first.next_due_timer(list), "the call is for another kind");
}

#[test]
fn a_state_that_is_not_declared_is_kept_until_it_is_removed() {
    let world = World::new(0);
    let mut backend = open(&world);
    let old: ValueState<u64> = backend.value("old").unwrap();
    old.set(&mut backend.key("a").unwrap(), &1).unwrap();
    assert_refused(backend.remove_state("old"), "has been declared in this run");
    for _ in 0..2 {
        save(&mut backend);
        drop(backend);
        backend = open(&world);
        assert_eq!(backend.sizes().unwrap()[0].rows, 1);
    }

    backend.remove_state("old").unwrap();
    assert_eq!(backend.sizes().unwrap(), []);
    let new: ListState<u64> = backend.list("old").unwrap();
    assert_eq!(new.get(&mut backend.key("a").unwrap()).unwrap(), [0; 0]);
}
