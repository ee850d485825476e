//! `/metrics`: the same picture as `/statusz`, as gauges that are built anew for each scrape.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::UNIX_EPOCH,
};

use prometheus_client::{
    encoding::prometheus_text,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use super::{
    logging,
    status::{NamespaceStatus, OperatorRole, SidecarStatus},
};
use crate::{
    health::finding::Finding,
    spec::names::Namespace,
    state::watches::{WatchId, WatchPhase, WatchState},
    workloads::{Workload, turns::numbered_turns},
};

pub const FORMAT: &str = prometheus_text::CONTENT_TYPE;
/// Under `-A`, tenants choose the names. Namespaces past this many share one label value.
const MOST_NAMESPACES: usize = 2000;
/// How many Degraded or Failed resources are named in all, and in one namespace. The rest share one label value.
const MOST_NAMED_WORKLOADS: usize = 1000;
const MOST_NAMED_IN_A_NAMESPACE: usize = 20;

type Labels = Vec<(&'static str, String)>;

struct Scrape<'a> {
    registry: Registry,
    namespaces: BTreeSet<&'a str>,
}

impl<'a> Scrape<'a> {
    /// Values with the same labels add up.
    fn gauge(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, i64)>) {
        let family = Family::<Labels, Gauge>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).inc_by(value);
        }
        self.registry.register(name, help, family);
    }

    fn single(&mut self, name: &str, help: &str, value: impl Into<i64>) {
        let gauge = Gauge::<i64>::default();
        gauge.set(value.into());
        self.registry.register(name, help, gauge);
    }

    /// A counter with the label `outcome`.
    fn by_outcome<'o>(&mut self, name: &str, help: &str, counts: impl IntoIterator<Item = (&'o str, u64)>) {
        let family = Family::<Labels, Counter>::default();
        for (outcome, count) in counts {
            family.get_or_create(&vec![("outcome", outcome.into())]).inc_by(count);
        }
        self.registry.register(name, help, family);
    }

    fn namespace(&mut self, name: &'a str) -> (&'static str, String) {
        if self.namespaces.len() < MOST_NAMESPACES {
            self.namespaces.insert(name);
        }
        ("namespace", if self.namespaces.contains(name) { name } else { "(other)" }.into())
    }
}

pub fn render(status: &SidecarStatus, watches: &BTreeMap<WatchId, WatchState>) -> String {
    let mut scrape = Scrape { registry: Registry::with_prefix("operator_probe"), namespaces: BTreeSet::new() };
    scrape.gauge("version", "The sidecar's version", [(vec![("version", status.version.clone())], 1)]);
    scrape.single("ready", "1 while /readyz passes", status.ready);
    scrape.single("live", "1 while /livez passes", status.live);
    scrape.single("started", "1 once /startupz has passed", status.started);
    scrape.single("restart_safe", "1 while the operator would come back from a restart", status.restart.safe);
    scrape.single("active", "1 unless this pod is a standby", status.operator.role != OperatorRole::Standby);
    scrape.single(
        "oldest_review_age_seconds",
        "Since the least recent namespace was reviewed",
        status.oldest_review_age_seconds,
    );
    add_findings(&mut scrape, &status.findings);
    add_namespaces(&mut scrape, &status.namespaces);

    let phases = [WatchPhase::Waiting, WatchPhase::Listing, WatchPhase::Open, WatchPhase::Failing];
    let counts =
        phases.map(|phase| (state(phase.as_str()), count(watches.values().filter(|watch| watch.phase == phase))));
    scrape.gauge("watches", "The sidecar's own watches", counts);

    if let Some(webhook) = &status.webhook {
        scrape.gauge("webhook", "1 for the result of the last dry run", [(state(&webhook.state), 1)]);
        if let Some(expiry) = webhook.certificate_expires.as_deref().and_then(epoch_seconds) {
            scrape.single("webhook_certificate_expiry_timestamp_seconds", "When its certificate expires", expiry);
        }
    }
    if let Some(workloads) = &status.workloads {
        add_workloads(&mut scrape, &workloads.items);
    }
    if let Some(counts) = &status.publish {
        let outcomes = [("written", counts.written), ("conflict", counts.conflicts), ("refused", counts.refused)];
        scrape.by_outcome("publish_writes", "Writes of verdicts into annotations", outcomes);
    }
    let requests = status.requests.iter().map(|(outcome, count)| (outcome.as_str(), *count));
    scrape.by_outcome("api_requests", "Requests to the API server", requests);

    let dropped = Counter::<u64>::default();
    dropped.inc_by(logging::dropped_lines());
    scrape.registry.register("log_lines_dropped", "Log lines that standard error did not take", dropped);

    let mut page = String::new();
    // Writing to a string cannot fail.
    let _ = prometheus_text::encode(&mut page, &scrape.registry);
    page
}

fn state(name: &str) -> Labels {
    vec![("state", name.into())]
}

