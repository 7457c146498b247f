//! Appends records to a log, and syncs it for any number of waiting threads at once.

use std::path::{Path, PathBuf};
#[cfg(not(test))]
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock, Weak};

use ebbdb_base::format::FileKind;
use ebbdb_base::{Error, Fs, IoContext, ROOM_BYTES_MAX, Result, WriteFile};
#[cfg(not(test))]
use parking_lot::{Condvar, Mutex};

use crate::batch::Header;
use crate::commit_record::Unframed;
use crate::frame::{FRAME_BYTES, Frame};
#[cfg(test)]
use crate::interleavings::{AtomicU64, Condvar, Mutex};
use crate::{CommitRecord, LogIdentity};

/// The appending end of a log. After any failure, its own or a sync's, it refuses all further work.
pub struct LogWriter {
    shared: Arc<LogSync>,
    salt: u64,
    buffer: Vec<u8>,
    len: u64,
    /// The file has been lengthened to this.
    room: u64,
}

/// The part of a log that threads share in order to wait for a sync.
pub struct LogSync {
    file: Box<dyn WriteFile>,
    path: PathBuf,
    appended: AtomicU64,
    synced: AtomicU64,
    is_syncing: Mutex<bool>,
    sync_ended: Condvar,
    append_failure: OnceLock<Error>,
    sync_failure: OnceLock<Error>,
    previous: OnceLock<Weak<LogSync>>,
}

impl LogWriter {
    /// Creates the file and writes its head. Neither is synced yet.
    pub fn create(fs: &dyn Fs, path: &Path, kind: FileKind, identity: LogIdentity) -> Result<Self> {
        Self::start(fs.create_new(path).trying("create", path)?, path, kind, identity)
    }

    /// As [`create`](Self::create), in an empty file that the caller has made at `path`.
    pub fn start(file: Box<dyn WriteFile>, path: &Path, kind: FileKind, identity: LogIdentity) -> Result<Self> {
        let shared = LogSync {
            file,
            path: path.to_owned(),
            appended: AtomicU64::new(0),
            synced: AtomicU64::new(0),
            is_syncing: Mutex::new(false),
            sync_ended: Condvar::new(),
            append_failure: OnceLock::new(),
            sync_failure: OnceLock::new(),
            previous: OnceLock::new(),
        };
        let mut log = Self { shared: Arc::new(shared), salt: 0, buffer: kind.magic.to_vec(), len: 0, room: 0 };
        log.append(|out| identity.encode(kind, out))?;
        log.salt = identity.salt();
        Ok(log)
    }

    /// Hands the record that `encode` appends to the kernel, in one write.
    pub fn append(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let mut buffer = std::mem::take(&mut self.buffer);
        let start = buffer.len();
        buffer.extend_from_slice(&[0; FRAME_BYTES]);
        encode(&mut buffer);
        let payload_checksum = crc32fast::hash(&buffer[start + FRAME_BYTES..]);
        self.frame(Unframed { bytes: &mut buffer[start..], payload_checksum }, start)?;
        self.write(&buffer)
    }

    /// Hands the records of one or more commits to the kernel, in one write.
    #[inline]
    pub fn append_commits<'a>(
        &mut self,
        commits: impl ExactSizeIterator<Item = (&'a Header, &'a mut CommitRecord)>,
    ) -> Result<()> {
        let is_alone = commits.len() == 1;
        let mut group = Vec::new();
        for (header, record) in commits {
            self.buffer.clear();
            header.encode(&mut self.buffer);
            let unframed = record.with_header(&self.buffer);
            self.buffer.clear();
            let bytes = self.frame(unframed, group.len())?;
            if is_alone {
                return self.write(bytes);
            }
            group.extend_from_slice(bytes);
        }
        self.write(&group)
    }

    /// Fills in the frame of a record that will start `distance` bytes past the log's present end.
    #[inline]
    fn frame<'a>(&self, Unframed { bytes, payload_checksum }: Unframed<'a>, distance: usize) -> Result<&'a [u8]> {
        let offset = self.len + distance as u64;
        let (frame, payload) = bytes.split_at_mut(FRAME_BYTES);
        let unsynced = offset - self.shared.synced.load(Acquire);
        frame.copy_from_slice(&Frame::new(payload, payload_checksum, unsynced)?.encode(self.salt, offset));
        Ok(bytes)
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let shared = &*self.shared;
        if let Some(failure) = shared.failure() {
            return Err(failure.clone());
        }
        let written = shared.file.append(bytes).trying("write", &shared.path);
        written.map_err(|error| shared.append_failure.get_or_init(|| error).clone())?;
        self.len += bytes.len() as u64;
        shared.appended.store(self.len, Release);
        Ok(())
    }

    /// Has errors name the file by `path`, to which it was moved. Call this before sharing the log.
    #[must_use]
    pub fn renamed(mut self, path: &Path) -> Self {
        if let Some(shared) = Arc::get_mut(&mut self.shared) {
            shared.path = path.to_owned();
        }
        self
    }

    /// Has each sync first make all of `previous` durable, for as long as anyone holds that.
    pub fn follow(&self, previous: &Arc<LogSync>) {
        self.shared.previous.get_or_init(|| Arc::downgrade(previous));
    }

    /// For a log that is synced often: keeps its file longer than its records, which makes a sync cheaper.
    #[inline]
    pub fn keep_room(&mut self) {
        if self.len >= self.room {
            self.room = self.len + self.len.min(ROOM_BYTES_MAX);
            self.shared.file.make_room(self.room);
        }
    }

    /// The bytes appended so far.
    #[inline]
    pub fn size(&self) -> u64 {
        self.len
    }

    /// What made the log unusable, if anything has.
    #[inline]
    pub fn failure(&self) -> Option<&Error> {
        self.shared.failure()
    }

    /// Makes everything appended so far survive a power cut.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.shared.sync_through(self.len)
    }

    /// A handle with which to sync while others append.
    pub fn syncer(&self) -> Arc<LogSync> {
        self.shared.clone()
    }
}

impl LogSync {
    /// What made the log unusable, if anything has.
    #[inline]
    pub fn failure(&self) -> Option<&Error> {
        self.append_failure.get().or(self.sync_failure.get())
    }

    fn sync_previous(&self) -> Result<()> {
        let Some(previous) = self.previous.get().and_then(Weak::upgrade) else { return Ok(()) };
        previous.sync_through(previous.appended.load(Acquire))
    }

    /// Returns once the first `len` bytes, and the logs that this one follows, survive a power cut. Threads that wait
    /// together share one sync.
    #[track_caller]
    pub fn sync_through(&self, len: u64) -> Result<()> {
        let mut is_syncing = self.is_syncing.lock();
        loop {
            if self.synced.load(Acquire) >= len {
                // A log's head is synced before it follows another, so that alone says nothing of the other.
                drop(is_syncing);
                return self.sync_previous();
            }
            // The kernel marks pages clean when their sync fails, so a second try would report a false success.
            if let Some(failure) = self.sync_failure.get() {
                return Err(failure.clone());
            }
            if *is_syncing {
                self.sync_ended.wait(&mut is_syncing);
                continue;
            }
            *is_syncing = true;
            drop(is_syncing);
            let appended = self.appended.load(Acquire);
            let synced = match self.sync_previous() {
                Ok(()) => self.file.sync().trying("sync", &self.path),
                failed => failed,
            };
            match synced {
                Ok(()) => self.synced.store(appended, Release),
                Err(error) => _ = self.sync_failure.set(error),
            }
            is_syncing = self.is_syncing.lock();
            *is_syncing = false;
            self.sync_ended.notify_all();
        }
    }
}
