//! The operator's configuration: the one on disk, and the one that the running operator started with.

use std::time::Instant;

use crate::spec::{
    names::{Namespace, WatchedNamespaces},
    settings::{ConfigError, ParsedConfig, Settings},
};

#[derive(Debug, Default)]
pub struct OperatorConfig {
    /// The last settings on disk that had no error.
    pub disk: Settings,
    /// We take it that the operator read what was on disk when we started, or when its port last opened.
    pub running: Settings,
    /// We started beside a file that no operator runs with, so the next one is our best guess at `running`.
    running_is_unknown: bool,
    /// What is wrong with the files on disk.
    pub errors: Vec<ConfigError>,
    fingerprint: u64,
    /// What an operator that started now would make of the files, errors and all.
    as_written: Settings,
    /// Why the files cannot be read.
    pub unreadable: Option<String>,
    /// After a dynamic change of namespaces: the earlier ones, and when the operator will surely have reloaded.
    before_reload: Option<(WatchedNamespaces, Instant)>,
    /// The config has been unreadable since we started, so we know none of its settings.
    pub never_read: bool,
    /// The health URL that the operator is known to use: it was given to us, it has answered, or the config has
    /// named it since the pod started.
    pub confirmed_health_url: Option<String>,
    /// Rises when the files change.
    pub(super) changes: u64,
}

impl OperatorConfig {
    pub fn new(parsed: ParsedConfig) -> Self {
        Self {
            disk: parsed.settings.clone(),
            running: parsed.settings.clone(),
            running_is_unknown: parsed.is_refused,
            as_written: parsed.settings,
            errors: parsed.errors,
            fingerprint: parsed.fingerprint,
            ..Self::default()
        }
    }

    /// For a config that cannot be read at start. `settings` are what the flags and the profile say.
    pub fn unread(settings: Settings, cause: String) -> Self {
        let from_flags = Self::new(ParsedConfig { settings, ..ParsedConfig::default() });
        Self { unreadable: Some(cause), never_read: true, ..from_flags }
    }

    /// Whether the port that we check is surely the one that the running operator chose.
    pub fn knows_health_port(&self) -> bool {
        self.confirmed_health_url == self.running.health_url
    }

    /// Records one read of the files. Returns whether the settings have changed.
    pub(super) fn update(&mut self, parsed: Result<ParsedConfig, String>, now: Instant) -> bool {
        self.unreadable = parsed.as_ref().err().cloned();
        let Ok(parsed) = parsed else { return false };
        if self.never_read || (self.running_is_unknown && !parsed.is_refused) {
            let confirmed_health_url = self.confirmed_health_url.take();
            *self = Self { confirmed_health_url, changes: self.changes + 1, ..Self::new(parsed) };
            return true;
        }
        let ParsedConfig { settings, errors, fingerprint, .. } = parsed;
        if fingerprint != self.fingerprint {
            self.fingerprint = fingerprint;
            self.changes += 1;
        }
        self.errors = errors;
        self.as_written = settings.clone();
        if !self.errors.is_empty() || settings == self.disk {
            return false;
        }
        // The operator reacts to a change of the list, not to the option being turned on later.
        if settings.dynamic_scope
            && settings.scope != self.disk.scope
            && let Some(reload_interval) = self.running.reloads_every
        {
            let earlier = self.scope_before_reload(now).or(self.running.scope.as_ref()).cloned();
            self.before_reload = earlier.map(|scope| (scope, now + reload_interval));
            self.running.scope.clone_from(&settings.scope);
        }
        self.disk = settings;
        true
    }

    /// The operator has restarted, so it runs with what is on disk. Returns whether its settings have changed.
    pub(super) fn record_restart(&mut self) -> bool {
        let has_changed = self.running != self.as_written;
        self.running = self.as_written.clone();
        self.before_reload = None;
        has_changed
    }

    /// Whether the running operator uses other settings than those on disk.
    pub fn has_drifted(&self) -> bool {
        self.running != self.disk
    }

    /// Whether `namespace` is watched under every configuration that the operator may be using.
    pub(super) fn every_config_watches(&self, namespace: &Namespace, now: Instant) -> bool {
        let scopes = [self.disk.scope.as_ref(), self.running.scope.as_ref(), self.scope_before_reload(now)];
        scopes.into_iter().flatten().all(|scope| scope.contains(namespace))
    }

    fn scope_before_reload(&self, now: Instant) -> Option<&WatchedNamespaces> {
        let (scope, reloaded_by) = self.before_reload.as_ref()?;
        (now < *reloaded_by).then_some(scope)
    }

    /// The distinct label selectors on disk and in use. Together they select the objects that both select.
    pub fn selectors(&self) -> impl Iterator<Item = &String> {
        let running = if self.running.selector == self.disk.selector { None } else { self.running.selector.as_ref() };
        self.disk.selector.iter().chain(running)
    }
}