fn count(items: impl Iterator) -> i64 {
    items.count().try_into().unwrap_or(i64::MAX)
}

fn add_findings<'a>(scrape: &mut Scrape<'a>, findings: &'a [Finding]) {
    let mut series = BTreeSet::new();
    for finding in findings {
        let named = finding.namespaces.iter().map(Namespace::as_str);
        for namespace in named.chain(finding.namespaces.is_empty().then_some("")) {
            let reason = finding.reason.to_string();
            let severity = finding.severity.as_str().into();
            series.insert(vec![scrape.namespace(namespace), ("reason", reason), ("severity", severity)]);
        }
    }
    let series = series.into_iter().map(|labels| (labels, 1));
    scrape.gauge("finding", "1 for each finding, in each namespace that it names", series);
}

fn add_namespaces<'a>(scrape: &mut Scrape<'a>, namespaces: &'a [NamespaceStatus]) {
    let healthy = namespaces.iter().filter(|namespace| namespace.healthy);
    let unhealthy = namespaces.iter().filter(|namespace| !namespace.healthy);
    let counts = [(state("healthy"), count(healthy)), (state("unhealthy"), count(unhealthy.clone()))];
    scrape.gauge("namespaces", "Watched namespaces", counts);

    let series: BTreeSet<_> = unhealthy.map(|namespace| vec![scrape.namespace(namespace.name.as_str())]).collect();
    let series = series.into_iter().map(|labels| (labels, 1));
    scrape.gauge("namespace_unhealthy", "1 for each watched namespace that is not served", series);
}

fn add_workloads<'a>(scrape: &mut Scrape<'a>, items: &'a [Workload]) {
    let mut counts = BTreeMap::<_, i64>::new();
    for item in items {
        *counts.entry((&item.namespace, &item.kind, item.verdict, item.cause)).or_default() += 1;
    }
    let labelled = counts.into_iter().map(|((namespace, kind, verdict, cause), count)| {
        let judged = [("kind", kind.clone()), ("verdict", verdict.as_str().into()), ("cause", cause.as_str().into())];
        ([scrape.namespace(namespace)].into_iter().chain(judged).collect(), count)
    });
    let labelled: Vec<_> = labelled.collect();
    scrape.gauge("workloads", "The operator's resources", labelled);

    let unhealthy = name_unhealthy(items).into_iter().map(|(item, name)| {
        let judged = [("kind", item.kind.clone()), ("name", name.into()), ("cause", item.cause.as_str().into())];
        ([scrape.namespace(&item.namespace)].into_iter().chain(judged).collect(), 1)
    });
    let unhealthy: Vec<_> = unhealthy.collect();
    scrape.gauge("workload_unhealthy", "1 for each resource that is Degraded or Failed", unhealthy);
}

/// The Degraded and Failed resources, each with its `name` label.
/// Every namespace has its first one named before any has its second, so that no tenant can crowd out the others.
fn name_unhealthy(items: &[Workload]) -> Vec<(&Workload, &str)> {
    let mut unhealthy: Vec<_> = items.iter().filter(|item| item.verdict.is_bad()).collect();
    unhealthy.sort_by_key(|item| (&item.namespace, &item.name, &item.kind));
    let ranked = numbered_turns(unhealthy, |&item| &item.namespace);
    let labelled = ranked.into_iter().enumerate().map(|(position, (rank, item))| {
        let is_named = position < MOST_NAMED_WORKLOADS && rank < MOST_NAMED_IN_A_NAMESPACE;
        (item, if is_named { item.name.as_str() } else { "(other)" })
    });
    labelled.collect()
}

fn epoch_seconds(timestamp: &str) -> Option<i64> {
    let since_epoch = humantime::parse_rfc3339(timestamp).ok()?.duration_since(UNIX_EPOCH).ok()?;
    since_epoch.as_secs().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workloads::{Cause, Verdict};

    #[test]
    fn names_are_capped_and_shared_between_namespaces() {
        let failed = |namespace: usize, name: usize| Workload {
            kind: "FlinkDeployment".into(),
            namespace: namespace.to_string(),
            name: name.to_string(),
            verdict: Verdict::Failed,
            cause: Cause::User,
            message: String::new(),
            evidence: Vec::new(),
        };
        for (namespaces, named_in_each) in [(2, MOST_NAMED_IN_A_NAMESPACE), (100, MOST_NAMED_WORKLOADS / 100)] {
            let items: Vec<_> = (0..namespaces * 50).map(|number| failed(number / 50, number)).collect();
            let labelled = name_unhealthy(&items);
            assert_eq!(labelled.len(), items.len());
            let mut named = BTreeMap::<_, usize>::new();
            for (item, _) in labelled.iter().filter(|(item, name)| item.name == *name) {
                *named.entry(&item.namespace).or_default() += 1;
            }
            assert_eq!(named.into_values().collect::<Vec<_>>(), vec![named_in_each; namespaces]);
        }
    }
}
