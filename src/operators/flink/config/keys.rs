//! The table of keys whose value can stop the operator from starting, for versions 1.8 to 1.16.
//!
//! `tests/operator/config_keys.rs` checks every row against the real operator.

use Type::{Boolean, Decimal, Duration, Integer, LabelSelector, List, Map, Milliseconds, OneOf, Uri};

use crate::spec::names::{Version, VersionRange};

pub const PREFIX: &str = "kubernetes.operator.";

/// The values that the operator accepts for a key.
#[derive(Clone, Copy, Debug)]
pub enum Type {
    Boolean,
    Integer {
        least: i32,
        most: i32,
    },
    Decimal,
    Duration,
    /// A duration that the operator converts to whole milliseconds.
    Milliseconds {
        least: i64,
    },
    /// One of these words, in any case.
    OneOf(&'static [&'static str]),
    List,
    Map,
    LabelSelector,
    Uri,
}

const ANY_INTEGER: Type = at_least(i32::MIN);

const fn at_least(least: i32) -> Type {
    Integer { least, most: i32::MAX }
}

/// A boolean key that decides whether the operator reads other keys.
#[derive(Clone, Copy, Debug)]
pub struct Switch {
    pub name: &'static str,
    pub default: bool,
}

pub const LEADER_ELECTION: Switch = Switch { name: "leader-election.enabled", default: false };
pub const HEALTH_PROBE: Switch = Switch { name: "health.probe.enabled", default: true };
pub const DYNAMIC_CONFIG: Switch = Switch { name: "dynamic.config.enabled", default: true };
const CLIENT_METRICS: Switch = Switch { name: "kubernetes.client.metrics.enabled", default: true };
const RESOURCE_METRICS: Switch = Switch { name: "resource.metrics.enabled", default: true };
const LIFECYCLE_METRICS: Switch = Switch { name: "resource.lifecycle.metrics.enabled", default: true };

/// One rule for one key. A key has another row where a stricter rule holds only at times.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub prefix: &'static str,
    pub name: &'static str,
    /// An older name with the same prefix, which the operator reads only if `name` is not set.
    pub alias: Option<&'static str>,
    pub accepts: Type,
    /// The operator versions with this rule.
    pub versions: VersionRange,
    /// The rule holds only if all of these are on.
    pub only_if: &'static [Switch],
}

