//! `probe serve`: flags, logging, and the checks that must pass before the port opens.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::needs::{Needs, policy_of};
use crate::{
    cluster::connection::Connection,
    input::{duration, positive_duration},
    judge::{Policy, finding::Outcome},
    requirements::settings::Settings,
    sidecar::{self, Options},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  probe serve --operator-config /opt/flink/conf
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
    #[arg(
        long,
        env = "PROBE_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        help = "How to write the log"
    )]
    log_format: LogFormat,
    #[command(flatten)]
    needs: Needs,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub async fn run(args: Args) -> Result<Outcome> {
    let Args { listen: (address, port), interval, grace, connection, .. } = args;
    let mut intent = args.needs.intent(connection.as_user.as_deref())?;
    let settings = intent.settle(Settings::default());
    ensure!(
        settings.scope.is_some() || intent.manifests.give_scope(),
        "say where the operator works: --operator-config DIR, --namespace a,b or --all-namespaces"
    );
    let listener = sidecar::listen(address, port)?;
    let located = connection.locate().await?;
    intent.home = located.home;

    start_logging(args.log_format);
    let policy = Policy { grace, ..policy_of(&intent) };
    let tick = Duration::from_secs_f64(args.review_rate.recip());
    sidecar::run(listener, located.config, Options { connection, intent, settings, policy, interval, tick }).await?;
    Ok(Outcome::Well)
}

fn start_logging(format: LogFormat) {
    // Libraries log every failed request, some with the body of the answer. Ours logs changes.
    let log = tracing_subscriber::registry().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO));
    let lines = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => log.with(lines).init(),
        LogFormat::Json => log.with(lines.json().flatten_event(true)).init(),
    }
}

fn listen_address(text: &str) -> Result<(Option<SocketAddr>, u16)> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((None, port));
    }
    let address =
        text.to_socket_addrs().ok().and_then(|mut found| found.next()).context("write HOST:PORT, or a port")?;
    Ok((Some(address), address.port()))
}

fn review_rate(text: &str) -> Result<f64> {
    text.parse().ok().filter(|rate| (0.001..=10_000.0).contains(rate)).context("give a number from 0.001 to 10000")
}
