//! The checks on one operator: its pod, its configuration, its account and its webhook.

use std::{collections::BTreeSet, time::Instant};

use anyhow::Result;
use futures_util::future::join_all;

use super::{
    Doctor,
    installation::{ConfigMaps, Installation, items, text},
};
use crate::{
    doctor::checklist::{Check, CheckStatus},
    health::{finding::Reason, report::Judge, restart::RestartSafety},
    k8s::{api::Api, connection::Connection, reviews},
    operators::{
        flink,
        flink::{
            config,
            config::{Environment, File, LEGACY_FILE, STANDARD_FILE},
        },
    },
    review::once as pass,
    spec::{
        names::{Version, WatchedNamespaces},
        probe_spec::ProbeSpec,
        rules::Identity,
        settings::ParsedConfig,
    },
    state::{
        State,
        access::{NamespaceAccess, NamespacePhase, ReviewMode},
    },
    text::truncated_list,
};

const CONFIG: &str = "it will read its config as intended";
const PERMISSIONS: &str = "its ServiceAccount has the permissions that it needs";
/// Worded so that the caller's own flags, such as the context and the version, carry over.
const GRANT: &str = "add `--fix` to this command and pipe it to `kubectl apply -f -`";

pub struct Examined {
    pub label: String,
    /// The version that it was checked as, where that is not the installed one.
    pub tried: Option<Version>,
    pub scope: Option<WatchedNamespaces>,
    /// `None` where its permissions could not be checked.
    pub restart: Option<RestartSafety>,
    pub state: State,
}

