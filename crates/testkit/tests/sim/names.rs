//! What power cuts do to directories.

use ebbdb_base::{Access, Env, Fs};
use ebbdb_testkit::{SimFs, World};

use crate::{KEEP_ALL, LOSE_ALL, assert_power_cuts_leave, at, describe, durable};

fn with_file_a() -> SimFs {
    let fs = SimFs::new(1);
    durable(&fs, "/a", b"1");
    fs
}

#[test]
fn each_operation_survives_on_its_own_until_the_directory_is_synced() {
    let fs = with_file_a();
    fs.hard_link(at("/a"), at("/b")).unwrap();
    fs.remove_file(at("/a")).unwrap();
    assert_power_cuts_leave(&fs, &["", "/a=1", "/b=1", "/a=1 /b=1"]);
    fs.sync_dir(at("/")).unwrap();
    assert_power_cuts_leave(&fs, &["/b=1"]);
}

#[test]
fn a_rename_is_atomic() {
    let fs = with_file_a();
    durable(&fs, "/b", b"2");
    fs.rename(at("/b"), at("/a")).unwrap();
    assert_power_cuts_leave(&fs, &["/a=1 /b=2", "/a=2"]);
}

#[test]
fn reusing_a_name_never_destroys_the_file_renamed_from_it() {
    let fs = with_file_a();
    fs.rename(at("/a"), at("/b")).unwrap();
    fs.create_new(at("/a")).unwrap();
    assert_power_cuts_leave(&fs, &["/a=1", "/b=1", "/a= /b=1"]);
}

#[test]
fn a_rename_between_directories_needs_both_synced() {
    let fs = with_file_a();
    fs.create_dir(at("/d")).unwrap();
    fs.sync_dir(at("/")).unwrap();
    fs.rename(at("/a"), at("/d/a")).unwrap();
    assert_power_cuts_leave(&fs, &["", "/a=1", "/d/a=1", "/a=1 /d/a=1"]);
    fs.sync_dir(at("/d")).unwrap();
    assert_power_cuts_leave(&fs, &["/d/a=1", "/a=1 /d/a=1"]);
}

#[test]
fn a_new_directory_needs_its_parent_synced() {
    let fs = SimFs::new(1);
    fs.create_dir(at("/d")).unwrap();
    fs.create_dir(at("/d/e")).unwrap();
    fs.sync_dir(at("/d")).unwrap();
    durable(&fs, "/d/e/a", b"1");
    assert_power_cuts_leave(&fs, &["", "/d/e/a=1"]);
    assert_eq!(fs.fork(LOSE_ALL).used_bytes(), 0);
    fs.sync_dir(at("/")).unwrap();
    assert_power_cuts_leave(&fs, &["/d/e/a=1"]);
}

#[test]
fn a_removed_file_can_return_after_another_directory_is_synced() {
    let fs = with_file_a();
    fs.remove_file(at("/a")).unwrap();
    fs.create_dir(at("/d")).unwrap();
    durable(&fs, "/d/b", b"2");
    assert_eq!(describe(&fs.fork(LOSE_ALL)), "/a=1");
}

#[test]
fn hard_links_share_their_unsynced_bytes() {
    let fs = SimFs::new(1);
    let file = durable(&fs, "/a", b"1");
    fs.hard_link(at("/a"), at("/b")).unwrap();
    fs.sync_dir(at("/")).unwrap();
    file.append(b"2").unwrap();
    assert_eq!(describe(&fs.fork(LOSE_ALL)), "/a=1 /b=1");
    assert_eq!(describe(&fs.fork(KEEP_ALL)), "/a=12 /b=12");
}

#[test]
#[cfg(target_os = "linux")]
fn every_call_answers_as_the_real_file_system_does() {
    let temp = tempfile::tempdir().unwrap();
    let transcript = |env: Env| {
        env.create_dirs(&temp.path().join("dir")).unwrap();
        let (fs, mut lines) = (env.fs, Vec::new());
        fs.create_new(&temp.path().join("file")).unwrap().append(b"bytes").unwrap();
        let paths = ["file", "dir", "absent", "absent/below", "file/below"].map(|name| temp.path().join(name));
        let (file, spare) = (&paths[0], temp.path().join("dir/./spare"));
        for path in &paths {
            let read = |offset| fs.open(path, Access::Random)?.read_exact_at(&mut [0; 5], offset);
            let results = [
                read(0),
                read(1),
                fs.list(path).map(drop),
                fs.hard_link(path, &spare),
                fs.remove_file(&spare),
                fs.hard_link(file, path),
                fs.rename(file, path),
                fs.create_new(path).map(drop),
                fs.create_dir(path),
                fs.lock(path).and_then(|_held| fs.lock(path)).map(drop),
                if path == file { Ok(()) } else { fs.remove_file(path) },
            ];
            lines.push(results.map(|result| result.map_err(|error| error.kind())));
        }
        lines
    };
    assert_eq!(transcript(World::new(1).env()), transcript(Env::default()));
}
