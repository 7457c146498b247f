//! The write buffer of ebbdb.
