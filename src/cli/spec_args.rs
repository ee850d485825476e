//! The flags that say what is required, shared by several commands.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};

use crate::{
    http_client,
    input::{MANIFEST_LIMIT, PathFlag, Paths, Source},
    operators::{
        self, BuiltInProfile, Operator, image,
        pod::{ConfigSource, LocalPod, Pod},
    },
    spec::{
        manifests::Manifests,
        names::{Namespace, ResourceName, Version, WatchedNamespaces},
        probe_spec::ProbeSpec,
        profile::{NamespacePolicy, Profile, Requirement},
        rules::account_of,
        settings::{ParsedConfig, ReadConfig, Settings},
    },
    state::Policy,
    workloads::WorkloadRules,
};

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
    /// The namespaces that the flags name, or `None` if neither is given.
    pub fn scope(&self) -> Result<Option<WatchedNamespaces>> {
        ensure!(self.namespace.is_empty() || !self.all_namespaces, "give --namespace or --all-namespaces, not both");
        Ok(if self.all_namespaces {
            Some(WatchedNamespaces::All)
        } else if self.namespace.is_empty() {
            None
        } else {
            Some(WatchedNamespaces::Named(self.namespace.iter().cloned().collect()))
        })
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

#[derive(Clone, Default, clap::Args)]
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
    /// A built-in profile, for an operator or for a job's ServiceAccount [default: flink, unless --require, --watch, --rbac or --config is given]. With strimzi, the STRIMZI_* variables apply as they do in the operator
    #[arg(long, env = "PROBE_PROFILE", value_parser = profile_parser())]
    profile: Option<BuiltInProfile>,
    /// For --profile flink: the operator's mounted configuration directory. WATCH_NAMESPACES and CONF_OVERRIDE_DIR apply as they do there
    #[arg(long, env = "PROBE_OPERATOR_CONFIG", value_name = "DIR")]
    pub operator_config: Option<PathBuf>,
    /// The operator's version, such as 1.15. Without it, what only some versions need is a warning
    #[arg(long, env = "PROBE_OPERATOR_VERSION", value_name = "VERSION")]
    pub operator_version: Option<Version>,
    /// The operator's image. Without --operator-version, a release tag gives the version
    #[arg(long, env = "PROBE_OPERATOR_IMAGE", value_name = "IMAGE")]
    operator_image: Option<String>,
    /// The version in the chart's label, which counts if that image's tag is a commit hash
    #[arg(long, env = "PROBE_CHART_VERSION", value_name = "VERSION")]
    chart_version: Option<String>,
    /// The operator's own namespace [default: that of the account in --as, the pod or the context]
    #[arg(long, env = "PROBE_OPERATOR_NAMESPACE", value_name = "NS")]
    pub operator_namespace: Option<Namespace>,
    /// Whether all namespaces must work, or any one is enough [default: all]
    #[arg(long, env = "PROBE_NAMESPACE_POLICY", value_name = "POLICY")]
    namespace_policy: Option<NamespacePolicy>,
}

