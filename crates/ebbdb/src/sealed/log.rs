//! The log of a sealed generation, and how far it can be trusted.

use std::io;
use std::sync::Arc;

use ebbdb_base::{IoContext, Result};
use ebbdb_directory::log_path;
use ebbdb_wal::LogSync;

use crate::context::Context;

/// The end of a log at some moment.
#[derive(Clone)]
pub(crate) struct LogTail {
    pub(crate) file: Arc<LogSync>,
    pub(crate) len: u64,
}

impl LogTail {
    #[track_caller]
    pub(crate) fn sync(&self) -> Result<()> {
        self.file.sync_through(self.len)
    }
}

#[derive(Clone)]
pub(crate) enum SealedLog {
    /// This run wrote it. A sync makes its commits durable, unless an earlier sync has failed.
    Written(LogTail),
    /// An earlier run wrote the logs with these numbers. A sync of theirs may have failed, so what reads back from
    /// them may not be on the disk.
    Recovered(Vec<u64>),
    /// All of it survives a power cut.
    Durable,
}

impl SealedLog {
    /// Whether a later log may start before this one's generation is flushed, with no further I/O.
    pub(crate) fn is_sound(&self) -> bool {
        match self {
            Self::Written(tail) => tail.file.failure().is_none(),
            Self::Recovered(_) => false,
            Self::Durable => true,
        }
    }

    /// Syncs the log. Returns `false` if it is a recovered one, and the file system cannot sync a file again.
    pub(super) fn make_durable(&self, context: &Context) -> Result<bool> {
        match self {
            Self::Written(tail) => tail.sync()?,
            Self::Recovered(numbers) => {
                for path in numbers.iter().map(|&number| log_path(&context.dir.path, number)) {
                    match context.env().fs.sync_again(&path) {
                        Err(error) if error.kind() == io::ErrorKind::Unsupported => return Ok(false),
                        synced => synced.trying("sync", &path)?,
                    }
                }
            }
            Self::Durable => {}
        }
        Ok(true)
    }
}
