//! An embedded LSM storage engine in pure Rust, made for the large state of stream jobs.
