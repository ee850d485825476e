//! `--fix`: the missing permissions as manifests.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::{
    cli::{
        generate::{Syntax, print_manifests},
        print,
        print::Format,
    },
    spec::{
        grants,
        grants::Purpose,
        names::Target,
        rules::{Permission, phrases},
    },
    state::{State, access::AccessState},
};

/// So many of the longest names fit in one note.
const NAMESPACES_PER_LINE: usize = 10;

/// Prints the manifests, and says on standard error who gets what, and where.
pub fn print_fix<'a>(passes: impl Iterator<Item = &'a State>, format: Format) -> Result<()> {
    let mut manifests = Vec::new();
    for (state, identity) in passes.filter_map(|state| Some((state, state.identity.as_ref()?))) {
        let missing = grantable(&state.access);
        if missing.is_empty() && state.outage.is_none() {
            print::note(format_args!("{} lacks no permission that a fix would grant", identity.user));
        }
        announce(&missing, &identity.user);
        manifests.extend(grants::manifests(&missing, identity, Purpose::Addition));
    }
    print_manifests(&manifests, if format == Format::Json { Syntax::Json } else { Syntax::Yaml })
}

/// What is missing and may be granted, for each place that has any.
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

/// Namespaces that get the same are named together.
fn announce(grants: &BTreeMap<Target, BTreeSet<&Permission>>, user: &str) {
    let mut namespaces_by_grant = BTreeMap::<_, Vec<_>>::new();
    for (target, permissions) in grants {
        match target.namespace() {
            Some(namespace) => namespaces_by_grant.entry(permissions).or_default().push(namespace.as_str()),
            None => announce_one(user, "cluster-wide", permissions),
        }
    }
    for (permissions, namespaces) in namespaces_by_grant {
        for some in namespaces.chunks(NAMESPACES_PER_LINE) {
            announce_one(user, &format!("in {}", some.join(", ")), permissions);
        }
    }
}

fn announce_one(user: &str, target: &str, permissions: &BTreeSet<&Permission>) {
    print::note(format_args!("this grants {user}, {target}:"));
    for phrase in phrases(permissions.iter().copied()) {
        print::note(format_args!("- {phrase}"));
    }
}
