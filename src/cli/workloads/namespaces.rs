//! Whether a namespace with no Flink resource in it exists. A list in one that does not exist is simply empty.

use std::collections::BTreeSet;

use futures_util::future::{join_all, try_join};
use serde::de::IgnoredAny;

use crate::{
    cli::print,
    cluster::{
        api::{Api, Call},
        reviews,
    },
    flink::health::roll::Member,
    judge::{finding::Outcome, ledger::Presence},
    requirements::names::{Namespace, Place},
    text::some_of,
};

/// The namespaces among `places` that none of `members` is in.
pub(super) fn without_members<'a>(places: &'a BTreeSet<Place>, members: &[Member]) -> Vec<&'a Namespace> {
    let used: BTreeSet<_> = members.iter().map(|member| member.resource.namespace.as_str()).collect();
    places.iter().filter_map(Place::namespace).filter(|namespace| !used.contains(namespace.as_str())).collect()
}

/// Names on standard error those that do not exist, or may not.
pub(super) async fn check_existence(api: &Api, namespaces: &[&Namespace]) -> Outcome {
    let presences = join_all(namespaces.iter().map(|namespace| presence_of(api, namespace))).await;
    let names_of = |wanted: Presence| {
        let found = namespaces.iter().zip(&presences).filter(|(_, presence)| **presence == wanted);
        some_of(found.map(|(namespace, _)| namespace), 5)
    };
    let (unknown, missing) = (names_of(Presence::Unknown), names_of(Presence::Missing));
    let mut outcome = Outcome::Well;
    if !unknown.is_empty() {
        print::note(format_args!("cannot tell whether {unknown} exists: that takes `get` on the namespace"));
        outcome = Outcome::Undetermined;
    }
    if !missing.is_empty() {
        print::note(format_args!("no such namespace: {missing}"));
        outcome = Outcome::Wrong;
    }
    outcome
}

async fn presence_of(api: &Api, namespace: &Namespace) -> Presence {
    match api.json::<IgnoredAny>(Call::get(format!("/api/v1/namespaces/{namespace}"))).await {
        Ok(_) => Presence::Exists,
        Err(trouble) if trouble.is(404) => Presence::Missing,
        Err(_) if has_role_binding(api, namespace).await => Presence::Exists,
        Err(_) => Presence::Unknown,
    }
}

/// Whether the caller has more rules there than cluster-wide. A RoleBinding can only be in a namespace that exists.
async fn has_role_binding(api: &Api, namespace: &Namespace) -> bool {
    let place = Place::In(namespace.clone());
    let rules = try_join(reviews::rules(api, &place), reviews::rules(api, &Place::Cluster)).await;
    rules.is_ok_and(|(there, everywhere)| there.rules.len() > everywhere.rules.len())
}
