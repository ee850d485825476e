//! The operator's settings, read from its environment as it reads them.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::values::{self, Invalid};
use crate::{
    operators::{
        fabric8,
        pod::{ConfigSource, Pod},
    },
    spec::{
        names::{Version, WatchedNamespaces, object_name},
        settings::{ConfigError, ParsedConfig, Settings},
    },
};

pub const NAMESPACES: &str = "STRIMZI_NAMESPACE";
pub const OWN_NAMESPACE: &str = "STRIMZI_OPERATOR_NAMESPACE";
const SELECTOR: &str = "STRIMZI_CUSTOM_RESOURCE_SELECTOR";
const POD_SETS_ONLY: &str = "STRIMZI_POD_SET_RECONCILIATION_ONLY";
const NETWORK_POLICIES: &str = "STRIMZI_NETWORK_POLICY_GENERATION";
const DISRUPTION_BUDGETS: &str = "STRIMZI_POD_DISRUPTION_BUDGET_GENERATION";
const ELECTION: &str = "STRIMZI_LEADER_ELECTION_ENABLED";
const LEASE_NAME: &str = "STRIMZI_LEADER_ELECTION_LEASE_NAME";
const LEASE_NAMESPACE: &str = "STRIMZI_LEADER_ELECTION_LEASE_NAMESPACE";
const IDENTITY: &str = "STRIMZI_LEADER_ELECTION_IDENTITY";
const LEASE_DURATION: &str = "STRIMZI_LEADER_ELECTION_LEASE_DURATION_MS";
const RENEW_DEADLINE: &str = "STRIMZI_LEADER_ELECTION_RENEW_DEADLINE_MS";
const RETRY_PERIOD: &str = "STRIMZI_LEADER_ELECTION_RETRY_PERIOD_MS";
// These change nothing that we check, but a bad value stops the operator.
const INTERVAL: &str = "STRIMZI_FULL_RECONCILIATION_INTERVAL_MS";
const OPERATION_TIMEOUT: &str = "STRIMZI_OPERATION_TIMEOUT_MS";
const BUILD_TIMEOUT: &str = "STRIMZI_CONNECT_BUILD_TIMEOUT_MS";
const THREADS: &str = "STRIMZI_OPERATIONS_THREAD_POOL_SIZE";
const QUEUE_SIZE: &str = "STRIMZI_POD_SET_CONTROLLER_WORK_QUEUE_SIZE";
const DNS_CACHE_TTL: &str = "STRIMZI_DNS_CACHE_TTL";
const KEYSTORES: &str = "STRIMZI_PKCS12_KEYSTORE_GENERATION";
const ENTITY_NAMESPACES: &str = "STRIMZI_ENTITY_OPERATOR_WATCHED_NAMESPACE_ENABLED";
const PULL_POLICY: &str = "STRIMZI_IMAGE_PULL_POLICY";
const PULL_SECRETS: &str = "STRIMZI_IMAGE_PULL_SECRETS";
const NAMESPACE_LABELS: &str = "STRIMZI_OPERATOR_NAMESPACE_LABELS";
const FEATURE_GATES: &str = "STRIMZI_FEATURE_GATES";

/// Every variable that we read.
pub const VARIABLES: &[&str] = &[
    NAMESPACES,
    OWN_NAMESPACE,
    SELECTOR,
    POD_SETS_ONLY,
    NETWORK_POLICIES,
    DISRUPTION_BUDGETS,
    ELECTION,
    LEASE_NAME,
    LEASE_NAMESPACE,
    IDENTITY,
    LEASE_DURATION,
    RENEW_DEADLINE,
    RETRY_PERIOD,
    INTERVAL,
    OPERATION_TIMEOUT,
    BUILD_TIMEOUT,
    THREADS,
    QUEUE_SIZE,
    DNS_CACHE_TTL,
    KEYSTORES,
    ENTITY_NAMESPACES,
    PULL_POLICY,
    PULL_SECRETS,
    NAMESPACE_LABELS,
    FEATURE_GATES,
];

/// The release whose feature gates we know.
const KNOWN_RELEASE: Version = Version(1, 2);

