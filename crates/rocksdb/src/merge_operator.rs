//! Merge operators: updates that need no read.
//!
//! ```
//! # use ebbdb_rocksdb as rocksdb;
//! use rocksdb::{DB, MergeOperands, Options};
//!
//! fn append(_key: &[u8], value: Option<&[u8]>, operands: &MergeOperands) -> Option<Vec<u8>> {
//!     Some(value.into_iter().chain(operands).flatten().copied().collect())
//! }
//!
//! # let dir = tempfile::tempdir().unwrap();
//! let mut options = Options::default();
//! options.create_if_missing(true);
//! options.set_merge_operator_associative("append", append);
//! let db = DB::open(&options, dir.path())?;
//! db.merge("path", "/usr")?;
//! db.merge("path", "/lib")?;
//! assert_eq!(db.get("path")?.unwrap(), b"/usr/lib");
//! # Ok::<(), rocksdb::Error>(())
//! ```

use std::sync::Arc;

use ebbdb::MergeOperator;
use ebbdb_rocksdb_files::StockOperator;

pub use crate::foreign::MergeOperands;

/// How the engine's error is known to be an operator's.
pub(crate) const FAILURE: &str = "its function returned None";

/// Takes a key, its value if it has one, and operands. It returns their sum, or `None` if there is none.
pub trait MergeFn: Fn(&[u8], Option<&[u8]>, &MergeOperands) -> Option<Vec<u8>> + Send + Sync + 'static {}

impl<F> MergeFn for F where F: Fn(&[u8], Option<&[u8]>, &MergeOperands) -> Option<Vec<u8>> + Send + Sync + 'static {}

impl MergeOperands {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.as_slice().len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.as_slice().is_empty()
    }

    /// Each of them, oldest first.
    pub fn iter(&self) -> MergeOperandsIter<'_> {
        MergeOperandsIter(self.as_slice().iter())
    }
}

/// Goes through [`MergeOperands`].
pub struct MergeOperandsIter<'a>(std::slice::Iter<'a, &'a [u8]>);

impl<'a> Iterator for MergeOperandsIter<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.0.next().copied()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<'a> IntoIterator for &'a MergeOperands {
    type Item = &'a [u8];
    type IntoIter = MergeOperandsIter<'a>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// A program's two functions, as the engine's operator.
#[derive(Clone)]
pub(crate) struct Operator {
    pub(crate) name: String,
    pub(crate) full: Arc<dyn MergeFn>,
    pub(crate) partial: Arc<dyn MergeFn>,
    /// For one of RocksDB's own, how an option string names it.
    pub(crate) stock: Option<String>,
}

impl Operator {
    /// The same under the name that its family has stored, if any. RocksDB does not compare an operator's name with the
    /// last one, and the engine does.
    pub(crate) fn under(self, stored_name: Option<String>) -> Self {
        Self { name: stored_name.unwrap_or(self.name), ..self }
    }

    pub(crate) fn stock(description: &str) -> Option<Self> {
        let operator = StockOperator::parse(description).ok()?;
        let name = operator.name().to_owned();
        let merge = Arc::new(move |key: &[u8], base: Option<&[u8]>, operands: &MergeOperands| {
            let mut merged = Vec::new();
            operator.merge(key, base, operands.as_slice(), &mut merged).ok().map(|()| merged)
        });
        Some(Self { name, full: merge.clone(), partial: merge, stock: Some(description.to_owned()) })
    }
}

fn append(merged: Vec<u8>, out: &mut Vec<u8>) {
    if out.is_empty() { *out = merged } else { out.extend_from_slice(&merged) }
}

impl MergeOperator for Operator {
    fn name(&self) -> &str {
        // The engine needs a name, and RocksDB does not.
        if self.name.is_empty() { "unnamed" } else { &self.name }
    }

    fn merge(&self, key: &[u8], base: Option<&[u8]>, operands: &[&[u8]], out: &mut Vec<u8>) -> Result<(), String> {
        let merged = MergeOperands::lend(operands, |operands| (self.full)(key, base, operands));
        merged.map(|merged| append(merged, out)).ok_or_else(|| FAILURE.to_owned())
    }

    fn combine(&self, key: &[u8], operands: &[&[u8]], out: &mut Vec<u8>) -> bool {
        // RocksDB promises a partial merge at least two.
        let partial = |operands: &MergeOperands| (self.partial)(key, None, operands);
        operands.len() >= 2 && MergeOperands::lend(operands, partial).map(|merged| append(merged, out)).is_some()
    }
}
