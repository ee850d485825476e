//! Whether a namespace with no Flink resource in it exists. A list in one that does not exist is simply empty.

use std::collections::BTreeSet;

use futures_util::future::{join_all, try_join};
use serde::de::IgnoredAny;

use crate::{
    cli::print,
    health::finding::ExitStatus,
    k8s::{
        api::{Api, ApiRequest},
        reviews,
    },
    operators::flink::workloads::roll::Member,
    spec::names::{Namespace, Target},
    state::access::NamespacePhase,
    text::truncated_list,
};

/// The namespaces among `places` that none of `members` is in.
pub(super) fn without_members<'a>(targets: &'a BTreeSet<Target>, members: &[Member]) -> Vec<&'a Namespace> {
    let used: BTreeSet<_> = members.iter().map(|member| member.resource.namespace.as_str()).collect();
    targets.iter().filter_map(Target::namespace).filter(|namespace| !used.contains(namespace.as_str())).collect()
}

/// Names on standard error those that do not exist, or may not.
pub(super) async fn check_existence(api: &Api, namespaces: &[&Namespace]) -> ExitStatus {
    let presences = join_all(namespaces.iter().map(|namespace| presence_of(api, namespace))).await;
    let names_of = |wanted: NamespacePhase| {
        let found = namespaces.iter().zip(&presences).filter(|(_, presence)| **presence == wanted);
        truncated_list(found.map(|(namespace, _)| namespace), 5)
    };
    let (unknown, missing) = (names_of(NamespacePhase::Unknown), names_of(NamespacePhase::Missing));
    let mut outcome = ExitStatus::Success;
    if !unknown.is_empty() {
        print::note(format_args!("cannot tell whether {unknown} exists: that takes `get` on the namespace"));
        outcome = ExitStatus::Undetermined;
    }
    if !missing.is_empty() {
        print::note(format_args!("no such namespace: {missing}"));
        outcome = ExitStatus::Failure;
    }
    outcome
}

async fn presence_of(api: &Api, namespace: &Namespace) -> NamespacePhase {
    match api.json::<IgnoredAny>(ApiRequest::get(format!("/api/v1/namespaces/{namespace}"))).await {
        Ok(_) => NamespacePhase::Exists,
        Err(error) if error.is(404) => NamespacePhase::Missing,
        Err(_) if has_role_binding(api, namespace).await => NamespacePhase::Exists,
        Err(_) => NamespacePhase::Unknown,
    }
}

/// Whether the caller has more rules there than cluster-wide. A RoleBinding can only be in a namespace that exists.
async fn has_role_binding(api: &Api, namespace: &Namespace) -> bool {
    let place = Target::In(namespace.clone());
    let rules = try_join(reviews::rules(api, &place), reviews::rules(api, &Target::Cluster)).await;
    rules.is_ok_and(|(there, everywhere)| there.rules.len() > everywhere.rules.len())
}
