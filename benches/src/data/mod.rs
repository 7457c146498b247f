//! Keys, values and expected answers, all built before the clock starts.

mod dataset;
mod digest;
mod entries;
mod lookups;
mod random;
mod shape;

pub use dataset::Dataset;
pub use digest::Digest;
pub use entries::Entries;
pub use lookups::Lookups;
pub use random::{Popularity, scramble};
pub use shape::{Shape, half_compressible};
