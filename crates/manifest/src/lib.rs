//! The shape of an ebbdb tree, and its log of edits.
