//! Keyed state and timers for stream jobs, with the semantics of Flink's.
//!
//! A [`Backend`] holds the state of one task. States are declared by name and type, and read and written in the
//! [`Scope`] of a key. A checkpoint holds them all, with the timers, the watermark and the job's source offsets.
//! Opening a backend resumes from its latest checkpoint, and **forgets whatever came after that**.
//!
//! ```
//! use ebbdb_state::{Backend, BackendBuilder, ValueState};
//!
//! # let dir = tempfile::tempdir().unwrap();
//! # let path = dir.path();
//! let mut backend: Backend<str> = BackendBuilder::new().open(path)?;
//! let visits: ValueState<u64> = backend.value("visits")?;
//!
//! let mut user = backend.key("ines")?;
//! let count = visits.get(&mut user)?.unwrap_or(0);
//! visits.set(&mut user, &(count + 1))?;
//! backend.checkpoint([("clicks/0", 4711)])?;
//! backend.close()?;
//!
//! let mut backend: Backend<str> = BackendBuilder::new().open(path)?;
//! let visits: ValueState<u64> = backend.value("visits")?;
//! assert_eq!(backend.restored_offsets()["clicks/0"], 4711);
//! assert_eq!(visits.get(&mut backend.key("ines")?)?, Some(1));
//! # Ok::<(), ebbdb_state::Error>(())
//! ```
//!
//! The typed handles are a thin layer over [`raw`], which takes bytes.

mod builder;
mod codec;
#[doc(hidden)]
pub mod directory;
mod key_groups;
mod metadata;
pub mod raw;
mod resume;
mod shape;
mod sizes;
mod ttl;
mod typed;

pub use builder::BackendBuilder;
pub use codec::{Codec, Compact, Verbatim};
pub use ebbdb::checkpoint::{CheckpointStore, CheckpointerOptions};
pub use ebbdb::{self, Error, ErrorKind, Result};
pub use key_groups::KeyGroups;
pub use metadata::{Kind, Offsets};
pub use sizes::StateSize;
pub use ttl::Ttl;
pub use typed::{
    Aggregate, AggregatingState, Backend, Declaration, Entries, Keys, ListState, MapState, ReducingState, Scope, Timer,
    Timers, ValueState,
};

/// Milliseconds since 1970, as Flink counts them: the time of a timer or a watermark.
pub type Millis = i64;
