//! Turns the operator's keys and values into the settings that we check against.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result};

use super::{
    ConfigValue, Environment, RawConfig, excerpt,
    keys::{DYNAMIC_CONFIG, HEALTH_PROBE, PREFIX, Switch},
    lease, startup, values,
};
use crate::{
    input::LONGEST_DURATION,
    spec::{
        names::{Namespace, WatchedNamespaces},
        selector,
        settings::{ConfigError, ParsedConfig, Settings},
    },
    text::truncated_list,
};

const ALL_NAMESPACES: &str = "JOSDK_ALL_NAMESPACES";
const OWN_NAMESPACE: &str = "JOSDK_WATCH_CURRENT";

/// Keys that change what we check, so that a line that the operator skips is worth a finding.
const RELEVANT_KEYS: [&str; 10] = [
    "watched.namespaces",
    "label.selector",
    "leader-election.enabled",
    "leader-election.lease-name",
    "health.probe.enabled",
    "health.probe.port",
    "snapshot.resource.enabled",
    "ingress.manage",
    "startup.stop-on-informer-error",
    "dynamic.namespaces.enabled",
];

/// Whether this key changes what we check.
pub fn is_relevant(key: &str) -> bool {
    key.strip_prefix(PREFIX).is_some_and(|key| RELEVANT_KEYS.contains(&key))
}

/// Applies `WATCH_NAMESPACES`, collects every mistake, and reads the settings with the operator's defaults.
pub fn interpret(mut parsed: RawConfig, environment: &Environment) -> Result<ParsedConfig> {
    let key = format!("{PREFIX}watched.namespaces");
    if let Some(text) = environment.watch_namespaces.clone() {
        parsed.ignored.remove(&key);
        parsed.values.insert(key, ConfigValue { text, origin: "WATCH_NAMESPACES".into(), keeps_quotes: false });
    }
    for (key, error) in std::mem::take(&mut parsed.ignored) {
        if !environment.version.is_some_and(|version| startup::is_unknown_to(version, &key)) {
            parsed.errors.push(error);
        }
    }
    // A file that the operator refuses outright names no namespaces, which must not read as "all".
    let readable = parsed.errors.is_empty() || !parsed.values.is_empty();
    parsed.errors.extend(startup::errors(&parsed, environment.version));
    let lease = lease::read(&mut parsed);
    let scope = if readable { parsed.scope(environment)? } else { WatchedNamespaces::Named(BTreeSet::new()) };

    let own_only = parsed.value("watched.namespaces").is_some_and(|value| value.text.contains(OWN_NAMESPACE));
    let port = parsed.value("health.probe.port").and_then(|value| value.text.parse::<u16>().ok()).unwrap_or(8085);
    let reload = parsed.duration("dynamic.config.check.interval").unwrap_or(Duration::from_mins(5));
    let switches = [
        ("snapshots", parsed.flag("snapshot.resource.enabled", true)),
        ("ingress", parsed.flag("ingress.manage", true)),
        ("resource-view", parsed.duration("cluster.resource-view.refresh-interval").is_some()),
    ];
    let lease_duration = if lease.is_some() { parsed.duration("leader-election.lease-duration") } else { None };
    let settings = Settings {
        lease_namespace: None,
        lease_identity: None,
        scope: Some(scope),
        selector: parsed.selector(),
        lease_duration,
        lease,
        health_url: parsed.is_on(HEALTH_PROBE).then(|| format!("http://127.0.0.1:{port}/")),
        switches: switches.into_iter().map(|(name, on)| (name.to_owned(), on)).collect(),
        reloads_every: parsed.is_on(DYNAMIC_CONFIG).then_some(reload),
        dynamic_scope: parsed.flag("dynamic.namespaces.enabled", false) && !own_only,
        partly_unchecked: false,
        starts_partially: !parsed.flag("startup.stop-on-informer-error", true),
    };
    Ok(ParsedConfig { settings, errors: parsed.errors, is_refused: !readable, ..ParsedConfig::default() })
}

/// A bad value counts as unset here. `startup::errors` reports it, if the operator reads it.
impl RawConfig {
    /// The value of `key`, which is given without the operator's prefix.
    pub(super) fn value(&self, key: &str) -> Option<&ConfigValue> {
        self.values.get(&format!("{PREFIX}{key}"))
    }

    pub(super) fn is_on(&self, switch: Switch) -> bool {
        self.flag(switch.name, switch.default)
    }

    fn flag(&self, key: &str, default: bool) -> bool {
        self.value(key).and_then(|value| values::boolean(&value.text)).unwrap_or(default)
    }

    fn duration(&self, key: &str) -> Option<Duration> {
        Some(values::duration(&self.value(key)?.text)?.min(LONGEST_DURATION))
    }

    fn selector(&self) -> Option<String> {
        let text = &self.value("label.selector")?.text;
        (selector::is_valid(text) && !text.trim().is_empty()).then(|| text.clone())
    }

    /// The namespaces that the operator will watch. Adds an error if it will misread the list.
    fn scope(&mut self, environment: &Environment) -> Result<WatchedNamespaces> {
        let Some(value) = self.value("watched.namespaces").cloned() else { return Ok(WatchedNamespaces::All) };
        // Java's split drops empty items at the end, but keeps the one item of an empty text.
        let listed = value.text.trim_end_matches([',', ' ', '\t']);
        let items: BTreeSet<_> = listed.split(',').map(|item| item.trim_matches([' ', '\t', '\n'])).collect();
        let (names, invalid): (Vec<_>, Vec<_>) = items.iter().partition(|item| is_namespace(item));
        let names: BTreeSet<_> = names.into_iter().filter_map(|name: &str| name.parse().ok()).collect();
        let mut misread = |what: &str, fix: String| {
            self.errors.push(ConfigError { summary: format!("{}: the operator will {what}", value.origin), fix });
        };
        match invalid.as_slice() {
            [] => {}
            [ALL_NAMESPACES] if names.is_empty() => return Ok(WatchedNamespaces::All),
            [OWN_NAMESPACE] if names.is_empty() => {
                let own =
                    environment.own_namespace.clone().context("JOSDK_WATCH_CURRENT needs --operator-namespace")?;
                return Ok(WatchedNamespaces::Named([own].into()));
            }
            _ if items.contains(ALL_NAMESPACES) || items.contains(OWN_NAMESPACE) => {
                misread(
                    "refuse to start: a JOSDK_ constant is mixed with other names",
                    "use the constant alone".into(),
                );
            }
            [""] => {
                misread("watch every namespace, because the list has an empty item", "remove the empty item".into());
                return Ok(WatchedNamespaces::All);
            }
            _ => {
                let invalid_names = truncated_list(invalid.iter().map(|item| format!("`{}`", excerpt(item))), 4);
                let fix = value.fix("write lower-case names with commas between them, such as team-a,team-b");
                misread(&format!("look for namespaces literally named {invalid_names}"), fix);
            }
        }
        Ok(WatchedNamespaces::Named(names))
    }
}

/// Whether `item` is a valid namespace name. Unlike a flag, a name here is not trimmed of unusual spaces.
fn is_namespace(item: &str) -> bool {
    item.parse::<Namespace>().is_ok_and(|namespace| namespace.as_str() == item)
}
