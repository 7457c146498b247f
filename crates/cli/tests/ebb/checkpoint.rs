//! `checkpoint`.

use std::fs;
use std::path::PathBuf;

use ebbdb::checkpoint::{CheckpointManifest, CheckpointStore, Checkpointer, CheckpointerOptions};
use ebbdb::{Db, ErrorKind};
use serde_json::Value;

use crate::{Sandbox, assert_has, numbered_lines};

impl Sandbox {
    /// With 5,000 entries in "db", and one checkpoint of them in "store".
    fn checkpointed() -> Self {
        let ebb = Self::new();
        ebb.feed("load db -", numbered_lines(0..5000)).ok();
        ebb.ok("checkpoint create db store");
        ebb
    }

    fn show(&self, store: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("checkpoint show {store} --json"))).unwrap()
    }

    fn figure(&self, store: &str, name: &str) -> u64 {
        self.show(store)[name].as_u64().unwrap()
    }

    fn ids(&self) -> Vec<u64> {
        let id = |line| serde_json::from_str::<Value>(line).unwrap()["id"].as_u64().unwrap();
        self.ok("checkpoint list store --json").lines().map(id).collect()
    }

    fn objects(&self, extension: &str) -> Vec<PathBuf> {
        let paths = fs::read_dir(self.path("store/objects")).unwrap().map(|entry| entry.unwrap().path());
        let mut paths: Vec<_> = paths.filter(|path| path.extension() == Some(extension.as_ref())).collect();
        paths.sort();
        paths
    }

    /// A live job with a database of its own, which writes to "store".
    fn job(&self, options: CheckpointerOptions) -> Checkpointer {
        let db = Db::builder().open_or_create(self.path("job")).unwrap();
        db.checkpointer(&CheckpointStore::open(self.path("store")).unwrap(), options).unwrap()
    }
}

fn flip_a_bit(path: &PathBuf) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[test]
fn successive_runs_upload_what_changed_and_each_restores_exactly() {
    let ebb = Sandbox::new();
    ebb.feed("load db -", numbered_lines(0..100_000)).ok();
    ebb.ok("checkpoint create db store");
    let first = ebb.figure("store", "full_bytes");
    assert_eq!(ebb.figure("store", "new_bytes"), first);
    assert_has(&ebb.ok("checkpoint create db store"), "checkpoint 2: uploaded 0 B of ");

    let mut uploaded = 0;
    for round in 0..12 {
        ebb.ok(&format!("put db k{:08} round-{round}", round * 7919));
        let update = |at| format!("{{\"key\":\"k{:08}\",\"value\":\"{round}\"}}\n", (at * 7919 + round) % 100_000);
        ebb.feed("load db -", (0..100).map(update).collect::<String>()).ok();
        ebb.ok("checkpoint create db store");
        uploaded += ebb.figure("store", "new_bytes");
        if round % 4 == 3 {
            ebb.ok(&format!("checkpoint restore store copy-{round}"));
            assert_eq!(ebb.ok(&format!("dump copy-{round}")), ebb.ok("dump db"));
        }
    }
    assert!(uploaded < first / 4, "twelve rounds of 0.1% uploaded {uploaded} bytes, and the first {first}");
    assert_has(&ebb.ok("checkpoint verify store"), "in 3 checkpoints");
}

#[test]
fn retention_shrinks_only_when_asked_to() {
    let ebb = Sandbox::checkpointed();
    (2..=3).for_each(|_| _ = ebb.ok("checkpoint create db store"));
    assert_has(&ebb.ok("checkpoint create db store"), "\nretired checkpoint 1\n");
    ebb.ok("checkpoint create db store --retain 10");
    ebb.ok("checkpoint create db store");
    assert_eq!(ebb.ids(), [3, 4, 5, 6]);
    ebb.run("checkpoint create db store --retain 0").expect(2, "--retain");
    ebb.ok("checkpoint create db store --retain 1");
    assert_eq!((ebb.ids(), ebb.objects("json").len()), (vec![7], 1));
    ebb.run("checkpoint show store --id 6").expect(2, "there is no checkpoint 6; the store has [7]");
}

