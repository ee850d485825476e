//! `probe status`: asks a running sidecar, for a person or for the kubelet.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use clap::ValueEnum;
use http::Response;

use super::{
    print::{self, BAD, BOLD, Format, GOOD, Output, TextOutput, paint, safe},
    workloads,
};
use crate::{
    health::{
        finding::{ExitStatus, Finding},
        probes::Probe,
    },
    http_client,
    input::positive_duration,
    sidecar::status::{OperatorRole, SidecarStatus},
    state::watches::WatchPhase,
    text::{format_duration, one_line},
};

/// The room for a cause and its fix. An Event's note holds 1,024 bytes, and the kubelet's own words come first.
const EVENT_LENGTH: usize = 900;
/// How much of that the cause may take.
const CAUSE_LENGTH: usize = 600;
const MOST_WORKLOADS: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl -n flink-system exec deploy/flink-kubernetes-operator -c probe -- /probe status
  probe status --address 127.0.0.1:8086 -o json")]
pub struct Args {
    /// The sidecar's HOST:PORT [default: 127.0.0.1:8086, or as $PROBE_LISTEN says]
    #[arg(long, env = "PROBE_ADDRESS", value_name = "HOST:PORT")]
    address: Option<String>,
    /// Act as an exec probe: exit 0 if this probe passes, else print the cause for the pod's Events
    #[arg(long)]
    probe: Option<ProbeName>,
    /// Give up after this long
    #[arg(long, env = "PROBE_TIMEOUT", value_name = "DURATION", default_value = "4s", value_parser = positive_duration)]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ProbeName {
    Readyz,
    Startupz,
    Livez,
}

pub async fn run(args: Args) -> Result<ExitStatus> {
    let listen = std::env::var("PROBE_LISTEN").unwrap_or_default();
    let address = args.address.clone().unwrap_or_else(|| own_address(&listen));
    let authority =
        http_client::url(&address).context("--address")?.authority().map(ToString::to_string).unwrap_or_default();
    let asked = tokio::time::timeout(args.timeout, ask(&authority, &args)).await;
    asked.with_context(|| format!("no answer within {}", format_duration(args.timeout))).flatten().or_else(|error| {
        print::error(&error.context(format!("cannot ask the sidecar at {authority}")));
        Ok(ExitStatus::Undetermined)
    })
}

/// In the sidecar's own container, the environment says where it listens.
fn own_address(listen: &str) -> String {
    let listen = if listen.is_empty() { "8086" } else { listen };
    match listen.rsplit_once(':').unwrap_or(("", listen)) {
        ("" | "0.0.0.0" | "[::]", port) => format!("127.0.0.1:{port}"),
        _ => listen.into(),
    }
}

async fn ask(authority: &str, args: &Args) -> Result<ExitStatus> {
    let get = async |path: &str| {
        Ok::<_, anyhow::Error>(
            http_client::get(&format!("http://{authority}/{path}").parse()?, http_client::RESPONSE_LIMIT).await?,
        )
    };
    let name = args.probe.and_then(|probe| probe.to_possible_value());
    let answer = match name {
        Some(name) => Some(get(name.get_name()).await?),
        None => None,
    };
    let passed = answer.as_ref().map(|answer| answer.status().is_success());
    let is_for_kubelet = answer.is_some() && args.output.format == Format::Text;
    if is_for_kubelet && passed == Some(true) {
        return print::verbatim("ok\n").map(|()| ExitStatus::Success);
    }

    let response = get(if is_for_kubelet { "statusz?brief" } else { "statusz" }).await?;
    ensure!(response.status().is_success(), "/statusz answers {}", response.status());
    let status: SidecarStatus =
        serde_json::from_slice(response.body()).ok().context("it is not a probe sidecar of this version")?;
    let probe = match args.probe {
        Some(ProbeName::Livez) => Probe::Live,
        Some(ProbeName::Startupz) => Probe::Startup,
        Some(ProbeName::Readyz) | None => Probe::Ready,
    };
    let causes: Vec<_> = status.findings.iter().filter(|finding| probe.is_failed_by(finding)).cloned().collect();
    match (args.output.format, &answer) {
        (Format::Json, _) => print::json(&status)?,
        (Format::Text, Some(answer)) => print::verbatim(&(event(&causes, answer) + "\n"))?,
        (Format::Text, None) => overview(&status).print()?,
    }
    Ok(match ExitStatus::of(&causes) {
        // With no probe named, the findings count even while `ReadinessSuspended` lets `/readyz` pass.
        _ if passed.unwrap_or(status.ready && causes.is_empty()) => ExitStatus::Success,
        ExitStatus::Success if status.live => ExitStatus::Undetermined,
        ExitStatus::Success => ExitStatus::Failure,
        outcome => outcome,
    })
}

