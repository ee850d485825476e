//! The checks on one installed operator: its version, its pods, its ServiceAccount and its configuration.

use std::ops::RangeInclusive;

use anyhow::Result;
use k8s_openapi::api::core::v1::ServiceAccount;

use super::{
    Doctor,
    checklist::{Check, CheckStatus},
    deployed_pod::{DeployedPod, MissingConfigMap},
    get_object,
    installation::{Installation, Replicas},
    permissions,
};
use crate::{
    health::restart::RestartSafety,
    spec::{
        names::{Version, WatchedNamespaces},
        probe_spec::ProbeSpec,
        settings::ParsedConfig,
    },
    state::State,
};

pub(super) const CONFIG_TITLE: &str = "it will read its config as intended";

/// What was found out about one installed operator, besides its checks.
pub struct OperatorResult {
    /// `namespace/name`
    pub deployment: String,
    /// The version that it was checked as, where that is not the installed one.
    pub checked_as: Option<Version>,
    /// The namespaces that it watches, if its config says so without a mistake.
    pub scope: Option<WatchedNamespaces>,
    /// `None` where its permissions could not be checked.
    pub restart: Option<RestartSafety>,
    /// Its pod runs a webhook, which refuses writes while it restarts.
    pub restart_refuses_writes: bool,
    /// The access reviews of its ServiceAccount, from which `--fix` makes grants.
    pub state: State,
}

impl Doctor<'_> {
    /// Runs every check on one operator, in the order in which they are printed.
    pub(super) async fn check_operator(&self, installation: &Installation) -> Result<(Vec<Check>, OperatorResult)> {
        let profile = installation.operator.profile()?;
        let webhook = profile.webhook.clone();
        profile.ensure_knows(self.version)?;
        let bound_roles = self.check_bound_roles(&profile.operator.binds_cluster_roles).await;
        let known = profile.versions.map_or(Version(0, 0)..=Version(0, 0), |known| known.oldest..=known.newest);
        let installed = installation.version(&known);
        let version = self.version.or(installed).map(|version| version.clamp(*known.start(), *known.end()));
        let mut result = OperatorResult {
            deployment: installation.qualified_name(),
            checked_as: self.version.filter(|requested| Some(*requested) != installed),
            scope: None,
            restart: None,
            restart_refuses_writes: webhook.is_some() && installation.runs_webhook(),
            state: State::default(),
        };

        let account_check = self.check_service_account(installation).await;
        // What keeps a new pod from starting, whatever its permissions are.
        let mut restart_blockers = Vec::from_iter(account_check.fix.clone());
        let mut checks =
            vec![check_version(installed, self.version, &known), check_replicas(installation), account_check];
        checks.extend(self.check_crds(installation.operator, version).await);

        checks.extend(bound_roles);

        // A release that we do not know may accept what the nearest known one refuses.
        match self.read_config(installation, self.version.or(installed)).await {
            Err(check) => {
                if check.status == CheckStatus::Failed {
                    restart_blockers.extend(check.fix.clone());
                }
                checks.extend([check.essential(), permissions::skipped_without_config()]);
            }
            Ok((parsed, pod)) => {
                result.scope = watched_namespaces(&parsed);
                let own_namespace = Some(installation.namespace.clone());
                let namespaces_setting = Some(installation.operator.custom_resources().namespaces_setting);
                let probe_spec =
                    ProbeSpec { profile, version, own_namespace, namespaces_setting, ..ProbeSpec::default() };
                result.state = self.review_as_operator(installation, &probe_spec, parsed).await?;
                checks.extend(permissions::checks(installation.operator, &mut result));
                checks.extend(installation.operator.extra_checks(&pod));
            }
        }
        if !restart_blockers.is_empty() {
            restart_blockers.extend(result.restart.take().unwrap_or_default().blockers);
            result.restart = Some(RestartSafety { safe: false, blockers: restart_blockers });
        }
        if let Some(webhook) = &webhook {
            checks.push(self.check_admission(installation, webhook, &result).await);
            checks.push(self.check_webhook(installation).await);
        }
        Ok((checks, result))
    }

    async fn check_service_account(&self, installation: &Installation) -> Check {
        let namespace = &installation.namespace;
        let name = installation.service_account();
        let title = format!("its ServiceAccount {name} exists");
        match get_object::<ServiceAccount>(self.api, namespace, name).await {
            Ok(Some(_)) => Check::passed(title),
            Ok(None) => Check::failed(
                title,
                "no new pod can start without it",
                format!("create the ServiceAccount {namespace}/{name}"),
            ),
            Err(error) => Check::skipped(title, error),
        }
    }

    /// The settings that a new pod would start with, and that pod. The error is the check to show in their place.
    pub(super) async fn read_config<'a>(
        &self,
        installation: &'a Installation,
        version: Option<Version>,
    ) -> Result<(ParsedConfig, DeployedPod<'a>), Check> {
        let namespace = &installation.namespace;
        let pod = DeployedPod::fetch(self.api, installation).await.map_err(|error| {
            let check = Check::skipped(CONFIG_TITLE, &error);
            if error.is(403) {
                check.with_fix(format!("run it as someone who may get configmaps in {namespace}"))
            } else {
                check
            }
        })?;
        let parsed = match version.filter(|_| self.version.is_some()) {
            Some(planned) => installation.operator.config_after_upgrade(&pod, planned),
            None => installation.operator.read_config(&pod.config_source(version)),
        };
        let parsed =
            pod.ensure_mountable().and(parsed).map_err(|error| match error.downcast_ref::<MissingConfigMap>() {
                Some(missing) => {
                    let fix = format!("restore the ConfigMap {namespace}/{}", missing.name);
                    Check::failed(CONFIG_TITLE, missing.to_string(), fix)
                }
                None => Check::skipped(CONFIG_TITLE, error.root_cause()),
            })?;
        Ok((parsed, pod))
    }
}

