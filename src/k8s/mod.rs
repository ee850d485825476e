//! Requests to the API server. Everything here returns values, and writes no shared state.

pub mod admission;
pub mod api;
pub mod builtin;
mod client;
pub mod connection;
pub mod deployment;
pub mod discovery;
pub mod error;
pub mod lease;
pub mod list;
pub mod namespace;
pub mod pods;
pub mod reviews;
pub mod stall_check;
pub mod subject_reviews;
mod transport;
pub mod watch;
pub mod watched_object;
