//! Finds the installed operators, and says why if the one that the caller means is not among them.

use anyhow::{Result, bail};

use super::{
    Doctor,
    checklist::{Check, Section},
    installation::Installation,
};
use crate::{
    k8s::{error::ApiError, list::Collection},
    operators,
    spec::names::Target,
    text::truncated_list,
};

const NAME_THE_NAMESPACE: &str = "name the operator's namespace with -n";

/// The operators that the caller can see.
pub struct Found {
    /// Those that match `-n` and `--deployment`.
    pub selected: Vec<Installation>,
    pub others: Vec<Installation>,
    /// Every namespace was searched, so there are no more.
    pub is_complete: bool,
}

impl Found {
    /// Selects only the operators of one kind, the first in the registry, and returns a section for each of the rest.
    pub(super) fn keep_one_kind(&mut self) -> Vec<Section> {
        let is_selected = |name: &&str| self.selected.iter().any(|found| found.operator.name() == *name);
        let kind = operators::ALL.iter().map(|operator| operator.name()).find(is_selected);
        let mut sections = Vec::new();
        for other in self.selected.extract_if(.., |found| Some(found.operator.name()) != kind) {
            let check = Check::skipped("it is checked", "--operator-version and --fix are for one kind of operator")
                .with_fix(format!("name this one with -n {} --deployment {}", other.namespace, other.name));
            sections.push(Section { title: format!("Operator {}", other.qualified_name()), checks: vec![check] });
            self.others.push(other);
        }
        sections
    }
}

impl Doctor<'_> {
    /// Searches the whole cluster, or one namespace if the caller may not.
    /// The error is the check to show when no operator is selected.
    pub(super) async fn find_operators(&self) -> Result<Found, Check> {
        let mut listed = self.list_installations(Target::Cluster).await;
        let mut is_complete = true;
        if listed.as_ref().is_err_and(|error| error.is(403))
            && let Some(namespace) = self.namespace.as_ref().or(self.context_namespace.as_ref())
        {
            listed = self.list_installations(Target::In(namespace.clone())).await;
            is_complete = false;
        }
        let installations = listed.map_err(|error| self.search_failed(&error))?;
        let (selected, others) = installations.into_iter().partition(|installation| self.matches_flags(installation));
        let found = Found { selected, others, is_complete };
        if found.selected.is_empty() { Err(self.none_selected(&found)) } else { Ok(found) }
    }

    /// Fails unless it is certain which operator `--fix` is for.
    ///
    /// Anyone who may create a Deployment can make it look like an operator, so the caller chooses who gets grants.
    pub(super) fn ensure_one_operator(&self, found: &Found) -> Result<()> {
        let names = truncated_list(found.selected.iter().map(Installation::qualified_name), 10);
        match (&self.namespace, found.selected.len()) {
            (Some(_), 2..) => bail!("--fix is for one operator, and there are {names}: name it with --deployment"),
            (None, 2..) => bail!("--fix is for one operator, and there are {names}: {NAME_THE_NAMESPACE}"),
            (None, _) if !found.is_complete => bail!(
                "--fix is for one operator, and you may not look for others besides {names}: {NAME_THE_NAMESPACE}"
            ),
            _ => Ok(()),
        }
    }

    async fn list_installations(&self, target: Target) -> Result<Vec<Installation>, ApiError> {
        let mut installations = Vec::new();
        // The Deployments that run jobs are no operators, and may be most of the cluster's.
        let rules = operators::ALL.iter().filter_map(|operator| operator.workloads());
        let not_a_job: Vec<_> = rules.map(|rules| rules.rollout_selector().replace('=', "!=")).collect();
        let deployments =
            Collection { selector: not_a_job.join(","), ..Collection::of("apps/v1", "deployments", &target) };
        deployments.list(self.api, &mut |json| installations.extend(Installation::recognize(json))).await?;
        Ok(installations)
    }

    fn matches_flags(&self, installation: &Installation) -> bool {
        self.namespace.as_ref().is_none_or(|wanted| *wanted == installation.namespace)
            && self.deployment.as_ref().is_none_or(|wanted| *wanted == installation.name)
    }

    fn search_failed(&self, error: &ApiError) -> Check {
        let fix = match (error.status, &self.namespace) {
            (Some(403), None) => NAME_THE_NAMESPACE.into(),
            (Some(403), Some(namespace)) => format!("run it as someone who may list deployments in {namespace}"),
            (Some(401), _) => "log in again, or choose another --context".into(),
            _ => "check the context, and that `kubectl version` reaches the server".into(),
        };
        Check::skipped(title(), format!("cannot look for its Deployment: {error}")).with_fix(fix).essential()
    }

    fn none_selected(&self, found: &Found) -> Check {
        let others = truncated_list(found.others.iter().map(Installation::qualified_name), 3);
        if self.deployment.is_some() && !found.others.is_empty() {
            let detail = format!("none matches the flags, but there is {others}");
            return Check::failed(title(), detail, "correct -n or --deployment");
        }
        match (&self.namespace, found.is_complete) {
            (None, false) => {
                Check::skipped(title(), "none is in the context's namespace, and you may not look everywhere")
                    .with_fix(NAME_THE_NAMESPACE)
                    .essential()
            }
            (Some(namespace), false) => {
                Check::failed(title(), format!("no Deployment in {namespace} runs it"), "check the context and -n")
            }
            (_, true) if found.others.is_empty() => {
                Check::failed(title(), "no Deployment in this cluster runs it", "check the context, or install it")
            }
            (_, true) => {
                Check::failed(title(), format!("none is in that namespace, but there is {others}"), "correct -n")
            }
        }
    }
}

fn title() -> String {
    let names: Vec<_> = operators::ALL.iter().map(|operator| operator.display_name()).collect();
    format!("a {} operator is installed", names.join(" or "))
}
