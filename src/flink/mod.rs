//! All that is particular to the Flink Kubernetes Operator.

pub mod config;
pub mod doctor;
pub mod health;
mod kind;
pub mod unreadable;

use self::kind::API_VERSION;
pub use self::kind::Kind;
use crate::{input::Source, requirements::profile::Profile};

pub fn profile() -> anyhow::Result<Profile> {
    Profile::parse(&Source { name: "the flink profile".into(), text: include_str!("profile.yaml").into() })
}