#[test]
fn a_mistyped_store_is_an_error_and_nothing_is_created() {
    let ebb = Sandbox::checkpointed();
    fs::create_dir(ebb.path("empty")).unwrap();
    for store in ["stroe", "empty", "db", "store/objects"] {
        for command in ["list {}", "show {}", "verify {}", "gc {}", "restore {} copy", "restore store copy --and {}"] {
            let outcome = ebb.run(&format!("checkpoint {}", command.replace("{}", store)));
            assert_eq!(outcome.expect(2, "there is no checkpoint store here"), "");
        }
    }
    ebb.run("checkpoint create db new --inherit-from stroe").expect(2, "there is no checkpoint store here");
    ebb.run("checkpoint create bd new").expect(2, "there is no database here");
    ebb.run("checkpoint create store db").expect(2, "this is a database, not a checkpoint store");
    ebb.run("checkpoint list db/CURRENT").expect(2, "CURRENT");
    assert!(["stroe", "copy", "new", "bd"].iter().all(|name| !ebb.path(name).exists()));
}

#[test]
fn a_store_without_a_complete_checkpoint_says_so() {
    let ebb = Sandbox::new();
    let job = ebb.job(CheckpointerOptions::default().wait_for_notices());
    assert_eq!(ebb.ids(), [0; 0]);
    ebb.run("checkpoint verify store").expect(2, "the store holds no checkpoint");
    job.begin("").unwrap().wait().unwrap();
    assert_has(&ebb.ok("checkpoint list store"), "1  pending");
    ebb.run("checkpoint show store").expect(2, "no complete checkpoint");
    ebb.run("checkpoint restore store copy").expect(2, "no complete checkpoint");
    assert_has(&ebb.ok("checkpoint show store --id 1"), "checkpoint 1, pending");
    ebb.ok("checkpoint restore store copy --id 1");
}

#[test]
fn only_create_and_a_takeover_fence_a_live_job() {
    assert_has(&Sandbox::new().ok("checkpoint create -h"), "fences");
    for fencing in ["create db store", "restore store taken --take-over"] {
        let ebb = Sandbox::checkpointed();
        let job = ebb.job(CheckpointerOptions::default());
        for harmless in ["list store", "show store", "verify store", "gc store", "restore store copy"] {
            ebb.ok(&format!("checkpoint {harmless}"));
        }
        ebb.run("checkpoint create job store").expect(2, "already open for writing");
        ebb.run("checkpoint create db store --metadata-file absent").expect(2, "cannot read the metadata in absent");
        ebb.feed("checkpoint create db store --metadata-file -", vec![0; (16 << 20) + 1]).expect(2, "over the limit");
        ebb.run("checkpoint restore store taken --take-over --id 9").expect(2, "there is no checkpoint 9");
        job.begin("").unwrap().wait().unwrap();

        ebb.ok(&format!("checkpoint {fencing}"));
        assert_eq!(job.begin("").unwrap().wait().unwrap_err().kind(), ErrorKind::Fenced);
    }
}

