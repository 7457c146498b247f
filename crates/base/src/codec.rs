//! The primitives of every stored format: little-endian numbers, varints and strings with a length.

use std::time::Duration;

use crate::{Edge, EdgeRef, Error, Result, SeqNo, Span, Timestamp};

/// Appends primitives to a buffer.
pub trait Encode {
    /// Seven bits a byte, least significant first.
    fn put_varint(&mut self, number: u64);
    /// A varint length, then the bytes.
    fn put_bytes(&mut self, bytes: &[u8]);
    /// Zero for `None`, and otherwise the number plus one.
    fn put_optional(&mut self, number: Option<u64>);
    /// An optional number of milliseconds.
    fn put_duration(&mut self, duration: Option<Duration>);
    /// A byte for the side, then the key if there is one.
    fn put_edge(&mut self, edge: EdgeRef<'_>);
    /// Two edges.
    fn put_span(&mut self, span: &Span);
}

impl Encode for Vec<u8> {
    #[inline]
    fn put_varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
    }

    #[inline]
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_varint(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    fn put_optional(&mut self, number: Option<u64>) {
        self.put_varint(number.map_or(0, |number| number.saturating_add(1)));
    }

    fn put_duration(&mut self, duration: Option<Duration>) {
        self.put_optional(duration.map(|duration| Timestamp::ZERO.plus(duration).as_millis()));
    }

    fn put_edge(&mut self, edge: EdgeRef<'_>) {
        self.push(match edge {
            Edge::Min => 0,
            Edge::Before(_) => 1,
            Edge::After(_) => 2,
            Edge::Max => 3,
        });
        if let Some(key) = edge.key() {
            self.put_bytes(key);
        }
    }

    fn put_span(&mut self, span: &Span) {
        self.put_edge(span.start.borrowed());
        self.put_edge(span.end.borrowed());
    }
}

/// Reads what [`Encode`] wrote. Anything else is a corruption error, to which the caller adds the file.
#[derive(Clone, Debug)]
pub struct Decoder<'a>(&'a [u8]);

#[cold]
fn cut_short() -> Error {
    Error::corruption("a record ends before its contents do")
}

impl<'a> Decoder<'a> {
    /// Starts at the front of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// What has not been read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    /// Fails if anything has not been read.
    pub fn finish(&self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(Error::corruption("a record goes on after its contents")) }
    }

    /// The next `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(cut_short)
    }

    /// The next `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or_else(cut_short)?;
        self.0 = rest;
        Ok(*array)
    }

    /// One byte.
    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    /// A varint.
    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Error::corruption("a number is too long"))
    }

    /// A varint that must fit `T`.
    #[inline]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        T::try_from(self.varint()?).map_err(|_| Error::corruption("a number is out of range"))
    }

    /// A varint of at most 56 bits, so that sums of such numbers cannot overflow.
    #[inline]
    pub fn amount(&mut self) -> Result<u64> {
        let number = self.varint()?;
        if number >> 56 == 0 { Ok(number) } else { Err(Error::corruption("a number is out of range")) }
    }

    /// A sequence number.
    #[inline]
    pub fn seq(&mut self) -> Result<SeqNo> {
        self.amount().map(SeqNo)
    }

    /// A time.
    #[inline]
    pub fn time(&mut self) -> Result<Timestamp> {
        self.amount().map(Timestamp::from_millis)
    }

    /// An optional number.
    pub fn optional(&mut self) -> Result<Option<u64>> {
        Ok(self.varint()?.checked_sub(1))
    }

    /// An optional duration.
    pub fn duration(&mut self) -> Result<Option<Duration>> {
        Ok(self.optional()?.map(|millis| Timestamp::from_millis(millis).since(Timestamp::ZERO)))
    }

    /// A string of bytes.
    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let len = self.number()?;
        self.take(len)
    }

    /// A string of UTF-8.
    pub fn text(&mut self) -> Result<String> {
        str::from_utf8(self.bytes()?).map(str::to_owned).map_err(|_| Error::corruption("a name is not UTF-8"))
    }

    /// An edge.
    #[inline]
    pub fn edge(&mut self) -> Result<EdgeRef<'a>> {
        match self.byte()? {
            0 => Ok(Edge::Min),
            1 => self.bytes().map(Edge::Before),
            2 => self.bytes().map(Edge::After),
            3 => Ok(Edge::Max),
            side => Err(Error::corruption(format!("{side} is not a kind of range bound"))),
        }
    }

    /// A span.
    pub fn span(&mut self) -> Result<Span> {
        Ok(Span { start: self.edge()?.owned(), end: self.edge()?.owned() })
    }

    /// A count, then that many items. Memory grows with the items read, not with the count claimed.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.varint()?).map(|_| item(self)).collect()
    }
}
