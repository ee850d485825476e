//! TODO

pub const TESTS: &[crate::Test] = &[];
