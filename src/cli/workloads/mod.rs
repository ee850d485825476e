//! `probe workloads`: reads a cluster or files, waits if asked, and exits by the verdicts.

mod table;

use std::{
    collections::HashMap,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};

pub use self::table::{draw, tally};
use super::{
    needs::Namespaces,
    print::{self, Output},
    wait::Wait,
};
use crate::{
    cluster::{api::Api, connection::Connection, pass},
    flink::{
        Kind,
        health::{
            self, Judgement, Millis, Resource,
            fetch::{Fetched, fetch},
            fleet::{Member, Roll},
        },
    },
    input::{MIB, Source, duration, positive_duration},
    judge::{finding::Outcome, workloads::Verdict},
    requirements::names::Scope,
    text::{counted, some_of, span},
};

const FILE_LIMIT: u64 = 2048 * MIB;

/// How long a failure that may belong to the previous spec must last before it ends a wait.
const STALE_FAILURE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  probe workloads -A
  probe workloads -n team-a my-job --wait 10m
  kubectl get flinkdep,sessionjob -A -o json | probe workloads -f - -o json")]
pub struct Args {
    /// Only resources of these names, as NAME or KIND/NAME
    #[arg(value_name = "NAME", value_parser = Name::parse)]
    names: Vec<Name>,
    #[command(flatten)]
    namespaces: Namespaces,
    /// Only resources with these labels
    #[arg(short = 'l', long, conflicts_with = "filename")]
    selector: Option<String>,
    /// Read YAML or JSON in place of a cluster (repeats; - is standard input)
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Wait until the current generation of each is Healthy, Completed or Suspended; stop early if one is Failed
    #[arg(long, env = "PROBE_WAIT", value_name = "DURATION", value_parser = duration, conflicts_with_all = ["filename", "now"])]
    wait: Option<Duration>,
    /// Judge as of this time, such as 2026-09-01T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = health::parse_time)]
    now: Option<Millis>,
    /// How long a resource may be on its way before it is Degraded
    #[arg(long, env = "PROBE_DEADLINE", value_name = "DURATION", default_value = "10m", value_parser = positive_duration)]
    deadline: Duration,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone)]
struct Name {
    kind: Option<Kind>,
    name: String,
}

impl Name {
    fn parse(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').map_or((None, text), |(kind, name)| (Some(kind), name));
        Ok(Self { kind: kind.map(str::parse).transpose()?, name: name.into() })
    }

    fn is(&self, resource: &Resource) -> bool {
        resource.name == self.name && self.kind.is_none_or(|kind| kind == resource.kind)
    }
}

type Judged<'a> = Vec<(&'a Resource, Judgement)>;

pub async fn run(args: Args) -> Result<Outcome> {
    if args.filename.is_empty() { from_cluster(&args).await } else { from_files(&args) }
}

fn from_files(args: &Args) -> Result<Outcome> {
    let mut members = Vec::new();
    for path in &args.filename {
        let source = Source::read(path, FILE_LIMIT)?;
        let found = source.read_objects(|object| Ok(Resource::read(object).map(Member::unwatched)))?;
        // An empty list is an answer; an empty file is what a failed export leaves.
        ensure!(
            found.iter().any(Option::is_some) || found.is_empty() && source.has_content(),
            "{}: holds no Flink resource",
            source.name
        );
        members.extend(found.into_iter().flatten());
    }
    if let Some(scope) = args.namespaces.scope()? {
        members.retain(|member| member.resource.namespace.parse().map_or(true, |namespace| scope.contains(&namespace)));
    }
    let judged = args.judge(&members, &[], false);
    args.report(&judged, false)
}

