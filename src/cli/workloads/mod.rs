//! `probe workloads`: reads a cluster or files, waits if asked, and exits by the verdicts.

mod live;
mod namespaces;
mod table;

use std::{path::Path, time::Duration};

use anyhow::Result;

pub use self::table::{draw, tally};
use super::{
    print::{self, Output},
    spec_args::Namespaces,
};
use crate::{
    health::finding::ExitStatus,
    input::{MIB, PathFlag, Paths, duration, has_manifest_extension, positive_duration},
    k8s::connection::Connection,
    operators::flink::{
        FlinkKind, workloads,
        workloads::{
            Judgement, Millis, Resource,
            roll::{Member, Roll},
        },
    },
    text::{counted, truncated_list},
    workloads::Verdict,
};

const FILE_LIMIT: u64 = 2048 * MIB;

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
    #[command(flatten)]
    files: Paths<FileFlag>,
    /// Wait until the current generation of each is Healthy, Completed or Suspended; stop early if one is Failed
    #[arg(long, env = "PROBE_WAIT", value_name = "DURATION", value_parser = duration, conflicts_with_all = ["filename", "now"])]
    wait: Option<Duration>,
    /// Judge as of this time, such as 2026-09-01T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = workloads::parse_time)]
    now: Option<Millis>,
    /// How long a resource may be in progress before it is Degraded
    #[arg(long, env = "PROBE_DEADLINE", value_name = "DURATION", default_value = "10m", value_parser = positive_duration)]
    deadline: Duration,
    #[command(flatten)]
    output: Output,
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

#[derive(Clone)]
struct Name {
    kind: Option<FlinkKind>,
    name: String,
}

impl Name {
    fn parse(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').map_or((None, text), |(kind, name)| (Some(kind), name));
        Ok(Self { kind: kind.map(str::parse).transpose()?, name: name.into() })
    }

    /// The name that a further value after `-f FIRST` is, unless it is another path.
    fn after_path(first: &Path, value: &Path) -> Option<Self> {
        // A folder may well be named after a job, so a bare word stays a name after a file.
        let is_on_disk = value.exists() && (first.is_dir() || value.extension().is_some());
        if value == "-" || has_manifest_extension(value) || is_on_disk {
            return None;
        }
        Self::parse(value.to_str()?).ok()
    }

    fn is(&self, resource: &Resource) -> bool {
        resource.name == self.name && self.kind.is_none_or(|kind| kind == resource.kind)
    }
}

type Judged<'a> = Vec<(&'a Resource, Judgement)>;

pub async fn run(mut args: Args) -> Result<ExitStatus> {
    if args.files.groups.is_empty() {
        return live::from_cluster(&args).await;
    }
    args.take_names_from_files();
    from_files(&args)
}

fn from_files(args: &Args) -> Result<ExitStatus> {
    let mut members = Vec::new();
    args.files.read_each(FILE_LIMIT, "Flink resource", |source| {
        let found = source.read_objects(|object| {
            let resource = Resource::read(object);
            if let Some(kind) = resource.is_none().then(|| Resource::unknown_kind(object)).flatten() {
                print::note(format_args!("{}: not judged: an object of the unknown kind {kind:?}", source.name));
            }
            Ok(resource.map(Member::unwatched))
        })?;
        // An empty list is an answer; an empty file is what a failed export leaves.
        let answers = found.iter().any(Option::is_some) || found.is_empty() && source.has_content();
        members.extend(found.into_iter().flatten());
        Ok(answers)
    })?;
    let mut partial = false;
    if let Some(scope) = args.namespaces.scope()? {
        members.retain(|member| member.resource.namespace.parse().map_or(true, |namespace| scope.contains(&namespace)));
        let targets = scope.targets();
        let unseen = namespaces::without_members(&targets, &members);
        // A resource with no namespace may be in any of them, and a name that is not found has its own message.
        let all_placed = members.iter().all(|member| !member.resource.namespace.is_empty());
        partial = !unseen.is_empty() && all_placed && args.names.is_empty();
        if partial {
            print::note(format_args!("the files hold no Flink resource in {}", truncated_list(unseen, 5)));
        }
    }
    let judged = args.judge(&members, &[], false);
    args.report(&judged, partial)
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

    /// Worst first.
    fn judge<'a>(&self, members: &'a [Member], relatives: &[Member], complete: bool) -> Judged<'a> {
        let roll = Roll::new(relatives.iter().chain(members), self.deadline, self.now.unwrap_or_else(workloads::now));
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
    fn report(&self, judged: &Judged, partial: bool) -> Result<ExitStatus> {
        table::print(judged, partial, self.output.format)?;
        let missing: Vec<_> = self.unmatched(judged).filter(|_| !partial).collect();
        if !missing.is_empty() {
            print::note(format_args!("{} not found: {}", counted(missing.len(), "name"), truncated_list(&missing, 5)));
        }
        Ok(match judged.first().map(|(_, worst)| worst.verdict) {
            worst if worst.is_some_and(Verdict::is_bad) || !missing.is_empty() => ExitStatus::Failure,
            worst if worst == Some(Verdict::Unknown) || partial => ExitStatus::Undetermined,
            _ => ExitStatus::Success,
        })
    }
}
