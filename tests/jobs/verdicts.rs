//! Following the verdicts that the sidecar and `probe workloads` give to jobs.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use test_support::{Report, eventually_within, require};

use crate::install::{Install, TENANT};
use crate::job::Job;
use crate::sidecar::repeat_during;
use crate::table::{Table, seconds};

pub const HEALTHY: &str = "Healthy, none";
/// What `Counter.java` throws.
pub const ERROR_TEXT: &str = "told to throw";

pub const FAULTS: Table =
    Table(&["fault", "the sidecar says", "after", "counted from", "`--explain` says", "its rule"]);
const RECOVERIES: Table = Table(&["fault", "ended by", "Healthy after"]);

/// The samples of one sidecar so far.
pub struct Verdicts<'a> {
    pub install: &'a Install,
    samples: Mutex<Vec<Sample>>,
    starting: Mutex<()>,
}

struct Sample {
    at: Instant,
    status: Report,
    metrics: String,
}

/// A fault that has begun, and what must be said of it. Verdicts are written as [`verdict_of`] does.
#[derive(Clone, Copy)]
pub struct Expected<'a> {
    pub fault: &'a str,
    /// The resource.
    pub name: &'a str,
    /// What has just happened, which starts the clock.
    pub counted_from: &'a str,
    pub sidecar: &'a str,
    pub command: &'a str,
    pub rule: &'a str,
}

/// A fault that the sidecar has shown.
pub struct Shown<'a> {
    expected: Expected<'a>,
    at: Instant,
    /// The resource as `--explain` has it in JSON.
    pub explained: Value,
}

impl<'a> Verdicts<'a> {
    /// Samples the sidecar once a second while `work` runs. Asserts that the job's error text is in no sample.
    pub fn during(install: &'a Install, work: impl FnOnce(&Self)) -> Self {
        let verdicts = Self { install, samples: Mutex::default(), starting: Mutex::default() };
        let (began, mut last_said) = (Instant::now(), BTreeMap::new());
        let sample = || {
            let at = Instant::now();
            let (Ok(status), Ok(metrics)) = (install.try_statusz(), install.ask_sidecar("/metrics")) else { return };
            for item in items(&status) {
                let said = format!("{}: {}: {}", item["name"], verdict_of(item), item["message"]);
                if last_said.insert(item["name"].to_string(), said.clone()).as_ref() != Some(&said) {
                    println!("[{}] {said}", seconds(began.elapsed()));
                }
            }
            verdicts.samples.lock().unwrap().push(Sample { at, status, metrics });
        };
        repeat_during(Duration::from_secs(1), sample, || work(&verdicts));
        for Sample { status, metrics, .. } in &*verdicts.samples.lock().unwrap() {
            assert!(!status.to_string().contains(ERROR_TEXT) && !metrics.contains(ERROR_TEXT), "{status}\n{metrics}");
        }
        verdicts
    }

    /// Runs cases that do not disturb each other, each on a thread of its own.
    pub fn side_by_side(&self, cases: &[fn(&Verdicts)]) {
        thread::scope(|scope| cases.iter().for_each(|case| _ = scope.spawn(move || case(self))));
    }

    pub fn assert_always_ready(&self) {
        let samples = self.samples.lock().unwrap();
        let unready = samples.iter().map(|sample| &sample.status).filter(|status| status["ready"] != true);
        let findings: Vec<_> = unready.map(|status| status["findings"].to_string()).collect();
        assert!(!samples.is_empty() && findings.is_empty(), "{findings:#?}");
    }

