//! What crashes do to the bytes of files.

use ebbdb_base::Fs;
use ebbdb_testkit::{Crash, Rng, SimFs};

use crate::{KEEP_ALL, LOSE_ALL, assert_power_cuts_leave, at, describe, durable, outcomes};

const SYNCED: u8 = 1;
const UNSYNCED: u8 = 2;
const REMOVED: u8 = 3;

/// What power cuts make of three pages, of which only the first 100 bytes were synced.
fn torn_logs() -> Vec<Vec<u8>> {
    let fs = SimFs::new(1);
    durable(&fs, "/old", &[REMOVED; 3 * 4096]);
    fs.remove_file(at("/old")).unwrap();
    durable(&fs, "/log", &[SYNCED; 100]).append(&[UNSYNCED; 3 * 4096 - 100]).unwrap();
    outcomes(&fs, |image| image.read("/log").unwrap()).into_iter().collect()
}

fn sector_is(log: &[u8], index: usize, byte: u8) -> bool {
    log.chunks(512).nth(index) == Some(&[byte; 512])
}

#[test]
fn what_a_process_crash_keeps_a_later_power_cut_can_lose() {
    let fs = SimFs::new(1);
    durable(&fs, "/log", b"old").append(b"new").unwrap();
    fs.create_new(at("/next")).unwrap();
    let restarted = fs.fork(Crash::Process);
    assert_eq!(describe(&restarted), "/log=oldnew /next=");
    assert_eq!(describe(&restarted.fork(LOSE_ALL)), "/log=old");
    assert_power_cuts_leave(&restarted.fork(KEEP_ALL), &["/log=oldnew /next="]);
}

#[test]
fn a_later_page_or_sector_can_survive_an_earlier_one() {
    let logs = torn_logs();
    assert!(logs.iter().any(|log| (8..16).all(|index| sector_is(log, index, 0)) && sector_is(log, 16, UNSYNCED)));
    assert!(logs.iter().any(|log| sector_is(log, 1, UNSYNCED) && sector_is(log, 2, 0) && sector_is(log, 3, UNSYNCED)));
}

#[test]
fn a_sector_can_tear_inside() {
    let logs = torn_logs();
    for ends in [(UNSYNCED, 0), (0, UNSYNCED)] {
        assert!(logs.iter().any(|log| log.len() >= 1024 && (log[512], log[1023]) == ends));
    }
}

#[test]
fn lost_bytes_read_as_zeros_old_bytes_or_garbage() {
    let logs = torn_logs();
    assert!(logs.iter().any(|log| sector_is(log, 1, 0)));
    assert!(logs.iter().any(|log| sector_is(log, 1, REMOVED)));
    assert!(logs.iter().any(|log| log.iter().any(|&byte| byte > REMOVED)));
}

#[test]
fn length_survives_apart_from_data() {
    let logs = torn_logs();
    assert!(logs.iter().any(|log| log.len() == 100));
    assert!(logs.iter().any(|log| log.len() > 100 && log.len() % 512 != 0));
    assert!(logs.iter().any(|log| log.len() == 3 * 4096 && sector_is(log, 23, 0)));
}

#[test]
fn files_survive_independently() {
    let fs = SimFs::new(1);
    for path in ["/a", "/b"] {
        durable(&fs, path, b"").append(b"data").unwrap();
    }
    assert_eq!(outcomes(&fs, |image| ["/a", "/b"].map(|path| image.read(path).unwrap() == b"data")).len(), 4);
}

#[test]
fn synced_bytes_never_suffer() {
    let (fs, mut rng) = (SimFs::new(1), Rng::new(1));
    let log = durable(&fs, "/log", b"");
    let (mut written, mut synced_len) = (Vec::new(), 0);
    for _ in 0..30 {
        let mut record = vec![0; rng.below(700)];
        rng.fill(&mut record);
        log.append(&record).unwrap();
        written.extend(record);
        if rng.one_in(3) {
            log.sync().unwrap();
            synced_len = written.len();
        }
        for image in outcomes(&fs, |image| image.read("/log").unwrap()) {
            assert!(image.starts_with(&written[..synced_len]) && image.len() <= written.len());
        }
        assert_eq!(fs.read("/log").unwrap(), written);
    }
}

#[test]
fn the_same_seeds_give_the_same_images() {
    assert_eq!(torn_logs(), torn_logs());
}
