//! `probe gen-rbac`, and the printing that `check-rbac --fix` shares with it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::BoolishValueParser;
use serde_json::json;

use super::{
    needs::Needs,
    print::{self, Page},
};
use crate::{
    cluster::{api::Api, builtin, connection::Connection, discovery::Discovery},
    judge::finding::Outcome,
    requirements::{
        catalog::Catalog,
        grants::{self, Manifest, Purpose},
        names::{Place, object_name},
        plan::{Need, Plan},
        profile::{LEADER_ELECTION, Level},
        rules::{Identity, account_of, phrases},
    },
    text::some_of,
};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Syntax {
    Yaml,
    Json,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  probe gen-rbac -n team-a,team-b --operator-namespace flink-system --operator-version 1.15 | kubectl apply -f -
  probe gen-rbac -A --watch deploy --require update:deploy/scale --service-account scaler --operator-namespace ops")]
pub struct Args {
    /// The ServiceAccount to bind, in --operator-namespace [default: the one in --as, or the profile's]
    #[arg(long, env = "PROBE_SERVICE_ACCOUNT", value_name = "NAME", value_parser = object_name)]
    service_account: Option<String>,
    /// Leave out what only some jobs need
    #[arg(long, env = "PROBE_REQUIRED_ONLY", value_parser = BoolishValueParser::new())]
    required_only: bool,
    /// YAML documents, or one JSON list
    #[arg(short, long, default_value = "yaml")]
    output: Syntax,
    #[command(flatten)]
    needs: Needs,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<Outcome> {
    let mut intent = args.needs.intent(args.connection.as_user.as_deref())?;
    let cluster = match args.connection.locate().await {
        Err(error) if args.connection.kubeconfig.is_some() || args.connection.context.is_some() => return Err(error),
        located => located.ok(),
    };
    intent.home = cluster.as_ref().and_then(|cluster| cluster.home.clone());
    let mut reading = args.needs.first_reading(&intent)?;
    if let Some(fault) = reading.faults.first() {
        print::note(format_args!("ConfigInvalid: {}; {}", fault.summary, fault.fix));
        return Ok(Outcome::Wrong);
    }
    if args.needs.operator_config.is_none() && !args.required_only {
        reading.settings.switches.insert(LEADER_ELECTION.into(), true);
    }

    let impersonated = args.connection.as_user.as_deref().and_then(account_of);
    let account = args.service_account.as_deref().or(impersonated.map(|(_, name)| name));
    let account =
        account.or(intent.profile.operator.service_account.as_deref()).context("name the --service-account to bind")?;
    let own = intent.own().map_or_else(|| "default".parse(), Ok).map_err(anyhow::Error::msg)?;
    if intent.own_namespace.is_none() {
        print::note(format_args!(
            "binding the ServiceAccount {own}/{account}; --operator-namespace names another namespace"
        ));
    }
    let identity = Identity::of_account(&own, account);

    let plan = |catalog: &Catalog| intent.plan(&reading.settings, &identity, catalog);
    let mut planned = plan(&builtin::catalog())?;
    let unknown = unknown_names(&planned);
    if args.needs.has_own_requirements() && !unknown.is_empty() {
        let discover = async {
            let api = Api::new(&args.connection, cluster?.config, 2).ok()?;
            Discovery::read(&api).await.ok()
        };
        if let Some(discovery) = discover.await {
            planned = plan(&discovery.catalog)?;
        } else if let Some(wildcard) = unknown.iter().find(|name| name.contains('*')) {
            bail!("it takes a cluster to expand {wildcard}, and none answers");
        } else {
            print::note(format_args!(
                "no cluster answers, so these are taken as namespaced plurals: {}",
                some_of(unknown, 5)
            ));
        }
    }
    let groupless =
        needs(&planned).find(|need| !need.is_served() && need.permission.group.is_empty() && !need.is_from_manifest());
    ensure!(
        groupless.is_none(),
        "unknown resource {}: write it as PLURAL.GROUP",
        some_of(groupless.map(|n| n.permission.kind()), 1)
    );

    let cluster_needs = planned.places.get(&Place::Cluster).into_iter().flat_map(|demand| &demand.needs);
    let left_out = cluster_needs.map(|(_, need)| need).filter(|need| !need.may_be_granted_at(&Place::Cluster));
    for phrase in phrases(left_out.map(|need| &need.permission)) {
        print::note(format_args!("a RoleBinding cannot grant what is cluster-scoped, so its {phrase} is left out"));
    }

    let wanted =
        |need: &Need| !args.required_only || need.source.level == Level::Required && need.source.provided.is_none();
    let mut granted = BTreeMap::<_, BTreeSet<_>>::new();
    for (place, demand) in &planned.places {
        let needs = demand.needs.iter().filter(|(_, need)| wanted(need) && need.may_be_granted_at(place));
        granted.entry(place.clone()).or_default().extend(needs.map(|(_, need)| &need.permission));
    }
    print_manifests(&grants::manifests(&granted, &identity, Purpose::Whole), args.output)?;
    Ok(Outcome::Well)
}

fn needs(plan: &Plan) -> impl Iterator<Item = &Need> {
    plan.places.values().flat_map(|demand| &demand.needs).map(|(_, need)| &**need)
}

/// What Kubernetes' own kinds cannot settle.
fn unknown_names(plan: &Plan) -> BTreeSet<String> {
    let is_wildcard = |need: &Need| {
        need.source.resources.iter().any(|r| r.name == "*" || r.subresource == "*" || r.group.as_deref() == Some("*"))
    };
    let name = |need: &Need| {
        if is_wildcard(need) { Some("*".into()) } else { (!need.is_served()).then(|| need.permission.kind()) }
    };
    needs(plan).filter_map(name).collect()
}

pub fn print_manifests(manifests: &[Manifest], syntax: Syntax) -> Result<()> {
    if syntax == Syntax::Json {
        return print::json(&json!({"apiVersion": "v1", "kind": "List", "items": manifests}));
    }
    let mut page = Page::default();
    for manifest in manifests {
        page.line("---");
        page.line(serde_saphyr::to_string(manifest)?);
    }
    page.print()
}
