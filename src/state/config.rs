//! The configuration on disk, and the one that the running operator started with.

use std::time::Instant;

use crate::{
    health::{
        finding::{Finding, Reason, Severity},
        restart::RestartSafety,
    },
    spec::{
        names::{Namespace, Target, WatchedNamespaces},
        profile::Level,
        settings::{ConfigError, ParsedConfig, Settings},
    },
    state::access::AccessState,
    text::truncated_list,
};

#[derive(Debug, Default)]
pub struct OperatorConfig {
    /// The last good settings.
    pub disk: Settings,
    /// We take it that the operator read what was on disk when we started, or when its port last opened.
    pub running: Settings,
    /// We started beside a file that no operator runs with, so the next one is our best guess at `running`.
    running_is_unknown: bool,
    pub faults: Vec<ConfigError>,
    fingerprint: u64,
    /// What an operator that started now would make of the file, faults and all.
    as_written: Settings,
    pub unreadable: Option<String>,
    /// After a dynamic change: the scope that is certainly served, and until when that is all we know.
    settling: Option<(WatchedNamespaces, Instant)>,
    /// The config has been unreadable since we started, so we know none of its settings.
    pub never_read: bool,
    /// The health URL that the operator is known to use: it was given to us, it has answered, or the config has
    /// named it since the pod started.
    pub confirmed_health_url: Option<String>,
    /// Rises when the config changes.
    pub changes: u64,
}

impl OperatorConfig {
    pub fn new(ParsedConfig { settings, faults, is_refused, fingerprint }: ParsedConfig) -> Self {
        Self {
            disk: settings.clone(),
            running: settings.clone(),
            running_is_unknown: is_refused,
            as_written: settings,
            faults,
            fingerprint,
            ..Self::default()
        }
    }

    /// For a config that cannot be read at start. `settings` are what the flags and the profile say.
    pub fn unread(settings: Settings, cause: String) -> Self {
        Self {
            unreadable: Some(cause),
            never_read: true,
            ..Self::new(ParsedConfig { settings, ..ParsedConfig::default() })
        }
    }

    /// Whether the port that we sample is surely the one that the running operator chose.
    pub fn knows_health_port(&self) -> bool {
        self.confirmed_health_url == self.running.health_url
    }

    /// Says whether the settings have changed.
    pub fn update(&mut self, parsed: Result<ParsedConfig, String>, now: Instant) -> bool {
        self.unreadable = parsed.as_ref().err().cloned();
        let Ok(parsed) = parsed else { return false };
        if self.never_read || self.running_is_unknown && !parsed.is_refused {
            let confirmed_health_url = self.confirmed_health_url.take();
            *self = Self { confirmed_health_url, changes: self.changes + 1, ..Self::new(parsed) };
            return true;
        }
        let ParsedConfig { settings, faults, fingerprint, .. } = parsed;
        self.changes += u64::from(std::mem::replace(&mut self.fingerprint, fingerprint) != fingerprint);
        (self.faults, self.as_written) = (faults, settings.clone());
        if !self.faults.is_empty() || settings == self.disk {
            return false;
        }
        // The operator reacts to a change of the list, not to the option being turned on later.
        let dynamic = settings.dynamic_scope && settings.scope != self.disk.scope;
        if let Some(delay) = self.running.reloads_every.filter(|_| dynamic) {
            let before = std::mem::replace(&mut self.running.scope, settings.scope.clone());
            let unsettled = self.settling.take().filter(|(_, until)| now < *until).map(|(scope, _)| scope);
            self.settling = unsettled.or(before).map(|scope| (scope, now + delay));
        }
        self.disk = settings;
        true
    }

    /// The operator has restarted, so it runs with what is on disk. Says whether that is news.
    pub fn restarted(&mut self) -> bool {
        self.settling = None;
        std::mem::replace(&mut self.running, self.as_written.clone()) != self.as_written
    }

    /// Whether the running operator uses other settings than those on disk.
    pub fn has_drifted(&self) -> bool {
        self.running != self.disk
    }

