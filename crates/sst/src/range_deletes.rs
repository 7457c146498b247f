//! A table's range tombstones, kept in memory as they are stored, which takes a tenth of what decoding them would.

use std::sync::Arc;

use ebbdb_base::codec::{Decoder, Encode};
use ebbdb_base::{Edge, EdgeRef, Error, RangeDelete, RangeDeleteList, Result, SeqNo, Span};

/// Range tombstones, oldest first. Clones share them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredRangeDeletes {
    bytes: Arc<[u8]>,
    starts: Arc<[usize]>,
}

impl StoredRangeDeletes {
    pub(crate) fn pack(mut deletes: Vec<RangeDelete>) -> Self {
        deletes.sort_by_cached_key(|delete| delete.seq);
        let (mut bytes, mut starts) = (Vec::new(), Vec::with_capacity(deletes.len()));
        for delete in deletes {
            starts.push(bytes.len());
            bytes.put_span(&delete.span);
            bytes.put_varint(delete.seq.0);
        }
        Self { bytes: bytes.into(), starts: starts.into() }
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.len() as u64);
        out.extend_from_slice(&self.bytes);
    }

    /// `stored_len` is what the whole properties block takes in the file.
    pub(crate) fn decode(input: &mut Decoder<'_>, stored_len: usize) -> Result<Self> {
        // Only repeats compress to under a byte each. Unchecked, they could take far more memory than the file.
        let count: usize = input.number()?;
        if count > stored_len {
            return Err(Error::corruption("the table's properties block claims more range deletes than it can hold"));
        }
        let (all, mut starts, mut newest) = (input.rest(), Vec::new(), SeqNo(0));
        for _ in 0..count {
            starts.push(all.len() - input.rest().len());
            let (_start, _end, seq) = (input.edge()?, input.edge()?, input.seq()?);
            if seq < std::mem::replace(&mut newest, seq) {
                return Err(Error::corruption("the table's range deletes are out of order"));
            }
        }
        Ok(Self { bytes: all[..all.len() - input.rest().len()].into(), starts: starts.into() })
    }

    /// How many there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.starts.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    /// A copy of the one at `position`.
    pub fn get(&self, position: usize) -> RangeDelete {
        let [start, end] = self.edges(position).map(EdgeRef::owned);
        RangeDelete { span: Span { start, end }, seq: self.seq(position) }
    }

    /// A copy of each.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = RangeDelete> + ExactSizeIterator {
        (0..self.len()).map(|position| self.get(position))
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.starts)
    }

    /// The bytes were checked when they were decoded, so this cannot fail.
    #[inline]
    fn read_edges(&self, position: usize) -> ([EdgeRef<'_>; 2], Decoder<'_>) {
        let mut input = Decoder::new(&self.bytes[self.starts[position]..]);
        ([input.edge().unwrap_or(Edge::Min), input.edge().unwrap_or(Edge::Min)], input)
    }
}

impl RangeDeleteList for StoredRangeDeletes {
    const CAN_GROW: bool = false;

    fn count(&self) -> usize {
        self.len()
    }

    #[inline]
    fn edges(&self, position: usize) -> [EdgeRef<'_>; 2] {
        self.read_edges(position).0
    }

    fn seq(&self, position: usize) -> SeqNo {
        self.read_edges(position).1.seq().unwrap_or_default()
    }
}
