//! Each test is a kind of fault that another storage engine has had, and names a public report of it.

mod answers;
mod checkpoints;
mod disks;
mod expiry;