#[test]
fn metadata_and_names_come_back_exactly_and_never_reach_a_terminal_raw() {
    let (ebb, text) = (Sandbox::new(), "é\u{1b}[2J\u{9b}\u{202e}\n\"");
    ebb.ok(&format!("put db key value --family {text}"));
    ebb.ok(&format!("checkpoint create db store --metadata {text}"));
    for command in ["list store", "list store --json", "show store", "show store --json", "restore store copy"] {
        let printed = ebb.ok(&format!("checkpoint {command}"));
        assert_has(&printed, "é\\");
        assert!(!printed.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{printed:?}");
    }
    let shown = ebb.show("store");
    assert_eq!((&shown["metadata"], &shown["families"][0]), (&text.into(), &text.into()));
    let manifest = CheckpointManifest::from_json(shown["manifest"].to_string().as_bytes()).unwrap();
    assert_eq!(manifest.metadata, text.as_bytes());

    ebb.feed("checkpoint create db store --metadata-file -", [0xff; 1024]).ok();
    assert_eq!(ebb.run("checkpoint show store --metadata").stdout, [0xff; 1024]);
    assert_eq!(ebb.show("store")["metadata_hex"], "ff".repeat(1024));
    assert_has(&ebb.ok("checkpoint list store"), "\\xff... (1.00 KiB)\n");
}

#[test]
fn a_database_is_replaced_only_when_asked_and_local_files_are_reused() {
    let ebb = Sandbox::checkpointed();
    ebb.ok("put db later value");
    ebb.ok("checkpoint create db store");
    let files = ebb.files();
    ebb.run("checkpoint restore store db").expect(2, "the directory is not empty");
    ebb.run("checkpoint restore store db --replace --to=").expect(2, "the range holds no key");
    ebb.run("checkpoint restore store db --replace --from b --to a").expect(2, "the range holds no key");
    assert_eq!(ebb.files(), files);

    let report = ebb.run("checkpoint restore store copy --reuse-from gone --reuse-from db").expect(0, "gone");
    assert_has(&report, "fetched 0 B");
    assert_eq!(ebb.ok("get copy later"), "value\n");
    assert_has(&ebb.ok("checkpoint restore store db --replace --id 1"), "restored checkpoint 1 of 2");
    assert_eq!(ebb.ok("dump db"), numbered_lines(0..5000));
}

#[test]
fn a_rescale_takes_a_range_from_several_stores_and_stays_incremental() {
    let ebb = Sandbox::checkpointed();
    ebb.feed("load right -", numbered_lines(5000..10_000)).ok();
    ebb.ok("checkpoint create right right-store");
    ebb.ok("checkpoint restore store middle --and right-store --from k00003000 --to k00007000");
    assert_eq!(ebb.ok("dump middle"), numbered_lines(3000..7000));
    let report = ebb.ok("checkpoint create middle middle-store --inherit-from store --inherit-from right-store");
    assert_has(&report, "uploaded 0 B");

    fs::remove_dir_all(ebb.path("right-store")).unwrap();
    ebb.ok(&format!("checkpoint restore middle-store end --hex --from {}", const_hex::encode("k00006000")));
    assert_eq!(ebb.ok("dump end"), numbered_lines(6000..7000));
    ebb.run("checkpoint restore store both --and middle-store").expect(2, "overlap");
}

#[test]
fn damage_is_named_and_a_new_checkpoint_heals_it_once_the_object_is_gone() {
    let ebb = Sandbox::checkpointed();
    let object = ebb.objects("sst").remove(0);
    flip_a_bit(&object);
    let name = object.file_name().unwrap().to_str().unwrap();
    ebb.run("checkpoint verify store").expect(3, name);
    ebb.run("checkpoint restore store copy").expect(3, name);
    ebb.run("dump copy").expect(2, "has not finished");

    fs::remove_file(&object).unwrap();
    ebb.ok("checkpoint create db store");
    assert_has(&ebb.ok("checkpoint verify store --id 2"), "in checkpoint 2");
    ebb.ok("checkpoint restore store copy");
    assert_eq!(ebb.ok("dump copy"), numbered_lines(0..5000));

    flip_a_bit(&ebb.objects("json")[0]);
    assert_has(&ebb.run("checkpoint list store").expect(3, "checkpoint 1 is damaged"), "2  complete");
}

#[test]
fn gc_removes_what_earlier_writers_left_and_nothing_else() {
    let ebb = Sandbox::checkpointed();
    ebb.ok("checkpoint create db store");
    let names = [format!("000001-{:032x}.sst", 1), format!("000002-{:032x}.sst", 2), "notes.txt".to_owned()];
    let paths = names.map(|name| ebb.path("store/objects").join(name));
    paths.iter().for_each(|path| fs::write(path, "left").unwrap());
    assert_has(&ebb.ok("checkpoint gc store"), "removed 1 object\nleft 1 object");
    assert_eq!(paths.map(|path| path.exists()), [false, true, true]);
    ebb.ok("checkpoint verify store");
}

#[test]
fn local_checkpoints_and_savepoints_open_as_databases_of_their_own() {
    let ebb = Sandbox::checkpointed();
    ebb.ok("delete db k00000000");
    for kind in ["local", "savepoint"] {
        ebb.ok(&format!("checkpoint {kind} db {kind}"));
        ebb.run(&format!("checkpoint {kind} db {kind}")).expect(2, "the directory is not empty");
    }
    fs::remove_dir_all(ebb.path("db")).unwrap();
    assert_eq!([ebb.ok("dump local"), ebb.ok("dump savepoint")], [numbered_lines(1..5000), numbered_lines(1..5000)]);
    assert_has(&ebb.ok("verify savepoint"), "ok: 4,999 versions");
}
