//! Calls that fail, and a disk that fills.

use std::collections::BTreeSet;
use std::io::ErrorKind;

use ebbdb_base::{Access, Fs};
use ebbdb_testkit::{Crash, Failure, Fault, OpKind, SimFs};

use crate::{KEEP_ALL, LOSE_ALL, at, describe, durable};

fn next_op(fs: &SimFs) -> Fault {
    Fault::at(fs.op_count(), Failure::Io)
}

#[test]
fn a_fault_fires_once_before_or_after_the_effect() {
    let fs = SimFs::new(1);
    fs.inject(next_op(&fs));
    assert!(fs.create_new(at("/before")).is_err());
    fs.inject(next_op(&fs).after_effect());
    assert!(fs.create_new(at("/after")).is_err());
    fs.inject(next_op(&fs).after_effect());
    assert!(fs.lock(at("/after")).is_err());
    assert!(fs.lock(at("/after")).is_ok());
    assert_eq!((describe(&fs).as_str(), fs.faults_fired(), fs.open_handles()), ("/after=", 3, 0));
}

#[test]
fn a_lasting_fault_fails_what_it_selects_until_healed() {
    let fs = SimFs::new(1);
    let read = |path| fs.open(at(path), Access::Random).unwrap().read_exact_at(&mut [0], 0).is_ok();
    durable(&fs, "/a", b"1");
    durable(&fs, "/b", b"2");
    fs.inject(Fault::when(|op| op.kind == OpKind::Read && op.path == at("/a"), Failure::Io).until_healed());
    assert_eq!(["/a", "/b", "/a"].map(read), [false, true, false]);
    fs.heal();
    assert!(read("/a"));
}

#[test]
fn a_short_write_leaves_any_proper_prefix() {
    let images = (0..50).map(|seed| {
        let fs = SimFs::new(seed);
        fs.inject(Fault::at(1, Failure::NoSpace).short_write());
        assert_eq!(fs.create_new(at("/a")).unwrap().append(b"xyz").unwrap_err().kind(), ErrorKind::StorageFull);
        describe(&fs)
    });
    assert_eq!(images.collect::<BTreeSet<_>>(), ["/a=", "/a=x", "/a=xy"].map(String::from).into());
}

#[test]
fn a_failed_sync_loses_bytes_that_no_retry_restores_and_the_cache_hides() {
    let mut intact = BTreeSet::new();
    for seed in 0..50 {
        let fs = SimFs::new(seed);
        let log = durable(&fs, "/log", b"before ");
        log.append(b"doubtful").unwrap();
        fs.inject(next_op(&fs));
        assert!(log.sync().is_err());
        log.append(b" after").unwrap();
        log.sync().unwrap();
        assert_eq!(describe(&fs.fork(Crash::Process)), "/log=before doubtful after");

        let on_disk = fs.fork(KEEP_ALL).read("/log").unwrap();
        assert!(on_disk.starts_with(b"before ") && on_disk.ends_with(b" after"));
        fs.evict_cache();
        assert_eq!(fs.read("/log").unwrap(), on_disk);
        intact.insert(on_disk == b"before doubtful after");
    }
    assert_eq!(intact.len(), 2);
}

#[test]
fn a_sync_that_fails_after_its_effect_loses_nothing() {
    let fs = SimFs::new(1);
    let log = durable(&fs, "/log", b"1");
    log.append(b"2").unwrap();
    fs.inject(next_op(&fs).after_effect());
    assert!(log.sync().is_err());
    assert_eq!(describe(&fs.fork(LOSE_ALL)), "/log=12");
}

#[test]
fn a_full_disk_takes_what_fits_and_more_once_it_grows() {
    let fs = SimFs::new(1);
    fs.set_capacity(Some(3));
    let log = durable(&fs, "/log", b"12");
    assert_eq!(log.append(b"34").unwrap_err().kind(), ErrorKind::StorageFull);
    fs.set_capacity(Some(4));
    log.append(b"5").unwrap();
    assert_eq!(describe(&fs), "/log=1235");
}

#[test]
fn space_returns_with_the_last_name_and_the_last_handle() {
    let fs = SimFs::new(1);
    durable(&fs, "/a", b"12345");
    fs.hard_link(at("/a"), at("/b")).unwrap();
    fs.remove_file(at("/a")).unwrap();
    assert_eq!(fs.used_bytes(), 5);
    let mapping = fs.open(at("/b"), Access::Mapped).unwrap().mapping().unwrap();
    fs.remove_file(at("/b")).unwrap();
    fs.sync_dir(at("/")).unwrap();
    assert_eq!((&mapping[..], fs.used_bytes(), fs.open_handles()), (&b"12345"[..], 5, 1));
    assert_eq!(fs.fork(Crash::Process).used_bytes(), 0);
    drop(mapping);
    assert_eq!((fs.used_bytes(), fs.open_handles()), (0, 0));
}
