//! Time, CPU and memory of processes.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use test_support::{Kubeconfig, Probe, Process, scratch};

use crate::peers;
use crate::table::Figure;

/// A command to run many times. It keeps its home, so caches stay warm.
pub struct Run {
    command: Command,
    code: i32,
    input: Option<PathBuf>,
    errors: PathBuf,
    memory_report: Option<PathBuf>,
}

impl Run {
    /// The arguments are separated by spaces.
    pub fn new(program: impl AsRef<OsStr>, arguments: &str) -> Self {
        let mut command = Process::command(program);
        command.args(arguments.split_whitespace());
        Self { command, code: 0, input: None, errors: scratch::file("stderr", ""), memory_report: None }
    }

    pub fn probe(arguments: &str) -> Self {
        Self::new(Probe::binary(), arguments)
    }

    /// Runs under GNU time, which costs about a millisecond, so that [`Self::peak_memory`] is known.
    pub fn with_peak_memory(program: &Path, arguments: &str) -> Self {
        let report = scratch::file("memory", "");
        let mut run = Self::new(peers::gnu_time(), "--quiet --format=%M --output");
        run.command.arg(&report).arg(program).args(arguments.split_whitespace());
        Self { memory_report: Some(report), ..run }
    }

    pub fn file(mut self, path: &Path) -> Self {
        self.command.arg(path);
        self
    }

    pub fn connected(mut self, kubeconfig: &Kubeconfig) -> Self {
        self.command.env("KUBECONFIG", &kubeconfig.path);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    /// Each run reads this file on its standard input.
    pub fn reading(self, input: &Path) -> Self {
        Self { input: Some(input.into()), ..self }
    }

    pub fn exits(self, code: i32) -> Self {
        Self { code, ..self }
    }

    /// Runs once, and keeps what it prints.
    pub fn output(&mut self) -> PathBuf {
        let output = scratch::file("stdout", "");
        self.run(File::create(&output).unwrap().into());
        output
    }

    pub fn time(&mut self) -> Duration {
        self.run(Stdio::null())
    }

    /// The median of a few runs.
    pub fn median(mut self) -> Duration {
        let [time] = medians(5, [&mut self]);
        time
    }

    /// Of the last run.
    pub fn peak_memory(&self) -> Figure {
        kibibytes(&fs::read_to_string(self.memory_report.as_ref().unwrap()).unwrap())
    }

    fn run(&mut self, output: Stdio) -> Duration {
        if let Some(input) = &self.input {
            self.command.stdin(File::open(input).unwrap());
        }
        self.command.stdout(output).stderr(File::create(&self.errors).unwrap());
        let start = Instant::now();
        let status = self.command.status().unwrap();
        let elapsed = start.elapsed();
        let errors = fs::read_to_string(&self.errors).unwrap();
        assert_eq!(status.code(), Some(self.code), "{:.200}\n{errors}", format!("{:?}", self.command.get_args()));
        elapsed
    }
}

/// The median time of each. They take turns, so that noise falls on all alike, and the median drops a cold first run.
pub fn medians<const N: usize>(rounds: usize, mut runs: [&mut Run; N]) -> [Duration; N] {
    let times: Vec<_> = (0..rounds).map(|_| runs.each_mut().map(|run| run.time())).collect();
    std::array::from_fn(|index| percentile(50, times.iter().map(|round| round[index])))
}

pub fn percentile(rank: usize, times: impl IntoIterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.into_iter().collect();
    times.sort();
    times[(times.len() - 1) * rank / 100]
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// What a process has taken by the time that it is ready.
#[derive(Clone, Copy)]
pub struct Footprint {
    pub time: Duration,
    pub memory: Figure,
    pub descriptors: Figure,
}

impl Footprint {
    pub fn of(process: &Process, started_at: Instant) -> Self {
        let time = started_at.elapsed();
        let descriptors = Figure::Count(process.descriptors() as f64);
        Self { time, memory: peak_resident(process), descriptors }
    }
}

pub fn peak_resident(process: &Process) -> Figure {
    Figure::bytes(1024 * process.peak_resident_kib())
}

pub fn cpu(process: &Process) -> Duration {
    user_and_system_time(process.pid(), 14)
}

/// Of all our children that have ended.
pub fn children_cpu() -> Duration {
    user_and_system_time(std::process::id(), 16)
}

/// `field` is numbered as in proc_pid_stat(5), where the name is the second and a tick is 10 ms.
fn user_and_system_time(pid: u32, field: usize) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(field - 3).take(2);
    Duration::from_millis(10 * ticks.map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
}

pub fn proc_field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).unwrap();
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
}

fn kibibytes(text: &str) -> Figure {
    Figure::bytes(1024 * text.split_whitespace().next().unwrap().parse::<u64>().unwrap())
}
