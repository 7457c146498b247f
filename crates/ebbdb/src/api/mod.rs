//! The handles that users hold. They check arguments, and leave the work to the engine.

mod batch;
mod builder;
mod checks;
mod db;
mod family;
mod file_hold;
mod key_range;
mod loader;
mod options;
mod reader;
mod resources;
mod snapshot;
mod stats;
mod stored;
mod tables;
mod verify;
mod write;

pub use self::batch::Batch;
pub use self::builder::DbBuilder;
pub(crate) use self::checks::{FamilyFinder, check_room};
pub use self::db::Db;
pub use self::family::Family;
pub use self::file_hold::FileHold;
pub use self::key_range::KeyRange;
pub(crate) use self::key_range::span;
pub use self::loader::Loader;
pub use self::options::{Durability, FamilyOptions, TableReads};
pub use self::reader::Reader;
pub use self::resources::{MemoryUse, Reservation, Resources};
pub use self::snapshot::Snapshot;
pub use self::stored::StoredFamily;
pub use self::tables::TableInfo;
pub use self::verify::Verified;
pub use self::write::Write;
