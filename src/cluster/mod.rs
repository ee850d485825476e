//! Gathers facts from the API server. It decides nothing.

pub mod api;
pub mod connection;
pub mod discovery;
pub mod list;
mod presence;
pub mod reviews;
pub mod survey;
pub mod watch;
