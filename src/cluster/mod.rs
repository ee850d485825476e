//! Gathers facts from the API server. It decides nothing.

pub mod api;
pub mod builtin;
mod client;
pub mod connection;
pub mod discovery;
pub mod inquest;
pub mod lease;
pub mod list;
pub mod pass;
mod presence;
pub mod reviews;
pub mod survey;
mod transport;
pub mod watch;
