//! Judging what a cluster holds, once or until it settles.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};

use super::{Args, namespaces};
use crate::{
    cli::{print, wait::Wait},
    health::finding::ExitStatus,
    k8s::api::Api,
    operators::flink::{
        FlinkKind, workloads,
        workloads::{
            Resource,
            fetch::{Fetched, fetch},
            roll::Member,
        },
    },
    review::once as pass,
    spec::names::WatchedNamespaces,
    text::{format_duration, truncated_list},
    workloads::Verdict,
};

/// How long a failure that may belong to the previous spec must last before it ends a wait.
const STALE_FAILURE: Duration = Duration::from_secs(30);

pub(super) async fn from_cluster(args: &Args) -> Result<ExitStatus> {
    let located = args.connection.locate().await?;
    let home = located.config.default_namespace.parse().map_err(anyhow::Error::msg)?;
    let targets = args.namespaces.scope()?.unwrap_or_else(|| WatchedNamespaces::Named([home].into())).targets();
    let api = Api::new(&args.connection, located.config, pass::REQUESTS_AT_ONCE)?;

    let (mut members, mut failed_since, mut wait) = (Vec::new(), None, Wait::up_to(args.wait));
    loop {
        let Fetched { resources, relatives, mut troubles, any_kind_is_served } =
            fetch(&api, &targets, args.selector.as_deref().unwrap_or_default()).await;
        if let Some((_, error)) = troubles.iter().find(|(_, error)| error.is(400)) {
            bail!("--selector: {}", error.message);
        }
        members = if args.wait.is_some() {
            follow(&members, resources, args.deadline)
        } else {
            resources.into_iter().map(Member::unwatched).collect()
        };
        let relatives: Vec<_> = relatives.into_iter().map(Member::unwatched).collect();
        let judged = args.judge(&members, &relatives, troubles.iter().all(|(kind, _)| *kind != FlinkKind::Deployment));

        if !args.names.is_empty() && args.unmatched(&judged).next().is_none() {
            // All that was asked for is here, so other kinds may stay closed to us.
            troubles.retain(|(_, error)| !error.is(403));
        }
        let failed = || judged.iter().filter(|(_, judgement)| judgement.verdict == Verdict::Failed);
        failed_since = failed().next().and(failed_since.or_else(|| Some(Instant::now())));
        let gave_up = failed().any(|(_, judgement)| !judgement.maybe_stale)
            || failed_since.is_some_and(|at| at.elapsed() > STALE_FAILURE);
        let pending = judged.iter().filter(|(_, judgement)| !judgement.verdict.is_good());
        let pending = truncated_list(
            pending.map(|(resource, _)| &resource.name).chain(args.unmatched(&judged).filter(|_| any_kind_is_served)),
            3,
        );
        // Asking again will not grant a permission.
        let may_pass = troubles.iter().any(|(_, error)| !error.is(403));
        let done =
            pending.is_empty() && !may_pass && (!judged.is_empty() || !troubles.is_empty() || !any_kind_is_served);
        if done || gave_up || wait.is_over() {
            let unanswered = troubles.chunk_by(|(_, a), (_, b)| a == b).take(4);
            for (kind, error) in unanswered.filter_map(<[_]>::first) {
                print::note(format_args!("cannot list {}: {error}", kind.plural()));
            }
            if troubles.is_empty() && !any_kind_is_served {
                print::note("this cluster has no Flink CRDs");
            }
            let all_listed = troubles.is_empty() && any_kind_is_served;
            let empty = if all_listed { namespaces::without_members(&targets, &members) } else { Vec::new() };
            let existence = namespaces::check_existence(&api, &empty).await;
            let outcome = args.report(&judged, !all_listed || existence != ExitStatus::Success)?;
            let outcome = if existence == ExitStatus::Failure { existence } else { outcome };
            let Some(limit) = args.wait.filter(|_| !done && !gave_up) else { return Ok(outcome) };
            print::note(format_args!("gave up after {}", format_duration(limit)));
            return Ok(if pending.is_empty() && may_pass { outcome } else { ExitStatus::Failure });
        }
        let absent = if may_pass { "the API server" } else { "a Flink resource to appear" };
        wait.pause(format!("waiting for {}", if pending.is_empty() { absent } else { &pending })).await;
    }
}

/// Carries what has been watched from one look to the next.
fn follow(earlier: &[Member], resources: Vec<Resource>, deadline: Duration) -> Vec<Member> {
    let key = |resource: &Resource| (resource.kind, resource.namespace.clone(), resource.name.clone());
    let earlier: HashMap<_, _> = earlier.iter().map(|member| (key(&member.resource), member)).collect();
    let now = workloads::now();
    let member = |resource| {
        let earlier = earlier.get(&key(&resource)).copied();
        Member::new(resource, earlier, deadline, now)
    };
    resources.into_iter().map(member).collect()
}
