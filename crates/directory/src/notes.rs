//! Small files of advice. Nothing depends on them, so they are never synced, and a damaged one counts as absent.

use std::path::Path;
use std::time::Duration;

use ebbdb_base::codec::{Decoder, Encode};
use ebbdb_base::format::FileKind;
use ebbdb_base::{Access, DbId, Env, Error, IoContext, Result, Timestamp, checksum};

const FILE_BYTES_MAX: u64 = 64 << 20;

/// One such file: a label, the database's id, the contents and a checksum.
pub struct Notes {
    /// Its own name, and that under which its next contents are written.
    pub(crate) names: [&'static str; 2],
    kind: FileKind,
}

/// The samples of sizes that health checks go by.
pub const HISTORY: Notes =
    Notes { names: ["HISTORY", "HISTORY.new"], kind: FileKind { magic: *b"ebbdbHIS", name: "history" } };
pub(crate) const CLOCK_NOTES: Notes =
    Notes { names: ["CLOCK", "CLOCK.new"], kind: FileKind { magic: *b"ebbdbCLK", name: "file of notes on the clock" } };

impl Notes {
    /// `None` if the file is missing, cannot be read or is another database's.
    pub fn read<T>(
        &self,
        env: &Env,
        dir: &Path,
        id: DbId,
        decode: impl FnOnce(&mut Decoder<'_>) -> Result<T>,
    ) -> Option<T> {
        let path = dir.join(self.names[0]);
        let read = || {
            let file = env.fs.open(&path, Access::Sequential).trying("open", &path)?;
            let mut bytes = vec![0; file.size().min(FILE_BYTES_MAX) as usize];
            file.read_exact_at(&mut bytes, 0).trying("read", &path)?;
            self.decode(&bytes, id, decode).map_err(|error| error.in_file(&path))
        };
        let warn = |error: &Error| {
            if error.io_kind() != Some(std::io::ErrorKind::NotFound) {
                tracing::warn!(target: "ebbdb", %error, "the {} starts anew", self.kind.name);
            }
        };
        read().inspect_err(warn).ok()
    }

    /// Replaces the file by a rename.
    pub fn write(&self, env: &Env, dir: &Path, id: DbId, encode: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let [path, draft] = self.names.map(|name| dir.join(name));
        env.remove_if_present(&draft)?;
        let write = || {
            env.fs.create_new(&draft)?.append(&self.encode(id, encode))?;
            env.fs.rename(&draft, &path)
        };
        write().trying("write", &path).inspect_err(|_| _ = env.fs.remove_file(&draft))
    }

    /// The bytes of the file.
    pub fn encode(&self, id: DbId, encode: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut out = Vec::new();
        self.kind.write_label(&mut out);
        out.extend_from_slice(&id.0.to_le_bytes());
        encode(&mut out);
        out.extend_from_slice(&checksum::placed(&out, 0).to_le_bytes());
        out
    }

    /// Checks the bytes of the file, and gives its contents to `decode`.
    pub fn decode<T>(&self, bytes: &[u8], id: DbId, decode: impl FnOnce(&mut Decoder<'_>) -> Result<T>) -> Result<T> {
        let (body, _) = (bytes.split_last_chunk())
            .filter(|(body, sum)| checksum::matches(u32::from_le_bytes(**sum), checksum::placed(body, 0)))
            .ok_or_else(|| Error::corruption("the checksum differs"))?;
        let input = &mut Decoder::new(body);
        self.kind.read_label(input)?;
        if u128::from_le_bytes(input.array()?) != id.0 {
            return Err(Error::corruption("the file is that of another database"));
        }
        let contents = decode(input)?;
        input.finish().map(|()| contents)
    }
}

/// What one run passes on to the next. Losing it only delays expiry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClockNotes {
    /// How far the database's time is ahead of a clock that was set back.
    pub lead: Duration,
    /// The first reading of a step that is on probation, so that a program which only runs briefly can see it last.
    pub doubted: Option<Timestamp>,
}

/// A file that is missing or damaged gives the default.
pub fn read_clock_notes(env: &Env, dir: &Path, id: DbId) -> ClockNotes {
    let decode = |input: &mut Decoder<'_>| {
        let lead = input.time()?.since(Timestamp::ZERO);
        Ok(ClockNotes { lead, doubted: input.optional()?.map(Timestamp::from_millis) })
    };
    CLOCK_NOTES.read(env, dir, id, decode).unwrap_or_default()
}

/// With nothing to note, there is no file.
pub fn write_clock_notes(env: &Env, dir: &Path, id: DbId, notes: ClockNotes) -> Result<()> {
    if notes == ClockNotes::default() {
        return env.remove_if_present(&dir.join(CLOCK_NOTES.names[0]));
    }
    CLOCK_NOTES.write(env, dir, id, |out| {
        out.put_varint(Timestamp::ZERO.plus(notes.lead).as_millis());
        out.put_optional(notes.doubted.map(Timestamp::as_millis));
    })
}
