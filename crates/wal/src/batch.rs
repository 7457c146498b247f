//! What a record of the write-ahead log holds: a header, then operations.

use ebbdb_base::codec::{Decoder, Encode};
use ebbdb_base::{
    BATCH_BYTES_MAX, BATCH_WRITES_MAX, EdgeRef, Error, FamilyId, InternalEntry, Kind, Result, SeqNo, Stamp, Timestamp,
};

const DELETE_RANGE: u8 = 0x10;
const LOG_DATA: u8 = 0x11;

/// The start of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The number of its first write. A record with none still takes a number.
    pub seq: SeqNo,
    /// The last number of the logged commit before it, or zero.
    pub follows: SeqNo,
    /// How many operations follow.
    pub count: u64,
    /// How many of those are writes, and so take a number. It is not stored.
    pub writes: u64,
    /// The database's time, or zero if nothing in the record depends on it.
    pub time: Timestamp,
}

impl Header {
    /// The most that its four varints take.
    pub(crate) const BYTES_MAX: usize = 40;

    /// Appends the header.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.seq.0);
        out.put_varint(self.seq.0 - self.follows.0);
        out.put_varint(self.count);
        out.put_varint(self.time.as_millis());
    }

    /// The last number that the record takes.
    #[inline]
    pub fn last_seq(&self) -> SeqNo {
        self.seq.plus(self.writes.saturating_sub(1))
    }

    /// Splits a record into its header and its operations, all of which are checked.
    pub fn decode(record: &[u8]) -> Result<(Self, Ops<'_>)> {
        let mut input = Decoder::new(record);
        let seq = input.seq()?;
        let follows = seq.0.checked_sub(input.varint()?).map(SeqNo).filter(|&follows| follows < seq);
        let follows = follows.ok_or_else(|| Error::corruption("a commit is not after the one that it follows"))?;
        let mut header = Self { seq, follows, count: input.amount()?, writes: 0, time: input.time()? };
        let ops = Ops(input.clone());
        for _ in 0..header.count {
            header.writes += u64::from(Op::decode(&mut input)?.family().is_some());
        }
        input.finish()?;
        if header.last_seq() >= SeqNo::MAX {
            return Err(Error::corruption("a sequence number is out of range"));
        }
        Ok((header, ops))
    }
}

/// One operation of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields' names say it all")]
pub enum Op<'a> {
    /// A put, delete or merge. A timeless one in a family with a TTL takes the time of its commit.
    Write { family: FamilyId, kind: Kind, stamp: Stamp, key: &'a [u8], value: &'a [u8] },
    /// Deletes the keys between two edges.
    DeleteRange { family: FamilyId, start: EdgeRef<'a>, end: EdgeRef<'a> },
    /// Bytes for those who read the log. They change no family.
    LogData(&'a [u8]),
}

impl<'a> Op<'a> {
    /// The family that it changes.
    #[inline]
    pub fn family(&self) -> Option<FamilyId> {
        match *self {
            Self::Write { family, .. } | Self::DeleteRange { family, .. } => Some(family),
            Self::LogData(_) => None,
        }
    }

    /// Whether it deletes a key or a range.
    #[inline]
    pub fn is_delete(&self) -> bool {
        matches!(self, Self::Write { kind: Kind::Delete, .. } | Self::DeleteRange { .. })
    }

    /// The bytes of its keys and values.
    #[inline]
    pub fn size(&self) -> usize {
        match *self {
            Self::Write { key, value, .. } => key.len() + value.len(),
            Self::DeleteRange { start, end, .. } => {
                [start, end].iter().filter_map(|edge| edge.key()).map(<[u8]>::len).sum()
            }
            Self::LogData(data) => data.len(),
        }
    }

    /// Refuses it if a commit that has `count` operations of `bytes` in all has no room for it.
    #[inline]
    pub fn check_room(&self, count: usize, bytes: usize) -> Result<()> {
        if bytes + self.size() > BATCH_BYTES_MAX || count == BATCH_WRITES_MAX {
            return Err(Error::invalid("the batch is over the limit of 3 GiB or 50 million writes"));
        }
        Ok(())
    }