pub const KEYS: &[Key] = &[
    // Reconciling
    key("reconcile.interval", Duration).alias("reconciler.reschedule.interval"),
    // Flink's docs offer -1 for no limit, but `FlinkResourceContextFactory` sizes a fixed thread pool with it.
    key("reconcile.parallelism", at_least(1)).alias("reconciler.max.parallelism"),
    key("observer.rest-ready.delay", Duration),
    key("observer.progress-check.interval", Duration),
    key("retry.initial.interval", Milliseconds { least: 0 }),
    key("retry.max.interval", Milliseconds { least: 0 }),
    key("retry.interval.multiplier", Decimal),
    key("retry.max.attempts", ANY_INTEGER),
    key("rate-limiter.refresh-period", Duration),
    key("rate-limiter.limit", ANY_INTEGER),
    key("label.selector", LabelSelector),
    key("dynamic.namespaces.enabled", Boolean),
    key("startup.stop-on-informer-error", Boolean),
    key("termination.timeout", Duration),
    // Jobs and their clusters
    key("flink.client.timeout", Duration).alias("observer.flink.client.timeout"),
    key("flink.client.cancel.timeout", Duration).alias("reconciler.flink.cancel.job.timeout"),
    key("resource.cleanup.timeout", Duration).alias("reconciler.flink.cluster.shutdown.timeout"),
    key("resource.deletion.propagation", OneOf(&["Orphan", "Background", "Foreground"])),
    key("cluster.resource-view.refresh-interval", Duration),
    key("savepoint.history.max.count.threshold", ANY_INTEGER),
    key("savepoint.history.max.age.threshold", Duration),
    key("snapshot.resource.enabled", Boolean).since(10),
    key("ingress.manage", Boolean).since(13),
    key("job.submission.timeout", Duration).since(14),
    key("user.artifacts.allowed-schemes", List).since(15),
    key("user.artifacts.disallow-restricted-hosts", Boolean).since(15),
    // Reporting exceptions
    key("exception.stacktrace.enabled", Boolean),
    key("exception.stacktrace.max.length", ANY_INTEGER),
    key("exception.field.max.length", ANY_INTEGER),
    key("exception.throwable.list.max.count", ANY_INTEGER),
    key("exception.label.mapper", Map),
    key("events.exceptions.stacktrace-lines", ANY_INTEGER).since(12),
    key("events.exceptions.limit-per-reconciliation", ANY_INTEGER).since(12),
    // Reading the configuration
    key("config.cache.size", at_least(0)),
    key("config.cache.timeout", Milliseconds { least: 1 }),
    key(DYNAMIC_CONFIG.name, Boolean),
    key("dynamic.config.check.interval", Milliseconds { least: 1 }).only_if(&[DYNAMIC_CONFIG]),
    // The health port
    key(HEALTH_PROBE.name, Boolean),
    key("health.probe.port", Integer { least: 0, most: 65535 }).only_if(&[HEALTH_PROBE]),
    // Leader election. `lease.rs` has the rules that span several keys.
    key(LEADER_ELECTION.name, Boolean),
    key("leader-election.lease-duration", Milliseconds { least: 1 }).only_if(&[LEADER_ELECTION]),
    key("leader-election.renew-deadline", Milliseconds { least: 1 }).only_if(&[LEADER_ELECTION]),
    key("leader-election.retry-period", Milliseconds { least: 1 }).only_if(&[LEADER_ELECTION]),
    // Metrics
    key("jvm.metrics.enabled", Boolean),
    key("josdk.metrics.enabled", Boolean),
    key(CLIENT_METRICS.name, Boolean),
    key("kubernetes.client.metrics.http.response.code.groups.enabled", Boolean),
    key("kubernetes.client.metrics.slow.request.threshold", Duration).since(11),
    key("metrics.histogram.sample.size", ANY_INTEGER),
    key("metrics.histogram.sample.size", at_least(0)).only_if(&[CLIENT_METRICS]),
    // An empty histogram makes every API request fail there.
    key("metrics.histogram.sample.size", at_least(1)).only_if(&[CLIENT_METRICS]).until(9),
    key(RESOURCE_METRICS.name, Boolean),
    key(LIFECYCLE_METRICS.name, Boolean).only_if(&[RESOURCE_METRICS]),
    key("resource.lifecycle.namespace.histograms.enabled", Boolean).only_if(&[RESOURCE_METRICS, LIFECYCLE_METRICS]),
    // Flink's own keys, which it reads to set up plugins and file systems
    flink_key("plugin.classloader.parent-first-patterns.default", List),
    flink_key("plugin.classloader.parent-first-patterns.additional", List),
    flink_key("fs.default-scheme", Uri),
];

const fn key(name: &'static str, accepts: Type) -> Key {
    Key {
        prefix: PREFIX,
        name,
        alias: None,
        accepts,
        versions: VersionRange { since: None, until: None },
        only_if: &[],
    }
}

const fn flink_key(name: &'static str, accepts: Type) -> Key {
    Key { prefix: "", ..key(name, accepts) }
}

impl Key {
    const fn alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    const fn since(self, minor: u32) -> Self {
        Self { versions: VersionRange { since: Some(Version(1, minor)), ..self.versions }, ..self }
    }

    const fn until(self, minor: u32) -> Self {
        Self { versions: VersionRange { until: Some(Version(1, minor)), ..self.versions }, ..self }
    }

    const fn only_if(self, only_if: &'static [Switch]) -> Self {
        Self { only_if, ..self }
    }

    /// The full name and then the alias, in the order in which the operator looks for them.
    pub fn full_names(&self) -> impl Iterator<Item = String> {
        [self.name].into_iter().chain(self.alias).map(|name| format!("{}{name}", self.prefix))
    }
}
