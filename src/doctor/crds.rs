//! The check that an operator's CRDs are as new as the operator.
//!
//! `helm upgrade` never updates a CRD, and a CRD does not say which release it is from. So its schema is searched for
//! what each release added.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Doctor, checklist::Check};
use crate::{k8s::error::ApiError, operators::Operator, spec::names::Version, text::truncated_list};

const TITLE: &str = "its CRDs are as new as it is";

/// Something that a release of an operator added to the schema of one CRD.
pub struct SchemaAddition {
    pub since: Version,
    pub plural: &'static str,
    /// The path of a field, with dots.
    pub field: &'static str,
    pub change: SchemaChange,
    /// It was seen only in a development version, so its lack is a warning.
    pub is_unconfirmed: bool,
}

/// What a release did to a field.
#[derive(Clone, Copy)]
pub enum SchemaChange {
    NewField,
    /// Its `enum` gained this value.
    NewValue(&'static str),
    /// It was a map of strings, and now takes any YAML.
    AnyYaml,
}

/// The schema of each installed CRD, by plural.
type Schemas = BTreeMap<&'static str, Value>;

impl Doctor<'_> {
    /// `None` if there is nothing to compare. A CRD that is not installed is left to the check of what is served.
    pub(super) async fn check_crds(&self, operator: &dyn Operator, version: Option<Version>) -> Option<Check> {
        let is_expected = |addition: &&SchemaAddition| version.is_none_or(|version| addition.since <= version);
        let expected: Vec<_> = operator.schema_additions().iter().filter(is_expected).collect();
        match self.fetch_schemas(operator, expected.iter().map(|addition| addition.plural).collect()).await {
            Ok(schemas) => (!schemas.is_empty()).then(|| compare(&schemas, &expected, version)),
            Err(error) => Some(Check::skipped(TITLE, error)),
        }
    }

    async fn fetch_schemas(
        &self,
        operator: &dyn Operator,
        plurals: BTreeSet<&'static str>,
    ) -> Result<Schemas, ApiError> {
        let (group, api_version) = operator.custom_resources().api_version.split_once('/').unwrap_or_default();
        let mut schemas = Schemas::new();
        for plural in plurals {
            let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.{group}");
            let Some(mut crd) = self.api.get_if_exists::<Value>(path).await? else { continue };
            let versions = crd.pointer_mut("/spec/versions").and_then(Value::as_array_mut);
            let served = versions.into_iter().flatten().find(|version| version["name"] == api_version);
            if let Some(schema) = served.and_then(|version| version.pointer_mut("/schema/openAPIV3Schema")) {
                schemas.insert(plural, schema.take());
            }
        }
        Ok(schemas)
    }
}

fn compare(schemas: &Schemas, expected: &[&SchemaAddition], version: Option<Version>) -> Check {
    let is_lacking = |addition: &&SchemaAddition| schemas.get(addition.plural).is_some_and(|crd| !addition.is_in(crd));
    let lacking: Vec<_> = expected.iter().copied().filter(is_lacking).collect();
    let Some(first_lacking) = lacking.iter().map(|addition| addition.since).min() else { return Check::passed(TITLE) };
    let Some(version) = version else {
        let why = format!("they are older than {first_lacking}, and the operator's version is not known");
        return Check::skipped(TITLE, why).with_fix("pass --operator-version");
    };
    let effects = truncated_list(lacking.iter().map(|addition| addition.effect_of_lack()), 6);
    let detail = format!("they are older than {first_lacking}, so {effects}");
    let fix = format!(
        "`helm upgrade` never updates CRDs. In the unpacked chart of {version}, run \
         `kubectl apply --server-side --force-conflicts -f crds/`. Do not delete a CRD: that deletes its resources"
    );
    if lacking.iter().all(|addition| addition.is_unconfirmed) {
        Check::warning(TITLE, format!("going by a development version of {first_lacking}, {detail}"), fix)
    } else {
        Check::failed(TITLE, detail, fix)
    }
}

impl SchemaAddition {
    /// Whether the API server, given this schema, accepts and keeps what was added.
    fn is_in(&self, schema: &Value) -> bool {
        let mut node = schema;
        for name in self.field.split('.') {
            match node["properties"].get(name) {
                Some(child) => node = child,
                None => return keeps_unknown_fields(node),
            }
        }
        match self.change {
            SchemaChange::NewField => true,
            SchemaChange::NewValue(value) => {
                node["enum"].as_array().is_none_or(|values| values.iter().any(|known| known == value))
            }
            SchemaChange::AnyYaml => keeps_unknown_fields(node),
        }
    }

    fn effect_of_lack(&self) -> String {
        let Self { plural, field, .. } = self;
        match self.change {
            SchemaChange::NewField => format!("{plural} lose {field}"),
            SchemaChange::NewValue(value) => format!("{plural} refuse {value} for {field}"),
            SchemaChange::AnyYaml => format!("{plural} refuse nested YAML in {field}"),
        }
    }
}

fn keeps_unknown_fields(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true
}
