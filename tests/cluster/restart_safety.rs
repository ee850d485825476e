//! A restart is safe only on positive evidence.
