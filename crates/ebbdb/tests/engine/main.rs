//! The engine through its public API: under threads, kills, damage and failing disks, and in ordinary use.
#![allow(clippy::disallowed_methods, reason = "these tests use real files, threads and time beside simulated ones")]

mod budgets;
mod changes;
mod checkpoint_costs;
mod checkpoint_races;
mod closing;
mod counters;
mod damage;
mod deleting_when_full;
mod failing_disk;
mod fifo;
mod filters;
mod forged;
mod histories;
mod hosts;
mod invariants;
mod kills;
mod known_faults;
mod large_entries;
mod limits;
mod many_families;
mod mappings;
mod monitoring;
mod opening;
mod options_file;
mod panics;
mod plain_writes_and_locks;
mod reclaiming;
mod repair;
mod replicas;
mod sharing;
mod styles;
mod support;
mod time;
mod transactions;
mod wrong_clocks;
