//! A log that takes a burst of small appends through a mapping, which spares each a system call.
//!
//! A store to a mapping cannot say why it fails, so whatever is likely to fail is done first, by calls that can: a
//! stretch of the file is filled with zeros and made writable. A stretch is used only briefly, and only on file systems
//! that overwrite in place, so a full disk is reported as that. If a store faults all the same, its append fails.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use memmap2::Advice;
use rustix::time::{ClockId, clock_gettime};

use super::mapping::Mapping;
use crate::{ROOM_BYTES_MAX, WriteFile};

/// One append waits while a stretch is made, for some tens of microseconds.
const STRETCH_BYTES: u64 = ROOM_BYTES_MAX / 4;
const MAPPING_BYTES: u64 = 64 * STRETCH_BYTES;
/// A larger append costs more in copying than in the call.
const MAPPED_APPEND_BYTES_MAX: usize = STRETCH_BYTES as usize / 4;
/// Well under the time after which the kernel writes pages back, and so has to be asked for them again.
const STRETCH_TIME_MAX: Duration = Duration::from_secs(1);

pub(super) struct LogFile {
    file: File,
    may_map: bool,
    /// Set by a sync, after which each store would fault and make the next sync longer.
    was_synced: AtomicBool,
    state: Mutex<LogState>,
}

#[derive(Default)]
struct LogState {
    len: u64,
    /// The file's length, with the zeros at its end.
    size: u64,
    /// When the current stretch stops counting as a burst.
    deadline: Duration,
    /// With its offset in the file.
    mapping: Option<(u64, Mapping)>,
    /// The part of the file that is mapped and writable.
    writable: Range<u64>,
}

/// It is some milliseconds behind, and costs next to nothing.
#[inline]
fn coarse_now() -> Duration {
    clock_gettime(ClockId::MonotonicCoarse).try_into().unwrap_or_default()
}

/// Past a limit on the size of files, lengthening one would be a signal, long before an append got there.
fn is_allowed(size: u64) -> bool {
    rustix::process::getrlimit(rustix::process::Resource::Fsize).current.is_none_or(|limit| size <= limit)
}

/// XFS does not: a plain `cp` shares a file's blocks, after which a store needs new ones.
fn overwrites_in_place(file: &File) -> bool {
    const KINDS: [i64; 2] = [libc::EXT4_SUPER_MAGIC as _, libc::TMPFS_MAGIC as _];
    rustix::fs::fstatfs(file).is_ok_and(|disk| KINDS.contains(&(disk.f_type as _)))
}

impl LogFile {
    pub(super) fn new(file: File, may_map: bool) -> Self {
        let may_map = may_map && overwrites_in_place(&file);
        Self { file, may_map, was_synced: AtomicBool::new(false), state: Mutex::default() }
    }

    #[inline]
    fn state(&self) -> MutexGuard<'_, LogState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, state: &mut LogState, bytes: &[u8]) -> io::Result<()> {
        let end = state.len + bytes.len() as u64;
        if state.len / STRETCH_BYTES != end / STRETCH_BYTES {
            let (now, was_synced) = (coarse_now(), self.was_synced.swap(false, Relaxed));
            let is_burst = now < state.deadline && !was_synced && bytes.len() <= MAPPED_APPEND_BYTES_MAX;
            (state.deadline, state.writable) = (now + STRETCH_TIME_MAX, 0..0);
            let start = end - end % STRETCH_BYTES;
            // After a failure appends are written one by one, which reports whatever is still wrong.
            if is_burst && self.may_map && is_allowed(start + STRETCH_BYTES) {
                state.writable = self.make_writable(state, start..start + STRETCH_BYTES).unwrap_or_default();
            }
        }
        self.file.write_all_at(bytes, state.len)
    }

    /// Nothing has been appended in `stretch` yet.
    fn make_writable(&self, state: &mut LogState, stretch: Range<u64>) -> io::Result<Range<u64>> {
        static ZEROS: [u8; STRETCH_BYTES as usize] = [0; _];
        state.size = state.size.max(stretch.end);
        self.file.write_all_at(&ZEROS, stretch.start)?;
        let offset = stretch.start - stretch.start % MAPPING_BYTES;
        let mapping = match state.mapping.take() {
            Some((mapped, mapping)) if mapped == offset && mapping.renew_protection() => mapping,
            _ => Mapping::new(&self.file, offset, MAPPING_BYTES, true).ok_or(io::ErrorKind::Unsupported)?,
        };
        mapping.advise(Advice::PopulateWrite, stretch.start - offset, ZEROS.len())?;
        state.mapping = Some((offset, mapping));
        Ok(stretch)
    }
}

impl WriteFile for LogFile {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let state = &mut *self.state();
        let end = state.len + bytes.len() as u64;
        match &mut state.mapping {
            Some((offset, mapping))
                if state.writable.start <= state.len
                    && end < state.writable.end
                    && !self.was_synced.load(Relaxed)
                    && coarse_now() < state.deadline =>
            {
                if !mapping.write(bytes, state.len - *offset) {
                    return Err(io::Error::other("the device has failed under its mapping, or the file has been cut"));
                }
            }
            _ => self.write(state, bytes)?,
        }
        (state.len, state.size) = (end, state.size.max(end));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.was_synced.store(true, Relaxed);
        self.file.sync_data()
    }

    fn make_room(&self, len: u64) {
        let mut state = self.state();
        if len > state.size && is_allowed(len) && self.file.set_len(len).is_ok() {
            state.size = len;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contents(file: &File) -> Vec<u8> {
        let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
        file.read_exact_at(&mut bytes, 0).unwrap();
        bytes
    }

    #[test]
    fn the_file_holds_each_append_at_once_and_then_only_zeros() {
        let log = LogFile { may_map: true, ..LogFile::new(tempfile::tempfile().unwrap(), true) };
        let (mut expected, mut was_mapped) = (Vec::new(), false);
        for number in 1..40_000usize {
            let len = match number % 5003 {
                0 => 300_000,
                1 => expected.len().next_multiple_of(STRETCH_BYTES as usize) - expected.len(),
                other => other % 400,
            };
            let bytes = vec![number as u8 | 1; len];
            log.append(&bytes).unwrap();
            expected.extend(bytes);
            was_mapped |= !log.state().writable.is_empty();
            if number % 9001 == 0 {
                log.make_room(expected.len() as u64 + number as u64);
                log.sync().unwrap();
            }
            if number % 1777 == 0 {
                let mut stored = contents(&log.file);
                let room = stored.split_off(expected.len());
                assert!(stored == expected && room.iter().all(|&byte| byte == 0), "after {number} appends");
                assert!(room.len() as u64 <= ROOM_BYTES_MAX);
            }
        }
        assert!(was_mapped && expected.len() as u64 > 2 * MAPPING_BYTES);
    }

    #[test]
    fn a_log_that_is_synced_often_is_not_mapped() {
        let log = LogFile { may_map: true, ..LogFile::new(tempfile::tempfile().unwrap(), true) };
        for _ in 0..4 * STRETCH_BYTES / 10_000 {
            log.append(&[7; 10_000]).and_then(|()| log.sync()).unwrap();
        }
        assert!(log.state().mapping.is_none());
    }
}
