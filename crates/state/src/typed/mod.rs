//! The typed layer, which only encodes and decodes.

mod backend;
mod declaration;
mod folding;
mod keys;
mod list;
mod map;
mod namespaces;
mod timers;
mod value;
mod versions;

pub use self::backend::{Backend, Scope};
pub use self::declaration::Declaration;
pub use self::folding::{Aggregate, AggregatingState, ReducingState};
pub use self::keys::Keys;
pub use self::list::ListState;
pub use self::map::{Entries, MapState};
pub use self::timers::{Timer, Timers};
pub use self::value::ValueState;
