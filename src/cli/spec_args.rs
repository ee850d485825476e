//! The flags that say what is required, shared by several commands.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;

use crate::{
    input::{MANIFEST_LIMIT, MIB, PathFlag, Paths, Source},
    operators::{
        flink,
        flink::config::{Environment, LEGACY_FILE, STANDARD_FILE},
    },
    spec::{
        manifests::Manifests,
        names::{Namespace, ResourceName, Version, WatchedNamespaces},
        probe_spec::ProbeSpec,
        profile::{NamespacePolicy, Profile, Requirement},
        rules::account_of,
        settings::{ParsedConfig, ReadConfig},
    },
    state::Policy,
};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum BuiltIn {
    Flink,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Namespaces {
    /// The namespaces to look at (comma-separated, repeats)
    #[arg(short, long, env = "PROBE_NAMESPACE", value_name = "NS", value_delimiter = ',')]
    namespace: Vec<Namespace>,
    /// All namespaces
    #[arg(short = 'A', long, env = "PROBE_ALL_NAMESPACES", value_parser = BoolishValueParser::new())]
    all_namespaces: bool,
}

impl Namespaces {
    pub fn scope(&self) -> Result<Option<WatchedNamespaces>> {
        ensure!(self.namespace.is_empty() || !self.all_namespaces, "give --namespace or --all-namespaces, not both");
        let named =
            (!self.namespace.is_empty()).then(|| WatchedNamespaces::Named(self.namespace.iter().cloned().collect()));
        Ok(named.or(self.all_namespaces.then_some(WatchedNamespaces::All)))
    }
}

#[derive(Clone, Debug, Default)]
struct RbacFlag;

impl PathFlag for RbacFlag {
    fn arg() -> clap::Arg {
        let help = "Require what the roles in these manifests grant: files or folders (repeats; - is standard input)";
        clap::Arg::new("rbac").long("rbac").env("PROBE_RBAC").help(help)
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Requirements")]
pub struct SpecArgs {
    #[command(flatten)]
    namespaces: Namespaces,
    /// Require VERBS:RESOURCE[.GROUP][/SUBRESOURCE], such as get,list:pods (repeats; or separate with ';')
    #[arg(long, env = "PROBE_REQUIRE", value_name = "VERBS:RESOURCE", value_delimiter = ';')]
    require: Vec<Requirement>,
    /// Keep a watch open on this kind, which implies list and watch (comma-separated, repeats)
    #[arg(long, env = "PROBE_WATCH", value_name = "RESOURCE", value_delimiter = ',')]
    watch: Vec<ResourceName>,
    #[command(flatten)]
    rbac: Paths<RbacFlag>,
    /// A YAML profile of requirements, watches and policy
    #[arg(long, env = "PROBE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// A built-in profile [default: flink, unless one of the four flags above is given]
    #[arg(long, env = "PROBE_PROFILE")]
    profile: Option<BuiltIn>,
    /// The Flink operator's mounted configuration directory. WATCH_NAMESPACES and CONF_OVERRIDE_DIR apply as they do there
    #[arg(long, env = "PROBE_OPERATOR_CONFIG", value_name = "DIR")]
    pub operator_config: Option<PathBuf>,
    /// The operator's version, such as 1.15. Without it, what only some versions need is a warning
    #[arg(long, env = "PROBE_OPERATOR_VERSION", value_name = "VERSION")]
    pub operator_version: Option<Version>,
    /// The operator's own namespace [default: that of the account in --as, the pod or the context]
    #[arg(long, env = "PROBE_OPERATOR_NAMESPACE", value_name = "NS")]
    pub operator_namespace: Option<Namespace>,
    /// Must every namespace work, or one? [default: all]
    #[arg(long, env = "PROBE_NAMESPACE_POLICY", value_name = "POLICY")]
    namespace_policy: Option<NamespacePolicy>,
}

impl SpecArgs {
    /// Reads every file, so that bad input is refused before the cluster is asked.
    pub fn probe_spec(&self, as_user: Option<&str>) -> Result<ProbeSpec> {
        let mut profile = if self.uses_flink_profile() { flink::profile()? } else { Profile::default() };
        if let Some(path) = &self.config {
            let source = Source::read(path, MANIFEST_LIMIT)?;
            profile.merge(Profile::parse(&source)?);
            profile.validate().map_err(|error| error.context(source.name))?;
        }
        profile.requirements.extend(self.watch.iter().cloned().map(Requirement::watch).chain(self.require.clone()));
        profile.namespace_policy = self.namespace_policy.or(profile.namespace_policy);
        profile.validate()?;
        ensure!(
            !profile.requirements.is_empty() || !self.rbac.groups.is_empty(),
            "--config lists no requirements and no watches"
        );
        profile.ensure_knows(self.operator_version)?;

        let mut manifests = Manifests::default();
        let wanted = "Role, ClusterRole or binding, so there is nothing to check";
        self.rbac.read_each(MANIFEST_LIMIT, wanted, |source| manifests.add(source))?;
        let account_namespace = as_user.and_then(account_of).and_then(|(namespace, _)| namespace.parse().ok());
        let own_namespace = self.operator_namespace.clone().or(account_namespace);
        let (scope, version) = (self.namespaces.scope()?, self.operator_version);
        Ok(ProbeSpec { profile, manifests, scope, version, own_namespace, ..ProbeSpec::default() })
    }

    pub fn config_reader(&self, probe_spec: &ProbeSpec) -> Option<ReadConfig> {
        let directory = self.operator_config.clone()?;
        let environment = Environment::new(|name| std::env::var(name).ok(), probe_spec.own(), probe_spec.version);
        if self.uses_flink_profile() {
            return Some(Box::new(move || flink::config::read(&directory, &environment)));
        }
        let profile_says_where = probe_spec.scope.is_none() && !probe_spec.profile.namespaces.is_empty();
        Some(Box::new(move || {
            let parsed = flink::config::read(&directory, &environment)?;
            // Flink's defaults, such as every namespace and port 8085, say nothing about another operator.
            ensure!(
                is_flink_operator_config(&directory, &environment),
                "{} sets no kubernetes.operator key, and only a Flink operator's config can be read: \
                 leave this flag out, and name the namespaces with -n",
                directory.display()
            );
            ensure!(
                !profile_says_where || parsed.settings.scope != Some(WatchedNamespaces::All),
                "{} means every namespace, but --config lists some: choose with -n or -A",
                directory.display()
            );
            Ok(parsed)
        }))
    }

    /// The operator's configuration as it is now, with the flags and the profile applied.
    pub fn first_config(&self, probe_spec: &ProbeSpec) -> Result<ParsedConfig> {
        let parsed = self
            .config_reader(probe_spec)
            .map(|read| read())
            .transpose()
            .context("--operator-config")?
            .unwrap_or_default();
        Ok(probe_spec.settle(parsed))
    }

    fn uses_flink_profile(&self) -> bool {
        self.profile.is_some() || !self.has_own_requirements()
    }

    pub fn has_own_requirements(&self) -> bool {
        self.config.is_some() || !self.require.is_empty() || !self.watch.is_empty() || !self.rbac.groups.is_empty()
    }
}

/// Whether the files name namespaces as the Flink operator's do, or have any other key of that operator.
fn is_flink_operator_config(directory: &Path, environment: &Environment) -> bool {
    let has_key = |name: &str| {
        Source::read(&directory.join(name), MIB).is_ok_and(|file| file.text.contains("kubernetes.operator."))
    };
    // Other operators read WATCH_NAMESPACES too, so it proves nothing.
    let files_only = Environment { watch_namespaces: None, ..environment.clone() };
    let names_namespaces = |parsed: ParsedConfig| matches!(parsed.settings.scope, Some(WatchedNamespaces::Named(names)) if !names.is_empty());
    has_key(LEGACY_FILE)
        || has_key(STANDARD_FILE)
        || flink::config::read(directory, &files_only).is_ok_and(names_namespaces)
}

/// For a one-shot command, which has no grace.
pub fn policy_of(probe_spec: &ProbeSpec) -> Policy {
    Policy { namespaces: probe_spec.profile.namespace_policy.unwrap_or_default(), ..Policy::default() }
}
