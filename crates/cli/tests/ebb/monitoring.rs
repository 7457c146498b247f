//! `stats --json`, `doctor` and `--options`.

use std::fs;
use std::time::Duration;

use ebbdb::checkpoint::CheckpointStore;
use ebbdb::{Db, FamilyOptions};
use serde_json::Value;

use crate::{Sandbox, assert_has, numbered_lines};

#[test]
fn stats_come_as_json_and_as_prometheus_text() {
    let ebb = Sandbox::new();
    ebb.feed("load db - --family seen --ttl 1d", numbered_lines(0..100)).expect(0, "created");
    ebb.ok("put db key value");
    let json = |arguments| serde_json::from_str::<Value>(&ebb.ok(arguments)).unwrap();
    let (all, one) = (json("stats db --json"), json("stats db --json --family default"));
    assert_eq!((&all["total"]["keys"], &all["families"][0]["ttl_seconds"]), (&101.into(), &86_400.into()));
    assert_eq!(one["families"], Value::from_iter([all["families"][1].clone()]));
    assert_has(&ebb.ok("stats db --prometheus"), "db\",family=\"seen\"} 100\n");
    ebb.run("stats db --json --family other").expect(2, "there is no family");
}

#[test]
fn the_doctor_examines_a_live_writer_and_its_store() {
    let ebb = Sandbox::new();
    let db = ebb.open(Db::builder().event_time());
    let seen = db.family("seen", FamilyOptions::default().ttl(Duration::from_hours(1))).unwrap();
    let (mut rng, mut value) = (ebbdb_testkit::Rng::new(1), vec![0; 2 << 20]);
    rng.fill(&mut value);
    seen.put("key", value).unwrap();
    db.flush().unwrap();
    assert_eq!((ebb.ok("doctor db"), ebb.ok("doctor db --json")), ("no findings\n".into(), "".into()));
    ebb.run("doctor db --checkpoints store").expect(2, "store");
    let checkpointer = db.checkpointer(&CheckpointStore::open(ebb.path("store")).unwrap(), Default::default()).unwrap();
    assert_has(&ebb.run("doctor db --checkpoints store").expect(5, "1 finding"), "warning: StaleCheckpoint\n");
    checkpointer.begin([]).unwrap().wait().unwrap();
    ebb.ok("doctor db --checkpoints store");

    let _snapshot = db.snapshot();
    db.advance_time(db.now().plus(Duration::from_hours(1))).unwrap();
    let report = ebb.run("doctor db").expect(5, "1 finding");
    assert_has(&report, "warning: ExpiredBytes in the family \"seen\"\n  evidence: 2.0 MiB of its 2.0 MiB (100%)");
    let json: Value = serde_json::from_str(&ebb.run("doctor db --json").expect(5, "")).unwrap();
    assert_eq!((&json["trouble"], &json["family"]), (&"ExpiredBytes".into(), &"seen".into()));
    ebb.run("doctor elsewhere").expect(2, "there is no database here");
}

#[test]
fn a_file_of_options_creates_and_changes_families_but_destroys_no_data() {
    let ebb = Sandbox::new();
    let with = |options: &str| fs::write(ebb.path("ebb.toml"), format!("[families.default]\n{options}")).unwrap();
    with("tll = '2d'");
    ebb.run("put db key value --options ebb.toml")
        .expect(2, "ebb.toml: line 2: `tll`: unknown key; the nearest is `ttl`");
    ebb.run("put db key value --options absent.toml").expect(2, "absent.toml: cannot open");
    if cfg!(target_os = "linux") {
        ebb.feed("put db key value --options /dev/stdin", "memory = '1GB'").expect(2, "a regular file");
    }
    assert!(!ebb.path("db").exists());

    let commands = ["put db key value", "delete db other", "load db -", "compact db", "reclaim db"];
    for (command, days) in commands.into_iter().zip(2..) {
        with(&format!("ttl = '{days} days'"));
        ebb.ok(&format!("{command} --options ebb.toml"));
        assert_has(&ebb.ok("stats db"), &format!("ttl                  {days}d\n"));
        let files = ebb.files();
        for destructive in ["ttl = '1d'", "style = 'fifo'\nmax_size = '1GB'"] {
            with(destructive);
            ebb.run(&format!("{command} --options ebb.toml")).expect(2, "nothing was changed");
        }
        assert_eq!(ebb.files(), files);
    }
    with("ttl = '1d'");
    ebb.run("put new key value --ttl 1h --options ebb.toml").expect(2, "a TTL of 1d; leave out --ttl");
}
