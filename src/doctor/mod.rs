//! `probe doctor`: checks an installed operator from outside, with the caller's wider permissions.
//!
//! The checks here hold for any operator. What is particular to one comes through [`Operator`].

mod bound_roles;
pub mod checklist;
pub mod crds;
mod deployed_pod;
mod installation;
mod inventory;
mod job_accounts;
mod job_health;
mod lack;
mod operator;
mod operator_needs;
mod permissions;
mod resources;
mod search;
mod webhook;

use anyhow::Result;
use k8s_openapi::{NamespaceResourceScope, Resource};
use serde::de::DeserializeOwned;

use self::{checklist::Section, installation::Installation, search::Found};
pub use self::{deployed_pod::DeployedPod, operator::OperatorResult, operator_needs::JobGrants};
use crate::{
    k8s::{api::Api, connection::Connection, error::ApiError},
    operators::{self, Operator},
    spec::names::{Namespace, Version},
};

/// One run of `probe doctor`.
pub struct Doctor<'a> {
    /// Makes requests as the caller.
    pub api: &'a Api,
    pub connection: &'a Connection,
    /// Only operators in this namespace are checked.
    pub namespace: Option<Namespace>,
    /// Only Deployments of this name are checked.
    pub deployment: Option<String>,
    /// Where to search when the caller may not search everywhere.
    pub context_namespace: Option<Namespace>,
    /// A version to check for in place of the installed one.
    pub version: Option<Version>,
    /// The result is to become grants, so it must be certain which operator is meant.
    pub for_fix: bool,
}

/// The checklist, and a summary of each operator in it.
#[derive(Default)]
pub struct DoctorReport {
    pub sections: Vec<Section>,
    pub operators: Vec<OperatorResult>,
    pub job_grants: JobGrants,
}

impl Doctor<'_> {
    /// Finds the operators, checks each one that is selected, and then checks their custom resources.
    pub async fn run(&self) -> Result<DoctorReport> {
        let mut report = DoctorReport::default();
        let mut found = match self.find_operators().await {
            Ok(found) => found,
            Err(check) => {
                report.sections.push(Section { title: "Operator".into(), checks: vec![check] });
                return Ok(report);
            }
        };
        let set_aside = if self.for_fix || self.version.is_some() { found.keep_one_kind() } else { Vec::new() };
        if self.for_fix {
            self.ensure_one_operator(&found)?;
        }
        for installation in &found.selected {
            let (checks, result) = Box::pin(self.check_operator(installation)).await?;
            report.sections.push(Section { title: format!("Operator {}", result.deployment), checks });
            report.operators.push(result);
        }
        for operator in operators::ALL {
            let section = self.resources_section(*operator, &found, &report.operators, &mut report.job_grants);
            report.sections.extend(Box::pin(section).await?);
        }
        report.sections.extend(set_aside);
        Ok(report)
    }

    /// The checks on one operator's custom resources, unless no installation of it is selected.
    async fn resources_section(
        &self,
        operator: &dyn Operator,
        found: &Found,
        results: &[OperatorResult],
        grants: &mut JobGrants,
    ) -> Result<Option<Section>> {
        let runs_operator = |installation: &Installation| installation.operator.name() == operator.name();
        let selected = found.selected.iter().zip(results).filter(|(installation, _)| runs_operator(installation));
        let selected: Vec<_> = selected.collect();
        let mut scopes: Vec<_> = selected.iter().map(|(_, result)| result.scope.clone()).collect();
        if scopes.is_empty() {
            return Ok(None);
        }
        for other in found.others.iter().filter(|other| runs_operator(other)) {
            let config = self.read_config(other, None).await.ok();
            scopes.push(config.and_then(|(parsed, _)| operator::watched_namespaces(&parsed)));
        }
        let all_scopes: Option<Vec<_>> = if found.is_complete { scopes.into_iter().collect() } else { None };
        let checks = self.check_resources(operator, &selected, all_scopes.as_deref(), grants).await?;
        Ok(Some(Section { title: format!("{} resources", operator.display_name()), checks }))
    }
}

/// Gets an object of the core group, or `None` if it does not exist.
async fn get_object<T>(api: &Api, namespace: &Namespace, name: &str) -> Result<Option<T>, ApiError>
where
    T: Resource<Scope = NamespaceResourceScope> + DeserializeOwned,
{
    api.get_if_exists(format!("/api/v1/namespaces/{namespace}/{}/{name}", T::URL_PATH_SEGMENT)).await
}
