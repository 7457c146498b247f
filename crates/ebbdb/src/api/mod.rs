//! The handles that users hold. They check arguments, and leave the work to the engine's parts.

mod batch;
mod db;
mod family;
mod loader;
mod reader;
mod resources;
mod snapshot;
mod tables;
mod verify;
mod write;

pub use self::batch::Batch;
pub use self::db::Db;
pub use self::family::Family;
pub use self::loader::Loader;
pub use self::reader::Reader;
pub use self::resources::{MemoryUse, Reservation, Resources};
pub use self::snapshot::Snapshot;
pub use self::tables::TableInfo;
pub use self::verify::Verified;
pub use self::write::Write;
