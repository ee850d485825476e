//! `probe serve`: flags, logging, and the checks that must pass before the port opens.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::{ArgAction, builder::BoolishValueParser};

use super::spec_args::{SpecArgs, policy_of};
use crate::{
    health::finding::ExitStatus,
    http_client,
    input::{duration, positive_duration},
    k8s::connection::Connection,
    sidecar::{
        self, SidecarOptions,
        config_volume::is_unchanged_since_pod_start,
        logging::{self, LogFormat, LogLevel},
    },
    spec::{probe_spec::ProbeSpec, profile::Origin, settings::ParsedConfig},
    state::{Policy, State, config::OperatorConfig},
    workloads::{WorkloadRules, store::WorkloadStore},
};

#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
#[command(after_help = "Examples:
  probe serve --operator-config /opt/flink/conf
  STRIMZI_NAMESPACE=kafka probe serve --profile strimzi
  probe serve -n team-a,team-b --watch deployments.apps --require update:deployments.apps/scale")]
pub struct Args {
    /// HOST:PORT, or a port alone for every address, IPv4 and IPv6
    #[arg(long, env = "PROBE_LISTEN", value_name = "ADDRESS", default_value = "8086", value_parser = listen_address)]
    listen: (Option<SocketAddr>, u16),
    /// How often each namespace is reviewed, as far as --review-rate allows
    #[arg(long, env = "PROBE_INTERVAL", value_name = "DURATION", default_value = "10s", value_parser = positive_duration)]
    interval: Duration,
    /// How long requests may keep failing before /readyz does
    #[arg(long, env = "PROBE_GRACE", value_name = "DURATION", default_value = "60s", value_parser = duration)]
    grace: Duration,
    /// Reviews a second in steady state, however many namespaces there are
    #[arg(long, env = "PROBE_REVIEW_RATE", value_name = "RATE", default_value = "1", value_parser = review_rate)]
    review_rate: f64,
    /// The operator's own health URL [default: from its config or the profile, else not checked]
    #[arg(long, env = "PROBE_OPERATOR_HEALTH", value_name = "URL", value_parser = http_client::url)]
    operator_health: Option<http::Uri>,
    /// How long the operator may take to open that port. Meanwhile the pod is not ready, and nothing is wrong
    #[arg(long, env = "PROBE_START_TIMEOUT", value_name = "DURATION", default_value = "5m", value_parser = positive_duration)]
    start_timeout: Duration,
    /// How long the operator may leave a new object untouched before /readyz fails [default: from the profile, else 2m]
    #[arg(long, env = "PROBE_STALL_AFTER", value_name = "DURATION", value_parser = positive_duration)]
    stall_after: Option<Duration>,
    /// How long it may do so before /livez fails. For Flink, keep it above your longest savepoint
    #[arg(long, env = "PROBE_RESTART_AFTER", value_name = "DURATION", default_value = "15m", value_parser = positive_duration)]
    restart_after: Duration,
    /// Test the operator's admission webhook with a dry-run write every 10 s
    #[arg(
        long,
        env = "PROBE_CHECK_WEBHOOK",
        value_name = "BOOL",
        default_value = "true",
        action = ArgAction::Set,
        value_parser = BoolishValueParser::new()
    )]
    check_webhook: bool,
    /// Where that webhook listens in this pod [default: from the profile]
    #[arg(long, env = "PROBE_WEBHOOK_ADDRESS", value_name = "IP:PORT")]
    webhook_address: Option<SocketAddr>,
    /// For --profile flink: also judge the resources that the watches see. Their health never fails a probe
    #[arg(long, env = "PROBE_WORKLOADS", value_parser = BoolishValueParser::new())]
    workloads: bool,
    /// Write each verdict into its resource's annotations, for Argo CD, Flux and Karmada. It implies --workloads
    #[arg(long, env = "PROBE_PUBLISH", value_parser = BoolishValueParser::new())]
    publish: bool,
    /// With --workloads, inside the cluster: ask each running job's JobManager about checkpoints and restarts
    #[arg(
        long,
        env = "PROBE_JOBMANAGERS",
        value_name = "BOOL",
        default_value = "true",
        action = ArgAction::Set,
        value_parser = BoolishValueParser::new()
    )]
    jobmanagers: bool,
    /// With --workloads: how long a resource may be in progress before it is Degraded
    #[arg(long, env = "PROBE_DEADLINE", value_name = "DURATION", default_value = "10m", value_parser = positive_duration)]
    deadline: Duration,
    /// How to write the log
    #[arg(long, env = "PROBE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// How much to log. With debug, each observation and each action is logged too
    #[arg(long, env = "PROBE_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LogLevel,
    #[command(flatten)]
    spec: SpecArgs,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    /// Refuses the flags that are wrong together, and returns what they require.
    fn probe_spec(&self) -> Result<ProbeSpec> {
        let spec = &self.spec;
        if let Some(name) = spec.job_profile() {
            anyhow::bail!("serve runs beside an operator, and --profile {name} is for a job: use check-rbac or doctor");
        }
        let mut probe_spec = spec.probe_spec(self.connection.as_user.as_deref())?;
        probe_spec.health_url = self.operator_health.as_ref().map(ToString::to_string);
        // The variables are checked by `run`, since `inject` does not have them.
        ensure!(
            has_scope(&probe_spec) || spec.operator_config.is_some() || spec.operator().config_variables().is_some(),
            "say where the operator works: --operator-config DIR, --namespace a,b or --all-namespaces"
        );
        self.workload_rules(&probe_spec)?;
        Ok(probe_spec)
    }

    /// How resources are judged, if a flag asks for that. Fails if none could be.
    fn workload_rules(&self, probe_spec: &ProbeSpec) -> Result<Option<&'static dyn WorkloadRules>> {
        if !self.workloads && !self.publish {
            return Ok(None);
        }
        let flag = if self.publish { "--publish" } else { "--workloads" };
        let rules = self.spec.workload_rules(flag)?;
        let watched = probe_spec.profile.requirements.iter().filter(|entry| matches!(entry.origin, Origin::Watch(_)));
        let operator = self.spec.operator();
        ensure!(
            watched.flat_map(|entry| &entry.resources).any(|resource| rules.judges(&resource.name)),
            "{flag} needs a watch on a {} kind: add --profile {}",
            operator.display_name(),
            operator.name()
        );
        Ok(Some(rules))
    }

    /// The same checks for `inject`, as far as they can be made outside the pod. Returns where it would listen.
    pub(super) fn check(&self) -> Result<(Option<SocketAddr>, u16)> {
        if !self.spec.names_files() {
            self.probe_spec()?;
        }
        Ok(self.listen)
    }
}

