//! What must hold: from flags, profiles and manifests to a [`Plan`](plan::Plan) of concrete checks.

pub mod catalog;
pub mod grants;
pub mod intent;
pub mod manifests;
pub mod names;
pub mod plan;
pub mod profile;
pub mod rules;
pub mod settings;
#[cfg(test)]
mod tests;
