//! The bytes of keys and lists. A key starts with its group, so a range of groups is a range of keys in every family.
//!
//! | Row | Key |
//! |---|---|
//! | value or list | group, framed key, framed namespace |
//! | map entry | the same, and then the entry's key |
//! | timer | group, time, framed key, framed namespace |

use ebbdb::{Error, Result};
use smallvec::SmallVec;

use super::Key;
use crate::Millis;

const GROUP_BYTES: usize = size_of::<u16>();
pub(super) const TIME_BYTES: usize = size_of::<Millis>();

/// Most timers need no allocation.
pub(super) type TimerRow = SmallVec<[u8; 64]>;

/// Appends `bytes` after their length, which is a LEB128 number.
#[inline]
pub(super) fn frame(bytes: &[u8], out: &mut Vec<u8>) {
    let mut length = bytes.len();
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
    out.extend_from_slice(bytes);
}

/// The first frame's bytes, and what follows it.
#[inline]
fn unframe(bytes: &[u8]) -> Result<(&[u8], &[u8])> {
    postcard::take_from_bytes(bytes).map_err(|_| foreign())
}

#[cold]
fn foreign() -> Error {
    Error::corruption("a stored row is not in the state backend's format")
}

#[inline]
pub(super) fn write_scope(group: u16, key: &[u8], namespace: &[u8], out: &mut Vec<u8>) {
    out.clear();
    out.extend_from_slice(&group.to_be_bytes());
    frame(key, out);
    frame(namespace, out);
}

/// The scope that a row starts with, and what follows it.
pub(super) fn parse_scope(row: &[u8]) -> Result<(Key<'_>, &[u8])> {
    let (key, rest) = unframe(row.get(GROUP_BYTES..).ok_or_else(foreign)?)?;
    let (namespace, rest) = unframe(rest)?;
    Ok((Key { group: group_of(row), key, namespace }, rest))
}

#[inline]
pub(super) fn write_timer(scope: &[u8], time: Millis, out: &mut Vec<u8>) {
    out.clear();
    out.extend_from_slice(&scope[..GROUP_BYTES]);
    // With the sign flipped, bytes sort as the numbers do.
    out.extend_from_slice(&(time ^ Millis::MIN).to_be_bytes());
    out.extend_from_slice(&scope[GROUP_BYTES..]);
}

#[inline]
pub(super) fn group_of(row: &[u8]) -> u16 {
    u16::from_be_bytes([row[0], row[1]])
}

/// The time of a timer's row. A bare group comes before every time.
#[inline]
pub(super) fn time_of(row: &[u8]) -> Millis {
    row[GROUP_BYTES..].first_chunk().map_or(Millis::MIN, |time| Millis::from_be_bytes(*time) ^ Millis::MIN)
}

/// The least key that is above all those with this prefix.
pub(super) fn after_prefix(prefix: &[u8]) -> Vec<u8> {
    let last = prefix.iter().rposition(|&byte| byte < u8::MAX).expect("a group's first byte is under 0x80");
    [&prefix[..last], &[prefix[last] + 1]].concat()
}

/// A timer that has fired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timer<'a> {
    /// The time for which it was registered.
    pub time: Millis,
    /// Its key group.
    pub group: u16,
    /// Its key.
    pub key: &'a [u8],
    /// Its namespace.
    pub namespace: &'a [u8],
}

impl<'a> Timer<'a> {
    pub(super) fn parse(row: &'a [u8]) -> Result<Self> {
        let (key, rest) = unframe(row.get(GROUP_BYTES + TIME_BYTES..).ok_or_else(foreign)?)?;
        Ok(Self { time: time_of(row), group: group_of(row), key, namespace: unframe(rest)?.0 })
    }
}

/// The elements of a list, oldest first.
#[derive(Clone, Debug)]
pub struct Elements<'a>(pub(super) &'a [u8]);

impl<'a> Iterator for Elements<'a> {
    type Item = Result<&'a [u8]>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let bytes = std::mem::take(&mut self.0);
        (!bytes.is_empty()).then(|| {
            let (element, rest) = unframe(bytes)?;
            self.0 = rest;
            Ok(element)
        })
    }
}
