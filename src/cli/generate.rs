//! `probe gen-rbac`, and the printing that `check-rbac --fix` shares with it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use clap::builder::BoolishValueParser;
use serde_json::json;

use super::{
    print::{self, TextOutput},
    spec_args::SpecArgs,
};
use crate::{
    health::finding::ExitStatus,
    k8s::{api::Api, builtin, connection::Connection, discovery::Discovery},
    spec::{
        api_resources::ApiResources,
        grants,
        grants::{GeneratedObject, Purpose},
        names::{Target, object_name},
        plan::{Plan, RequiredPermission},
        profile::{LEADER_ELECTION, Level, Profile},
        rules::{Identity, Permission, account_of, phrases},
    },
    text::truncated_list,
};

/// The format in which manifests are printed.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Syntax {
    Yaml,
    Json,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  probe gen-rbac -n team-a,team-b --operator-namespace flink-system --operator-version 1.15 | kubectl apply -f -
  probe gen-rbac --profile flink-job -n team-a,team-b | kubectl apply -f -
  probe gen-rbac --profile strimzi -n kafka --operator-namespace strimzi | kubectl apply -f -
  probe gen-rbac -A --watch deploy --require update:deploy/scale --service-account scaler --operator-namespace ops")]
/// The flags of `probe gen-rbac`.
pub struct Args {
    /// The ServiceAccount to bind, in --operator-namespace, or for a job in each namespace [default: the one in --as, or the profile's]
    #[arg(long, env = "PROBE_SERVICE_ACCOUNT", value_name = "NAME", value_parser = object_name)]
    service_account: Option<String>,
    /// Leave out what only some jobs or features need
    #[arg(long, env = "PROBE_REQUIRED_ONLY", value_parser = BoolishValueParser::new())]
    required_only: bool,
    /// Also grant what `serve --publish` needs
    #[arg(long, env = "PROBE_PUBLISH", value_parser = BoolishValueParser::new())]
    publish: bool,
    /// YAML documents, or one JSON list
    #[arg(short, long, default_value = "yaml")]
    output: Syntax,
    #[command(flatten)]
    spec: SpecArgs,
    #[command(flatten)]
    connection: Connection,
}

/// Prints the Roles and bindings that grant the requirements.
///
/// The plan is first made from the built-in Kubernetes kinds, so that no cluster is needed. Discovery is read only if
/// the user's own requirements have a wildcard or a name that is not built in.
pub async fn run(args: Args) -> Result<ExitStatus> {
    let mut probe_spec = args.spec.probe_spec(args.connection.as_user.as_deref())?;
    if args.publish && args.spec.job_profile().is_none() {
        probe_spec.profile.requirements.push(args.spec.workload_rules("--publish")?.publish_requirement());
    }
    if let Some(caveat) = probe_spec.version_caveat() {
        print::note(caveat);
    }
    let cluster = match args.connection.locate().await {
        Err(error) if args.connection.kubeconfig.is_some() || args.connection.context.is_some() => return Err(error),
        located => located.ok(),
    };
    probe_spec.current_namespace = cluster.as_ref().and_then(|cluster| cluster.current_namespace.clone());
    let mut parsed = args.spec.first_config(&probe_spec)?;
    if let Some(mistake) = parsed.errors.first() {
        print::note(format_args!("ConfigInvalid: {}; {}", mistake.summary, mistake.fix));
        return Ok(ExitStatus::Failure);
    }
    if args.spec.operator_config.is_none() && !args.required_only {
        parsed.settings.switches.insert(LEADER_ELECTION.into(), true);
    }

    let impersonated = args.connection.as_user.as_deref().and_then(account_of);
    let account = args.service_account.as_deref().or(impersonated.map(|(_, name)| name));
    let account = account
        .or(probe_spec.profile.operator.service_account.as_deref())
        .context("name the --service-account to bind")?;
    let namespace =
        probe_spec.operator_namespace().map_or_else(|| "default".parse(), Ok).map_err(anyhow::Error::msg)?;
    if probe_spec.own_namespace.is_none() && args.spec.job_profile().is_none() {
        print::note(format_args!(
            "binding the ServiceAccount {namespace}/{account}; --operator-namespace names another namespace"
        ));
    }
    let identity = Identity::of_account(&namespace, account);

    let plan = |api_resources: &ApiResources| probe_spec.plan(&parsed.settings, &identity, api_resources);
    let mut planned = plan(&builtin::api_resources())?;
    let unknown = names_needing_discovery(&planned);
    if args.spec.has_own_requirements() && !unknown.is_empty() {
        let discover = async {
            let api = Api::new(&args.connection, cluster?.config, 2).ok()?;
            Discovery::read(&api).await.ok()
        };
        if let Some(discovery) = discover.await {
            planned = plan(&discovery.api_resources)?;
        } else if let Some(wildcard) = unknown.iter().find(|name| name.contains('*')) {
            bail!("it takes a cluster to expand {wildcard}, and none answers");
        } else {
            print::note(format_args!(
                "no cluster answers, so these are taken as namespaced plurals: {}",
                truncated_list(unknown, 5)
            ));
        }
    }
    let groupless =
        needs(&planned).find(|need| !need.is_served() && need.permission.group.is_empty() && !need.is_from_manifest());
    if let Some(need) = groupless {
        bail!("unknown resource {}: write it as PLURAL.GROUP", need.permission.kind());
    }

    let cluster_needs = planned.targets.get(&Target::Cluster).into_iter().flat_map(|check_set| &check_set.needs);
    let left_out = cluster_needs.map(|(_, need)| need).filter(|need| !need.may_be_granted_at(&Target::Cluster));
    for phrase in phrases(left_out.map(|need| &need.permission)) {
        print::note(format_args!("a RoleBinding cannot grant what is cluster-scoped, so its {phrase} is left out"));
    }

    let wanted = |need: &RequiredPermission| {
        !args.required_only || need.source.level == Level::Required && need.source.provided.is_none()
    };
    let mut granted = BTreeMap::<_, BTreeSet<_>>::new();
    for (target, check_set) in &planned.targets {
        let needs = check_set.needs.iter().filter(|(_, need)| wanted(need) && need.may_be_granted_at(target));
        granted.entry(target.clone()).or_default().extend(needs.map(|(_, need)| &need.permission));
    }
    let manifests = match args.spec.job_profile() {
        Some(profile) => job_manifests(&granted, account).with_context(|| format!("--profile {profile}"))?,
        None => grants::manifests(&granted, &identity, Purpose::Whole),
    };
    note_jobs_left_out(&probe_spec.profile, &planned, &granted);
    for (name, without) in &probe_spec.profile.operator.binds_cluster_roles {
        print::note(format_args!("keep the ClusterRole {name} of the operator's own install: without it, {without}"));
    }
    print_manifests(&manifests, args.output)?;
    Ok(ExitStatus::Success)
}