    /// Creates the job, and waits until it has a checkpoint and is Healthy. Jobs take turns, to spare the CPU.
    pub fn start<'j>(&self, job: Job<'j>) -> Job<'j> {
        let _turn = self.starting.lock().unwrap_or_else(PoisonError::into_inner);
        let job = job.create();
        job.until_running();
        job.until_checkpoint();
        self.until(&job.name, HEALTHY);
        job
    }

    /// The resource in each sample from `since` on, or in all.
    pub fn history(&self, name: &str, since: Option<Instant>) -> Vec<(Instant, Value)> {
        let samples = self.samples.lock().unwrap();
        let find = |sample: &Sample| {
            items(&sample.status).iter().find(|item| item["name"] == name).map(|item| (sample.at, item.clone()))
        };
        samples.iter().filter(|sample| Some(sample.at) >= since).filter_map(find).collect()
    }

    /// Waits for a new sample with this verdict, and returns its time.
    #[track_caller]
    pub fn until(&self, name: &str, verdict: &str) -> Instant {
        let since = Instant::now();
        eventually_within(Duration::from_mins(6), &format!("the sidecar to call {name} {verdict}"), || {
            thread::sleep(Duration::from_secs(1));
            let history = self.history(name, Some(since));
            let found = history.iter().find(|(_, item)| verdict_of(item) == verdict).map(|(at, _)| *at);
            found.ok_or_else(|| history.last().map(|(_, item)| format!("{item:#}")).unwrap_or_default())
        })
    }

    /// Waits until the sidecar and then the command say what is expected, and adds the row to the table.
    #[track_caller]
    pub fn until_shown<'e>(&self, expected: Expected<'e>) -> Shown<'e> {
        let Expected { fault, name, counted_from, sidecar, command, rule } = expected;
        let began = Instant::now();
        let at = self.until(name, sidecar);
        let explained = self.until_explained(name, command, rule);
        let command = if command == sidecar { "the same" } else { command };
        FAULTS.add(&[fault, sidecar, &seconds(at - began), counted_from, command, &format!("`{rule}`")]);
        Shown { expected, at, explained }
    }

    /// Waits until `--explain` gives this verdict by this rule. Prints the page, and returns it as JSON.
    #[track_caller]
    pub fn until_explained(&self, name: &str, verdict: &str, rule: &str) -> Value {
        let explain = format!("workloads -n {TENANT} {name} --explain");
        let mut last_said = String::new();
        eventually_within(Duration::from_mins(3), &format!("`{explain}` to say {verdict} by {rule}"), || {
            let item = self.install.probe(&format!("{explain} -o json")).json()["items"][0].clone();
            let said = format!("{} by {}", verdict_of(&item), item["rule"]);
            if std::mem::replace(&mut last_said, said.clone()) != said {
                println!("$ probe {explain} # {said}\n{}", self.install.probe(&explain).stdout);
            }
            require(item, |item| verdict_of(item) == verdict && item["rule"] == rule)
                .inspect_err(|_| thread::sleep(Duration::from_secs(5)))
        })
    }

    /// Ends the fault, and waits until the sidecar and the command say Healthy.
    /// Asserts that the sidecar's verdict and cause stayed the same for as long as the fault lasted.
    #[track_caller]
    pub fn until_recovered(&self, shown: &Shown, ended_by: &str, end: impl FnOnce()) {
        let Expected { fault, name, sidecar, .. } = shown.expected;
        let mut meanwhile: Vec<_> =
            self.history(name, Some(shown.at)).iter().map(|(_, item)| verdict_of(item)).collect();
        end();
        let ended = Instant::now();
        RECOVERIES.add(&[fault, ended_by, &seconds(self.until(name, HEALTHY) - ended)]);
        self.until_explained(name, HEALTHY, "running");
        meanwhile.dedup();
        assert_eq!(meanwhile, [sidecar], "{fault}");
    }
}

/// The verdict and the cause of a resource, as in `Degraded, user`.
pub fn verdict_of(item: &Value) -> String {
    format!("{}, {}", item["verdict"].as_str().unwrap(), item["cause"].as_str().unwrap())
}

pub fn is_bad(item: &Value) -> bool {
    item["verdict"] == "Degraded" || item["verdict"] == "Failed"
}

fn items(status: &Report) -> &[Value] {
    status["workloads"]["items"].as_array().expect("the README's install turns --workloads on")
}
