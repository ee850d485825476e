//! Everything that the user asked for, before the cluster has been consulted.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{
    api_resources::ApiResources,
    manifests::{Granted, Manifests},
    names::{Namespace, Version, WatchedNamespaces},
    plan::{Plan, Planner},
    profile::{LEADER_ELECTION, LEASE_NAME, Level, Profile, Requirement, RequirementScope},
    rules::Identity,
    settings::{ParsedConfig, Settings},
};

#[derive(Clone, Debug, Default)]
pub struct ProbeSpec {
    pub profile: Profile,
    pub manifests: Manifests,
    /// From `-n` or `-A`; it beats every other source.
    pub scope: Option<WatchedNamespaces>,
    pub version: Option<Version>,
    pub own_namespace: Option<Namespace>,
    /// The namespace of the pod or of the kubeconfig context.
    pub home: Option<Namespace>,
    pub health_url: Option<String>,
}

impl ProbeSpec {
    /// The operator's own namespace, as far as it is known without asking the cluster.
    pub fn own(&self) -> Option<Namespace> {
        self.own_namespace.clone().or(self.home.clone())
    }

    /// Flags beat the operator's configuration, which beats the profile.
    pub fn settle(&self, parsed: ParsedConfig) -> ParsedConfig {
        let read = parsed.settings;
        let profile = &self.profile;
        let listed = (!profile.namespaces.is_empty()).then(|| WatchedNamespaces::Named(profile.namespaces.clone()));
        let lease = read.lease.or(profile.operator.lease.clone());
        let mut switches = profile.switches.clone();
        switches.insert(LEADER_ELECTION.into(), lease.is_some());
        switches.extend(read.switches);
        let partly_unchecked = self.scope.as_ref().zip(read.scope.as_ref()).is_some_and(|(flag, config)| {
            *flag != WatchedNamespaces::All && !config.targets().is_subset(&flag.targets())
        });
        let settings = Settings {
            scope: self.scope.clone().or(read.scope).or(listed),
            health_url: self.health_url.clone().or(read.health_url).or(profile.operator.health.clone()),
            lease,
            switches,
            partly_unchecked,
            ..read
        };
        ParsedConfig { settings, ..parsed }
    }

    /// `settings` come from [`Self::settle`].
    pub fn plan(&self, settings: &Settings, identity: &Identity, api_resources: &ApiResources) -> Result<Plan> {
        let account_namespace = identity.account().and_then(|(namespace, _)| namespace.parse::<Namespace>().ok());
        let home = self.home.clone().or(account_namespace.clone());
        let home = home.map_or_else(|| "default".parse(), Ok).map_err(anyhow::Error::msg)?;
        let operator_namespace = self.own_namespace.clone().unwrap_or(home.clone());
        let default_namespaces = match &settings.scope {
            Some(WatchedNamespaces::Named(names)) if !names.is_empty() => names.clone(),
            _ => [account_namespace.unwrap_or(operator_namespace.clone())].into(),
        };
        let granted = if self.manifests.is_empty() {
            Granted::default()
        } else {
            self.manifests.granted_to(identity, &default_namespaces)?
        };
        let scope = settings.scope.clone().or(granted.scope).unwrap_or_else(|| WatchedNamespaces::Named([home].into()));

        let switched_on = |entry: &&Requirement| settings.has(&entry.when);
        let entries = self.profile.requirements.iter().filter(switched_on).cloned().chain(granted.requirements);
        let entries = entries.chain(self.lease_reading(settings));
        let entries = entries.map(|entry| Requirement { startup: entry.is_needed_to_start(), ..entry });
        let plan = Planner { api_resources, settings, versions: self.candidate_versions(), scope, operator_namespace }
            .plan(entries)?;
        Ok(Plan { unseen_roles: granted.unseen, ..plan })
    }

    /// The versions that may be running; empty for a profile that has none.
    fn candidate_versions(&self) -> BTreeSet<Version> {
        let Some(known) = self.profile.versions else { return BTreeSet::new() };
        if let Some(version) = self.version {
            return [version.min(known.newest)].into();
        }
        // Requirements change only at the edges of their ranges, so those stand for all.
        let edges = self.profile.requirements.iter().flat_map(|entry| [entry.since, entry.until]).flatten();
        edges.chain([known.oldest, known.newest]).collect()
    }

    /// Telling who leads takes `get` on the Lease, which every operator that elects a leader has.
    fn lease_reading(&self, settings: &Settings) -> Option<Requirement> {
        let entry: Requirement = "get:leases.coordination.k8s.io".parse().ok()?;
        let lease = settings.lease.clone()?;
        // Only an entry that demands as much can take its place.
        let covers_it = |other: &Requirement| {
            let same_check = other.resources == entry.resources
                && other.verbs.contains(&entry.verbs[0])
                && (other.names.is_empty() || other.names.iter().any(|name| name == LEASE_NAME || *name == lease));
            let same_place = other.scope == RequirementScope::Own && other.namespaces.is_empty();
            let always = settings.has(&other.when) && other.versions().is_none() && other.provided.is_none();
            same_check && same_place && always && other.level == Level::Required && other.is_needed_to_start()
        };
        if self.profile.requirements.iter().any(covers_it) {
            return None;
        }
        let why = "reads its leader election Lease".into();
        Some(Requirement { names: vec![lease], scope: RequirementScope::Own, why, ..entry })
    }
}
