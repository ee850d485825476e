//! What the operator makes of its keys and values.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result};

use super::{Environment, LEGACY_FILE, Parsed, Value, refusal};
use crate::{
    requirements::{
        names::{Namespace, Scope},
        selector,
        settings::{Fault, Reading, Settings},
    },
    text::{one_line, some_of},
};

const PREFIX: &str = "kubernetes.operator.";
const ALL_NAMESPACES: &str = "JOSDK_ALL_NAMESPACES";
const OWN_NAMESPACE: &str = "JOSDK_WATCH_CURRENT";

/// Keys that change what we check, so that a line that the operator skips is worth a finding.
const FOLLOWED: [&str; 10] = [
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
/// Keys that mean nothing to us, but whose bad value stops the operator.
const OTHER_DURATIONS: [&str; 8] = [
    "reconcile.interval",
    "observer.progress-check.interval",
    "retry.initial.interval",
    "retry.max.interval",
    "rate-limiter.refresh-period",
    "resource.cleanup.timeout",
    "flink.client.timeout",
    "flink.client.cancel.timeout",
];
const OTHER_INTEGERS: [&str; 3] = ["reconcile.parallelism", "retry.max.attempts", "rate-limiter.limit"];

pub fn matters(key: &str) -> bool {
    key.strip_prefix(PREFIX).is_some_and(|key| FOLLOWED.contains(&key))
}

pub fn interpret(mut parsed: Parsed, environment: &Environment) -> Result<Reading> {
    let key = format!("{PREFIX}watched.namespaces");
    if let Some(text) = environment.watch_namespaces.clone() {
        parsed.faults.retain(|fault| !fault.summary.contains(&format!("will ignore {key}")));
        parsed.values.insert(key, Value { text, origin: "WATCH_NAMESPACES".into() });
    }
    // A file that the operator refuses outright names no namespaces, which must not read as "all".
    let readable = parsed.faults.is_empty() || !parsed.values.is_empty();
    let mut options = Options(parsed);
    let own_only = options.value("watched.namespaces").is_some_and(|value| value.text.contains(OWN_NAMESPACE));
    for key in OTHER_DURATIONS {
        options.duration(key);
    }
    for key in OTHER_INTEGERS {
        options.typed(key, "a whole number", |text| text.parse::<i32>().ok());
    }

    let port = options.typed("health.probe.port", "a port number", |text| text.parse::<u16>().ok()).unwrap_or(8085);
    let reload = options.duration("dynamic.config.check.interval").unwrap_or(Duration::from_mins(5));
    let lease = options.lease();
    let switches = [
        ("snapshots", options.flag("snapshot.resource.enabled", true)),
        ("ingress", options.flag("ingress.manage", true)),
        ("resource-view", options.duration("cluster.resource-view.refresh-interval").is_some()),
    ];
    let settings = Settings {
        scope: Some(if readable { options.scope(environment)? } else { Scope::Named(BTreeSet::new()) }),
        selector: options.selector(),
        lease_duration: lease.as_ref().and_then(|_| options.duration("leader-election.lease-duration")),
        lease,
        health_url: options.flag("health.probe.enabled", true).then(|| format!("http://127.0.0.1:{port}/")),
        switches: switches.into_iter().map(|(name, on)| (name.to_owned(), on)).collect(),
        reloads_every: options.flag("dynamic.config.enabled", true).then_some(reload),
        dynamic_scope: options.flag("dynamic.namespaces.enabled", false) && !own_only,
        partly_unchecked: false,
        starts_partially: !options.flag("startup.stop-on-informer-error", true),
    };
    Ok(Reading { settings, faults: options.0.faults })
}

struct Options(Parsed);

impl Options {
    fn value(&self, key: &str) -> Option<Value> {
        self.0.values.get(&format!("{PREFIX}{key}")).cloned()
    }

    fn typed<T>(&mut self, key: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let value = self.value(key)?;
        let parsed = parse(&value.text);
        if parsed.is_none() {
            let cause = format!("{}: {PREFIX}{key} is `{}`, not {expected}", value.origin, one_line(&value.text, 60));
            self.0.faults.push(refusal(&cause, value.fix(&format!("write {expected}"))));
        }
        parsed
    }

    fn flag(&mut self, key: &str, default: bool) -> bool {
        self.typed(key, "true or false", |text| text.to_lowercase().parse().ok()).unwrap_or(default)
    }

    fn duration(&mut self, key: &str) -> Option<Duration> {
        self.typed(key, "a duration such as 30 s or 5 min", flink_duration)
    }

    fn selector(&mut self) -> Option<String> {
        let selector =
            self.typed("label.selector", "a label selector", |text| selector::is_valid(text).then(|| text.to_owned()));
        selector.filter(|selector| !selector.trim().is_empty())
    }

    fn lease(&mut self) -> Option<String> {
        if !self.flag("leader-election.enabled", false) {
            return None;
        }
        self.duration("leader-election.renew-deadline");
        self.duration("leader-election.retry-period");
        if self.value("leader-election.lease-name").is_none() {
            let fix = format!("set {PREFIX}leader-election.lease-name");
            self.0.faults.push(refusal("leader election is on but its Lease has no name", fix));
        }
        let name = |text: &str| crate::requirements::names::object_name(text).ok();
        self.typed("leader-election.lease-name", "a lower-case object name", name)
    }

    fn scope(&mut self, environment: &Environment) -> Result<Scope> {
        let Some(value) = self.value("watched.namespaces") else { return Ok(Scope::All) };
        // Java's split drops empty items at the end, but keeps the one item of an empty text.
        let listed = value.text.trim_end_matches([',', ' ', '\t']);
        let items: BTreeSet<_> = listed.split(',').map(|item| item.trim_matches([' ', '\t', '\n'])).collect();
        let (names, invalid): (Vec<_>, Vec<_>) = items.iter().partition(|item| is_namespace(item));
        let names: BTreeSet<_> = names.into_iter().filter_map(|name: &str| name.parse().ok()).collect();
        let mut misread = |what: &str, fix: String| {
            self.0.faults.push(Fault { summary: format!("{}: the operator will {what}", value.origin), fix });
        };
        match invalid.as_slice() {
            [] => {}
            [ALL_NAMESPACES] if names.is_empty() => return Ok(Scope::All),
            [OWN_NAMESPACE] if names.is_empty() => {
                let own =
                    environment.own_namespace.clone().context("JOSDK_WATCH_CURRENT needs --operator-namespace")?;
                return Ok(Scope::Named([own].into()));
            }
            _ if items.contains(ALL_NAMESPACES) || items.contains(OWN_NAMESPACE) => {
                misread(
                    "refuse to start: a JOSDK_ constant is mixed with other names",
                    "use the constant alone".into(),
                );
            }
            [""] => {
                misread("watch every namespace, because the list has an empty item", "remove the empty item".into());
                return Ok(Scope::All);
            }
            _ => {
                let odd = some_of(invalid.iter().map(|item| format!("`{}`", one_line(item, 60))), 4);
                let fix = value.fix("write lower-case names with commas between them, such as team-a,team-b");
                misread(&format!("look for namespaces literally named {odd}"), fix);
            }
        }
        Ok(Scope::Named(names))
    }
}

/// Unlike a flag, a name here is not trimmed of unusual spaces.
fn is_namespace(item: &str) -> bool {
    item.parse::<Namespace>().is_ok_and(|namespace| namespace.as_str() == item)
}

impl Value {
    fn fix(&self, otherwise: &str) -> String {
        match self.text.chars().next() {
            Some('"' | '\'') if self.origin.starts_with(LEGACY_FILE) => {
                format!("remove the quotes: in {LEGACY_FILE} they are part of the value")
            }
            Some('[') => "the operator does not read a YAML list here: write the items with commas, as a,b".into(),
            _ => otherwise.into(),
        }
    }
}

/// Digits, then one optional unit. There are no fractions or compounds, and `mins`, `hr` and `us` are not units.
pub fn flink_duration(text: &str) -> Option<Duration> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit.trim().to_lowercase().as_str() {
        "d" | "day" | "days" => Duration::from_hours(24),
        "h" | "hour" | "hours" => Duration::from_hours(1),
        "m" | "min" | "minute" | "minutes" => Duration::from_mins(1),
        "s" | "sec" | "secs" | "second" | "seconds" => Duration::from_secs(1),
        "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => Duration::from_millis(1),
        "µs" | "micro" | "micros" | "microsecond" | "microseconds" => Duration::from_micros(1),
        "ns" | "nano" | "nanos" | "nanosecond" | "nanoseconds" => Duration::from_nanos(1),
        _ => return None,
    };
    let count = u32::try_from(number.parse::<u64>().ok()?).unwrap_or(u32::MAX);
    Some(unit.saturating_mul(count).min(crate::input::LONGEST_DURATION))
}
