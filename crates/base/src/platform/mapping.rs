//! A mapping of a file, in which a failure is an error and not a signal.
//!
//! The bytes may change or vanish at any moment, so they are only ever copied in and out.

use std::fs::File;
use std::io;

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::bus_errors::{FaultGuard, install_handler};
use super::mapping_limits::has_ample_address_space;

pub(super) struct Mapping {
    /// This comes first so that it is dropped first, while the addresses are still ours.
    guard: FaultGuard,
    map: MmapRaw,
    is_writable: bool,
}

impl Mapping {
    /// Maps `len` bytes from `offset`, a multiple of the page size, if that is safe and the process can afford it.
    pub(super) fn new(file: &File, offset: u64, len: u64, is_writable: bool) -> Option<Self> {
        if !has_ample_address_space() {
            return None;
        }
        let mut options = MmapOptions::new();
        options.offset(offset).len(usize::try_from(len).ok()?);
        let map = if is_writable { options.map_raw(file) } else { options.map_raw_read_only(file) }.ok()?;
        Some(Self { guard: FaultGuard::new(map.as_ptr(), map.len())?, map, is_writable })
    }

    /// Where the byte at `offset` is, if the mapping has `len` bytes from there.
    #[inline]
    pub(super) fn address(&self, offset: u64, len: usize) -> Option<*mut u8> {
        let is_inside = offset.checked_add(len as u64)? <= self.map.len() as u64;
        is_inside.then(|| self.map.as_mut_ptr().wrapping_add(offset as usize))
    }

    /// Fills `buffer` from `offset`, and says whether that worked. After one fault, nothing works again.
    #[inline]
    #[must_use]
    pub(super) fn read(&self, buffer: &mut [u8], offset: u64) -> bool {
        let Some(source) = self.address(offset, buffer.len()).filter(|_| !self.guard.has_failed()) else {
            return false;
        };
        // SAFETY: the range is within the mapping, where a fault is handled, and any bytes are valid in `buffer`.
        unsafe { source.copy_to_nonoverlapping(buffer.as_mut_ptr(), buffer.len()) };
        !self.guard.has_failed()
    }

    /// Stores `bytes` at `offset`, and says whether they are in the file.
    #[inline]
    #[must_use]
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "logs are mapped only on Linux"))]
    pub(super) fn write(&mut self, bytes: &[u8], offset: u64) -> bool {
        let Some(target) = self.address(offset, bytes.len()).filter(|_| self.is_writable) else { return false };
        // SAFETY: the range is within a writable mapping, where a fault is handled, and nothing refers to its bytes.
        unsafe { target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        !self.guard.has_failed()
    }

    pub(super) fn advise(&self, advice: Advice, offset: u64, len: usize) -> io::Result<()> {
        self.address(offset, len).ok_or(io::ErrorKind::InvalidInput)?;
        self.map.advise_range(advice, offset as usize, len)
    }

    /// Puts our handler back if the host has replaced it, or else takes the mapping out of use. Says whether the
    /// mapping is still in use.
    pub(super) fn renew_protection(&self) -> bool {
        if !install_handler() {
            self.guard.give_up();
        }
        !self.guard.has_failed()
    }
}