/// The namespaces that the operator is meant to watch. A config with mistakes does not say.
pub(super) fn watched_namespaces(parsed: &ParsedConfig) -> Option<WatchedNamespaces> {
    if parsed.errors.is_empty() { parsed.settings.scope.clone() } else { None }
}

fn check_version(installed: Option<Version>, requested: Option<Version>, known: &RangeInclusive<Version>) -> Check {
    const KNOWN_TITLE: &str = "its version is one that we know";
    let Some(version) = requested.or(installed) else {
        return Check::warning(
            "its version is known",
            "its image has no release tag that we know, nor a commit hash beside the chart's label, so what only some versions \
             need is a warning",
            "pass --operator-version",
        );
    };
    if version < *known.start() {
        return Check::warning(KNOWN_TITLE, format!("{version} is checked as {}", known.start()), "upgrade it");
    }
    if let Some(caveat) = version.caveat_if_newer_than(*known.end()) {
        return Check::warning(KNOWN_TITLE, caveat, "use a newer probe, or read the operator's release notes");
    }
    Check::passed(match installed {
        Some(installed) if installed == version => format!("it is version {version}"),
        Some(installed) => format!("it is version {installed}, checked here as {version}"),
        None => format!("it is checked as version {version}"),
    })
}

fn check_replicas(installation: &Installation) -> Check {
    let title = "its pods are available";
    let Installation { namespace, name, .. } = installation;
    let Replicas { desired, available } = installation.replicas();
    if desired == 0 {
        let fix = format!("kubectl -n {namespace} scale deploy/{name} --replicas 1");
        return Check::failed(title, "it is scaled to zero, so nothing is reconciled", fix);
    }
    let Some(available) = available else { return Check::skipped(title, "the Deployment has no status yet") };
    if available >= desired {
        return Check::passed(title);
    }
    let detail = format!("{available} of {desired} available");
    let fix = format!("fix what fails below; else see the Events in `kubectl -n {namespace} describe pods`");
    if available == 0 { Check::failed(title, detail, fix) } else { Check::warning(title, detail, fix) }
}
