//! What to check: turns flags, profiles and manifests into a [`Plan`](plan::Plan) of concrete checks.

pub mod api_resources;
pub mod grants;
pub mod manifests;
pub mod names;
pub mod plan;
pub mod probe_spec;
pub mod profile;
pub mod rules;
pub mod selector;
pub mod settings;
#[cfg(test)]
mod tests;
pub mod webhook;
