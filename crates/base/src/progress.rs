//! Reports from long work.

/// How far a long operation has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The bytes dealt with so far.
    pub done_bytes: u64,
    /// About how many there are in all.
    pub total_bytes: u64,
}
