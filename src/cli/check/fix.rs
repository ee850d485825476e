//! `--fix`: the missing permissions as manifests.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::{
    cli::{
        generate::{Syntax, print_manifests},
        print::{self, Format},
    },
    judge::{Facts, ledger::Ledger},
    requirements::{
        grants::{self, Purpose},
        names::Place,
        rules::{Permission, phrases},
    },
};

/// So many of the longest names fit in one note.
const NAMESPACES_PER_LINE: usize = 10;

/// Prints the manifests, and says on standard error who gets what, and where.
pub fn print_fix<'a>(passes: impl Iterator<Item = &'a Facts>, format: Format) -> Result<()> {
    let mut manifests = Vec::new();
    for (facts, identity) in passes.filter_map(|facts| Some((facts, facts.identity.as_ref()?))) {
        let missing = grantable(&facts.ledger);
        if missing.is_empty() && facts.outage.is_none() {
            print::note(format_args!("{} lacks no permission that a fix would grant", identity.user));
        }
        announce(&missing, &identity.user);
        manifests.extend(grants::manifests(&missing, identity, Purpose::Addition));
    }
    print_manifests(&manifests, if format == Format::Json { Syntax::Json } else { Syntax::Yaml })
}

/// What is missing and may be granted, for each place that has any.
fn grantable(ledger: &Ledger) -> BTreeMap<Place, BTreeSet<&Permission>> {
    let mut missing = ledger.missing();
    let cluster = Place::Cluster;
    if let Some((permissions, standing)) = missing.get_mut(&cluster).zip(ledger.places.get(&cluster)) {
        let needs = standing.needs().map(|(need, _)| need).filter(|need| need.may_be_granted_at(&cluster));
        let allowed: BTreeSet<_> = needs.map(|need| &need.permission).collect();
        permissions.retain(|permission| allowed.contains(permission));
    }
    missing.retain(|_, permissions| !permissions.is_empty());
    missing
}

/// Namespaces that get the same are named together.
fn announce(grants: &BTreeMap<Place, BTreeSet<&Permission>>, user: &str) {
    let mut namespaces_by_grant = BTreeMap::<_, Vec<_>>::new();
    for (place, permissions) in grants {
        match place.namespace() {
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

fn announce_one(user: &str, place: &str, permissions: &BTreeSet<&Permission>) {
    print::note(format_args!("this grants {user}, {place}:"));
    for phrase in phrases(permissions.iter().copied()) {
        print::note(format_args!("- {phrase}"));
    }
}
