//! Runs each Rust block of the manual as it is written, in an empty directory, with the values that it takes as given.
#![allow(clippy::disallowed_methods, reason = "the examples use real files")]
#![allow(unused_variables, reason = "an example may end where its reader would go on")]

use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{env, fs};

use ebbdb::checkpoint::{CheckpointStore, CheckpointerOptions, Restore};
use ebbdb::{Db, Durability, Family, FamilyOptions, IoLimit, Options, Resources, TableReads, TransactionOptions};
use ebbdb_state::{Backend, BackendBuilder, KeyGroups};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A block, named by its page and its number there.
macro_rules! example {
    ($name:literal) => {
        include!(concat!(env!("OUT_DIR"), "/", $name, ".rs"))
    };
}

/// The working directory is the whole process's, so the tests take turns.
fn in_empty_dir(test: impl FnOnce() -> Result) -> Result {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let dir = tempfile::tempdir()?;
    env::set_current_dir(&dir)?;
    test()
}

fn create(path: &str, family: &str) -> Result<(Db, Family)> {
    let db = Db::builder().open_or_create(path)?;
    let family = db.family(family, FamilyOptions::default())?;
    Ok((db, family))
}

fn keys(path: &str, family: &str) -> Result<Vec<String>> {
    let family = Db::builder().open_read_only(path)?.existing_family(family)?;
    family.iter().map(|entry| Ok(String::from_utf8(entry?.0.to_vec())?)).collect()
}

#[test]
fn no_example_is_left_out() {
    for name in include_str!(concat!(env!("OUT_DIR"), "/examples.txt")).lines() {
        assert!(include_str!("examples.rs").contains(&format!("example!(\"{name}\")")), "no test runs {name}");
    }
}

#[test]
fn readme() -> Result {
    in_empty_dir(|| {
        example!("README-1")()?;
        assert_eq!(keys("data", "users")?, ["u/17", "u/18"]);
        Ok(())
    })
}

#[test]
fn checkpoints() -> Result {
    in_empty_dir(|| {
        let (db, carts) = create("job", "carts")?;
        carts.put("17", "3 items")?;
        example!("checkpoints-1");
        assert_eq!(keys("data", "carts")?, ["17"]);

        let shard = |name: &str, keys: [&str; 2]| -> Result<_> {
            let ((db, carts), store) = (create(name, "carts")?, CheckpointStore::open(format!("{name}-store"))?);
            keys.into_iter().try_for_each(|key| carts.put(key, ""))?;
            db.checkpointer(&store, CheckpointerOptions::default())?.begin("")?.wait()?;
            Ok(store)
        };
        let (left, right) = (shard("left", ["a", "h"])?, shard("right", ["p", "z"])?);
        let middle = CheckpointStore::open("middle-store")?;
        example!("checkpoints-2");
        assert_eq!(keys("middle", "carts")?, ["h", "p"]);
        Ok(())
    })
}

#[test]
fn expiry_and_durability() -> Result {
    in_empty_dir(|| {
        let db = Db::builder().open_or_create("data")?;
        example!("expiry-1");
        db.close()?;
        example!("durability-1");
        assert_eq!(keys("data", "seen")?, ["event-4711", "one-time-code"]);
        Ok(())
    })
}

#[test]
fn migration() -> Result {
    use ebbdb_rocksdb::{DB, IteratorMode, Options, SstFileWriter};
    in_empty_dir(|| {
        let options = Options::default();
        fs::create_dir("out")?;
        for number in ["1", "2"] {
            let mut file = SstFileWriter::create(&options);
            file.open(format!("out/001-00000{number}.sst"))?;
            file.put(number, "")?;
            file.finish()?;
        }
        let mut db = DB::open_default("rocks")?;
        db.create_cf("users", &options)?;
        let users = db.cf_handle("users").unwrap();
        example!("migration-1");
        assert_eq!(db.iterator_cf(&users, IteratorMode::Start).count(), 2);
        Ok(())
    })
}

#[test]
fn monitoring_and_operations() -> Result {
    in_empty_dir(|| {
        example!("monitoring-2");
        example!("operations-1");
        let (db, other_db) = (Db::builder().open("data")?, Db::builder().open("task-0")?);
        example!("monitoring-1");
        Ok(())
    })
}

#[test]
fn options() -> Result {
    in_empty_dir(|| {
        let (_, toml) = include_str!("../docs/options.md").split_once("```toml").unwrap();
        fs::write("ebb.toml", toml.split_once("```").unwrap().0)?;
        example!("options-1");
        let sessions = Db::builder().open("data")?.existing_family("sessions")?;
        assert_eq!(sessions.stats()?.ttl, Some(Duration::from_mins(90)));
        Ok(())
    })
}

#[test]
fn state() -> Result {
    in_empty_dir(|| {
        example!("state-1")()?;
        for task in 0..2 {
            let builder = BackendBuilder::new().key_groups(KeyGroups::of_task(task, 2, 128)?);
            let mut backend: Backend<str> = builder.open(format!("of-2/{task}"))?;
            example!("state-2")(&mut backend)?;
            example!("state-3")(&mut backend)?;
            backend.checkpoint([("clicks", 4711)])?;
            backend.close()?;
        }
        assert_eq!(example!("state-4")(1)?.restored_offsets()["clicks"], 4711);
        Ok(())
    })
}

#[test]
fn transactions() -> Result {
    in_empty_dir(|| {
        let ((db, seats), (replica, _)) = (create("data", "seats")?, create("replica", "seats")?);
        example!("transactions-1");

        for seat in ["12B", "12C"] {
            let mut booking = db.transaction(TransactionOptions::pessimistic());
            booking.put(&seats, seat, "Omar")?;
            booking.prepare(seat, Durability::Synced)?;
        }
        let coordinator_committed = |name: &[u8]| name == b"12C";
        example!("transactions-2");
        assert_eq!(keys("data", "seats")?, ["12A", "12C"]);

        let mut copied = 0;
        example!("transactions-3");
        assert_eq!(keys("replica", "seats")?, ["12A", "12C"]);
        assert!(copied > 0);
        Ok(())
    })
}