/// Binds the ServiceAccount of this name in each namespace, since a pod can only run as an account of its own namespace.
fn job_manifests(granted: &BTreeMap<Target, BTreeSet<&Permission>>, account: &str) -> Result<Vec<GeneratedObject>> {
    let mut manifests = Vec::new();
    for (target, permissions) in granted.iter().filter(|(_, permissions)| !permissions.is_empty()) {
        let namespace =
            target.namespace().context("a job's account gets nothing cluster-wide: name the namespaces with -n")?;
        let here = [(target.clone(), permissions.clone())].into();
        manifests.extend(grants::manifests(&here, &Identity::of_account(namespace, account), Purpose::Job));
    }
    Ok(manifests)
}

/// Says on standard error which jobs need something that is not granted, and what becomes of them.
fn note_jobs_left_out(profile: &Profile, plan: &Plan, granted: &BTreeMap<Target, BTreeSet<&Permission>>) {
    let mut left_out = BTreeMap::<_, Vec<_>>::new();
    for (target, check_set) in &plan.targets {
        let is_granted = |permission| granted.get(target).is_some_and(|granted| granted.contains(permission));
        for (_, need) in check_set.needs.iter().filter(|(_, need)| !is_granted(&need.permission)) {
            if let Some(jobs) = need.source.used_by.first().and_then(|feature| profile.job_features.get(feature)) {
                left_out.entry((jobs, &need.source.without)).or_default().push(&need.permission);
            }
        }
    }
    for ((jobs, without), permissions) in left_out {
        let consequence = if without.is_empty() { "they will not work" } else { without };
        print::note(format_args!("{jobs} need what is left out ({}): {consequence}", phrases(permissions).join("; ")));
    }
}

/// Every required permission of the plan, once for each target that needs it.
fn needs(plan: &Plan) -> impl Iterator<Item = &RequiredPermission> {
    plan.targets.values().flat_map(|check_set| &check_set.needs).map(|(_, need)| &**need)
}

/// The resource names that the built-in kinds cannot resolve. Any wildcard is listed as `*`.
fn names_needing_discovery(plan: &Plan) -> BTreeSet<String> {
    let is_wildcard = |need: &RequiredPermission| {
        need.source.resources.iter().any(|r| r.name == "*" || r.subresource == "*" || r.group.as_deref() == Some("*"))
    };
    let name = |need: &RequiredPermission| {
        if is_wildcard(need) { Some("*".into()) } else { (!need.is_served()).then(|| need.permission.kind()) }
    };
    needs(plan).filter_map(name).collect()
}

/// Prints the objects as YAML documents, or as one JSON `List`.
pub fn print_manifests(manifests: &[GeneratedObject], syntax: Syntax) -> Result<()> {
    if syntax == Syntax::Json {
        return print::json(&json!({"apiVersion": "v1", "kind": "List", "items": manifests}));
    }
    let mut output = TextOutput::default();
    for manifest in manifests {
        output.line("---");
        output.line(serde_saphyr::to_string(manifest)?);
    }
    output.print()
}
