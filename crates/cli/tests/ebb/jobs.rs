//! The directory and the checkpoints of a job with keyed state.

use std::fs;

use ebbdb_state::{Backend, BackendBuilder, CheckpointStore, ValueState};

use crate::Sandbox;

/// Runs the job in `job`, which counts its runs.
fn run_job(ebb: &Sandbox, builder: BackendBuilder) -> u64 {
    let mut backend: Backend<str> = builder.open(ebb.path("job")).unwrap();
    let runs: ValueState<u64> = backend.value("runs").unwrap();
    let count = runs.get(&mut backend.key("all").unwrap()).unwrap().unwrap_or(0) + 1;
    runs.set(&mut backend.key("all").unwrap(), &count).unwrap();
    backend.checkpoint([("input", count)]).unwrap();
    backend.close().unwrap();
    count
}

#[test]
fn what_the_job_would_undo_or_could_not_restore_is_refused() {
    let ebb = Sandbox::new();
    run_job(&ebb, BackendBuilder::new());
    ebb.ok("put plain k v");
    ebb.ok("checkpoint create plain store");
    fs::write(ebb.path("lines"), r#"{"key":"k","value":"v"}"#).unwrap();
    for (command, remedy) in [
        ("checkpoint create job/db job/checkpoints", "ebb checkpoint restore"),
        ("checkpoint create job/db elsewhere", "ebb checkpoint restore"),
        ("checkpoint local job/db elsewhere", "ebb checkpoint restore"),
        ("checkpoint savepoint job/db elsewhere", "ebb checkpoint restore"),
        ("reclaim job/db --ttl 1s --yes", "TTL in the job"),
        ("put job/db k v", "in the job"),
        ("put plain/../job/./db/ k v", "in the job"),
        ("delete job/db k --family runs", "in the job"),
        ("drop-family job/db runs", "remove_state"),
        ("load job/db lines", "in the job"),
        ("compact job/db", "in the job"),
        ("repair job/db elsewhere", "start the job"),
        ("checkpoint restore store job/db --replace", "start the job"),
        ("put job k v", "outside"),
        ("put job/checkpoints k v", "outside"),
        ("import plain job/db/new", "outside"),
        ("repair plain job/checkpoints/new", "outside"),
        ("export plain job/checkpoints/objects/new", "outside"),
        ("checkpoint local plain job/db/new", "outside"),
        ("checkpoint create plain job/checkpoints", "outside"),
    ] {
        ebb.run(command).expect(2, remedy);
    }
    assert!(!ebb.path("elsewhere").exists());

    ebb.ok("scan job/db --family runs");
    ebb.ok("checkpoint gc job/checkpoints");
    ebb.ok("checkpoint restore job/checkpoints job/copy");
    ebb.ok("compact job/copy");
    assert_eq!(run_job(&ebb, BackendBuilder::new()), 2);
}

#[test]
fn a_store_that_is_kept_elsewhere_is_known_by_its_checkpoints() {
    let ebb = Sandbox::new();
    let job = BackendBuilder::new().checkpoint_store(&CheckpointStore::open(ebb.path("store")).unwrap());
    run_job(&ebb, job.clone());
    ebb.ok("checkpoint restore store copy");
    ebb.run("checkpoint create copy store --retain 1").expect(2, "a store of its own");
    ebb.run("checkpoint restore store other --take-over").expect(2, "without --take-over");
    assert_eq!(run_job(&ebb, job), 2);
}

#[cfg(unix)]
#[test]
fn a_link_hides_no_job() {
    let ebb = Sandbox::new();
    run_job(&ebb, BackendBuilder::new());
    std::os::unix::fs::symlink(ebb.path("job/db"), ebb.path("link")).unwrap();
    ebb.run("put link k v").expect(2, "in the job");
}
