//! The record log of ebbdb.
