//! Checks that a namespace with no resources exists, because a list in a missing namespace succeeds and is empty.

use std::collections::BTreeSet;

use futures_util::future::{join_all, try_join};

use crate::{
    cli::print,
    health::finding::ExitStatus,
    k8s::{api::Api, namespace::get_phase, reviews},
    spec::names::{Namespace, Target},
    state::access::NamespacePhase,
    text::truncated_list,
    workloads::tracking::TrackedResource,
};

/// The namespaces among `targets` that none of `resources` is in.
pub(super) fn without_resources<'a>(
    targets: &'a BTreeSet<Target>,
    resources: &[TrackedResource],
) -> Vec<&'a Namespace> {
    let used: BTreeSet<_> = resources.iter().map(|tracked| tracked.id().namespace).collect();
    targets.iter().filter_map(Target::namespace).filter(|namespace| !used.contains(namespace.as_str())).collect()
}

/// Names on standard error the namespaces that are missing or cannot be checked, and returns their exit status.
pub(super) async fn check_existence(api: &Api, namespaces: &[&Namespace]) -> ExitStatus {
    let phases = join_all(namespaces.iter().map(|namespace| phase_of(api, namespace))).await;
    let names_of = |wanted: NamespacePhase| {
        let found = namespaces.iter().zip(&phases).filter(|(_, phase)| **phase == wanted);
        truncated_list(found.map(|(namespace, _)| namespace), 5)
    };
    let unknown = names_of(NamespacePhase::Unknown);
    let missing = names_of(NamespacePhase::Missing);
    let mut status = ExitStatus::Success;
    if !unknown.is_empty() {
        print::note(format_args!("cannot tell whether {unknown} exists: that takes `get` on the namespace"));
        status = ExitStatus::Undetermined;
    }
    if !missing.is_empty() {
        print::note(format_args!("no such namespace: {missing}"));
        status = ExitStatus::Failure;
    }
    status
}

/// Whether a namespace exists. A caller who may not get it can still tell from a RoleBinding there.
async fn phase_of(api: &Api, namespace: &Namespace) -> NamespacePhase {
    match get_phase(api, namespace).await {
        Ok(NamespacePhase::Missing) => NamespacePhase::Missing,
        Ok(_) => NamespacePhase::Exists,
        Err(_) if has_role_binding(api, namespace).await => NamespacePhase::Exists,
        Err(_) => NamespacePhase::Unknown,
    }
}

/// Whether the caller has more rules there than cluster-wide. A RoleBinding can only be in a namespace that exists.
async fn has_role_binding(api: &Api, namespace: &Namespace) -> bool {
    let target = Target::In(namespace.clone());
    let rules = try_join(reviews::rules(api, &target), reviews::rules(api, &Target::Cluster)).await;
    rules.is_ok_and(|(there, everywhere)| there.show_role_binding(&everywhere))
}
