//! `probe workloads`: reads a cluster or files, waits if asked, and exits by the verdicts.

mod explain;
mod investigate;
mod live;
mod namespaces;
mod table;

use std::{path::Path, time::Duration};

use anyhow::Result;

use self::table::Format;
pub use self::table::{draw, tally};
use super::{print, spec_args::Namespaces};
use crate::{
    health::finding::ExitStatus,
    input::{MIB, PathFlag, Paths, duration, has_manifest_extension, positive_duration},
    k8s::connection::Connection,
    operators,
    text::{counted, truncated_list},
    workloads::{
        Judgement, ResourceId, Verdict, WorkloadKind, WorkloadRules,
        evidence::{Fact, ShownFact},
        rollouts::Rollouts,
        time::{self, Millis},
        tracking::{DeploymentIndex, TrackedResource},
    },
};

const FILE_LIMIT: u64 = 2048 * MIB;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  probe workloads -A
  probe workloads -n team-a my-job --explain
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
    #[command(flatten)]
    files: Paths<FileFlag>,
    /// Wait until the current generation of each is Healthy, Completed or Suspended; stop early if one is Failed
    #[arg(long, env = "PROBE_WAIT", value_name = "DURATION", value_parser = duration, conflicts_with_all = ["filename", "now"])]
    wait: Option<Duration>,
    /// Judge as of this time, such as 2026-09-01T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = time::parse_time)]
    now: Option<Millis>,
    /// How long a resource may be in progress before it is Degraded
    #[arg(long, env = "PROBE_DEADLINE", value_name = "DURATION", default_value = "10m", value_parser = positive_duration)]
    deadline: Duration,
    /// Show a page for each: the evidence, what was not checked, and the next step
    #[arg(long)]
    explain: bool,
    /// Ask each running job's JobManager about checkpoints and restarts [default: with a NAME or --explain]
    #[arg(
        long,
        env = "PROBE_JOBMANAGERS",
        value_name = "BOOL",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "true",
        value_parser = clap::builder::BoolishValueParser::new()
    )]
    jobmanagers: Option<bool>,
    /// A table, a table with more columns, or one document
    #[arg(short = 'o', long = "output", env = "PROBE_OUTPUT", value_name = "FORMAT", default_value = "text")]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

struct FileFlag;

impl PathFlag for FileFlag {
    fn arg() -> clap::Arg {
        let help = "Read YAML or JSON in place of a cluster: files or folders (repeats; - is standard input)";
        clap::Arg::new("filename").short('f').long("filename").help(help)
    }
}

/// A `NAME` or `KIND/NAME` argument.
#[derive(Clone)]
struct Name {
    kind: Option<&'static WorkloadKind>,
    name: String,
}

impl Name {
    fn parse(text: &str) -> Result<Self, String> {
        match text.split_once('/') {
            Some((kind, name)) => Ok(Self { kind: Some(parse_kind(kind)?), name: name.into() }),
            None => Ok(Self { kind: None, name: text.into() }),
        }
    }

    /// Reads a further value after `-f FIRST` as a name, or returns `None` if it is another path.
    fn after_path(first: &Path, value: &Path) -> Option<Self> {
        // A folder may well be named after a job, so a bare word stays a name after a file.
        let is_on_disk = value.exists() && (first.is_dir() || value.extension().is_some());
        if value == "-" || has_manifest_extension(value) || is_on_disk {
            return None;
        }
        Self::parse(value.to_str()?).ok()
    }

    fn matches(&self, id: ResourceId) -> bool {
        id.name == self.name && self.kind.is_none_or(|kind| kind == id.kind)
    }
}

fn parse_kind(name: &str) -> Result<&'static WorkloadKind, String> {
    let kinds: Vec<_> = all_rules().into_iter().flat_map(WorkloadRules::kinds).collect();
    kinds.iter().copied().find(|kind| kind.has_name(name)).ok_or_else(|| {
        let known: Vec<_> = kinds.iter().map(|kind| kind.name).collect();
        format!("{name:?} is none of {}", known.join(", "))
    })
}

/// The workload rules of every built-in operator.
fn all_rules() -> Vec<&'static dyn WorkloadRules> {
    operators::ALL.iter().filter_map(|operator| operator.workloads()).collect()
}

/// The operators' names for messages, such as `Flink` in "no Flink resources found".
fn operator_names() -> String {
    let names: Vec<_> = all_rules().into_iter().map(WorkloadRules::display_name).collect();
    names.join(" or ")
}

/// One row of the result.
struct Judged<'a> {
    id: ResourceId<'a>,
    judgement: Judgement,
    created: Option<Millis>,
    stamp: &'a str,
    /// Left empty for a plain table, like `next`.
    evidence: Vec<ShownFact>,
    next: Option<String>,
}

pub async fn run(mut args: Args) -> Result<ExitStatus> {
    if args.files.groups.is_empty() {
        return live::from_cluster(&args).await;
    }
    args.take_names_from_files();
    from_files(&args)
}

/// Judges the resources in the files of `-f`.
fn from_files(args: &Args) -> Result<ExitStatus> {
    let mut resources = read_files(args)?;
    let mut is_partial = false;
    if let Some(scope) = args.namespaces.scope()? {
        resources.retain(|tracked| tracked.id().namespace.parse().map_or(true, |namespace| scope.contains(&namespace)));
        let targets = scope.targets();
        let empty = namespaces::without_resources(&targets, &resources);
        // A resource with no namespace may be in any of them, and a name that is not found has its own message.
        let all_have_namespace = resources.iter().all(|tracked| !tracked.id().namespace.is_empty());
        is_partial = !empty.is_empty() && all_have_namespace && args.names.is_empty();
        if is_partial {
            let empty = truncated_list(empty, 5);
            print::note(format_args!("the files hold no {} resource in {empty}", operator_names()));
        }
    }
    let judged = args.judge(&resources, &[], None, false);
    args.report(&judged, is_partial)
}