impl Doctor<'_> {
    pub(super) async fn examine_operator(&self, operator: &Installation) -> Result<(Vec<Check>, Examined)> {
        let profile = flink::profile()?;
        let known = profile.versions.map_or(Version(0, 0)..=Version(0, 0), |known| known.oldest..=known.newest);
        let installed = operator.version(known.clone());
        let version = self.version.or(installed).map(|version| version.max(*known.start()));
        let mut checks = vec![version_check(installed, self.version, *known.start()), replicas(operator)];
        let tried = self.version.filter(|asked| Some(*asked) != installed);
        let mut examined =
            Examined { label: operator.label(), tried, scope: None, restart: None, state: State::default() };
        let account = self.account(operator).await;
        let mut blockers = Vec::from_iter(account.fix.clone());
        checks.push(account);

        match self.read_config(operator, version).await {
            Err(check) => {
                blockers.extend(check.fix.clone().filter(|_| check.status == CheckStatus::Failed));
                checks.extend([check.essential(), no_config_to_go_by()]);
            }
            Ok((parsed, unread)) => {
                examined.scope = scope(&parsed);
                let probe_spec = ProbeSpec {
                    profile,
                    version,
                    own_namespace: Some(operator.namespace.clone()),
                    ..ProbeSpec::default()
                };
                examined.state = self.ask_as(operator, &probe_spec, parsed).await?;
                checks.extend(verdicts(&mut examined));
                checks.extend(unread);
            }
        }
        if !blockers.is_empty() {
            blockers.extend(examined.restart.take().unwrap_or_default().blockers);
            examined.restart = Some(RestartSafety { safe: false, blockers });
        }
        checks.push(self.webhook(operator).await);
        Ok((checks, examined))
    }

    async fn account(&self, operator: &Installation) -> Check {
        let (namespace, name) = (&operator.namespace, operator.service_account());
        let title = format!("its ServiceAccount {name} exists");
        match self.get(namespace, "serviceaccounts", name).await {
            Ok(account) if account.is_null() => Check::failed(
                title,
                "no new pod can start without it",
                format!("create the ServiceAccount {namespace}/{name}"),
            ),
            Ok(_) => Check::passed(title),
            Err(error) => Check::skipped(title, error),
        }
    }

    /// The reading, and a warning about settings in a file that the operator never opens.
    pub(super) async fn read_config(
        &self,
        operator: &Installation,
        version: Option<Version>,
    ) -> Result<(ParsedConfig, Option<Check>), Check> {
        let skipped = |why: String| Check::skipped(CONFIG, why);
        let mut maps = ConfigMaps::new();
        for name in operator.config_map_names() {
            let map = self.get(&operator.namespace, "configmaps", name).await.map_err(|error| {
                let check = skipped(error.to_string());
                if error.is(403) {
                    check.with_fix(format!("run it as someone who may get configmaps in {}", operator.namespace))
                } else {
                    check
                }
            })?;
            let data = if map.is_null() {
                map
            } else {
                serde_json::json!(map["data"].as_object().cloned().unwrap_or_default())
            };
            maps.insert(name.into(), data);
        }
        let variable = |name| {
            operator.variable(name, &maps).map(|value| value.filter(|value| !value.trim().is_empty())).map_err(skipped)
        };
        let own_namespace = Some(operator.namespace.clone());
        let environment =
            Environment { watch_namespaces: variable("WATCH_NAMESPACES")?, own_namespace, version, override_dir: None };

        let (mut files, mut shadowed) = (Vec::new(), None);
        for directory in [variable("FLINK_CONF_DIR")?, variable("CONF_OVERRIDE_DIR")?].into_iter().flatten() {
            if let Some(name) = operator.absent_config_map(&directory, &maps) {
                return Err(Check::failed(
                    CONFIG,
                    "its ConfigMap does not exist",
                    format!("restore the ConfigMap {}/{name}", operator.namespace),
                ));
            }
            let (file, map) = operator
                .config_file(&directory, &maps)
                .ok_or_else(|| skipped(format!("no ConfigMap supplies {directory}")))?;
            let standard = maps[map][STANDARD_FILE].as_str().filter(|_| files.is_empty() && file.name == LEGACY_FILE);
            shadowed = shadowed.or(standard.and_then(|text| shadowed_settings(&file, text, map)));
            files.push(file);
        }
        Ok((config::interpret(&files, &environment).map_err(|error| skipped(error.to_string()))?, shadowed))
    }

    async fn ask_as(&self, operator: &Installation, probe_spec: &ProbeSpec, parsed: ParsedConfig) -> Result<State> {
        let account = Identity::of_account(&operator.namespace, operator.service_account()).user;
        let is_caller = reviews::identity(self.api).await.is_ok_and(|caller| caller.user == account);
        let impersonating =
            Connection { as_user: Some(account.clone()), as_group: Vec::new(), ..self.connection.clone() };
        let connection = if is_caller { self.connection } else { &impersonating };
        let api = Api::new(connection, connection.locate().await?.config, pass::REQUESTS_AT_ONCE)?;
        let parsed = probe_spec.settle(parsed);
        let mut state = pass::once(&api, probe_spec, parsed, ReviewMode::IfComplete, &|_, _| ()).await?;
        state.ensure_identity(&account)?;
        pass::check_objects(&api, &mut state, &flink::object_checks()).await;

        // The account cannot tell a missing binding from a missing namespace, but the caller may.
        let authorizer_error =
            state.access.targets.iter_mut().filter(|(_, namespace_access)| namespace_access.is_unlocated());
        join_all(
            authorizer_error
                .filter_map(|(target, namespace_access)| Some((target.namespace()?, namespace_access)))
                .map(|(namespace, namespace_access)| async {
                    if let Ok(found) = self.get(namespace, "", "").await {
                        namespace_access.presence =
                            if found.is_null() { NamespacePhase::Missing } else { NamespacePhase::Exists };
                    }
                }),
        )
        .await;
        Ok(state)
    }

    async fn webhook(&self, operator: &Installation) -> Check {
        let title = "an unready pod would not take the webhook down";
        let services = match self.get(&operator.namespace, "services", "").await {
            Ok(services) => services,
            Err(error) => return Check::skipped(title, error),
        };
        let exposed = items(&services["items"]).find(|service| {
            let is_webhook = text(&service["metadata"]["name"]).contains("webhook")
                || items(&service["spec"]["ports"]).any(|port| port["targetPort"] == 9443);
            is_webhook && operator.is_selected_by(service) && service["spec"]["publishNotReadyAddresses"] != true
        });
        let Some(service) = exposed.map(|service| text(&service["metadata"]["name"])) else {
            return Check::passed(title);
        };
        let Some(container) = operator.container_gating_readiness() else {
            return Check::passed("no readiness probe can take the webhook down");
        };
        let patch = r#"'{"spec":{"publishNotReadyAddresses":true}}'"#;
        Check::failed(
            title,
            format!(
                "when a probe of the container {container} fails, the Service {service} drops the pod and every Flink write is refused"
            ),
            format!("kubectl -n {} patch service {service} -p {patch}", operator.namespace),
        )
    }
}

/// A config with mistakes does not say where the operator is meant to work.
pub(super) fn scope(parsed: &ParsedConfig) -> Option<WatchedNamespaces> {
    parsed.settings.scope.clone().filter(|_| parsed.faults.is_empty())
}

fn no_config_to_go_by() -> Check {
    Check::skipped(PERMISSIONS, "what it needs, and where, follows from its config").essential()
}

fn version_check(installed: Option<Version>, asked: Option<Version>, oldest: Version) -> Check {
    match (installed, asked) {
        (Some(installed), Some(asked)) if installed != asked => {
            Check::passed(format!("it is version {installed}, checked here as {asked}"))
        }
        (_, Some(version)) | (Some(version), _) if version >= oldest => {
            Check::passed(format!("it is version {version}"))
        }
        (Some(version), _) => {
            Check::warning("its version is one that we know", format!("{version} is checked as {oldest}"), "upgrade it")
        }
        _ => Check::warning(
            "its version is known",
            "neither the image tag nor a label gives it, so what only some versions need is a warning",
            "pass --operator-version",
        ),
    }
}

