//! Types that change between runs.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, Utc};
use ebbdb_state::{Backend, ListState, MapState, Result, Timers, ValueState};
use ebbdb_testkit::World;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::support::{assert_refused, open, options, save, store, task, ttl};

/// Defines types that can be stored and compared.
macro_rules! stored {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        $item
    )*};
}

pub trait Stored: Clone + Debug + PartialEq + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Debug + PartialEq + Serialize + DeserializeOwned + 'static> Stored for T {}

/// Runs a job that sets the value of `key`.
pub fn write<T: Stored>(world: &World, key: &str, value: T) {
    let mut backend = open(world);
    backend.value("state").unwrap().set(&mut backend.key(key).unwrap(), &value).unwrap();
    save(&mut backend);
}

/// Runs a job that reads the value of `key`. Only its declaration may fail.
pub fn read<T: Stored>(world: &World, key: &str) -> Result<T> {
    let mut backend = open(world);
    let state: ValueState<T> = backend.value("state")?;
    Ok(state.get(&mut backend.key(key).unwrap()).unwrap().unwrap())
}

fn reread<New: Stored>(old: impl Stored) -> Result<New> {
    let world = World::new(0);
    write(&world, "a", old);
    read(&world, "a")
}

stored! {
    pub enum Status { Open, Paid(u32), Cancelled { by: String } }
    pub enum LongerStatus { Draft, Open, Cancelled { #[serde(default)] fee: u8, by: String }, Paid(u32) }
    pub struct Order { pub cents: u64, pub items: u64, pub status: Status }
    pub struct Reordered { pub status: LongerStatus, pub items: u64, pub cents: u64 }
    pub struct Noted { pub note: Option<String>, pub cents: u64, #[serde(default = "seven")] pub tip: u8 }
}

fn seven() -> u8 {
    7
}

pub fn order(cents: u64) -> Order {
    Order { cents, items: 2, status: Status::Paid(5) }
}

pub fn reordered(cents: u64) -> Reordered {
    Reordered { cents, items: 2, status: LongerStatus::Paid(5) }
}

#[test]
fn fields_are_added_removed_and_reordered_and_variants_added_at_any_depth() {
    assert_eq!(reread::<Reordered>(order(1999)).unwrap(), reordered(1999));
    assert_eq!(reread::<Noted>(order(1999)).unwrap(), Noted { note: None, cents: 1999, tip: 7 });

    type Nest<T> = (u8, BTreeMap<String, Vec<Option<Box<T>>>>);
    fn nest<T>(value: T) -> Nest<T> {
        (1, [("k".to_owned(), vec![None, Some(Box::new(value))])].into())
    }
    let new = reread::<Nest<LongerStatus>>(nest(Status::Cancelled { by: "ines".into() }));
    assert_eq!(new.unwrap(), nest(LongerStatus::Cancelled { fee: 0, by: "ines".into() }));
}

#[test]
fn any_other_change_is_refused_by_the_name_of_its_field() {
    stored! {
        struct Signed { cents: i64 }
        struct Taxed { cents: u64, #[serde(default)] tip: u8, tax: u8 }
        enum Retyped { Open, Paid(i32), Cancelled { by: String } }
        struct Nested { status: Retyped }
    }
    assert_refused(reread::<i64>(1999u64), r#"values of "state" has changed: it was u64, and is now i64"#);
    assert_refused(reread::<Signed>(order(1)), "`cents` was u64, and is now i64");
    assert_refused(reread::<Taxed>(order(1)), "the field `tax` is new, and has no default");
    assert_refused(reread::<Vec<Nested>>(vec![order(1)]), "`[].status.Paid` was u32, and is now i32");
    assert_refused(reread::<Status>(LongerStatus::Open), "the variant `Draft` is gone");
    assert_refused(reread::<(u8, u8, u8)>((1u8, 2u8)), "was a tuple of 2, and is now a tuple of 3");
    assert_refused(reread::<Option<u8>>(1u8), "was u8, and is now an option");
}

#[test]
fn an_alias_renames_a_field_or_a_variant() {
    stored! {
        enum Renamed { #[serde(alias = "Open")] Begun, #[serde(alias = "Paid")] Settled(u32), Cancelled { by: String } }
        struct InPlace { #[serde(alias = "cents")] price: u64, items: u64, status: Renamed }
        struct Moved { status: Renamed, #[serde(alias = "cents", alias = "amount")] price: u64 }
    }
    assert_eq!(reread::<InPlace>(order(3)).unwrap(), InPlace { price: 3, items: 2, status: Renamed::Settled(5) });
    assert_eq!(reread::<Moved>(order(3)).unwrap(), Moved { price: 3, status: Renamed::Settled(5) });
}

#[test]
fn a_recursive_type_changes_at_every_level() {
    stored! {
        enum Sum { Add(Box<Sum>, Box<Sum>), Number(u8) }
        enum Term { Negate(Box<Term>), Add(Box<Term>, Box<Term>), Number(u8) }
        enum Wide { Add(Box<Wide>, Box<Wide>), Number(u16) }
    }
    let sum = Sum::Add(Sum::Add(Sum::Number(1).into(), Sum::Number(2).into()).into(), Sum::Number(3).into());
    let term = Term::Add(Term::Add(Term::Number(1).into(), Term::Number(2).into()).into(), Term::Number(3).into());
    assert_eq!(reread::<Term>(sum.clone()).unwrap(), term);
    assert_refused(reread::<Wide>(sum), "`Number` was u8, and is now u16");
}

/// Takes none of the samples that tracing offers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
struct Sku(String);

impl TryFrom<String> for Sku {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.starts_with("sku-") { Ok(Self(text)) } else { Err("not a SKU") }
    }
}

#[test]
fn types_that_check_their_input_hide_no_change() {
    type Checked<T> = (Uuid, NonZeroU32, IpAddr, Duration, T);
    stored! {
        struct Old { sku: Sku, all: Checked<u64>, by_sku: BTreeMap<Sku, u8> }
        struct New { by_sku: BTreeMap<Sku, u8>, all: Checked<u64>, #[serde(default)] count: u8, sku: Sku }
        struct Signed { sku: Sku, all: Checked<i64> }
        struct WiderMap { by_sku: BTreeMap<Sku, u16> }
        struct Counted { sku: Sku, count: u8 }
    }
    let (sku, by_sku) = (Sku("sku-1".into()), BTreeMap::from([(Sku("sku-2".into()), 4)]));
    let all = (Uuid::from_u128(9), NonZeroU32::MAX, IpAddr::from([192, 0, 2, 1]), Duration::from_millis(1500), 1999);
    let old = Old { sku: sku.clone(), all, by_sku: by_sku.clone() };
    assert_eq!(reread::<New>(old.clone()).unwrap(), New { by_sku, all, count: 0, sku: sku.clone() });
    assert_refused(reread::<Signed>(old.clone()), "`all.4` was u64, and is now i64");
    assert_refused(reread::<WiderMap>(old.clone()), "`by_sku[value]` was u8");
    assert_refused(reread::<Counted>(old), "`count`");

    type Dated<T> = (DateTime<Utc>, NaiveDate, T);
    let dated: Dated<_> = (DateTime::UNIX_EPOCH, NaiveDate::MAX, order(1));
    assert_eq!(reread::<Dated<Reordered>>(dated.clone()).unwrap(), (dated.0, dated.1, reordered(1)));

    assert_eq!(reread::<(Sku, u64)>((sku.clone(), 1u64)).unwrap().1, 1);
    assert_refused(reread::<(Sku, i64)>((sku, 1u64)), "(Sku, u64), and is now a part of (Sku, i64)");
}

#[test]
fn mutually_recursive_types_change_inside_tuples_and_maps() {
    stored! {
        struct Folder { first: (Box<Entry>, u8), named: BTreeMap<String, Entry> }
        enum Entry { Folder(Folder), Order(Order) }
        struct NewFolder { named: BTreeMap<String, NewEntry>, first: (Box<NewEntry>, u8) }
        enum NewEntry { Link(String), Order(Reordered), Folder(NewFolder) }
    }
    let inner = Folder { first: (Entry::Order(order(1)).into(), 2), named: BTreeMap::new() };
    let old = Folder { first: (Entry::Folder(inner).into(), 3), named: [("a".into(), Entry::Order(order(4)))].into() };
    let inner = NewFolder { first: (NewEntry::Order(reordered(1)).into(), 2), named: BTreeMap::new() };
    let named = [("a".into(), NewEntry::Order(reordered(4)))].into();
    assert_eq!(reread::<NewFolder>(old).unwrap(), NewFolder { first: (NewEntry::Folder(inner).into(), 3), named });
}

#[test]
fn values_of_successive_shapes_are_read_side_by_side_and_after_a_rollback() {
    stored! {
        struct Plain { cents: u64 }
        struct Tipped { #[serde(default)] tip: u8, cents: u64 }
    }
    let world = World::new(0);
    write(&world, "first", Plain { cents: 1 });
    write(&world, "second", Tipped { tip: 3, cents: 2 });
    write(&world, "third", Noted { note: Some("rush".into()), cents: 3, tip: 4 });
    write(&world, "fourth", Plain { cents: 4 });
    for (key, cents, tip) in [("first", 1, 0), ("second", 2, 3), ("third", 3, 4), ("fourth", 4, 0)] {
        assert_eq!(read::<Plain>(&world, key).unwrap(), Plain { cents });
        assert_eq!(read::<Tipped>(&world, key).unwrap(), Tipped { tip, cents });
    }
}

#[test]
fn list_elements_keep_their_own_shapes_and_times_and_maps_and_accumulators_follow() {
    fn run<T: Stored>(world: &World, value: T) -> (Vec<T>, Vec<(u64, T)>, Option<T>) {
        let mut backend = open(world);
        let list: ListState<T> = backend.list(ebbdb_state::Declaration::new("list").ttl(ttl(25))).unwrap();
        let map: MapState<u64, T> = backend.map("map").unwrap();
        let first = backend.reducing("first", |first: T, _| first).unwrap();
        let scope = &mut backend.key("a").unwrap();
        list.push(scope, &value).unwrap();
        let entries = map.iter(scope).unwrap().count() as u64;
        map.insert(scope, &entries, &value).unwrap();
        first.add(scope, value).unwrap();
        let entries = map.iter(scope).unwrap().map(Result::unwrap).collect();
        let all = (list.get(scope).unwrap(), entries, first.get(scope).unwrap());
        save(&mut backend);
        world.clock.advance(Duration::from_millis(20));
        all
    }
    let world = World::new(0);
    run(&world, order(1));
    let [one, two] = [1, 2].map(reordered);
    assert_eq!(run(&world, two.clone()), (vec![one.clone(), two.clone()], vec![(0, one.clone()), (1, two)], Some(one)));
    assert_eq!(run(&world, reordered(3)).0, [2, 3].map(reordered));
}

#[test]
fn tasks_that_began_with_different_shapes_are_rescaled_into_one() {
    fn fill<T: Stored>(world: &World, at: u16, key: &str, value: T) {
        let mut backend: Backend<str> = options(world).key_groups(task(at, 2)).open(format!("/{at}")).unwrap();
        backend.value("state").unwrap().set(&mut backend.key(key).unwrap(), &value).unwrap();
        save(&mut backend);
    }
    let world = World::new(0);
    fill(&world, 0, "ines", order(1));
    fill(&world, 1, "omar", reordered(2));
    save(&mut options(&world).rescale_from(&["/0", "/1"].map(|dir| store(&world, dir))).open("/job").unwrap());
    write(&world, "new", reordered(3));
    assert_eq!(["ines", "omar", "new"].map(|key| read::<Reordered>(&world, key).unwrap()), [1, 2, 3].map(reordered));
}

/// Runs a job that counts under `key`, `namespace` and `entry`, and returns the count and the timers of earlier runs.
fn count<K: Stored, N: Stored, E: Stored>(world: &World, key: K, namespace: N, entry: E) -> Result<(u8, Vec<(K, N)>)> {
    let mut backend: Backend<K> = options(world).open("/job")?;
    let (map, timers): (MapState<E, u8, N>, Timers<N>) = (backend.map("map")?, backend.event_timers("timers")?);
    let scope = &mut backend.key_in(&key, &namespace)?;
    let count = map.get(scope, &entry).unwrap().unwrap_or(0) + 1;
    map.insert(scope, &entry, &count).unwrap();
    assert!(map.iter(scope).unwrap().any(|found| found.unwrap() == (entry.clone(), count)));

    let now = backend.watermark().max(0) + 1;
    timers.register(&mut backend.key_in(&key, &namespace)?, now + 1).unwrap();
    backend.advance_watermark(now).unwrap();
    let fired = std::iter::from_fn(|| timers.next_due(&mut backend).transpose());
    let fired = fired.map(|timer| timer.map(|timer| (timer.key, timer.namespace))).collect::<Result<_>>()?;
    backend.checkpoint::<String>([]).unwrap();
    backend.close().map(|()| (count, fired))
}

stored! {
    pub enum Region { East, West }
    pub enum MoreRegions { North, West, East }
    struct Shop { id: u32, floor: u32, region: Region }
    struct MovedShop { region: MoreRegions, floor: u32, id: u32 }
}

const SHOP: Shop = Shop { id: 17, floor: 2, region: Region::East };

#[test]
fn keys_namespaces_and_map_keys_are_found_after_their_fields_and_variants_move() {
    let (world, moved) = (World::new(0), |region| MovedShop { region, floor: 2, id: 17 });
    let run = |shop: MovedShop| count(&world, shop.clone(), shop.clone(), shop).unwrap();
    let [east, north] = [MoreRegions::East, MoreRegions::North].map(moved);
    count(&world, SHOP, SHOP, SHOP).unwrap();
    assert_eq!(run(east.clone()), (2, vec![(east.clone(), east.clone())]));
    assert_eq!(run(north.clone()), (1, vec![(east.clone(), east.clone())]));
    assert_eq!(run(east), (3, vec![(north.clone(), north)]));
}

#[test]
fn a_change_that_would_lose_keys_namespaces_or_map_keys_is_refused() {
    stored! {
        struct Fewer { id: u32, region: Region }
        struct More { id: u32, floor: u32, region: Region, #[serde(default)] aisle: u8 }
    }
    let (fewer, more) =
        (Fewer { id: 17, region: Region::East }, More { id: 17, floor: 2, region: Region::East, aisle: 0 });
    let world = World::new(0);
    count(&world, SHOP, SHOP, SHOP).unwrap();
    assert_refused(count(&world, more.clone(), SHOP, SHOP), "the keys has changed: the field `aisle` is new");
    assert_refused(count(&world, SHOP, more, SHOP), r#"namespaces of "map" has changed: the field `aisle` is new"#);
    assert_refused(count(&world, SHOP, SHOP, fewer), r#"map keys of "map" has changed: the field `floor` is gone"#);
    assert_eq!(count(&world, SHOP, SHOP, SHOP).unwrap().0, 2);

    let world = World::new(0);
    count(&world, 17u64, (1u64, "a".to_owned()), ()).unwrap();
    assert_refused(options(&world).open::<i64>("/job"), "it was u64, and is now i64");
    let mut backend: Backend<u64> = options(&world).open("/job").unwrap();
    assert_refused(backend.event_timers::<(i64, String)>("timers"), "`0` was u64, and is now i64");
    assert_refused(backend.event_timers::<()>("timers"), "was a tuple of 2, and is now unit");
    backend.event_timers::<(u64, &str)>("timers").unwrap();
}
