//! The few Flink options that decide what a job needs, merged as the operator merges them.

use std::collections::BTreeMap;

use serde_json::Value;

/// The keys of one option. As in Flink, an earlier one wins over a later one, wherever each was set.
type Keys = &'static [&'static str];

pub const HA_TYPE: Keys = &["high-availability.type", "high-availability", "recovery.mode"];
pub const JOB_MANAGER_ACCOUNT: Keys = &["kubernetes.jobmanager.service-account"];
pub const TASK_MANAGER_ACCOUNT: Keys = &["kubernetes.taskmanager.service-account"];
pub const KEYTAB: Keys = &["security.kerberos.login.keytab", "security.keytab"];
pub const PRINCIPAL: Keys = &["security.kerberos.login.principal", "security.principal"];
pub const REST_SERVICE_TYPE: Keys = &["kubernetes.rest-service.exposed.type"];
pub const SCHEDULER_MODE: Keys = &["scheduler-mode"];
const OPTIONS: [Keys; 7] =
    [HA_TYPE, JOB_MANAGER_ACCOUNT, TASK_MANAGER_ACCOUNT, KEYTAB, PRINCIPAL, REST_SERVICE_TYPE, SCHEDULER_MODE];

const NAMESPACE_PREFIX: &str = "kubernetes.operator.default-configuration.namespace.";
const VERSION_PREFIX: &str = "kubernetes.operator.default-configuration.flink-version.";

/// Whether this key of the operator's config sets one of the options, for all jobs or for some.
pub fn is_job_default(key: &str) -> bool {
    let scoped = after_prefix(key, NAMESPACE_PREFIX).or_else(|| after_prefix(key, VERSION_PREFIX));
    known_key(scoped.map_or(key, |(_, key)| key)).is_some()
}

/// The options of one job.
pub struct JobSettings<'a>(BTreeMap<&'static str, &'a str>);

impl<'a> JobSettings<'a> {
    /// From weakest to strongest: the operator's defaults, those for the namespace, those for each version such as
    /// `v1_18+` that the job's is not older than, those for its exact version, and its own `flinkConfiguration`.
    pub fn new(defaults: &'a BTreeMap<String, String>, namespace: &str, version: Option<&str>, own: &'a Value) -> Self {
        let mut settings = Self(BTreeMap::new());
        let with_prefix =
            |prefix| defaults.iter().filter_map(move |(key, value)| Some((after_prefix(key, prefix)?, value.as_str())));
        for (key, value) in defaults {
            settings.set(key, value);
        }
        for ((_, key), value) in with_prefix(NAMESPACE_PREFIX).filter(|((name, _), _)| *name == namespace) {
            settings.set(key, value);
        }
        if let Some(version) = version.and_then(flink_version) {
            let mut for_version: Vec<_> = with_prefix(VERSION_PREFIX)
                .filter_map(|((versions, key), value)| Some((precedence(versions, version)?, key, value)))
                .collect();
            for_version.sort_unstable();
            for (_, key, value) in for_version {
                settings.set(key, value);
            }
        }
        settings.set_nested("", own);
        settings
    }

    pub fn get(&self, keys: Keys) -> Option<&'a str> {
        keys.iter().find_map(|key| self.0.get(key).copied())
    }

    /// Whether the option has one of these values, in any case.
    pub fn is_any(&self, keys: Keys, values: &[&str]) -> bool {
        self.get(keys).is_some_and(|set| values.iter().any(|value| value.eq_ignore_ascii_case(set)))
    }

    fn set(&mut self, key: &str, value: &'a str) {
        if let Some(key) = known_key(key) {
            self.0.insert(key, value);
        }
    }

    /// Sets what is under `key`. The keys of nested maps are joined with dots.
    fn set_nested(&mut self, key: &str, value: &'a Value) {
        match value {
            Value::String(text) => self.set(key, text),
            Value::Object(entries) => {
                for (name, value) in entries {
                    self.set_nested(&if key.is_empty() { name.clone() } else { format!("{key}.{name}") }, value);
                }
            }
            _ => {}
        }
    }
}

fn known_key(key: &str) -> Option<&'static str> {
    OPTIONS.into_iter().flatten().copied().find(|known| *known == key)
}

/// Splits `PREFIX` `NAME.KEY` into the name and the key.
fn after_prefix<'a>(key: &'a str, prefix: &str) -> Option<(&'a str, &'a str)> {
    key.strip_prefix(prefix)?.split_once('.')
}

/// Parses `v1_20`.
fn flink_version(text: &str) -> Option<(u32, u32)> {
    let (major, minor) = text.strip_prefix('v')?.split_once('_')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

/// A sort key for the defaults of `versions`, which is `v1_18` or `v1_18+`. `None` if they are not for `version`.
fn precedence(versions: &str, version: (u32, u32)) -> Option<((u32, u32), bool)> {
    let is_exact = !versions.ends_with('+');
    let named = flink_version(versions.trim_end_matches('+'))?;
    (named == version || !is_exact && named < version).then_some((named, is_exact))
}
