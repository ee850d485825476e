//! Reviews an operator's access as its ServiceAccount, and turns the findings into checks.

use std::{collections::BTreeSet, time::Instant};

use anyhow::Result;

use super::{
    Doctor,
    checklist::Check,
    installation::Installation,
    operator::{CONFIG_TITLE, OperatorResult},
};
use crate::{
    health::{
        self,
        finding::{Finding, Reason},
        report::Report,
        restart::RestartSafety,
    },
    k8s::{api::Api, connection::Connection, reviews},
    operators::Operator,
    review,
    spec::{names::WatchedNamespaces, probe_spec::ProbeSpec, rules::Identity, settings::ParsedConfig},
    state::{
        Policy, State,
        access::{NamespaceAccess, ReviewMode},
    },
    text::truncated_list,
};

const PERMISSIONS_TITLE: &str = "its ServiceAccount has the permissions that it needs";
/// How to grant what is missing. Worded so that the caller's own flags, such as the context and the version, carry over.
const GRANT: &str = "add `--fix` to this command and pipe it to `kubectl apply -f -`";

impl Doctor<'_> {
    /// Reviews the operator's access and lists its objects, impersonating its ServiceAccount.
    pub(super) async fn review_as_operator(
        &self,
        installation: &Installation,
        probe_spec: &ProbeSpec,
        parsed: ParsedConfig,
    ) -> Result<State> {
        let account = Identity::of_account(&installation.namespace, installation.service_account()).user;
        let api = self.api_as(&account).await?;
        let parsed = probe_spec.effective_config(parsed);
        let policy = Policy {
            grant_advice: Some(GRANT),
            namespaces_setting: probe_spec.namespaces_setting,
            ..Policy::default()
        };
        let mut state =
            review::once::review_all(&api, probe_spec, policy, parsed, ReviewMode::IfComplete, &|_, _| ()).await?;
        state.ensure_identity(&account)?;
        review::once::check_objects(&api, &mut state, &installation.operator.object_checks()).await;
        self.look_up_namespaces(&mut state).await;
        Ok(state)
    }

    /// A client that acts as `user`. A caller who is that user needs no right to impersonate.
    pub(super) async fn api_as(&self, user: &str) -> Result<Api> {
        let is_caller = reviews::identity(self.api).await.is_ok_and(|caller| caller.user == user);
        let impersonating = Connection { as_user: Some(user.into()), as_group: Vec::new(), ..self.connection.clone() };
        let connection = if is_caller { self.connection } else { &impersonating };
        Api::new(connection, connection.locate().await?.config, review::once::REQUESTS_AT_ONCE)
    }

    /// Asks as the caller about each namespace that the ServiceAccount could not look at, or that a fix would write to.
    async fn look_up_namespaces(&self, state: &mut State) {
        let unknown = state.access.targets.iter().filter(|(_, access)| access.existence_is_unknown());
        let mut namespaces = state.access.namespaces_to_grant_in();
        namespaces.extend(unknown.filter_map(|(target, _)| target.namespace().cloned()));
        review::once::look_up_namespaces(self.api, state, namespaces).await;
    }
}

/// The check to show when the permissions cannot be checked, because the config is unreadable or wrong.
pub(super) fn skipped_without_config() -> Check {
    Check::skipped(PERMISSIONS_TITLE, "what it needs, and where, follows from its config").essential()
}

/// Turns the reviews in `result.state` into checks, and sets `result.restart` if they show whether a restart is safe.
pub(super) fn checks(operator: &dyn Operator, result: &mut OperatorResult) -> Vec<Check> {
    let (report, _) = health::assess(&result.state, Instant::now());
    let mut checks = Check::of_findings(CONFIG_TITLE, &findings(&report, &[Reason::ConfigInvalid]));
    if !result.state.config.errors.is_empty() {
        // `--fix` must not grant anything on the strength of a misread list of namespaces.
        result.state = State::default();
        result.restart = Some(RestartSafety { safe: false, blockers: vec!["fix its config".into()] });
        checks.push(skipped_without_config());
        return checks;
    }
    if let Some(skipped) = skipped_as_inconclusive(&result.state, &report) {
        checks.push(skipped);
        return checks;
    }
    let not_served = findings(&report, &[Reason::ResourceNotServed, Reason::Unreachable]);
    checks.extend(Check::of_findings("the CRDs that it needs are installed", &not_served));
    checks.extend(check_namespaces(&result.state, &report));
    checks.extend(Check::of_findings(PERMISSIONS_TITLE, &findings(&report, &[Reason::Denied, Reason::RuleSplit])));
    if !operator.object_checks().is_empty() {
        checks.push(check_objects(operator, &result.state));
    }
    result.restart = Some(report.restart);
    checks
}

fn findings<'a>(report: &'a Report, reasons: &[Reason]) -> Vec<&'a Finding> {
    report.findings.iter().filter(|finding| reasons.contains(&finding.reason)).collect()
}

/// The check to show when the reviews gave no answer.
fn skipped_as_inconclusive(state: &State, report: &Report) -> Option<Check> {
    let finding = report.findings.iter().find(|finding| finding.is_error() && finding.reason.is_inconclusive())?;
    let is_forbidden = state.outage.as_ref().is_some_and(|outage| outage.error.is(403));
    let fix = if is_forbidden { "run it as someone who may impersonate that ServiceAccount" } else { &finding.fix };
    let why = finding.details.first().unwrap_or(&finding.summary);
    Some(Check::skipped(PERMISSIONS_TITLE, why).with_fix(fix).essential())
}

/// Checks that the watched namespaces exist.
fn check_namespaces(state: &State, report: &Report) -> Vec<Check> {
    let Some(plan) = state.access.plan.as_ref() else { return Vec::new() };
    let title = match plan.scope {
        WatchedNamespaces::All => "it watches all namespaces".into(),
        WatchedNamespaces::Named(_) => {
            format!("the namespaces that it watches exist ({})", truncated_list(&plan.tenants, 4))
        }
    };
    let missing = findings(report, &[Reason::NamespaceMissing, Reason::NamespaceTerminating]);
    if missing.is_empty() && state.access.targets.values().any(NamespaceAccess::existence_is_unknown) {
        return vec![Check::skipped(title, "you may not read namespaces")];
    }
    Check::of_findings(&title, &missing)
}

/// Checks that the operator can deserialize every object that it lists.
fn check_objects(operator: &dyn Operator, state: &State) -> Check {
    let title = format!("no {} resource that it may list holds a value that stops it", operator.display_name());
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
