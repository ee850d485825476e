//! TODO

pub const TESTS: &[crate::Test] = &[];

/// Installs what the scenes need beyond the Go programs.
pub fn install_tools() {}
