//! Users' compaction filters, and the periodic compaction that brings data to them.

use std::sync::{Arc, Mutex};

use ebbdb::{Append, Decision, FamilyOptions, Result, Trigger};
use ebbdb_testkit::World;

use crate::support::*;

fn obey(_key: &[u8], value: &[u8]) -> Decision {
    match value {
        b"remove" => Decision::Remove,
        b"change" => Decision::Change(b"changed".to_vec()),
        _ => Decision::Keep,
    }
}

/// For each filter that was made: its family, its trigger, whether it was for everything, and the keys that it saw.
type Diary = Arc<Mutex<Vec<(String, Trigger, bool, Vec<Vec<u8>>)>>>;

fn recording(diary: &Diary, options: FamilyOptions) -> FamilyOptions {
    let diary = diary.clone();
    options.compaction_filter(move |context| {
        let (diary, mut made) = (diary.clone(), diary.lock().unwrap());
        made.push((context.family.to_owned(), context.trigger, context.is_full, Vec::new()));
        let at = made.len() - 1;
        move |key: &[u8], _: &[u8]| {
            diary.lock().unwrap()[at].3.push(key.to_vec());
            Decision::Keep
        }
    })
}

#[test]
fn a_filter_keeps_removes_and_changes_and_a_changed_value_keeps_its_time() -> Result<()> {
    let world = World::new(1);
    let (db, data) = create(stepped(&world), plain().ttl(HOUR).compaction_filter(|_| obey))?;
    ["keep", "remove", "change"].iter().try_for_each(|word| data.put(word, word))?;
    db.flush()?;
    assert_eq!(data.get("remove")?.unwrap(), "remove");
    world.clock.advance(HOUR / 2);
    data.compact()?;
    assert_eq!(data.multi_get(["keep", "remove", "change"])?, [Some("keep".into()), None, Some("changed".into())]);
    world.clock.advance(HOUR / 2);
    assert_holds(&data, &Contents::new());
    Ok(())
}

#[test]
fn no_older_version_shows_through_a_removal() -> Result<()> {
    let (db, data) = create(stepped(&World::new(2)), plain().compaction_filter(|_| obey))?;
    fill(&data, 0..5000)?;
    data.compact()?;
    for round in 0..20 {
        [round, 4999 - round].into_iter().try_for_each(|number| data.put(key(number), "remove"))?;
        db.flush()?;
        db.settle()?;
    }
    let found = data.multi_get((0..20).map(key))?;
    assert!(found.contains(&None) && found.iter().flatten().all(|value| value == "remove"));
    Ok(())
}

#[test]
fn a_filter_leaves_what_a_snapshot_sees() -> Result<()> {
    let (db, data) = create(stepped(&World::new(3)), plain().compaction_filter(|_| obey))?;
    data.put("early", "remove")?;
    let then = db.snapshot();
    data.put("late", "remove")?;
    data.compact()?;
    assert_eq!((then.read(&data).contains("early")?, data.contains("late")?), (true, false));
    drop(then);
    data.compact()?;
    assert_holds(&data, &Contents::new());
    Ok(())
}

#[test]
fn each_compaction_gets_one_filter_that_sees_the_live_values_in_order() -> Result<()> {
    let (world, diary) = (World::new(4), Diary::default());
    let (_db, data) = create(stepped(&world), recording(&diary, plain().merge_operator(Append)))?;
    fill(&data, scattered(500))?;
    data.delete(key(0))?;
    data.put_for(key(1), "", MINUTE)?;
    world.clock.advance(MINUTE);
    data.compact()?;
    data.compact_range(key(100)..key(101), |_| {})?;
    let diary = diary.lock().unwrap();
    assert_eq!(diary.len(), 2);
    assert!(diary[0] == ("data".to_owned(), Trigger::Manual, true, (2..500).map(key).collect()));
    assert!(!diary[1].2 && diary[1].3.contains(&key(100)) && diary[1].3.len() < 250);
    Ok(())
}

/// The count of times that filters have seen the least seen and the most seen of the first `count` keys.
fn visits(diary: &Diary, count: usize) -> (usize, usize) {
    let mut visits: std::collections::BTreeMap<_, _> = (0..count).map(|number| (key(number), 0)).collect();
    for (_, trigger, _, keys) in diary.lock().unwrap().drain(..) {
        keys.into_iter().for_each(|key| *visits.get_mut(&key).unwrap() += usize::from(trigger == Trigger::Periodic));
    }
    (*visits.values().min().unwrap(), *visits.values().max().unwrap())
}

#[test]
fn periodic_compaction_visits_everything_once_a_period_when_idle_and_across_restarts() -> Result<()> {
    for style in STYLES {
        let (world, diary) = (World::new(5), Diary::default());
        let open = || create(stepped(&world), recording(&diary, plain().style(style).compaction_period(DAY)));
        let (db, data) = open()?;
        fill(&data, scattered(2000))?;
        data.compact()?;
        idle(&world, &db, DAY - HOUR);
        assert_eq!(visits(&diary, 2000), (0, 0), "{style:?}");
        idle(&world, &db, 2 * HOUR);
        assert_eq!(visits(&diary, 2000), (1, 1), "{style:?}");
        db.close()?;
        // No run is as long as the period.
        for _ in 0..10 {
            idle(&world, &open()?.0, 3 * HOUR);
        }
        assert_eq!(visits(&diary, 2000), (1, 1), "{style:?}");
        assert_holds(&open()?.1, &entries(0..2000));
    }
    Ok(())
}

#[test]
fn by_default_tables_that_could_not_shrink_are_never_rewritten() -> Result<()> {
    let world = World::new(6);
    let (db, data) = create(stepped(&world), plain())?;
    fill(&data, scattered(2000))?;
    data.compact()?;
    db.settle()?;
    let operations = world.fs.op_count();
    idle(&world, &db, 365 * DAY);
    assert_eq!(world.fs.op_count(), operations);
    Ok(())
}
