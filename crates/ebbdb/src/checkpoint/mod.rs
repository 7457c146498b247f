//! Checkpoints that do not stop the job, and upload only what has changed.
//!
//! A checkpoint has two steps. Its barrier fixes the contents, with no I/O. The flush and the upload follow in the
//! background. A [`Checkpointer`] does both, and keeps a [`CheckpointStore`] tidy. A host that does its own uploads
//! takes a [`Barrier`] itself. A [`Restore`] makes a database of one or more checkpoints.
//!
//! ```
//! use ebbdb::checkpoint::{CheckpointStore, Restore};
//! use ebbdb::{Db, Durability};
//!
//! # let dir = tempfile::tempdir().unwrap();
//! # let (local, remote, elsewhere) = (dir.path().join("a"), dir.path().join("b"), dir.path().join("c"));
//! let store = CheckpointStore::open(remote)?;
//! let db = Db::builder().durability(Durability::Unlogged).open_or_create(local)?;
//! let carts = db.family("carts", Default::default())?;
//! let checkpointer = db.checkpointer(&store, Default::default())?;
//!
//! carts.put("17", "3 items")?;
//! let pending = checkpointer.begin("offset=4711")?;
//! carts.put("17", "4 items")?; // The job goes on at once.
//! pending.wait()?;
//!
//! let restored = Db::builder().restore(&elsewhere, &Restore::latest(&store), |_| {})?;
//! assert_eq!(restored.checkpoints[0].metadata, b"offset=4711");
//! let db = Db::builder().open(&elsewhere)?;
//! assert_eq!(db.existing_family("carts")?.get("17")?.unwrap(), "3 items");
//! # Ok::<(), ebbdb::Error>(())
//! ```

mod barrier;
mod checkpointer;
mod pending;
mod restore;
mod savepoint;
mod uploader;

pub use ebbdb_base::TableId;
#[cfg(feature = "s3")]
pub use ebbdb_checkpoint::S3Settings;
pub use ebbdb_checkpoint::{
    Backend, CheckpointFile, CheckpointManifest, CheckpointStore, Collected, Figures, HeadVersion, Listed, Location,
    METADATA_BYTES_MAX, Upload,
};

pub use self::barrier::{Barrier, Checkpoint};
pub use self::checkpointer::{Checkpointer, CheckpointerOptions};
pub use self::pending::Pending;
pub use self::restore::{Restore, Restored};
