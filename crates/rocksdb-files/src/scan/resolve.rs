//! What the versions of each key add up to.

use std::cmp::Ordering;
use std::sync::Arc;

use ebbdb::{Error, MergeOperator, Result, Stamp};

use super::operands::Operands;
use super::tombstones::Cover;
use super::{Limits, Merge, Meter};
use crate::blob::Blobs;
use crate::entry::{Entry, kind, refusal};
use crate::source::Source;
use crate::ttl::split_ttl_suffix;

/// What it takes to read a family's values.
pub(crate) struct Meaning {
    /// The error counts only if an operand turns up.
    pub(crate) operator: Result<Arc<dyn MergeOperator>>,
    pub(crate) has_ttl_suffix: bool,
}

impl Meaning {
    fn operator(&self) -> Result<&dyn MergeOperator> {
        self.operator.as_deref().map_err(Error::clone)
    }

    #[inline]
    fn split<'a>(&self, stored: &'a [u8]) -> Result<(&'a [u8], Stamp)> {
        if !self.has_ttl_suffix {
            return Ok((stored, Stamp::Timeless));
        }
        split_ttl_suffix(stored).map(|(value, written)| (value, Stamp::Written(written)))
    }
}

/// Gives each live key to `emit`, in order, with its value and the time and sequence number of its last write.
pub(crate) fn resolve(
    mut merge: Merge<'_>,
    meaning: &Meaning,
    (source, limits, meter): (&Source, Limits, &Meter),
    emit: impl FnMut(&[u8], &[u8], Stamp, u64) -> Result<()>,
) -> Result<()> {
    let order = merge.order;
    let mut key = Key {
        bytes: Vec::new(),
        seq: 0,
        is_settled: true,
        operands: Operands::new(limits.operand_bytes),
        newest_operand: Stamp::Timeless,
        meaning,
        emit,
    };
    let (mut cover, mut blobs, mut blob) = (Cover::default(), Blobs::new(source), Vec::new());
    let mut is_first = true;
    while let Some(entry) = merge.entry() {
        let mut take = || {
            if entry.tag.kind() == kind::TOMBSTONE {
                return cover.enter(entry, order);
            }
            match if std::mem::take(&mut is_first) { Ordering::Greater } else { order.compare(entry.key, &key.bytes) } {
                Ordering::Less => return Err(Error::corruption("keys are out of order under the comparator")),
                Ordering::Equal if key.is_settled => return Ok(()),
                Ordering::Equal => {}
                Ordering::Greater => key.move_to(entry)?,
            }
            if cover.hides(entry.position(), order) {
                return key.settle(None);
            }
            if entry.tag.kind() == kind::BLOB {
                meter.add(blobs.fetch(entry.key, entry.value, &mut blob)?);
                return key.settle(Some(&blob));
            }
            key.add_older(entry)
        };
        take().map_err(|error| if error.path().is_some() { error } else { merge.locate(error) })?;
        merge.advance()?;
    }
    key.settle(None)
}

/// The key that the scan is on.
struct Key<'a, F> {
    bytes: Vec<u8>,
    /// Of its newest version.
    seq: u64,
    /// Whether its older versions no longer matter.
    is_settled: bool,
    operands: Operands,
    newest_operand: Stamp,
    meaning: &'a Meaning,
    emit: F,
}

impl<F: FnMut(&[u8], &[u8], Stamp, u64) -> Result<()>> Key<'_, F> {
    #[inline]
    fn move_to(&mut self, next: Entry<'_>) -> Result<()> {
        if !self.is_settled {
            self.settle(None)?;
        }
        self.bytes.clear();
        self.bytes.extend_from_slice(next.key);
        self.seq = next.tag.seq();
        self.is_settled = false;
        Ok(())
    }

    #[inline]
    fn add_older(&mut self, entry: Entry<'_>) -> Result<()> {
        match entry.tag.kind() {
            kind::VALUE => self.settle(Some(entry.value)),
            kind::DELETE | kind::SINGLE_DELETE => self.settle(None),
            kind::TIMED_VALUE => match entry.value.split_last_chunk::<8>() {
                Some((value, _)) => self.settle(Some(value)),
                None => Err(Error::corruption("a timed value is too short")),
            },
            kind::MERGE => {
                let (operand, stamp) = self.meaning.split(entry.value)?;
                if self.operands.is_empty() {
                    self.newest_operand = stamp;
                }
                self.operands.push(self.meaning.operator()?, &self.bytes, operand)
            }
            other => Err(refusal(other)),
        }
    }

    /// Ends the key, with the stored value that lies under its operands.
    #[inline]
    fn settle(&mut self, base: Option<&[u8]>) -> Result<()> {
        self.is_settled = true;
        let base = base.map(|stored| self.meaning.split(stored)).transpose()?;
        if self.operands.is_empty() {
            return base.map_or(Ok(()), |(value, stamp)| (self.emit)(&self.bytes, value, stamp, self.seq));
        }
        let value = self.operands.merge(self.meaning.operator()?, &self.bytes, base.map(|(value, _)| value))?;
        (self.emit)(&self.bytes, value, self.newest_operand, self.seq)
    }
}