    /// Whether both configurations put `namespace` in scope.
    pub fn surely_covers(&self, namespace: &Namespace, now: Instant) -> bool {
        let unsettled = self.settling.as_ref().filter(|(_, until)| now < *until).map(|(scope, _)| scope);
        [self.disk.scope.as_ref(), self.running.scope.as_ref(), unsettled]
            .into_iter()
            .flatten()
            .all(|s| s.contains(namespace))
    }

    /// Selects the objects that both configurations select.
    pub fn selectors(&self) -> impl Iterator<Item = &String> {
        self.disk
            .selector
            .iter()
            .chain(self.running.selector.iter().filter(|_| self.running.selector != self.disk.selector))
    }

    pub fn findings(&self, access: &AccessState, restart: &RestartSafety) -> Vec<Finding> {
        let invalid = self.faults.split_first().map(|(first, rest)| Finding {
            details: rest.iter().take(10).map(|fault| format!("{}; {}", fault.summary, fault.fix)).collect(),
            ..Finding::new(Reason::ConfigInvalid, Severity::Error, first.summary.clone(), &first.fix)
        });
        let unreadable = self.unreadable.as_ref().map(|cause| {
            let effect = if self.never_read { "nothing is checked yet" } else { "the last good settings stay in use" };
            let summary = format!("the operator's config is unreadable, so {effect}: {cause}");
            let severity = Severity::error_if(self.never_read);
            Finding::new(Reason::ConfigUnreadable, severity, summary, "restore the ConfigMap and its mount")
        });
        // A faulty file is the one thing to fix first.
        let drift =
            self.unwatched(access, restart).or_else(|| self.other_drift(restart)).filter(|_| self.faults.is_empty());
        [invalid, unreadable, drift].into_iter().flatten().collect()
    }

    fn unwatched(&self, access: &AccessState, restart: &RestartSafety) -> Option<Finding> {
        let Some(WatchedNamespaces::Named(watched)) = &self.running.scope else { return None };
        let (namespaces, what) = match self.disk.scope.as_ref()? {
            WatchedNamespaces::All => (Vec::new(), "all namespaces".into()),
            WatchedNamespaces::Named(named) if named.is_subset(watched) => return None,
            WatchedNamespaces::Named(named) => {
                (named.difference(watched).cloned().collect(), truncated_list(named.difference(watched), 5))
            }
        };
        let features = access.features();
        let unbound = namespaces.iter().filter(|namespace| {
            let namespace_access = access.targets.get(&Target::In((*namespace).clone()));
            namespace_access.is_some_and(|namespace_access| {
                features.refused(namespace_access).iter().any(|(_, level)| *level == Level::Required)
            })
        });
        let fix = match truncated_list(unbound, 5) {
            unbound if unbound.is_empty() => restart.advice(),
            unbound => {
                format!(
                    "add this binding first: the operator's RoleBinding in {unbound}; {}",
                    crate::health::access::GRANT
                )
            }
        };
        let summary = format!("the config names {what}, which the running operator does not watch");
        let details = vec!["it takes its namespaces when it starts, unless dynamic namespaces are on".into()];
        Some(Finding { namespaces, details, ..Finding::new(Reason::ConfigDrift, Severity::Error, summary, fix) })
    }

    fn other_drift(&self, restart: &RestartSafety) -> Option<Finding> {
        let (disk, running) = (&self.disk, &self.running);
        let fixed_at_start = [
            ("namespaces", disk.scope != running.scope),
            ("label selector", disk.selector != running.selector),
            ("Lease", disk.lease != running.lease && disk.lease.is_some() == running.lease.is_some()),
            ("health port", disk.health_url != running.health_url),
        ];
        let switches = disk.switches.iter().map(|(name, on)| (name.as_str(), running.switches.get(name) != Some(on)));
        let differing = truncated_list(
            fixed_at_start.into_iter().chain(switches).filter(|(_, differs)| *differs).map(|(name, _)| name),
            8,
        );
        let summary = format!("the running operator still uses its earlier settings for: {differing}");
        (!differing.is_empty()).then(|| Finding::new(Reason::ConfigDrift, Severity::Warning, summary, restart.advice()))
    }
}
