//! What a backend's directory holds, and how a tool tells it from a plain database's.

/// The working database, which each open rebuilds.
pub const DATABASE: &str = "db";
/// The checkpoint store, unless the job has one elsewhere.
pub const CHECKPOINTS: &str = "checkpoints";
/// Locked while the backend is open, and left behind afterwards.
pub const LOCK: &str = "BACKEND-LOCK";

/// Whether a backend, of any release, took the checkpoint that has this metadata.
pub fn is_backends_checkpoint(metadata: &[u8]) -> bool {
    crate::metadata::version_of(metadata).is_some()
}
