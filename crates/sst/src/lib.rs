//! The sorted tables of ebbdb.
