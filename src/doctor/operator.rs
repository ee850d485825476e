//! The checks on one installed operator: its version, its pods, its ServiceAccount and its configuration.

use std::ops::RangeInclusive;

use anyhow::Result;
use futures_util::future::{OptionFuture, join5};
use k8s_openapi::api::core::v1::ServiceAccount;

use super::{
    Doctor,
    checklist::{Check, CheckStatus},
    configured::ConfiguredOperator,
    get_object,
    installation::{Installation, Replicas},
    inventory::Inventory,
    permissions,
};
use crate::{health::restart::RestartSafety, spec::names::Version, state::State};

/// What was found out about one installed operator, besides its checks.
pub struct OperatorResult {
    /// `namespace/name`
    pub deployment: String,
    /// The version that it was checked as, where that is not the installed one.
    pub checked_as: Option<Version>,
    /// `None` where its permissions could not be checked.
    pub restart: Option<RestartSafety>,
    /// Its pod runs a webhook, which refuses writes while it restarts.
    pub restart_refuses_writes: bool,
    /// The access reviews of its ServiceAccount, from which `--fix` makes grants.
    pub state: State,
}

impl Doctor<'_> {
    /// Runs every check on one operator, and returns them in the order in which they are printed.
    pub(super) async fn check_operator(
        &self,
        configured: &ConfiguredOperator<'_>,
        inventory: &Inventory<'_>,
    ) -> Result<(Vec<Check>, OperatorResult)> {
        let ConfiguredOperator { installation, profile, known_versions: known, installed_version: installed, config } =
            configured;
        let version = self.version.or(*installed).map(|version| version.clamp(*known.start(), *known.end()));
        let (account_check, crds_check, bound_roles_check, service_check, state) = Box::pin(join5(
            self.check_service_account(installation),
            self.check_crds(installation.operator, version),
            self.check_bound_roles(&profile.operator.binds_cluster_roles),
            OptionFuture::from(profile.webhook.is_some().then(|| self.check_webhook(installation))),
            self.review_as_operator(configured, version, inventory),
        ))
        .await;
        let mut result = OperatorResult {
            deployment: installation.qualified_name(),
            checked_as: self.version.filter(|requested| Some(*requested) != *installed),
            restart: None,
            restart_refuses_writes: profile.webhook.is_some() && installation.runs_webhook(),
            state: state?,
        };

        // What keeps a new pod from starting, whatever its permissions are.
        let mut restart_blockers = Vec::from_iter(account_check.fix.clone());
        let mut checks =
            vec![check_version(*installed, self.version, known), check_replicas(installation), account_check];
        checks.extend(crds_check);
        checks.extend(bound_roles_check);
        match config {
            Err(check) => {
                if check.status == CheckStatus::Failed {
                    restart_blockers.extend(check.fix.clone());
                }
                checks.extend([check.clone().essential(), permissions::skipped_without_config()]);
            }
            Ok((_, pod)) => {
                checks.extend(permissions::checks(installation.operator, &mut result));
                checks.extend(installation.operator.extra_checks(pod));
            }
        }
        if !restart_blockers.is_empty() {
            restart_blockers.extend(result.restart.take().unwrap_or_default().blockers);
            result.restart = Some(RestartSafety { safe: false, blockers: restart_blockers });
        }
        if let Some(webhook) = &profile.webhook {
            checks.push(self.check_admission(configured, webhook, result.restart.as_ref()).await);
        }
        checks.extend(service_check);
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
