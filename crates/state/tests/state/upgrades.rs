//! Changes of type that need the job's help, and the listing of keys by which it finishes them.

use ebbdb_state::{Backend, Declaration, Kind, ListState, MapState, Result, ValueState, Verbatim};
use ebbdb_testkit::World;

use crate::shapes::{Order, Reordered, order, read, reordered, write};
use crate::support::{assert_refused, open, save};

#[test]
fn an_upgrade_reads_the_shapes_that_its_type_does_until_all_values_are_rewritten() {
    let world = World::new(0);
    write(&world, "first", order(1));
    write(&world, "second", reordered(2));

    let mut backend = open(&world);
    let too_old = Declaration::new("state").upgrade(|old: Order| old.cents as i64);
    assert_refused(backend.value::<i64, ()>(too_old), "it was a struct, and is now i64");
    let debts = Declaration::new("state").upgrade(|old: Reordered| -(old.cents as i64));
    let debts: ValueState<i64> = backend.value(debts).unwrap();
    debts.set(&mut backend.key("third").unwrap(), &-3).unwrap();
    assert_eq!(backend.forget_unused_shapes("state").unwrap(), 2);
    for key in debts.keys(&mut backend).unwrap() {
        let scope = &mut backend.key(&key.unwrap().0).unwrap();
        let debt = debts.get(scope).unwrap().unwrap();
        debts.set(scope, &debt).unwrap();
    }
    assert_eq!(backend.forget_unused_shapes("state").unwrap(), 0);
    save(&mut backend);
    drop(backend);

    write(&world, "fourth", -4i64);
    assert_eq!(["first", "second", "third", "fourth"].map(|key| read::<i64>(&world, key).unwrap()), [-1, -2, -3, -4]);
    assert_refused(open(&world).declare("state", Kind::Value, "postcard", None), "only `Compact` reads");
}

#[test]
fn a_type_that_was_declared_and_never_written_can_be_taken_back() {
    let world = World::new(0);
    write(&world, "a", order(1));
    let mut backend = open(&world);
    backend.value::<Reordered, ()>("state").unwrap();
    assert_refused(backend.value::<(u8, u8), ()>("state"), "has changed");
    save(&mut backend);
    drop(backend);

    let mut backend = open(&world);
    assert_refused(backend.value::<Order, ()>("state"), "the variant `status.Draft` is gone");
    assert_eq!(backend.forget_unused_shapes("state").unwrap(), 1);
    let state: ValueState<Order> = backend.value("state").unwrap();
    assert_eq!(state.get(&mut backend.key("a").unwrap()).unwrap(), Some(order(1)));
    assert_refused(backend.value::<Reordered, ()>("state"), "declared already, with another type");
    assert_refused(backend.forget_unused_shapes("other"), r#"no state named "other""#);
    let text = Declaration::<str>::with_codec("text", Verbatim).upgrade(|old: u8| old.to_string());
    assert_refused(backend.value::<str, ()>(text), "only the codec `Compact`");
}

#[test]
fn each_key_and_namespace_with_state_is_listed_once() -> Result<()> {
    let mut backend: Backend<str> = open(&World::new(0));
    let (list, map): (ListState<u8, i64>, MapState<u8, u8, i64>) = (backend.list("list")?, backend.map("map")?);
    let places = [("", 0), ("ines", -1), ("ines", 300), ("omar", 0)].map(|(key, window)| (key.to_owned(), window));
    for (key, window) in places.iter().chain([&("cleared".to_owned(), 0)]) {
        let scope = &mut backend.key_in(key, window)?;
        [0, 1, 255].iter().try_for_each(|entry| list.push(scope, entry).and(map.insert(scope, entry, entry)))?;
    }
    let cleared = &mut backend.key_in("cleared", &0)?;
    list.clear(cleared).and(map.clear(cleared))?;
    for keys in [list.keys(&mut backend)?, map.keys(&mut backend)?] {
        let mut keys = keys.collect::<Result<Vec<_>>>()?;
        keys.sort();
        assert_eq!(keys, places);
    }
    Ok(())
}