    /// Appends the operation.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Write { family, kind, stamp, key, value } => {
                out.push(InternalEntry { seq: SeqNo(0), kind, stamp, value }.tag());
                out.put_varint(family.0.into());
                stamp.time().inspect(|time| out.put_varint(time.as_millis()));
                out.put_bytes(key);
                if kind != Kind::Delete {
                    out.put_bytes(value);
                }
            }
            Self::DeleteRange { family, start, end } => {
                out.push(DELETE_RANGE);
                out.put_varint(family.0.into());
                out.put_edge(start);
                out.put_edge(end);
            }
            Self::LogData(data) => {
                out.push(LOG_DATA);
                out.put_bytes(data);
            }
        }
    }

    #[inline]
    fn decode(input: &mut Decoder<'a>) -> Result<Self> {
        match input.byte()? {
            DELETE_RANGE => {
                Ok(Self::DeleteRange { family: FamilyId(input.number()?), start: input.edge()?, end: input.edge()? })
            }
            LOG_DATA => input.bytes().map(Self::LogData),
            tag if tag < DELETE_RANGE && InternalEntry::is_valid_tag(tag) => {
                let family = FamilyId(input.number()?);
                let time = if tag & InternalEntry::TAG_TIMED == 0 { Timestamp::ZERO } else { input.time()? };
                let InternalEntry { kind, stamp, .. } = InternalEntry::from_tag(tag, SeqNo(0), time, &[]);
                let key = input.bytes()?;
                let value = if kind == Kind::Delete { &[] } else { input.bytes()? };
                Ok(Self::Write { family, kind, stamp, key, value })
            }
            tag => Err(Error::corruption(format!("{tag} is not a kind of operation"))),
        }
    }
}

/// Operations that are known to be well formed.
#[derive(Clone, Debug)]
pub struct Ops<'a>(Decoder<'a>);

impl<'a> Ops<'a> {
    /// Takes bytes that this process has encoded.
    pub(crate) fn of_encoded(bytes: &'a [u8]) -> Self {
        Self(Decoder::new(bytes))
    }

    /// Checks what [`OpBuffer::bytes`] gave.
    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        let mut input = Decoder::new(bytes);
        while !input.rest().is_empty() {
            Op::decode(&mut input)?;
        }
        Ok(Self(Decoder::new(bytes)))
    }
}

impl<'a> Iterator for Ops<'a> {
    type Item = Op<'a>;

    #[inline]
    fn next(&mut self) -> Option<Op<'a>> {
        if self.0.rest().is_empty() { None } else { Op::decode(&mut self.0).ok() }
    }
}

/// Operations gathered in memory.
#[derive(Clone, Debug, Default)]
pub struct OpBuffer {
    bytes: Vec<u8>,
    count: usize,
}

/// A place between two operations of an [`OpBuffer`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    bytes: usize,
    count: usize,
}

impl Mark {
    /// How many operations are before it.
    pub fn count(self) -> usize {
        self.count
    }
}

impl OpBuffer {
    /// Adds an operation.
    #[inline]
    pub fn push(&mut self, op: Op<'_>) {
        op.encode(&mut self.bytes);
        self.count += 1;
    }

    /// The operations, in order.
    pub fn ops(&self) -> Ops<'_> {
        Ops(Decoder::new(&self.bytes))
    }

    /// The operations after `mark`.
    pub fn ops_from(&self, mark: Mark) -> Ops<'_> {
        Ops(Decoder::new(self.bytes.get(mark.bytes..).unwrap_or_default()))
    }

    /// Their encoding.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Where they end now.
    pub fn mark(&self) -> Mark {
        Mark { bytes: self.bytes.len(), count: self.count }
    }

    /// Removes those after `mark`.
    pub fn truncate(&mut self, mark: Mark) {
        self.bytes.truncate(mark.bytes);
        self.count = self.count.min(mark.count);
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The bytes that they take.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Removes them all, and keeps the memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.count = 0;
    }
}

#[cfg(test)]
mod tests {
    use ebbdb_base::Edge;

    use super::*;

    #[test]
    fn every_record_reads_back_and_no_prefix_of_one_does() {
        let (family, time) = (FamilyId(300), Timestamp::from_millis(1 << 40));
        let ops = [
            Op::Write { family, kind: Kind::Put, stamp: Stamp::Deadline(time), key: b"", value: b"value" },
            Op::Write { family, kind: Kind::Merge, stamp: Stamp::Written(time), key: b"key", value: b"" },
            Op::Write { family, kind: Kind::Delete, stamp: Stamp::Timeless, key: b"key", value: b"" },
            Op::DeleteRange { family, start: Edge::After(b"a"), end: Edge::Max },
            Op::LogData(b"note"),
        ];
        let header = Header { seq: SeqNo(7), follows: SeqNo(4), count: ops.len() as u64, writes: 4, time };
        let mut record = Vec::new();
        header.encode(&mut record);
        ops.iter().for_each(|op| op.encode(&mut record));

        let (read, read_ops) = Header::decode(&record).unwrap();
        assert_eq!((read, read_ops.collect::<Vec<_>>()), (header, ops.to_vec()));
        assert!((0..record.len()).all(|len| Header::decode(&record[..len]).is_err()));
    }
}
