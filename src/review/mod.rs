//! Permission reviews: asks the API server through `k8s`, and reports the answers as observations.
//! The sidecar and the one-shot commands share this code.

pub mod accounts;
pub mod once;
mod priority;
pub mod reviewer;
pub mod scheduler;
mod unlisted;
