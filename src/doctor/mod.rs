//! `probe doctor`: examines an installed operator from outside, with the caller's wider view.

pub mod checklist;
mod installation;
mod operator;
mod tenants;

use anyhow::{Result, bail};
use serde_json::Value;

use self::installation::Installation;
pub use self::operator::Examined;
use crate::{
    doctor::checklist::{Check, Section},
    k8s::{
        api::{Api, ApiRequest},
        connection::Connection,
        error::ApiError,
        list::Collection,
    },
    spec::names::{Namespace, Target, Version},
    text::truncated_list,
};

const NAME_IT: &str = "name the operator's namespace with -n";

pub struct Doctor<'a> {
    /// As the caller.
    pub api: &'a Api,
    pub connection: &'a Connection,
    /// Only operators in this namespace are examined.
    pub namespace: Option<Namespace>,
    /// Only Deployments of this name are examined.
    pub deployment: Option<String>,
    /// Where to look when the caller may not look everywhere.
    pub home: Option<Namespace>,
    /// A version to try in place of the installed one.
    pub version: Option<Version>,
    /// The diagnosis is to become grants, so it must be beyond doubt which operator is meant.
    pub for_fix: bool,
}

pub struct Diagnosis {
    pub sections: Vec<Section>,
    pub operators: Vec<Examined>,
}

impl Doctor<'_> {
    pub async fn examine(&self) -> Result<Diagnosis> {
        let give_up = |check| {
            Ok(Diagnosis {
                sections: vec![Section { title: "Operator".into(), checks: vec![check] }],
                operators: vec![],
            })
        };
        let title = "a Flink operator is installed";
        let (found, saw_all) = match self.find().await {
            Ok(found) => found,
            Err(error) => {
                let fix = match (error.status, &self.namespace) {
                    (Some(403), None) => NAME_IT.into(),
                    (Some(403), Some(namespace)) => {
                        format!("run it as someone who may list deployments in {namespace}")
                    }
                    (Some(401), _) => "log in again, or choose another --context".into(),
                    _ => "check the context, and that `kubectl version` reaches the server".into(),
                };
                let why = format!("cannot look for its Deployment: {error}");
                return give_up(Check::skipped(title, why).with_fix(fix).essential());
            }
        };
        let (chosen, others): (Vec<_>, Vec<_>) = found.iter().partition(|found| self.is_asked_about(found));
        if chosen.is_empty() {
            let elsewhere = truncated_list(others.iter().map(|other| other.label()), 3);
            return give_up(match (&self.namespace, saw_all) {
                _ if self.deployment.is_some() && !others.is_empty() => Check::failed(
                    title,
                    format!("none matches the flags, but there is {elsewhere}"),
                    "correct -n or --deployment",
                ),
                (None, false) => {
                    Check::skipped(title, "none is in the context's namespace, and you may not look everywhere")
                        .with_fix(NAME_IT)
                        .essential()
                }
                (Some(namespace), false) => {
                    Check::failed(title, format!("no Deployment in {namespace} runs it"), "check the context and -n")
                }
                _ if elsewhere.is_empty() => {
                    Check::failed(title, "no Deployment in this cluster runs it", "check the context, or install it")
                }
                _ => Check::failed(title, format!("none is in that namespace, but there is {elsewhere}"), "correct -n"),
            });
        }

        if self.for_fix {
            self.ensure_one_operator(&chosen, saw_all)?;
        }

        let (mut sections, mut operators, mut scopes) = (Vec::new(), Vec::new(), Vec::new());
        for installation in chosen {
            let (checks, examined) = Box::pin(self.examine_operator(installation)).await?;
            sections.push(Section { title: format!("Operator {}", installation.label()), checks });
            scopes.push(examined.scope.clone());
            operators.push(examined);
        }
        for other in others {
            scopes.push(self.read_config(other, None).await.ok().and_then(|(parsed, _)| operator::scope(&parsed)));
        }
        let served: Vec<_> = operators.iter().filter_map(|examined| examined.scope.clone()).collect();
        let checks = self.examine_tenants(&served, scopes.into_iter().collect::<Option<_>>().filter(|_| saw_all)).await;
        sections.push(Section { title: "Flink resources".into(), checks });
        Ok(Diagnosis { sections, operators })
    }

    fn is_asked_about(&self, operator: &Installation) -> bool {
        self.namespace.as_ref().is_none_or(|wanted| *wanted == operator.namespace)
            && self.deployment.as_ref().is_none_or(|wanted| *wanted == operator.name)
    }

    /// Anyone who may create a Deployment can make it look like an operator, so the caller chooses who gets grants.
    fn ensure_one_operator(&self, candidates: &[&Installation], saw_all: bool) -> Result<()> {
        let names = truncated_list(candidates.iter().map(|candidate| candidate.label()), 10);
        match (&self.namespace, candidates.len()) {
            (Some(_), 2..) => bail!("--fix is for one operator, and there are {names}: name it with --deployment"),
            (None, 2..) => bail!("--fix is for one operator, and there are {names}: {NAME_IT}"),
            (None, _) if !saw_all => {
                bail!("--fix is for one operator, and you may not look for others besides {names}: {NAME_IT}")
            }
            _ => Ok(()),
        }
    }

    /// The operators that the caller can see, and whether those are all.
    async fn find(&self) -> Result<(Vec<Installation>, bool), ApiError> {
        let search = async |target: Target| {
            let mut found = Vec::new();
            let deployments = Collection::of("apps/v1", "deployments", &target);
            deployments.list(self.api, &mut |json| found.extend(Installation::recognize(json))).await.map(|_| found)
        };
        match (search(Target::Cluster).await, self.namespace.as_ref().or(self.home.as_ref())) {
            (Err(error), Some(namespace)) if error.is(403) => Ok((search(Target::In(namespace.clone())).await?, false)),
            (found, _) => Ok((found?, true)),
        }
    }

    /// An object of the core group; `Null` if it does not exist.
    async fn get(&self, namespace: &Namespace, plural: &str, name: &str) -> Result<Value, ApiError> {
        let path = format!("/api/v1/namespaces/{namespace}/{plural}/{name}");
        match self.api.json(ApiRequest::get(path.trim_end_matches('/'))).await {
            Err(error) if error.is(404) => Ok(Value::Null),
            read => read,
        }
    }
}
