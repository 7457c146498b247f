//! Reads a log, and tells the torn tail that a crash leaves from damage.

use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use ebbdb_base::codec::Decoder;
use ebbdb_base::format::FileKind;
use ebbdb_base::{Access, Error, ErrorKind, Fs, IoContext, ROOM_BYTES_MAX, ReadFile, Result};

use crate::frame::{FRAME_BYTES, Frame, MAGIC_BYTES};
use crate::{LogIdentity, WRITE_AHEAD_LOG};

/// It starts small, for a reader that follows a live log and wants only the last few records.
const READ_AHEAD_BYTES: RangeInclusive<u64> = 4 << 10..=1 << 20;

/// The end of a log that was never synced and did not reach the disk whole. It is dropped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TornTail {
    /// The log.
    pub path: PathBuf,
    /// Where its last whole record ends.
    pub offset: u64,
    /// How many bytes followed.
    pub bytes: u64,
}

/// Reads the records of a log in order, up to the length that it had when opened.
pub struct LogReader {
    file: Box<dyn ReadFile>,
    path: PathBuf,
    identity: LogIdentity,
    salt: u64,
    may_have_room: bool,
    /// Where the next record starts.
    offset: u64,
    record_offset: u64,
    window: Vec<u8>,
    window_offset: u64,
}

impl LogReader {
    /// Opens a log and reads its head, which is synced before anything relies on the log.
    pub fn open(fs: &dyn Fs, path: &Path, kind: FileKind) -> Result<Self> {
        let mut log = Self::before_head(fs.open(path, Access::Sequential).trying("open", path)?, path, kind);
        let identity = log.read_head(kind).map_err(|error| error.at(path, 0))?;
        Ok(log.identified(identity))
    }

    /// As [`open`](Self::open), but goes past a damaged head, and then gives its bytes too. `mend` corrects the
    /// identity that those bytes spell; if that is still wrong, no record passes its checksum.
    pub fn salvage(
        file: Box<dyn ReadFile>,
        path: &Path,
        kind: FileKind,
        mend: impl FnOnce(LogIdentity) -> LogIdentity,
    ) -> Result<(Self, Option<Range<u64>>)> {
        let mut log = Self::before_head(file, path, kind);
        match log.read_head(kind) {
            Ok(identity) => return Ok((log.identified(identity), None)),
            Err(error) if error.kind() == ErrorKind::Corruption => {}
            Err(error) => return Err(error.at(path, 0)),
        }
        let mut head = vec![0; MAGIC_BYTES + FRAME_BYTES];
        LogIdentity::default().encode(kind, &mut head);
        let (len, identity_len) = (head.len() as u64, LogIdentity::BYTES as u64);
        let stored = log.load(len - identity_len, identity_len)?.unwrap_or_default();
        let stored = LogIdentity::decode_bare(&mut Decoder::new(&log.window[stored])).unwrap_or_default();
        log.offset = len.min(log.size());
        let damaged = 0..log.offset;
        Ok((log.identified(mend(stored)), Some(damaged)))
    }

    fn before_head(file: Box<dyn ReadFile>, path: &Path, kind: FileKind) -> Self {
        Self {
            file,
            path: path.to_owned(),
            identity: LogIdentity::default(),
            salt: 0,
            may_have_room: kind.magic == WRITE_AHEAD_LOG.magic,
            offset: MAGIC_BYTES as u64,
            record_offset: 0,
            window: Vec::new(),
            window_offset: 0,
        }
    }

    fn identified(self, identity: LogIdentity) -> Self {
        Self { identity, salt: identity.salt(), ..self }
    }

    fn read_head(&mut self, kind: FileKind) -> Result<LogIdentity> {
        let magic = self.load(0, MAGIC_BYTES as u64)?.unwrap_or_default();
        kind.check_magic(&self.window[magic])?;
        let head =
            self.read_record()?.ok_or_else(|| Error::corruption(format!("the {}'s head is damaged", kind.name)))?;
        LogIdentity::decode(kind, &self.window[head])
    }

    /// Which log this is.
    pub fn identity(&self) -> LogIdentity {
        self.identity
    }

    /// The length of the file.
    pub fn size(&self) -> u64 {
        self.file.size()
    }

    /// Where the next record starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Goes on from an [`offset`](Self::offset) that an earlier reader of this log gave.
    pub fn resume_at(&mut self, offset: u64) {
        self.offset = offset;
        self.window.clear();
    }