async fn from_cluster(args: &Args) -> Result<Outcome> {
    let located = args.connection.locate().await?;
    let home = located.config.default_namespace.parse().map_err(anyhow::Error::msg)?;
    let places = args.namespaces.scope()?.unwrap_or_else(|| Scope::Named([home].into())).places();
    let api = Api::new(&args.connection, located.config, pass::REQUESTS_AT_ONCE)?;

    let (mut members, mut failed_since, mut wait) = (Vec::new(), None, Wait::up_to(args.wait));
    loop {
        let Fetched { resources, relatives, mut troubles, any_kind_is_served } =
            fetch(&api, &places, args.selector.as_deref().unwrap_or_default()).await;
        if let Some((_, trouble)) = troubles.iter().find(|(_, trouble)| trouble.is(400)) {
            bail!("--selector: {}", trouble.message);
        }
        members = if args.wait.is_some() {
            follow(&members, resources, args.deadline)
        } else {
            resources.into_iter().map(Member::unwatched).collect()
        };
        let relatives: Vec<_> = relatives.into_iter().map(Member::unwatched).collect();
        let judged = args.judge(&members, &relatives, troubles.iter().all(|(kind, _)| *kind != Kind::Deployment));

        if !args.names.is_empty() && args.unmatched(&judged).next().is_none() {
            // All that was asked for is here, so other kinds may stay closed to us.
            troubles.retain(|(_, trouble)| !trouble.is(403));
        }
        let failed = || judged.iter().filter(|(_, judgement)| judgement.verdict == Verdict::Failed);
        failed_since = failed().next().and(failed_since.or_else(|| Some(Instant::now())));
        let gave_up = failed().any(|(_, judgement)| !judgement.maybe_stale)
            || failed_since.is_some_and(|at| at.elapsed() > STALE_FAILURE);
        let pending = judged.iter().filter(|(_, judgement)| !judgement.verdict.is_good());
        let pending = some_of(
            pending.map(|(resource, _)| &resource.name).chain(args.unmatched(&judged).filter(|_| any_kind_is_served)),
            3,
        );
        // Asking again will not grant a permission.
        let may_pass = troubles.iter().any(|(_, trouble)| !trouble.is(403));
        let done =
            pending.is_empty() && !may_pass && (!judged.is_empty() || !troubles.is_empty() || !any_kind_is_served);
        if done || gave_up || wait.is_over() {
            let unanswered = troubles.chunk_by(|(_, a), (_, b)| a == b).take(4);
            for (kind, trouble) in unanswered.filter_map(<[_]>::first) {
                print::note(format_args!("cannot list {}: {trouble}", kind.plural()));
            }
            if troubles.is_empty() && !any_kind_is_served {
                print::note("this cluster has no Flink CRDs");
            }
            let outcome = args.report(&judged, !troubles.is_empty() || !any_kind_is_served)?;
            let Some(limit) = args.wait.filter(|_| !done && !gave_up) else { return Ok(outcome) };
            print::note(format_args!("gave up after {}", span(limit)));
            return Ok(if pending.is_empty() && may_pass { outcome } else { Outcome::Wrong });
        }
        let absent = if may_pass { "the API server" } else { "a Flink resource to appear" };
        wait.pause(format!("waiting for {}", if pending.is_empty() { absent } else { &pending })).await;
    }
}

/// Carries what has been watched from one look to the next.
fn follow(earlier: &[Member], resources: Vec<Resource>, deadline: Duration) -> Vec<Member> {
    let key = |resource: &Resource| (resource.kind, resource.namespace.clone(), resource.name.clone());
    let earlier: HashMap<_, _> = earlier.iter().map(|member| (key(&member.resource), member)).collect();
    let now = health::now();
    let member = |resource| {
        let earlier = earlier.get(&key(&resource)).copied();
        Member::new(resource, earlier, deadline, now)
    };
    resources.into_iter().map(member).collect()
}

impl Args {
    /// Worst first.
    fn judge<'a>(&self, members: &'a [Member], relatives: &[Member], complete: bool) -> Judged<'a> {
        let roll = Roll::new(relatives.iter().chain(members), self.deadline, self.now.unwrap_or_else(health::now));
        let asked = |member: &&Member| {
            !member.resource.canary
                && (self.names.is_empty() || self.names.iter().any(|name| name.is(&member.resource)))
        };
        let mut judged: Judged =
            members.iter().filter(asked).map(|member| (&member.resource, roll.judge(member, complete))).collect();
        judged.sort_by(|(a, x), (b, y)| {
            (x.verdict, &a.namespace, &a.name, a.kind).cmp(&(y.verdict, &b.namespace, &b.name, b.kind))
        });
        judged
    }

    fn unmatched<'a>(&'a self, judged: &'a Judged) -> impl Iterator<Item = &'a String> {
        self.names.iter().filter(|name| !judged.iter().any(|(resource, _)| name.is(resource))).map(|name| &name.name)
    }

    /// `partial` says that some resources could not be seen.
    fn report(&self, judged: &Judged, partial: bool) -> Result<Outcome> {
        table::print(judged, partial, self.output.format)?;
        let missing: Vec<_> = self.unmatched(judged).filter(|_| !partial).collect();
        if !missing.is_empty() {
            print::note(format_args!("{} not found: {}", counted(missing.len(), "name"), some_of(&missing, 5)));
        }
        Ok(match judged.first().map(|(_, worst)| worst.verdict) {
            worst if worst.is_some_and(Verdict::is_bad) || !missing.is_empty() => Outcome::Wrong,
            worst if worst == Some(Verdict::Unknown) || partial => Outcome::Undetermined,
            _ => Outcome::Well,
        })
    }
}
