//! The layer of bytes, for a host that has serializers and a key-group hash of its own.
//!
//! ```
//! use ebbdb_state::{BackendBuilder, Kind};
//!
//! # let dir = tempfile::tempdir().unwrap();
//! let mut backend = BackendBuilder::new().open_raw(dir.path(), "my-keys")?;
//! let cart = backend.declare("cart", Kind::Map, "my-items", None)?;
//!
//! let mut scope = backend.scope(17, b"ines", b"")?;
//! scope.insert_entry(cart, b"pears", b"3")?;
//! assert_eq!(scope.entry(cart, b"pears", <[u8]>::to_vec)?.unwrap(), b"3");
//! # Ok::<(), ebbdb_state::Error>(())
//! ```

mod backend;
mod checkpoints;
mod keys;
mod map;
mod refills;
mod row;
mod scope;
mod shapes;
mod states;
mod time;
mod timers;

pub use self::backend::Backend;
pub use self::keys::{Key, Keys};
pub use self::map::Entries;
pub use self::row::{Elements, Timer};
pub use self::scope::Scope;
pub use self::states::State;
pub(crate) use self::states::Types;
