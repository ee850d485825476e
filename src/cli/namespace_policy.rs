//! The values of `--namespace-policy`. They are listed here so that `spec` does not depend on clap.

use clap::{ValueEnum, builder::PossibleValue};

use crate::spec::profile::NamespacePolicy;

impl ValueEnum for NamespacePolicy {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::All, Self::Any]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(match self {
            Self::All => "all",
            Self::Any => "any",
        }))
    }
}
