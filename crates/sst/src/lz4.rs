//! Finds the sequences of an LZ4 block, for the two things that the library cannot do: telling where a block ends, and
//! making one block out of pieces that were compressed apart.
//!
//! A sequence is a token, literal bytes, and then a match with earlier bytes. The last one has no match.

use std::ops::Range;

use ebbdb_base::Result;

const MATCH_BYTES_MIN: usize = 4;
/// A length of this in half a token goes on in the following bytes.
const NIBBLE_MAX: usize = 15;

fn read_length(input: &[u8], nibble: u8, at: &mut usize) -> Option<usize> {
    let mut length = usize::from(nibble);
    let mut goes_on = length == NIBBLE_MAX;
    while goes_on {
        let byte = *input.get(*at)?;
        *at += 1;
        length += usize::from(byte);
        goes_on = byte == u8::MAX;
    }
    Some(length)
}

/// The literals of the sequence whose token is at `token`.
fn literals_of(input: &[u8], token: usize) -> Option<Range<usize>> {
    let mut at = token + 1;
    let len = read_length(input, input.get(token)? >> 4, &mut at)?;
    Some(at..at + len)
}

struct Match {
    distance: usize,
    len: usize,
    next_token: usize,
}

fn match_of(input: &[u8], token: usize, literals_end: usize) -> Option<Match> {
    let distance = u16::from_le_bytes(*input.get(literals_end..)?.first_chunk()?).into();
    let mut next_token = literals_end + 2;
    let len = MATCH_BYTES_MIN + read_length(input, input[token] & 15, &mut next_token)?;
    Some(Match { distance, len, next_token })
}

/// How much of `input` the sequences take that make `len` bytes.
pub(crate) fn compressed_len(input: &[u8], len: usize) -> Option<usize> {
    let (mut token, mut made) = (0, 0);
    while made < len {
        let literals = literals_of(input, token)?;
        made += literals.len();
        if made == len {
            return Some(literals.end);
        }
        let found = match_of(input, token, literals.end).filter(|found| (1..=made).contains(&found.distance))?;
        made += found.len;
        token = found.next_token;
    }
    None
}

/// Joins the blocks of consecutive pieces of `plain`. The literals that end each go in front of the next one's first.
pub(crate) struct Joiner<'a, W> {
    plain: &'a [u8],
    write: W,
    /// The part of `plain` that has been given and not yet written.
    pending: Range<usize>,
}

impl<'a, W: FnMut(&[u8]) -> Result<()>> Joiner<'a, W> {
    pub(crate) fn new(plain: &'a [u8], write: W) -> Self {
        Self { plain, write, pending: 0..0 }
    }

    /// Takes the block for the next `len` bytes. If that is empty, they become literals.
    pub(crate) fn add(&mut self, block: &[u8], len: usize) -> Result<()> {
        let end = self.pending.end + len;
        let next = |&token: &usize| Some(match_of(block, token, literals_of(block, token)?.end)?.next_token);
        let last_token = std::iter::successors(Some(0), next).last().filter(|&token| token > 0);
        if let Some(last_token) = last_token
            && let Some((first, last)) = literals_of(block, 0).zip(literals_of(block, last_token))
        {
            self.pending.end += first.len();
            self.write_pending(0, block[0] & 15)?;
            (self.write)(&block[first.end..last_token])?;
            self.pending.start = end - last.len();
        }
        self.pending.end = end;
        Ok(())
    }

    /// Ends the block, but for `more` literals that the caller then writes.
    pub(crate) fn finish(mut self, more: usize) -> Result<()> {
        self.write_pending(more, 0)
    }

    fn write_pending(&mut self, more: usize, match_nibble: u8) -> Result<()> {
        let len = self.pending.len() + more;
        let mut head = vec![(len.min(NIBBLE_MAX) as u8) << 4 | match_nibble];
        if let Some(rest) = len.checked_sub(NIBBLE_MAX) {
            head.resize(1 + rest / 255, u8::MAX);
            head.push((rest % 255) as u8);
        }
        (self.write)(&head)?;
        (self.write)(&self.plain[self.pending.clone()])
    }
}
