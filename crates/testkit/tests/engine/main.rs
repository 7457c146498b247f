//! Holds the engine to the model.

mod properties;
mod regressions;
