//! Judges the resources of a cluster, once or, with `--wait`, until they settle.

use std::{collections::BTreeSet, time::Instant};

use anyhow::{Result, bail};
use futures_util::future::join;

use super::{Args, Judged, all_rules, investigate::Investigator, namespaces, operator_names};
use crate::{
    cli::{print, wait::Wait},
    health::finding::ExitStatus,
    k8s::{api::Api, error::ApiError},
    review::once,
    spec::names::{Target, WatchedNamespaces},
    text::{format_duration, truncated_list},
    workloads::{
        KindRole, WorkloadKind, WorkloadRules,
        evidence::Source,
        fetch::{Fetched, Filter, fetch},
        rollouts::Rollouts,
        time::now,
        tracking::{TrackedResource, continue_history},
        wait::FailureTimer,
    },
};

/// Lists and judges the resources, and repeats that until all are good, one has failed, or the time is up.
/// Without `--wait`, the time is up after the first round. Only the last round is printed.
pub(super) async fn from_cluster(args: &Args) -> Result<ExitStatus> {
    let located = args.connection.locate().await?;
    let default_namespace = located.config.default_namespace.parse().map_err(anyhow::Error::msg)?;
    let scope = args.namespaces.scope()?.unwrap_or_else(|| WatchedNamespaces::Named([default_namespace].into()));
    let targets = scope.targets();
    let api = Api::new(&args.connection, located.config, once::REQUESTS_AT_ONCE)?;
    let operators = all_rules();
    let investigator = Investigator::new(args, &api, located.is_in_cluster);

    let mut tracked = Vec::new();
    let mut failure_timer = FailureTimer::default();
    let mut wait = Wait::up_to(args.wait);
    loop {
        let (Fetched { mut resources, related, mut errors, any_kind_is_served }, mut rollouts) =
            list(args, &api, &operators, &targets).await;
        if let Some((_, error)) = errors.iter().find(|(_, error)| error.is(400)) {
            bail!("--selector: {}", error.message);
        }
        let selected = resources.len();
        resources.extend(related);
        tracked = if args.wait.is_some() {
            continue_history(tracked, resources, args.deadline, now())
        } else {
            resources.into_iter().map(TrackedResource::unwatched).collect()
        };
        let has_all_deployments = errors.iter().all(|(kind, _)| kind.role != KindRole::Deployment);
        rollouts.check_operator(&api, &operators, &tracked).await;
        investigator.investigate(&mut tracked, selected, &rollouts).await;
        let judged = args.judge(&tracked[..selected], &tracked[selected..], Some(&rollouts), has_all_deployments);

        if !args.names.is_empty() && args.names_not_found(&judged).next().is_none() {
            // Every name was found, so it does not matter that other kinds are forbidden.
            errors.retain(|(_, error)| !error.is(403));
        }
        let has_failed = failure_timer.record(judged.iter().map(|one| &one.judgement), Instant::now());
        let unsettled = judged.iter().filter(|one| !one.judgement.verdict.is_good());
        let mut pending: Vec<_> = unsettled.map(|one| one.id.name).collect();
        if any_kind_is_served {
            pending.extend(args.names_not_found(&judged));
        }
        let pending = truncated_list(pending, 3);
        // Asking again will not grant a permission.
        let has_transient_error = errors.iter().any(|(_, error)| !error.is(403));
        let none_exists_yet = judged.is_empty() && errors.is_empty() && any_kind_is_served;
        let is_done = pending.is_empty() && !has_transient_error && !none_exists_yet;

        if is_done || has_failed || wait.is_over() {
            print_list_errors(&errors, any_kind_is_served);
            if !args.explain {
                print_unchecked(&judged, &tracked, &rollouts);
            }
            let all_listed = errors.is_empty() && any_kind_is_served;
            let empty = if all_listed { namespaces::without_resources(&targets, &tracked) } else { Vec::new() };
            let existence = namespaces::check_existence(&api, &empty).await;
            let mut status = args.report(&judged, !all_listed || existence != ExitStatus::Success)?;
            if existence == ExitStatus::Failure {
                status = ExitStatus::Failure;
            }
            let timed_out = !is_done && !has_failed;
            if timed_out && let Some(limit) = args.wait {
                print::note(format_args!("gave up after {}", format_duration(limit)));
                let waited_only_for_server = pending.is_empty() && has_transient_error;
                if !waited_only_for_server {
                    status = ExitStatus::Failure;
                }
            }
            return Ok(status);
        }

        let awaited = if !pending.is_empty() {
            pending
        } else if has_transient_error {
            "the API server".into()
        } else {
            format!("a {} resource to appear", operator_names())
        };
        wait.pause(format!("waiting for {awaited}")).await;
    }
}

/// Lists the resources and their Deployments.
///
/// One name in one namespace is asked for alone, since a pipeline waits so beside any number of other jobs. The rest
/// are listed only if it depends on another, or is not there. Across namespaces the server would search them all anyway.
async fn list(
    args: &Args,
    api: &Api,
    operators: &[&dyn WorkloadRules],
    targets: &BTreeSet<Target>,
) -> (Fetched, Rollouts) {
    let selector = args.selector.as_deref().unwrap_or_default();
    let list_named = async |name| {
        let resources = fetch(api, operators, targets, Filter { selector, name });
        Box::pin(join(resources, Rollouts::fetch(api, operators, targets, name))).await
    };
    let is_one_namespace = targets.len() == 1 && !targets.contains(&Target::Cluster);
    if is_one_namespace && let [only] = &args.names[..] {
        let (fetched, rollouts) = list_named(Some(&only.name)).await;
        let found = &fetched.resources;
        if !found.is_empty() && found.iter().all(|resource| resource.related_names().is_empty()) {
            return (fetched, rollouts);
        }
    }
    list_named(None).await
}

/// Says on standard error why resources could not be listed. A run of equal errors is told once.
fn print_list_errors(errors: &[(&WorkloadKind, ApiError)], any_kind_is_served: bool) {
    let runs = errors.chunk_by(|(_, first), (_, second)| first == second);
    for (kind, error) in runs.take(4).filter_map(<[_]>::first) {
        print::note(format_args!("cannot list {}: {error}", kind.plural));
    }
    if errors.is_empty() && !any_kind_is_served {
        print::note(format_args!("this cluster has no {} CRDs", operator_names()));
    }
}

/// Says on standard error, once for each source, what could not be looked at.
fn print_unchecked(judged: &[Judged], tracked: &[TrackedResource], rollouts: &Rollouts) {
    let deployments = judged.iter().find_map(|one| rollouts.not_checked(one.id));
    let looks = tracked.iter().flat_map(|one| [Source::Cluster, Source::Runtime].map(|source| one.evidence(source)));
    let mut told = BTreeSet::new();
    for fact in deployments.iter().chain(looks.flatten().flat_map(|evidence| &evidence.facts)) {
        if !fact.is_checked && told.insert(fact.source) {
            print::note(format_args!("not checked: {}: {}", fact.source, fact.text));
        }
    }
}
