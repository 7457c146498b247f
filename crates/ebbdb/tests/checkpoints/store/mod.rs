//! What every back end must pass.

mod backend;
mod damage;
mod fencing;
mod notices;
mod rescale;
mod restore;
mod uploads;
mod watched;
