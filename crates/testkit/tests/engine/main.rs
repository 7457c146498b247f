//! Holds the engine to the model, and to its promises about crashes and faults.

mod checkpoints;
mod properties;
mod regressions;
mod simulation;
mod syncs;