fn replicas(operator: &Installation) -> Check {
    let (title, Installation { namespace, name, .. }) = ("its pods are available", operator);
    match operator.replicas() {
        None => Check::skipped(title, "the Deployment has no status yet"),
        Some((0, _)) => Check::warning(
            title,
            "it is scaled to zero",
            format!("kubectl -n {namespace} scale deploy/{name} --replicas 1"),
        ),
        Some((wanted, available)) if available >= wanted => Check::passed(title),
        Some((wanted, available)) => {
            let fix = format!("fix what fails below; else see the Events in `kubectl -n {namespace} describe pods`");
            let check = if available == 0 { Check::failed } else { Check::warning };
            check(title, format!("{available} of {wanted} available"), fix)
        }
    }
}

/// The chart renders both files and mounts the legacy one, so what is set only in the other does nothing.
fn shadowed_settings(mounted: &File, standard: &str, map: &str) -> Option<Check> {
    let read = |file: &File| {
        config::interpret(std::slice::from_ref(file), &Environment::default()).ok().map(|parsed| parsed.settings)
    };
    let (used, ignored) = (read(mounted)?, read(&File { name: STANDARD_FILE, text: standard.into() })?);
    let defaults = config::interpret(&[], &Environment::default()).ok()?.settings;
    let lost = ignored.scope != used.scope && ignored.scope != defaults.scope
        || ignored.selector.is_some() && ignored.selector != used.selector
        || ignored.lease.is_some() && ignored.lease != used.lease;
    lost.then(|| {
        Check::warning(
            "no setting is in a file that it ignores",
            format!("{STANDARD_FILE} in the ConfigMap {map} sets namespaces, a selector or a Lease, but only {LEGACY_FILE} is read"),
            format!("move them, or set defaultConfiguration.{LEGACY_FILE} to null in the chart's values"),
        )
    })
}

fn verdicts(examined: &mut Examined) -> Vec<Check> {
    let mut report = Judge::default().assess(&mut examined.state, Instant::now());
    for finding in &mut report.findings {
        finding.fix = finding.fix.replace(crate::health::access::GRANT, GRANT);
    }
    let about =
        |reasons: &'static [Reason]| report.findings.iter().filter(move |finding| reasons.contains(&finding.reason));
    let mut checks = Check::of_findings(CONFIG, about(&[Reason::ConfigInvalid]));
    if !examined.state.config.faults.is_empty() {
        // `--fix` must not grant anything on the strength of a misread list of namespaces.
        examined.state = State::default();
        examined.restart = Some(RestartSafety { safe: false, blockers: vec!["fix its config".into()] });
        checks.push(no_config_to_go_by());
        return checks;
    }
    if let Some(doubt) = report.findings.iter().find(|finding| finding.is_error() && finding.reason.is_inconclusive()) {
        let refused = examined.state.outage.as_ref().is_some_and(|run| run.error.is(403));
        let fix = if refused { "run it as someone who may impersonate that ServiceAccount" } else { &doubt.fix };
        checks.push(
            Check::skipped(PERMISSIONS, doubt.details.first().unwrap_or(&doubt.summary)).with_fix(fix).essential(),
        );
        return checks;
    }
    let unserved = about(&[Reason::ResourceNotServed, Reason::Unreachable]);
    checks.extend(Check::of_findings("the CRDs that it needs are installed", unserved));
    if let Some(plan) = examined.state.access.plan.as_ref() {
        let authorizer_error = examined.state.access.targets.values().any(NamespaceAccess::is_unlocated);
        let title = match plan.scope {
            WatchedNamespaces::All => "it watches all namespaces".into(),
            WatchedNamespaces::Named(_) => {
                format!("the namespaces that it watches exist ({})", truncated_list(&plan.tenants, 4))
            }
        };
        checks.extend(match about(&[Reason::NamespaceMissing, Reason::NamespaceTerminating]).peekable() {
            found if authorizer_error && found.clone().next().is_none() => {
                vec![Check::skipped(title, "you may not read namespaces")]
            }
            found => Check::of_findings(&title, found),
        });
    }
    checks.extend(Check::of_findings(PERMISSIONS, about(&[Reason::Denied, Reason::RuleSplit])));
    checks.push(readable_objects(&examined.state));
    examined.restart = Some(report.restart);
    checks
}

fn readable_objects(state: &State) -> Check {
    let title = "no Flink resource that it may list holds a value that stops it";
    let unreadable = truncated_list(state.objects.unreadable(), 10);
    let unchecked: BTreeSet<_> = state.objects.unchecked().map(|id| &id.resource).collect();
    if !unreadable.is_empty() {
        let detail = format!("it cannot read {unreadable}, and so serves no tenant");
        Check::failed(title, detail, "correct that field, or delete the object")
    } else if !unchecked.is_empty() {
        Check::skipped(title, format!("cannot list {}", truncated_list(unchecked, 4))).essential()
    } else {
        Check::passed(title)
    }
}