/// The text for the pod's Event. It holds no time or count that moves, so that the kubelet folds repeats into one Event.
fn event(causes: &[Finding], answer: &Response<Bytes>) -> String {
    let Some((first, rest)) = causes.split_first() else {
        let body = String::from_utf8_lossy(answer.body());
        let failure = body.lines().find_map(|line| line.split_once(" failed: ")).map_or("failing", |(_, cause)| cause);
        return one_line(failure, CAUSE_LENGTH);
    };
    let cause = one_line(&first.headline(), CAUSE_LENGTH);
    let fix = one_line(&first.fix, EVENT_LENGTH - cause.chars().count());
    let mut others: Vec<_> = rest.iter().map(|finding| finding.reason.to_string()).collect();
    others.dedup();
    let also =
        if others.is_empty() { String::new() } else { format!("\nalso: {}; see `probe status`", others.join(", ")) };
    format!("{cause}\nfix: {fix}{also}")
}

fn overview(status: &SidecarStatus) -> TextOutput {
    let mut page = TextOutput::default();
    let readiness = match (status.ready, status.findings.iter().any(Finding::is_error)) {
        (true, false) => paint(GOOD, "Ready"),
        (true, true) => paint(BAD, "Ready despite errors, to keep the webhook reachable"),
        (false, true) => paint(BAD, "Not ready"),
        (false, false) => paint(BAD, "Not ready (starting or stopping)"),
    };
    page.line(format_args!("{readiness}: {:?}; {}", status.rollup, print::tally(&status.findings)));
    let mut field =
        |name, value: String| page.line(format_args!("{} {}", paint(BOLD, format_args!("{name:11}")), safe(&value)));
    field("Identity:", status.identity.clone().unwrap_or_else(|| "unknown".into()));
    if !status.namespaces.is_empty() {
        let healthy = status.namespaces.iter().filter(|namespace| namespace.healthy).count();
        field("Namespaces:", format!("{healthy} of {} healthy", status.namespaces.len()));
    }
    let open = status.watches.iter().filter(|watch| watch.state == WatchPhase::Open).count();
    field("Watches:", format!("{open} of {} open", status.watches.len()));
    let role = match status.operator.role {
        OperatorRole::Leader => "leader",
        OperatorRole::Standby => "standby",
        OperatorRole::NoElection => "no election",
    };
    field("Operator:", format!("health port {}; {role}", status.operator.port));
    if let Some(webhook) = &status.webhook {
        let expiry = webhook.certificate_expires.as_ref().map(|time| format!("; certificate valid until {time}"));
        field("Webhook:", format!("{}: {}{}", webhook.state, webhook.detail, expiry.unwrap_or_default()));
    }
    let judged = status.workloads.iter().flat_map(|workloads| &workloads.items);
    if let Some(workloads) = &status.workloads {
        let counts = workloads::tally(judged.clone().map(|item| item.verdict));
        field(
            "Workloads:",
            if counts.is_empty() { "none".into() } else { format!("{:?}: {counts}", workloads.rollup) },
        );
    }
    if let Some(counts) = &status.publish {
        let refusal = counts.last_refusal.as_ref().map(|refusal| format!(", the last for {refusal}"));
        field(
            "Published:",
            format!("{} written, {} refused{}", counts.written, counts.refused, refusal.unwrap_or_default()),
        );
    }
    field("Restart:", print::restart(&status.restart));
    for finding in &status.findings {
        page.line("");
        page.finding(finding);
        page.line(format_args!("    since {}", safe(&finding.since)));
    }
    let not_good: Vec<_> = judged.filter(|item| !item.verdict.is_good()).collect();
    if !not_good.is_empty() {
        page.line("");
        workloads::draw(&mut page, &not_good[..not_good.len().min(MOST_WORKLOADS)]);
        page.line("`probe workloads` lists them all, with their errors.");
    }
    page
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::finding::{Reason, Severity};

    fn error(reason: Reason, summary_length: usize, fix_length: usize) -> Finding {
        Finding::new(reason, Severity::Error, "s".repeat(summary_length), "f".repeat(fix_length))
    }

    #[test]
    fn an_empty_listen_variable_means_the_default_port() {
        assert_eq!(own_address(""), "127.0.0.1:8086");
    }

    #[test]
    fn a_fix_is_whole_where_the_event_has_room() {
        let cause = error(Reason::Denied, 300, 500);
        assert!(event(std::slice::from_ref(&cause), &Response::default()).ends_with(&cause.fix));
    }

    #[test]
    fn many_long_findings_fit_in_an_event() {
        let mut causes = vec![error(Reason::Denied, 2000, 2000); 500];
        causes.push(error(Reason::NoLeader, 1, 1));
        let text = event(&causes, &Response::default());
        assert!(text.len() <= 1000 && text.ends_with("also: Denied, NoLeader; see `probe status`"), "{text}");
    }
}