    /// The next record, or `None` where no whole one follows. Then call [`finish`](Self::finish).
    pub fn next_record(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.read_record()?.map(|payload| &self.window[payload]))
    }

    /// Names the file and the last record read in an error about that record.
    pub fn locate(&self, error: Error) -> Error {
        error.at(&self.path, self.record_offset)
    }

    /// Judges what is left after the last whole record. `synced` is how much of the log is known to have been synced.
    pub fn finish(&mut self, synced: u64) -> Result<Option<TornTail>> {
        self.judge_from(self.offset, synced, true)
    }

    fn judge_from(&mut self, end: u64, synced: u64, may_have_grown: bool) -> Result<Option<TornTail>> {
        let size = self.file.size();
        if synced <= end && self.is_room(end..size)? {
            return Ok(None);
        }
        // A live writer may have filled the room at the end meanwhile.
        let has_grown = |log: &mut Self| if may_have_grown { log.is_whole_now(end) } else { Ok(false) };
        if has_grown(self)? {
            return Ok(None);
        }
        let mut vouched = synced;
        let mut at = end;
        while vouched <= end
            && let Some((offset, frame)) = self.find_frame(at)?
        {
            vouched = vouched.max(frame.vouches_for(offset));
            at = offset + FRAME_BYTES as u64 + u64::from(frame.len);
        }
        if has_grown(self)? {
            return Ok(None);
        }
        if vouched > end {
            let what = if size < vouched { "the file is cut short" } else { "a record is damaged" };
            return Err(Error::corruption(format!("{what}, in a part that had been synced")).at(&self.path, end));
        }
        Ok((end < size).then(|| TornTail { path: self.path.clone(), offset: end, bytes: size - end }))
    }

    /// As [`finish`](Self::finish), for a log that is to end before the last record that was read.
    pub fn finish_before_last(&mut self) -> Result<Option<TornTail>> {
        self.judge_from(self.record_offset, 0, false)
    }

    /// Whether `range` is only room that the writer made.
    pub fn is_room(&mut self, range: Range<u64>) -> Result<bool> {
        let len = range.end.saturating_sub(range.start);
        let bytes = if self.may_have_room && len <= ROOM_BYTES_MAX { self.load(range.start, len)? } else { None };
        Ok(len == 0 || bytes.is_some_and(|bytes| self.window[bytes].iter().all(|&byte| byte == 0)))
    }

    fn is_whole_now(&mut self, offset: u64) -> Result<bool> {
        self.window.clear();
        let Some(frame) = self.frame_at(offset)? else { return Ok(false) };
        Ok(self.payload(offset, frame)?.is_some())
    }

    /// Moves past the damage that ended the records, to the next one that is whole, for a salvage. Returns the bytes
    /// passed over, which are none at the end of the log.
    pub fn skip_damage(&mut self) -> Result<Range<u64>> {
        let start = self.offset;
        let mut at = start + 1;
        while let Some((offset, frame)) = self.find_frame(at)? {
            if self.payload(offset, frame)?.is_some() {
                self.offset = offset;
                return Ok(start..offset);
            }
            at = offset + FRAME_BYTES as u64 + u64::from(frame.len);
        }
        self.offset = self.file.size();
        Ok(start..self.offset)
    }

    fn read_record(&mut self) -> Result<Option<Range<usize>>> {
        let Some(frame) = self.frame_at(self.offset)? else { return Ok(None) };
        let payload = self.payload(self.offset, frame)?;
        if payload.is_some() {
            self.record_offset = self.offset;
            self.offset += FRAME_BYTES as u64 + u64::from(frame.len);
        }
        Ok(payload)
    }

    fn payload(&mut self, offset: u64, frame: Frame) -> Result<Option<Range<usize>>> {
        let payload = self.load(offset + FRAME_BYTES as u64, frame.len.into())?;
        Ok(payload.filter(|payload| frame.fits(&self.window[payload.clone()])))
    }

    fn frame_at(&mut self, offset: u64) -> Result<Option<Frame>> {
        let bytes = self.load(offset, FRAME_BYTES as u64)?.and_then(|bytes| self.window[bytes].first_chunk());
        Ok(bytes.and_then(|bytes| Frame::decode(bytes, self.salt, offset)))
    }

    /// The first frame at or after `from` whose record fits in the file. One in four billion offsets passes the
    /// checksum by chance, and the length rules out nearly all of those.
    fn find_frame(&mut self, from: u64) -> Result<Option<(u64, Frame)>> {
        let size = self.file.size();
        for offset in from..size {
            if let Some(frame) = self.frame_at(offset)?
                && offset + FRAME_BYTES as u64 + u64::from(frame.len) <= size
            {
                return Ok(Some((offset, frame)));
            }
        }
        Ok(None)
    }

    /// Where `len` bytes from `offset` are in the window, or `None` if the file ends first.
    #[inline]
    fn load(&mut self, offset: u64, len: u64) -> Result<Option<Range<usize>>> {
        if offset + len > self.file.size() {
            return Ok(None);
        }
        if offset < self.window_offset || offset + len > self.window_offset + self.window.len() as u64 {
            let ahead = (4 * self.window.len() as u64).clamp(*READ_AHEAD_BYTES.start(), *READ_AHEAD_BYTES.end());
            self.window.resize(len.max(ahead).min(self.file.size() - offset) as usize, 0);
            self.window_offset = offset;
            self.file
                .read_exact_at(&mut self.window, offset)
                .trying("read", &self.path)
                .inspect_err(|_| self.window.clear())?;
        }
        let start = (offset - self.window_offset) as usize;
        Ok(Some(start..start + len as usize))
    }
}