impl SpecArgs {
    /// The built-in operator that `--profile` names, or else the default one.
    pub fn operator(&self) -> &'static dyn Operator {
        self.built_in_profile().operator
    }

    /// The name of the profile, if it is for a job's ServiceAccount and not for an operator's.
    pub fn job_profile(&self) -> Option<&'static str> {
        self.profile.filter(|profile| profile.jobs.is_some()).map(BuiltInProfile::name)
    }

    /// How the operator's resources are judged. Fails if they are not, since `flag` asks for it.
    pub fn workload_rules(&self, flag: &str) -> Result<&'static dyn WorkloadRules> {
        let operator = self.operator();
        operator.workloads().with_context(|| format!("{flag}: --profile {} judges no resources", operator.name()))
    }

    /// Whether the operator is configured by its environment, and ours has one of its variables.
    pub fn has_config_variables(&self) -> bool {
        let mut names = self.operator().config_variables().into_iter().flat_map(|variables| variables.all);
        names.any(|name| matches!(LocalPod.variable(name), Ok(Some(_))))
    }

    /// The operator's own namespace, if its variable for that is in our environment.
    fn own_namespace_from_variable(&self) -> Option<Namespace> {
        LocalPod.variable(self.operator().config_variables()?.own_namespace).ok()??.parse().ok()
    }

    fn built_in_profile(&self) -> BuiltInProfile {
        self.profile.unwrap_or(BuiltInProfile { operator: operators::DEFAULT, jobs: None })
    }

    /// What the flags require. Reads every file, so that bad input is refused before the cluster is asked.
    pub fn probe_spec(&self, as_user: Option<&str>) -> Result<ProbeSpec> {
        ensure!(
            self.operator_config.is_none() || self.operator().config_variables().is_none(),
            "--profile {} reads the operator's variables and no directory: leave out --operator-config",
            self.operator().name()
        );
        let mut profile =
            if self.uses_built_in_profile() { self.built_in_profile().load()? } else { Profile::default() };
        if let Some(path) = &self.config {
            let source = Source::read(path, MANIFEST_LIMIT)?;
            profile.merge(Profile::parse(&source)?);
            validate(&profile).map_err(|error| error.context(source.name))?;
        }
        profile.requirements.extend(self.watch.iter().cloned().map(Requirement::watch).chain(self.require.clone()));
        profile.namespace_policy = self.namespace_policy.or(profile.namespace_policy);
        validate(&profile)?;
        ensure!(
            !profile.requirements.is_empty() || !self.rbac.groups.is_empty(),
            "--config lists no requirements and no watches"
        );
        profile.ensure_knows(self.operator_version)?;

        let mut manifests = Manifests::default();
        let wanted = "Role, ClusterRole or binding, so there is nothing to check";
        self.rbac.read_each(MANIFEST_LIMIT, wanted, |source| manifests.add(source))?;
        let account_namespace: Option<Namespace> =
            as_user.and_then(account_of).and_then(|(namespace, _)| namespace.parse().ok());
        let mut scope = self.namespaces.scope()?;
        if self.job_profile().is_some() && scope.is_none() {
            // A job works in the namespace of its ServiceAccount.
            scope = account_namespace.clone().map(|namespace| WatchedNamespaces::Named([namespace].into()));
        }
        let own_namespace =
            self.operator_namespace.clone().or(account_namespace).or_else(|| self.own_namespace_from_variable());
        let version = self.operator_version.or_else(|| self.version_of_image(&profile));
        let namespaces_setting =
            self.uses_built_in_profile().then(|| self.operator().custom_resources().namespaces_setting);
        Ok(ProbeSpec { profile, manifests, scope, version, own_namespace, namespaces_setting, ..ProbeSpec::default() })
    }

    /// A version that is older than the profile counts as unknown. It is no error, because no user typed it.
    fn version_of_image(&self, profile: &Profile) -> Option<Version> {
        let known = profile.versions?;
        let chart = self.chart_version.as_ref().and_then(|label| label.parse().ok());
        let version = image::version(self.operator_image.as_ref()?, chart, &(known.oldest..=known.newest));
        version.filter(|version| *version >= known.oldest)
    }

    /// A function that reads the operator's configuration, if we have its directory or its variables.
    pub fn config_reader(&self, probe_spec: &ProbeSpec) -> Option<ReadConfig> {
        let directory = self.operator_config.clone();
        if directory.is_none() && !self.has_config_variables() {
            return None;
        }
        let operator = self.operator();
        let own_namespace = probe_spec.operator_namespace();
        let version = probe_spec.version;
        let uses_built_in_profile = self.uses_built_in_profile();
        let profile_lists_namespaces = probe_spec.scope.is_none() && !probe_spec.profile.namespaces.is_empty();
        Some(Box::new(move || {
            let own_namespace = own_namespace.clone();
            let source = ConfigSource { pod: &LocalPod, directory: directory.as_deref(), own_namespace, version };
            let parsed = operator.read_config(&source)?;
            let Some(directory) = source.directory.filter(|_| !uses_built_in_profile) else { return Ok(parsed) };
            // A built-in operator's defaults, such as its namespaces and its port, say nothing about another operator.
            operator.ensure_own_config(directory, &source)?;
            ensure!(
                !profile_lists_namespaces || parsed.settings.scope != Some(WatchedNamespaces::All),
                "{} means every namespace, but --config lists some: choose with -n or -A",
                directory.display()
            );
            Ok(parsed)
        }))
    }

    /// Every directory that the operator's configuration is read from, if `--operator-config` is given.
    pub fn config_directories(&self) -> Option<Vec<PathBuf>> {
        let directory = Some(self.operator_config.as_deref()?);
        let source = ConfigSource { pod: &LocalPod, directory, own_namespace: None, version: self.operator_version };
        self.operator().config_directories(&source).ok()
    }

    /// The operator's configuration as it is now, with the flags and the profile applied.
    pub fn first_config(&self, probe_spec: &ProbeSpec) -> Result<ParsedConfig> {
        let mut parsed = match self.config_reader(probe_spec) {
            Some(read) => read().context("--operator-config")?,
            None => ParsedConfig::default(),
        };
        if self.job_profile().is_some() {
            // Jobs run in the operator's namespaces, but its Lease and its other settings are its own.
            parsed.settings = Settings { scope: parsed.settings.scope, ..Settings::default() };
        }
        Ok(probe_spec.effective_config(parsed))
    }

    /// Whether [`Self::probe_spec`] would read a file.
    pub fn names_files(&self) -> bool {
        self.config.is_some() || !self.rbac.groups.is_empty()
    }

    fn uses_built_in_profile(&self) -> bool {
        self.profile.is_some() || !self.has_own_requirements()
    }

    /// Whether a flag gives requirements, which then replace the default profile.
    pub fn has_own_requirements(&self) -> bool {
        self.config.is_some() || !self.require.is_empty() || !self.watch.is_empty() || !self.rbac.groups.is_empty()
    }
}

/// Parses `--profile`, whose values are the names in the registry.
fn profile_parser() -> impl TypedValueParser<Value = BuiltInProfile> {
    let names = BuiltInProfile::all().map(BuiltInProfile::name);
    PossibleValuesParser::new(names).try_map(|name| BuiltInProfile::named(&name).ok_or("no such built-in profile"))
}

/// The policy that the requirements give. It has no grace period or other thresholds, which only `serve` adds.
pub fn policy_of(probe_spec: &ProbeSpec) -> Policy {
    let namespaces = probe_spec.profile.namespace_policy.unwrap_or_default();
    Policy { namespaces, namespaces_setting: probe_spec.namespaces_setting, ..Policy::default() }
}

/// Refuses a profile that has a mistake, a health URL that we could not request among them.
fn validate(profile: &Profile) -> Result<()> {
    if let Some(url) = &profile.operator.health {
        http_client::url(url).context("operator.health")?;
    }
    profile.validate()
}