fn read_files(args: &Args) -> Result<Vec<TrackedResource>> {
    let operators = all_rules();
    let mut resources = Vec::new();
    args.files.read_each(FILE_LIMIT, &format!("{} resource", operator_names()), |source| {
        let found = source.read_objects(|object| {
            let resource = operators.iter().find_map(|rules| rules.read(object));
            if resource.is_none()
                && let Some(kind) = operators.iter().find_map(|rules| rules.unknown_kind(object))
            {
                print::note(format_args!("{}: not judged: an object of the unknown kind {kind:?}", source.name));
            }
            Ok(resource)
        })?;
        // An empty list is valid input. An empty file is not, because a failed export leaves one.
        let is_empty_list = found.is_empty() && source.has_content();
        let is_valid = is_empty_list || found.iter().any(Option::is_some);
        resources.extend(found.into_iter().flatten().map(TrackedResource::unwatched));
        Ok(is_valid)
    })?;
    Ok(resources)
}

impl Args {
    /// `-f` takes several values, so it also takes the names in `-f FILE NAME`.
    fn take_names_from_files(&mut self) {
        for paths in &mut self.files.groups {
            for value in paths.split_off(1) {
                match Name::after_path(&paths[0], &value) {
                    Some(name) => self.names.push(name),
                    None => paths.push(value),
                }
            }
        }
    }

    fn now(&self) -> Millis {
        self.now.unwrap_or_else(time::now)
    }

    fn calls_job_managers(&self) -> bool {
        self.jobmanagers.unwrap_or(self.explain || !self.names.is_empty())
    }

    fn is_wanted(&self, tracked: &TrackedResource) -> bool {
        (self.names.is_empty() || self.names.iter().any(|name| name.matches(tracked.id())))
            && !tracked.resource.is_canary()
    }

    /// Judges the `resources` that were asked for, and sorts them worst first. `related` are further deployments that
    /// they may depend on. `has_all_deployments` says that a deployment which is in neither list does not exist.
    /// Resources from files have no `rollouts`.
    fn judge<'a>(
        &self,
        resources: &'a [TrackedResource],
        related: &[TrackedResource],
        rollouts: Option<&Rollouts>,
        has_all_deployments: bool,
    ) -> Vec<Judged<'a>> {
        let now = self.now();
        let judge_with = |index: DeploymentIndex| {
            let judge = |tracked: &'a TrackedResource| {
                let judgement = index.judge(tracked, has_all_deployments);
                let (mut evidence, mut next) = (Vec::new(), None);
                if self.explain || self.format != Format::Text {
                    evidence = self.evidence(tracked, &index, rollouts, now);
                    next = tracked.resource.next_step(&judgement, now);
                }
                let (created, stamp) = (tracked.resource.created(), tracked.resource.stamp());
                Judged { id: tracked.id(), judgement, created, stamp, evidence, next }
            };
            resources.iter().filter(|tracked| self.is_wanted(tracked)).map(judge).collect::<Vec<_>>()
        };
        let index = || DeploymentIndex::new(related.iter().chain(resources), self.deadline, now);
        let mut judged = match rollouts {
            Some(rollouts) => rollouts.with_surroundings(|surroundings| judge_with(index().within(surroundings))),
            None => judge_with(index()),
        };
        judged.sort_by_key(|one| (one.judgement.verdict, one.id));
        judged
    }

    fn evidence(
        &self,
        tracked: &TrackedResource,
        index: &DeploymentIndex,
        rollouts: Option<&Rollouts>,
        now: Millis,
    ) -> Vec<ShownFact> {
        let show = |fact: Fact| ShownFact::new(&fact, now, now);
        let mut evidence = Vec::from_iter(self.explain.then(|| show(tracked.resource.status_fact())));
        evidence.extend(index.facts(tracked));
        evidence.extend(rollouts.and_then(|rollouts| rollouts.not_checked(tracked.id())).map(show));
        if self.explain && rollouts.is_none() {
            evidence.push(show(Fact::not_checked("cluster", "a file has no pods, Events or JobManager to look at")));
        } else if self.explain && !self.calls_job_managers() {
            evidence.push(show(Fact::not_checked("JobManager", "calls to it are off")));
        }
        evidence
    }

    fn names_not_found<'a>(&'a self, judged: &'a [Judged]) -> impl Iterator<Item = &'a str> {
        let not_found = self.names.iter().filter(|name| !judged.iter().any(|one| name.matches(one.id)));
        not_found.map(|name| name.name.as_str())
    }

    /// Prints the result and returns the exit status. `is_partial` says that some resources could not be seen.
    fn report(&self, judged: &[Judged], is_partial: bool) -> Result<ExitStatus> {
        table::print(self, judged, is_partial)?;
        let missing: Vec<_> = if is_partial { Vec::new() } else { self.names_not_found(judged).collect() };
        if !missing.is_empty() {
            print::note(format_args!("{} not found: {}", counted(missing.len(), "name"), truncated_list(&missing, 5)));
        }
        let worst = judged.first().map(|one| one.judgement.verdict);
        if worst.is_some_and(Verdict::is_bad) || !missing.is_empty() {
            Ok(ExitStatus::Failure)
        } else if worst == Some(Verdict::Unknown) || is_partial {
            Ok(ExitStatus::Undetermined)
        } else {
            Ok(ExitStatus::Success)
        }
    }
}