/// Fails if a variable that decides what is checked cannot be known, as when it comes from a Secret.
pub fn read(source: &ConfigSource) -> Result<ParsedConfig> {
    let mut reader = Reader { pod: source.pod, errors: Vec::new() };
    let switches = [
        ("all-controllers", !reader.flag(POD_SETS_ONLY, false)?),
        ("network-policies", reader.flag(NETWORK_POLICIES, true)?),
        ("disruption-budgets", reader.flag(DISRUPTION_BUDGETS, true)?),
    ];
    let settings = Settings {
        scope: Some(reader.namespaces()?),
        selector: reader.selector()?,
        switches: switches.map(|(name, is_on)| (name.into(), is_on)).into(),
        ..reader.election()?
    };
    reader.check_other_variables(source.version);
    Ok(ParsedConfig { settings, errors: reader.errors, ..ParsedConfig::default() })
}

/// Reads variables, and collects the mistakes in them.
struct Reader<'a> {
    pod: &'a dyn Pod,
    errors: Vec<ConfigError>,
}

impl Reader<'_> {
    /// The operator takes an empty variable for one that is not set.
    fn text(&self, name: &str) -> Result<Option<String>> {
        Ok(self.pod.variable(name)?.filter(|text| !text.is_empty()))
    }

    /// Fails if the variable seems to be unset, but may come from a source that was not read.
    fn ensure_visible(&self, name: &str) -> Result<()> {
        let is_hidden = self.pod.variable(name)?.is_none() && self.pod.may_be_hidden(name);
        ensure!(!is_hidden, "{name} may come from a Secret, or from a ConfigMap that lacks it or is missing");
        Ok(())
    }

    fn add_error(&mut self, summary: String, fix: &str) {
        self.errors.push(ConfigError { summary, fix: fix.into() });
    }

    fn stops_start(&mut self, cause: &str, fix: &str) {
        self.errors.push(ConfigError::stops_start(cause, fix));
    }

    /// The value of the variable `name` if it is valid, and else an error.
    fn valid<T>(&mut self, name: &str, value: Result<T, Invalid>) -> Option<T> {
        value.map_err(|invalid| self.stops_start(&format!("{name} {}", invalid.problem), invalid.fix)).ok()
    }

    fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        Ok(self.text(name)?.and_then(|text| self.valid(name, values::boolean(&text))).unwrap_or(default))
    }

    /// A list with a mistake gives the names in it that are valid.
    fn namespaces(&mut self) -> Result<WatchedNamespaces> {
        // Taking a hidden list for all namespaces would end in the advice to grant every Secret of the cluster.
        self.ensure_visible(NAMESPACES)?;
        let Some(text) = self.text(NAMESPACES)?.filter(|text| text.trim_ascii() != "*") else {
            return Ok(WatchedNamespaces::All);
        };
        let is_list = self.valid(NAMESPACES, values::name_list(&text)).is_some();
        let mut names = Vec::new();
        for name in text.split(',') {
            match name.parse() {
                Ok(name) => names.push(name),
                Err(error) if is_list => self.add_error(format!("{NAMESPACES}: {error}"), "correct the name"),
                Err(_) => {}
            }
        }
        Ok(WatchedNamespaces::Named(names.into_iter().collect()))
    }

    fn selector(&mut self) -> Result<Option<String>> {
        let Some(text) = self.text(SELECTOR)? else { return Ok(None) };
        let Some(labels) = self.valid(SELECTOR, values::labels(&text)) else { return Ok(None) };
        let selector = values::selector_of(&labels);
        if selector.is_none() {
            let summary = format!("{SELECTOR} is not plain labels, so the operator will not select what was meant");
            self.add_error(summary, "write key=value,key=value, with no other operator and no quotes");
        }
        Ok(selector.filter(|selector| !selector.is_empty()))
    }

    /// The settings of leader election, with the rest left at their defaults.
    fn election(&mut self) -> Result<Settings> {
        let is_on = self.flag(ELECTION, false)?;
        for name in [LEASE_NAME, LEASE_NAMESPACE, IDENTITY] {
            match self.pod.variable(name) {
                // These three may not be empty even with the election off.
                Ok(Some(text)) if text.is_empty() => self.stops_start(&format!("{name} is empty"), "give it a value"),
                Ok(None) if is_on && !self.pod.may_be_hidden(name) => {
                    self.stops_start(&format!("leader election is on but {name} is not set"), "set it");
                }
                _ => {}
            }
        }
        let lease_duration = self.lease_duration(is_on);
        if !is_on {
            return Ok(Settings::default());
        }
        self.ensure_visible(LEASE_NAME)?;
        self.ensure_visible(LEASE_NAMESPACE)?;
        Ok(Settings {
            lease: self.text(LEASE_NAME)?.and_then(|text| self.valid_lease_name(LEASE_NAME, object_name(&text))),
            lease_namespace: self
                .text(LEASE_NAMESPACE)?
                .and_then(|text| self.valid_lease_name(LEASE_NAMESPACE, text.parse())),
            // It is usually the pod's name, which only a pod can know.
            lease_identity: self.text(IDENTITY).ok().flatten(),
            lease_duration,
            ..Settings::default()
        })
    }

    fn valid_lease_name<T>(&mut self, name: &str, value: Result<T, String>) -> Option<T> {
        if value.is_err() {
            self.add_error(format!("{name} is not a valid name, so the operator will never lead"), "correct the name");
        }
        value.ok()
    }

    /// Checks the three timings. They must be numbers even with the election off.
    fn lease_duration(&mut self, is_on: bool) -> Option<Duration> {
        let shortest = if is_on { 1 } else { i64::MIN };
        let defaults = [(LEASE_DURATION, "15000"), (RENEW_DEADLINE, "10000"), (RETRY_PERIOD, "2000")];
        let [lease, renew, retry] = defaults.map(|(name, default)| {
            let text = self.text(name).ok()?;
            let milliseconds =
                self.valid(name, values::number(text.as_deref().unwrap_or(default), shortest, i64::MAX))?;
            Some(Duration::from_millis(milliseconds.unsigned_abs()))
        });
        let (lease, renew, retry) = (lease?, renew?, retry?);
        let fix = "choose timings with lease duration > renew deadline > 2.2 times retry period";
        if is_on && lease <= renew {
            self.stops_start(&format!("{LEASE_DURATION} is not more than {RENEW_DEADLINE}"), fix);
        }
        if is_on && renew <= fabric8::longest_retry(retry) {
            self.stops_start(&format!("{RENEW_DEADLINE} is not more than 2.2 times {RETRY_PERIOD}"), fix);
        }
        Some(lease)
    }

    fn check_other_variables(&mut self, version: Option<Version>) {
        let largest_int = i32::MAX.into();
        let numbers = [
            (INTERVAL, 1, i64::MAX),
            (OPERATION_TIMEOUT, i64::MIN, i64::MAX),
            (BUILD_TIMEOUT, i64::MIN, i64::MAX),
            (THREADS, 1, largest_int),
            (QUEUE_SIZE, 1, largest_int),
            (DNS_CACHE_TTL, i32::MIN.into(), largest_int),
        ];
        for (name, least, most) in numbers {
            self.check(name, &|text| values::number(text, least, most).map(drop));
        }
        for name in [KEYSTORES, ENTITY_NAMESPACES] {
            self.check(name, &|text| values::boolean(text).map(drop));
        }
        self.check(PULL_POLICY, &values::pull_policy);
        self.check(PULL_SECRETS, &values::name_list);
        self.check(NAMESPACE_LABELS, &|text| values::labels(text).map(drop));
        self.check(FEATURE_GATES, &|text| values::feature_gates(text, version == Some(KNOWN_RELEASE)));
    }

    /// Adds an error if the variable is set, can be known, and is not valid.
    fn check(&mut self, name: &str, validate: &dyn Fn(&str) -> Result<(), Invalid>) {
        if let Ok(Some(text)) = self.text(name) {
            self.valid(name, validate(&text));
        }
    }
}
