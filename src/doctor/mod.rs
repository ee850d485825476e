//! `probe doctor`: checks an installed operator from outside, with the caller's wider permissions.
//!
//! The checks here hold for any operator. What is particular to one comes through [`Operator`].

mod bound_roles;
pub mod checklist;
mod configured;
pub mod crds;
mod deployed_pod;
mod installation;
mod inventory;
mod job;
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
use futures_util::future::join;
use k8s_openapi::{NamespaceResourceScope, Resource};
use serde::de::DeserializeOwned;

use self::{
    checklist::Section, configured::ConfiguredOperator, installation::Installation, inventory::Inventory,
    job::CheckedOperator, search::Found,
};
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
        let mut resources_sections = Vec::new();
        for operator in operators::ALL {
            resources_sections.extend(Box::pin(self.check_kind(*operator, &found, &mut report)).await?);
        }
        report.sections.extend(resources_sections.into_iter().chain(set_aside));
        Ok(report)
    }

    /// Adds each selected installation of one operator to `report`, and returns the section on their custom resources.
    async fn check_kind(
        &self,
        operator: &dyn Operator,
        found: &Found,
        report: &mut DoctorReport,
    ) -> Result<Option<Section>> {
        let runs_operator = |installation: &&Installation| installation.operator.name() == operator.name();
        let mut selected = Vec::new();
        for installation in found.selected.iter().filter(runs_operator) {
            selected.push(self.configure(installation, self.version).await?);
        }
        if selected.is_empty() {
            return Ok(None);
        }

        // The lists take longest, so they run while the operators are checked.
        let inventory = Inventory::new(self.api, operator, &selected);
        let check_operators = async {
            let mut results = Vec::new();
            for configured in &selected {
                let (checks, result) = Box::pin(self.check_operator(configured, &inventory)).await?;
                report.sections.push(Section { title: format!("Operator {}", result.deployment), checks });
                results.push(result);
            }
            anyhow::Ok(results)
        };
        let results = join(inventory.everywhere(), check_operators).await.1?;

        let mut others = Vec::new();
        for installation in found.others.iter().filter(runs_operator) {
            others.push(self.configure(installation, None).await?);
        }
        let all_scopes: Option<Vec<_>> = selected.iter().chain(&others).map(ConfiguredOperator::scope).collect();
        let all_scopes = all_scopes.as_deref().filter(|_| found.is_complete);
        let checked = selected.iter().zip(&results).map(|(configured, result)| CheckedOperator { configured, result });
        let checked: Vec<_> = checked.collect();
        let checks = self.check_resources(&inventory, &checked, all_scopes, &mut report.job_grants).await?;
        report.operators.extend(results);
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