/// Refuses bad flags, opens the port, and then runs the sidecar until it is stopped.
pub async fn run(args: Args) -> Result<ExitStatus> {
    let mut probe_spec = args.probe_spec()?;
    let operator = args.spec.operator();
    ensure!(
        has_scope(&probe_spec) || args.spec.config_reader(&probe_spec).is_some(),
        "say where the operator works: copy its variables, such as {}, or give --namespace a,b or --all-namespaces",
        operator.custom_resources().namespaces_setting
    );
    let workloads =
        args.workload_rules(&probe_spec)?.map(|rules| WorkloadStore::new(rules, args.deadline, args.publish));
    let Args {
        listen: (address, port),
        interval,
        grace,
        start_timeout,
        stall_after,
        restart_after,
        spec,
        connection,
        ..
    } = args;
    let stall_after = stall_after.map_or_else(|| probe_spec.profile.operator.stall_after(), Ok)?;
    let mut webhook = if args.check_webhook { probe_spec.profile.webhook.clone() } else { None };
    if let Some(webhook) = &mut webhook {
        webhook.address = args.webhook_address.unwrap_or(webhook.address);
        probe_spec.profile.requirements.push(webhook.requirement());
    }
    let listener = sidecar::listen(address, port)?;
    let located = connection.locate().await?;
    probe_spec.current_namespace = located.current_namespace;
    let operator_config = first_config(&spec, &probe_spec);
    let read_config = spec.config_reader(&probe_spec);

    let _log = logging::start(args.log_format, args.log_level);
    if let Some(caveat) = probe_spec.version_caveat() {
        tracing::warn!("{caveat}");
    }
    // The operator holds the Lease under this name, and containers of one pod share it.
    let pod = std::env::var("HOSTNAME").unwrap_or_default();
    let policy = Policy { grace, start_timeout, stall_after, restart_after, pod, webhook, ..policy_of(&probe_spec) };
    let tick = Duration::from_secs_f64(args.review_rate.recip());
    let mut state = State::new(policy, operator_config);
    state.workloads = workloads;
    let object_checks = operator.object_checks();
    let calls_runtimes = args.jobmanagers && located.is_in_cluster;
    let options = SidecarOptions { connection, probe_spec, read_config, object_checks, interval, tick, calls_runtimes };
    sidecar::run(listener, located.config, state, options).await?;
    Ok(ExitStatus::Success)
}

/// Whether a flag, the profile or the manifests name the namespaces.
fn has_scope(probe_spec: &ProbeSpec) -> bool {
    probe_spec.scope.is_some() || !probe_spec.profile.namespaces.is_empty() || !probe_spec.manifests.is_empty()
}

/// The operator's config at start. One that cannot be read is a finding: if we exited, a liveness probe that goes
/// through us would restart an operator that could not start again.
fn first_config(spec: &SpecArgs, probe_spec: &ProbeSpec) -> OperatorConfig {
    let mut config = match spec.first_config(probe_spec) {
        Ok(parsed) => OperatorConfig::new(parsed),
        Err(error) => {
            OperatorConfig::unread(probe_spec.effective_config(ParsedConfig::default()).settings, format!("{error:#}"))
        }
    };
    // If the files have not changed since the pod started, the running operator has read the same port from them.
    let is_unchanged = spec
        .config_directories()
        .is_some_and(|directories| directories.iter().all(|directory| is_unchanged_since_pod_start(directory)));
    config.confirmed_health_url = if is_unchanged {
        config.running.health_url.clone()
    } else {
        probe_spec.health_url.clone().or(probe_spec.profile.operator.health.clone())
    };
    config
}

/// Parses `--listen`. A port alone gives no address, which means every address.
fn listen_address(text: &str) -> Result<(Option<SocketAddr>, u16)> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((None, port));
    }
    let address =
        text.to_socket_addrs().ok().and_then(|mut found| found.next()).context("write HOST:PORT, or a port")?;
    Ok((Some(address), address.port()))
}

/// Parses `--review-rate`.
fn review_rate(text: &str) -> Result<f64> {
    text.parse().ok().filter(|rate| (0.001..=10_000.0).contains(rate)).context("give a number from 0.001 to 10000")
}
