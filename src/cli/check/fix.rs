//! `--fix`: the missing permissions as manifests.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::{
    cli::{
        generate::{Syntax, print_manifests},
        print,
        print::Format,
    },
    doctor::JobGrants,
    health::restart::restart_caveat,
    spec::{
        grants,
        grants::Purpose,
        names::Target,
        rules::{Permission, phrases},
    },
    state::{
        State,
        access::{AccessState, NamespacePhase},
    },
    text::truncated_list,
};

/// How many namespaces one line names. Ten of the longest names fit within the length limit of [`print::note`].
const NAMESPACES_PER_LINE: usize = 10;

/// Prints the manifests, and says on standard error who gets what, and where.
/// `job_grants` are added to what the accounts of `states` get. No other account gets anything.
pub fn print_fix<'a>(states: impl Iterator<Item = &'a State>, job_grants: &JobGrants, format: Format) -> Result<()> {
    let mut manifests = Vec::new();
    for (state, identity) in states.filter_map(|state| Some((state, state.identity.as_ref()?))) {
        let mut missing = grantable(&state.access);
        for (target, permission) in job_grants.get(&identity.user).into_iter().flatten() {
            missing.entry(target.clone()).or_default().insert(permission);
        }
        if missing.is_empty() && state.outage.is_none() {
            print::note(format_args!("{} lacks no permission that a fix would grant", identity.user));
        }
        describe_grants(&missing, &identity.user);
        describe_limits(&state.access, &missing);
        manifests.extend(grants::manifests(&missing, identity, Purpose::Addition));
    }
    print_manifests(&manifests, if format == Format::Json { Syntax::Json } else { Syntax::Yaml })
}

/// The missing permissions that a fix may grant, by target. Targets with none are left out.
fn grantable(access: &AccessState) -> BTreeMap<Target, BTreeSet<&Permission>> {
    let mut missing = access.missing();
    let cluster = Target::Cluster;
    if let Some((permissions, namespace_access)) = missing.get_mut(&cluster).zip(access.targets.get(&cluster)) {
        let needs = namespace_access.needs().map(|(need, _)| need).filter(|need| need.may_be_granted_at(&cluster));
        let allowed: BTreeSet<_> = needs.map(|need| &need.permission).collect();
        permissions.retain(|permission| allowed.contains(permission));
    }
    missing.retain(|_, permissions| !permissions.is_empty());
    missing
}

/// Says on standard error what `user` gets. Namespaces that get the same permissions are listed together.
fn describe_grants(grants: &BTreeMap<Target, BTreeSet<&Permission>>, user: &str) {
    let mut namespaces_by_grant = BTreeMap::<_, Vec<_>>::new();
    for (target, permissions) in grants {
        match target.namespace() {
            Some(namespace) => namespaces_by_grant.entry(permissions).or_default().push(namespace.as_str()),
            None => describe_grant(user, "cluster-wide", permissions),
        }
    }
    for (permissions, namespaces) in namespaces_by_grant {
        for chunk in namespaces.chunks(NAMESPACES_PER_LINE) {
            describe_grant(user, &format!("in {}", chunk.join(", ")), permissions);
        }
    }
}

/// Says on standard error where the grants are not the whole fix.
fn describe_limits(access: &AccessState, grants: &BTreeMap<Target, BTreeSet<&Permission>>) {
    if let Some(caveat) = restart_caveat(access, grants.values().flatten().copied()) {
        print::note(caveat);
    }
    let terminating = truncated_list(access.namespaces_in(NamespacePhase::Terminating), NAMESPACES_PER_LINE);
    if !terminating.is_empty() {
        print::note(format_args!(
            "being deleted, so nothing can be granted there: {terminating}. Run this without --fix to see what to do"
        ));
    }
}

fn describe_grant(user: &str, target: &str, permissions: &BTreeSet<&Permission>) {
    print::note(format_args!("this grants {user}, {target}:"));
    for phrase in phrases(permissions.iter().copied()) {
        print::note(format_args!("- {phrase}"));
    }
}
