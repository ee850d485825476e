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

/// The combined flags, profiles and manifests.
#[derive(Clone, Debug, Default)]
pub struct ProbeSpec {
    /// The built-in profile, `--config`, `--require` and `--watch`, merged.
    pub profile: Profile,
    /// The roles and bindings from `--rbac`.
    pub manifests: Manifests,
    /// The namespaces from `-n` or `-A`, which override every other source.
    pub scope: Option<WatchedNamespaces>,
    /// The operator's version, if it is known.
    pub version: Option<Version>,
    /// The operator's namespace, if it was given, as by `--operator-namespace` or the account in `--as`.
    pub own_namespace: Option<Namespace>,
    /// The namespace of the pod or of the kubeconfig context.
    pub current_namespace: Option<Namespace>,
    /// The URL from `--operator-health`.
    pub health_url: Option<String>,
    /// Where the user of a built-in operator lists its namespaces, for messages.
    pub namespaces_setting: Option<&'static str>,
}

impl ProbeSpec {
    /// The operator's own namespace, as far as it is known without asking the cluster.
    pub fn operator_namespace(&self) -> Option<Namespace> {
        self.own_namespace.clone().or(self.current_namespace.clone())
    }

    /// What to tell the user if the operator's version is newer than the profile.
    pub fn version_caveat(&self) -> Option<String> {
        self.version?.caveat_if_newer_than(self.profile.versions?.newest)
    }

    /// Combines the operator's configuration with the flags and the profile into the effective settings.
    ///
    /// For each setting, a flag overrides the configuration, which overrides the profile. The `leader-election` switch
    /// defaults to whether there is a Lease. If `-n` leaves out namespaces that the configuration has, the result is
    /// marked `partly_unchecked`.
    pub fn effective_config(&self, parsed: ParsedConfig) -> ParsedConfig {
        let configured = parsed.settings;
        let profile = &self.profile;
        let listed = (!profile.namespaces.is_empty()).then(|| WatchedNamespaces::Named(profile.namespaces.clone()));
        let lease = configured.lease.or(profile.operator.lease.clone());
        let mut switches = profile.switches.clone();
        switches.insert(LEADER_ELECTION.into(), lease.is_some());
        switches.extend(configured.switches);
        let partly_unchecked = self.scope.as_ref().zip(configured.scope.as_ref()).is_some_and(|(flag, config)| {
            *flag != WatchedNamespaces::All && !config.targets().is_subset(&flag.targets())
        });
        let settings = Settings {
            scope: self.scope.clone().or(configured.scope).or(listed),
            health_url: self.health_url.clone().or(configured.health_url).or(profile.operator.health.clone()),
            lease,
            switches,
            partly_unchecked,
            ..configured
        };
        ParsedConfig { settings, ..parsed }
    }

    /// Makes the plan for `identity`. `settings` must come from [`Self::effective_config`].
    ///
    /// It first works out the operator's namespace and the watched ones. Those come from the settings, else from the
    /// manifests, else they are the current namespace. It then collects the profile's requirements whose switches are
    /// on, the rules that the manifests grant, and the read of the Lease, and has the planner expand them.
    pub fn plan(&self, settings: &Settings, identity: &Identity, api_resources: &ApiResources) -> Result<Plan> {
        let account_namespace = identity.account().and_then(|(namespace, _)| namespace.parse::<Namespace>().ok());
        let current_namespace = self.current_namespace.clone().or(account_namespace.clone());
        let current_namespace = current_namespace.map_or_else(|| "default".parse(), Ok).map_err(anyhow::Error::msg)?;
        let operator_namespace = self.own_namespace.clone().unwrap_or(current_namespace.clone());
        let default_namespaces = match &settings.scope {
            Some(WatchedNamespaces::Named(names)) if !names.is_empty() => names.clone(),
            _ => [account_namespace.unwrap_or(operator_namespace.clone())].into(),
        };
        let granted = if self.manifests.is_empty() {
            Granted::default()
        } else {
            self.manifests.granted_to(identity, &default_namespaces)?
        };
        let scope = settings
            .scope
            .clone()
            .or(granted.scope)
            .unwrap_or_else(|| WatchedNamespaces::Named([current_namespace].into()));

        let switched_on = |entry: &&Requirement| settings.has(&entry.when);
        let entries = self.profile.requirements.iter().filter(switched_on).cloned().chain(granted.requirements);
        let entries = entries.chain(self.lease_read_requirement(settings));
        let entries = entries.map(|entry| Requirement { startup: entry.is_needed_to_start(), ..entry });
        let plan = Planner { api_resources, settings, versions: self.candidate_versions(), scope, operator_namespace }
            .plan(entries)?;
        Ok(Plan { undefined_roles: granted.undefined_roles, ..plan })
    }

    /// The versions that may be running; empty for a profile that has none.
    fn candidate_versions(&self) -> BTreeSet<Version> {
        let Some(known) = self.profile.versions else { return BTreeSet::new() };
        if let Some(version) = self.version {
            return [version.min(known.newest)].into();
        }
        // Requirements change only at `since` and `until`, so those versions represent all the others.
        let range_ends = self.profile.requirements.iter().flat_map(|entry| [entry.since, entry.until]).flatten();
        range_ends.chain([known.oldest, known.newest]).collect()
    }

    /// The requirement to `get` the Lease, unless leader election is off or the profile already has it.
    ///
    /// The sidecar reads the Lease to see who leads. Every operator that elects a leader has this permission.
    fn lease_read_requirement(&self, settings: &Settings) -> Option<Requirement> {
        let entry: Requirement = "get:leases.coordination.k8s.io".parse().ok()?;
        let lease = settings.lease.clone()?;
        // A profile entry makes this one redundant only if it is at least as strict.
        let covers_it = |other: &Requirement| {
            let same_check = other.resources == entry.resources
                && other.verbs.contains(&entry.verbs[0])
                && (other.names.is_empty() || other.names.iter().any(|name| name == LEASE_NAME || *name == lease));
            let same_scope = other.scope == RequirementScope::Lease
                || (other.scope == RequirementScope::Own && settings.lease_namespace.is_none());
            let same_namespace = same_scope && other.namespaces.is_empty();
            let always = settings.has(&other.when) && other.versions().is_none() && other.provided.is_none();
            same_check && same_namespace && always && other.level == Level::Required && other.is_needed_to_start()
        };
        if self.profile.requirements.iter().any(covers_it) {
            return None;
        }
        let why = "reads its leader election Lease".into();
        Some(Requirement { names: vec![lease], scope: RequirementScope::Lease, why, ..entry })
    }
}
