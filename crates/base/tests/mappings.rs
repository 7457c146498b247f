//! Mapped files beside the rest of a process: its signal handlers, its limits, and the kernel's cache.
#![cfg(target_os = "linux")]
#![allow(unsafe_code, clippy::disallowed_methods, reason = "these tests play the host, with real files and signals")]

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{env, thread};

use ebbdb_base::platform::System;
use ebbdb_base::{Access, Fs, ReadFile};
use memmap2::MmapRaw;
use tempfile::NamedTempFile;

const PAGE_BYTES: usize = 4096;
const HOST_EXIT_CODE: i32 = 42;

/// Runs the calling test again, alone in a process, where it runs `test`.
fn in_child(test: impl FnOnce()) -> ExitStatus {
    if env::var_os("EBBDB_TEST_CHILD").is_some() {
        test();
        std::process::exit(0);
    }
    let name = thread::current().name().unwrap().to_owned();
    let mut child = Command::new(env::current_exe().unwrap());
    child.args([&name, "--exact", "--nocapture", "--quiet"]).env("EBBDB_TEST_CHILD", "1").status().unwrap()
}

fn file_of(pages: usize) -> NamedTempFile {
    let file = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    fs::write(&file, vec![7; pages * PAGE_BYTES]).unwrap();
    file.as_file().sync_all().unwrap();
    file
}

fn map(file: &NamedTempFile) -> Box<dyn ReadFile> {
    let mapped = System.open(file.path(), Access::Mapped).unwrap();
    assert!(mapped.mapped_address().is_some());
    mapped
}

fn assert_a_cut_is_an_error(file: &NamedTempFile, mapped: &dyn ReadFile) {
    file.as_file().set_len(0).unwrap();
    assert_eq!(mapped.read_exact_at(&mut [0], 0).unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

fn touch(mapping: &MmapRaw, page: usize) {
    assert!(page * PAGE_BYTES < mapping.len());
    // SAFETY: the byte is within the mapping.
    unsafe { mapping.as_ptr().add(page * PAGE_BYTES).read_volatile() };
}

fn fault_in_a_mapping_of_the_host() {
    let file = tempfile::tempfile().unwrap();
    touch(&memmap2::MmapOptions::new().len(PAGE_BYTES).map_raw(&file).unwrap(), 0);
}

fn install_host_handler() {
    extern "C" fn exit(_: i32) {
        // SAFETY: a handler may call this.
        unsafe { libc::_exit(HOST_EXIT_CODE) }
    }
    // SAFETY: the handler has the right type.
    unsafe { libc::signal(libc::SIGBUS, exit as extern "C" fn(i32) as usize) };
}

#[test]
fn a_fault_that_is_not_ours_still_ends_the_process() {
    let status = in_child(|| {
        let _mapped = map(&file_of(1));
        fault_in_a_mapping_of_the_host();
    });
    assert_eq!(status.signal(), Some(libc::SIGBUS));
}

#[test]
fn a_fault_that_is_not_ours_goes_to_the_handler_of_the_host() {
    let status = in_child(|| {
        install_host_handler();
        let _mapped = map(&file_of(1));
        fault_in_a_mapping_of_the_host();
    });
    assert_eq!(status.code(), Some(HOST_EXIT_CODE));
}

#[test]
fn a_host_that_keeps_replacing_the_handler_is_noticed() {
    let status = in_child(|| {
        let files = [(); 8].map(|()| file_of(1));
        for (file, mapped) in files.iter().zip(files.each_ref().map(map)) {
            install_host_handler();
            (0..1000).for_each(|_| mapped.read_exact_at(&mut [0], 0).unwrap());
            assert_a_cut_is_an_error(file, &*mapped);
        }
        assert!(System.open(file_of(1).path(), Access::Mapped).unwrap().mapped_address().is_none());
    });
    assert!(status.success(), "{status}");
}

#[test]
fn mappings_leave_room_in_a_process_that_has_few_left() {
    const LEFT: usize = 1000;
    let limit: usize = fs::read_to_string("/proc/sys/vm/max_map_count").unwrap().trim().parse().unwrap();
    if limit > 2 << 20 {
        return eprintln!("skipped: this system allows too many mappings to use them up");
    }
    let status = in_child(|| {
        let file = file_of(1);
        let host_mapping = || MmapRaw::map_raw(file.as_file());
        let _host: Vec<_> = (0..limit - LEFT).map(|_| host_mapping().unwrap()).collect();
        let opened: Vec<_> = (0..LEFT).map(|_| System.open(file.path(), Access::Mapped).unwrap()).collect();
        opened.iter().for_each(|file| file.read_exact_at(&mut [0], 0).unwrap());
        assert!(opened[0].mapped_address().is_some());
        assert!((0..LEFT / 3).map(|_| host_mapping()).collect::<Result<Vec<_>, _>>().is_ok());
    });
    assert!(status.success(), "{status}");
}

#[test]
fn all_of_a_long_range_is_read_ahead() {
    const PAGES: usize = 8192;
    let file = file_of(PAGES);
    rustix::fs::fadvise(File::open(&file).unwrap(), 0, None, rustix::fs::Advice::DontNeed).unwrap();
    map(&file).will_need(0, (PAGES * PAGE_BYTES) as u64);
    let observer = MmapRaw::map_raw(file.as_file()).unwrap();
    let is_mostly_cached = |_| {
        thread::sleep(Duration::from_millis(10));
        let mut states = [0u8; PAGES];
        // SAFETY: `states` has a byte for each page of the mapping.
        assert_eq!(unsafe { libc::mincore(observer.as_mut_ptr().cast(), observer.len(), states.as_mut_ptr()) }, 0);
        states.iter().filter(|&&state| state & 1 == 1).count() > PAGES * 9 / 10
    };
    assert!((0..3000).any(is_mostly_cached));
}

/// A second mapping of the page shows whether the page itself, and not just our mapping, is marked as used.
#[test]
fn the_kernel_hears_of_a_hot_page() {
    let status = in_child(|| {
        let file = file_of(1);
        let (mapped, observer) = (map(&file), MmapRaw::map_raw(file.as_file()).unwrap());
        let is_marked = || {
            let smaps = fs::read_to_string("/proc/self/smaps").unwrap();
            let entry = smaps.split(&format!("{:x}-", observer.as_ptr().addr())).nth(1).unwrap();
            entry.split("Referenced:").nth(1).unwrap().split_whitespace().next() != Some("0")
        };
        touch(&observer, 0);
        mapped.read_exact_at(&mut [0], 0).unwrap();
        fs::write("/proc/self/clear_refs", "1").unwrap();
        assert!(!is_marked());
        (0..1000).for_each(|_| mapped.read_exact_at(&mut [0], 0).unwrap());
        assert!(is_marked());
    });
    assert!(status.success(), "{status}");
}
