//! All that is particular to the Flink Kubernetes Operator.

pub mod config;
pub mod doctor;
pub mod health;
mod kind;
pub mod unreadable;

use self::kind::API_VERSION;
pub use self::kind::Kind;
use crate::{
    input::Source,
    judge::objects::{ObjectCheck, ObjectChecks},
    requirements::profile::Profile,
};

pub fn profile() -> anyhow::Result<Profile> {
    Profile::parse(&Source { name: "the flink profile".into(), text: include_str!("profile.yaml").into() })
}

/// How to find the objects that would stop the operator.
pub fn object_checks() -> ObjectChecks {
    let check = |kind| ObjectCheck {
        unreadable_field: Box::new(move |json| unreadable::unreadable_field(kind, json)),
        // The other kinds are also followed by a second controller, which does not use the selector.
        ignores_selector: kind != Kind::BlueGreen,
    };
    Kind::ALL.into_iter().map(|kind| (kind.resource(), check(kind))).collect()
}
