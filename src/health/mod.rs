//! Turns the state into a report.

pub mod access;
pub mod finding;
pub mod report;
pub mod restart;
