//! A file that is read through a mapping, or with `pread` once that has failed.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use memmap2::Advice;

use super::System;
use super::mapping::Mapping;
use crate::{Access, Fs, ReadFile};

/// Linux cuts each request to read ahead to a limit of the device, which by default is no less than this.
const READ_AHEAD_STEP_BYTES: u64 = 128 << 10;
/// Each thread does the upkeep of mappings in one of this many reads. It is a prime, so as not to fall into step with
/// a program's own cycles.
const READS_PER_UPKEEP: u32 = 61;
const UPKEEPS_PER_HANDLER_CHECK: u32 = 16;

thread_local! {
    static READS: Cell<u32> = const { Cell::new(0) };
}

/// It needs no descriptor while the mapping works.
pub(super) struct MappedFile {
    mapping: Mapping,
    size: u64,
    path: PathBuf,
    reopened: OnceLock<Box<dyn ReadFile>>,
}

impl MappedFile {
    pub(super) fn new(file: &File, size: u64, path: &Path) -> Option<Self> {
        let mapping = Mapping::new(file, 0, size, false)?;
        // Without this, each cold read would fetch far more than its block.
        _ = mapping.advise(Advice::Random, 0, size as usize);
        Some(Self { mapping, size, path: path.to_owned(), reopened: OnceLock::new() })
    }

    #[cold]
    fn upkeep(&self, reads: u32, offset: u64) {
        // Since 6.4, Linux does not count accesses through a mapping that is advised to be random, and so evicts hot
        // pages as readily as cold ones. It does count this call, which therefore reports a sample of the reads.
        #[cfg(target_os = "linux")]
        let _ = self.mapping.advise(Advice::PopulateRead, offset, 1);
        let _ = offset;
        if (reads / READS_PER_UPKEEP).is_multiple_of(UPKEEPS_PER_HANDLER_CHECK) {
            self.mapping.renew_protection();
        }
    }

    /// This either succeeds, because the fault has passed, or gives the real cause.
    #[cold]
    fn read_unmapped(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if let Some(file) = self.reopened.get() {
            return file.read_exact_at(buffer, offset);
        }
        let file = System.open(&self.path, Access::Random)?;
        self.reopened.get_or_init(|| file).read_exact_at(buffer, offset)
    }
}

impl ReadFile for MappedFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let reads = READS.replace(READS.get().wrapping_add(1));
        if reads.is_multiple_of(READS_PER_UPKEEP) {
            self.upkeep(reads, offset);
        }
        if self.mapping.read(buffer, offset) { Ok(()) } else { self.read_unmapped(buffer, offset) }
    }

    fn mapped_address(&self) -> Option<usize> {
        self.mapping.address(0, 0).map(<*mut u8>::addr)
    }

    fn will_need(&self, offset: u64, len: u64) {
        let end = offset.saturating_add(len).min(self.size);
        let aligned_start = offset - offset % 4096;
        for start in (aligned_start..end).step_by(READ_AHEAD_STEP_BYTES as usize) {
            _ = self.mapping.advise(Advice::WillNeed, start, READ_AHEAD_STEP_BYTES.min(end - start) as usize);
        }
    }
}
