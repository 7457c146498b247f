//! Forks, hooks, omitted syncs and damage.

use std::io::ErrorKind;
use std::sync::mpsc;

use ebbdb_base::{Access, Fs};
use ebbdb_testkit::{Crash, OpKind, SimFs, World};

use crate::{LOSE_ALL, assert_power_cuts_leave, at, describe, durable};

#[test]
fn one_run_visits_every_crash_point() {
    let world = World::new(1);
    let (sender, images) = mpsc::channel();
    world.before_each_op(move |world, op| sender.send((op.number, op.kind, world.fork(Crash::Process))).unwrap());
    durable(&world.fs, "/a", b"1");
    world.fs.clear_hook();
    let seen: Vec<_> =
        images.iter().map(|(at, kind, image)| format!("{at} {kind:?} {}", describe(&image.fs))).collect();
    assert_eq!(seen, ["0 Create ", "1 Append /a=", "2 Sync /a=1", "3 SyncDir /a=1"]);
}

#[test]
fn an_image_has_no_locks_and_leaves_the_original_alone() {
    let fs = SimFs::new(1);
    let _held = fs.lock(at("/lock")).unwrap();
    let image = fs.fork(Crash::Process);
    assert!(image.lock(at("/lock")).is_ok());
    image.remove_file(at("/lock")).unwrap();
    assert_eq!(fs.lock(at("/lock")).err().unwrap().kind(), ErrorKind::WouldBlock);
}

#[test]
fn forks_share_the_bytes_of_synced_files() {
    let fs = SimFs::new(1);
    durable(&fs, "/table", b"bytes");
    let address = |fs: &SimFs| fs.open(at("/table"), Access::Mapped).unwrap().mapping().map(|bytes| bytes.as_ptr());
    assert_eq!(address(&fs).unwrap(), address(&fs.fork(LOSE_ALL)).unwrap());
    fs.set_mappings(false);
    assert_eq!(address(&fs.fork(LOSE_ALL)), None);
}

#[test]
fn each_sync_can_be_left_out_by_its_place_in_the_source() {
    let write_and_cut_power = |world: &World| {
        let file = world.env().fs.create_new(at("/a")).unwrap();
        file.append(b"1").unwrap();
        file.sync().unwrap();
        world.env().sync_dir(at("/")).unwrap();
        describe(&world.fs.fork(LOSE_ALL))
    };
    let survey = World::new(1);
    assert_eq!(write_and_cut_power(&survey.fork(Crash::Process)), "/a=1");
    let without_each = survey.fs.sync_sites().into_iter().map(|site| {
        assert_eq!(site.location.file(), file!());
        let world = World::new(1);
        world.fs.omit_syncs(move |op| op.site == Some(site));
        (site.kind, write_and_cut_power(&world.fork(Crash::Process)))
    });
    assert_eq!(without_each.collect::<Vec<_>>(), [(OpKind::Sync, "/a=".into()), (OpKind::SyncDir, String::new())]);
}

#[test]
fn damage_is_durable_and_spares_earlier_forks() {
    let fs = SimFs::new(1);
    for path in ["/a", "/b", "/c"] {
        durable(&fs, path, b"0000");
    }
    let earlier = fs.fork(Crash::Process);
    fs.flip_bit("/a", 9).unwrap();
    fs.overwrite("/a", 2, b"xy").unwrap();
    fs.truncate("/b", 1).unwrap();
    fs.swap("/a", "/b").unwrap();
    fs.remove("/c").unwrap();
    assert_eq!(fs.flip_bit("/a", 8).unwrap_err().kind(), ErrorKind::UnexpectedEof);
    assert_power_cuts_leave(&fs, &["/a=0 /b=02xy"]);
    assert_eq!(describe(&earlier), "/a=0000 /b=0000 /c=0000");
}

#[test]
fn threads_can_write_while_hooks_fork() {
    let fs = SimFs::new(1);
    let log = durable(&fs, "/log", b"");
    fs.before_each_op(|fs, _| assert_eq!(fs.fork(LOSE_ALL).used_bytes() % 2, 0));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..200).for_each(|_| log.append(b"ab").and_then(|()| log.sync()).unwrap()));
        }
    });
    assert_eq!(fs.fork(LOSE_ALL).read("/log").unwrap(), b"ab".repeat(800));
}
