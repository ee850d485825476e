//! A small cluster with an operator and a sidecar, on a clock of its own. It knows the truth that the sidecar may not.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{
    input::Source,
    judge::{
        Facts, Policy,
        config::Config,
        ledger::{Presence, Trust, Verdict},
        operator::Sample,
        report::{Judge, Report},
        stall::{Generations, Sighting, Testimony, Touch},
        trouble::{Failing, Trouble},
        watches::{self, Phase, WatchId, WatchState},
    },
    requirements::{
        catalog::{Catalog, Kind},
        intent::Intent,
        names::{Place, Scope},
        profile::Profile,
        rules::{Identity, Rule, Rules},
        settings::Reading,
    },
};

/// Version 2.0 cannot start without Ingresses, and 1.0 can. The sidecar is not told which one runs.
const PROFILE: &str = "
versions: {oldest: '1.0', newest: '2.0'}
watches: [{resource: jobs, finalizer: x}, {resource: ingresses, since: '2.0'}]";
const SAMPLE_PERIOD: Duration = Duration::from_secs(2);

/// Something in the cluster that can keep the operator from starting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Unbound(&'static str),
    NoIngresses,
    UnreadableObject,
    UnreadableConfig,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Break(Fault),
    Fix(Fault),
    /// Whether the API server answers from now on.
    Api(bool),
    /// The operator stops answering.
    Freeze,
    /// The operator's container is restarted, and its port is closed.
    Restart,
    /// The operator finishes its start, unless a fault stops it.
    Boot,
    RestartSidecar,
    /// The sidecar can no longer be sure that it samples the operator's port.
    DoubtPort,
    /// A tenant creates an object in `a`, with this UID, that the operator leaves untouched.
    Create(&'static str),
    Delete,
    /// The operator marks a new object in this namespace.
    Mark(&'static str),
    /// A routine review of one namespace.
    Review(&'static str),
    /// The sidecar asks what it has marked stale.
    CatchUp,
    /// Seconds in which the sidecar samples the port and reviews nothing.
    Sample(u64),
    /// Seconds in which it also catches up after each sample.
    Run(u64),
}

pub struct Simulation {
    pub now: Instant,
    /// The true faults, and when each began.
    pub faults: BTreeMap<Fault, Instant>,
    needs_ingresses: bool,
    port: Sample,
    api_answers: bool,
    facts: Facts,
    judge: Judge,
    pub report: Report,
    /// Every report since the last step began, with its time and the true state of the port.
    pub reports: Vec<(Instant, Sample, Report)>,
}

impl Simulation {
    /// A sidecar that has just started beside a running operator.
    pub fn new(needs_ingresses: bool) -> Self {
        let (facts, judge) = new_sidecar();
        Self {
            now: Instant::now(),
            faults: BTreeMap::new(),
            needs_ingresses,
            port: Sample::Up,
            api_answers: true,
            facts,
            judge,
            report: Report::default(),
            reports: Vec::new(),
        }
    }

    /// The faults that would stop this operator's start, with when each began.
    pub fn obstacles(&self) -> impl Iterator<Item = (Fault, Instant)> {
        let faults = self.faults.iter().map(|(fault, since)| (*fault, *since));
        faults.filter(|(fault, _)| *fault != Fault::NoIngresses || self.needs_ingresses)
    }

    pub fn apply(&mut self, step: Step) {
        self.reports.clear();
        self.now += Duration::from_millis(1);
        match step {
            Step::Break(fault) => {
                self.faults.entry(fault).or_insert(self.now);
            }
            Step::Fix(fault) => {
                self.faults.remove(&fault);
            }
            Step::Api(answers) => self.api_answers = answers,
            Step::Freeze if self.port == Sample::Up => self.port = Sample::Slow,
            Step::Restart => {
                self.port = Sample::Closed;
                self.sample();
            }
            Step::Boot if self.port == Sample::Closed => self.boot(),
            Step::Freeze | Step::Boot => {}
            Step::RestartSidecar => (self.facts, self.judge) = new_sidecar(),
            Step::DoubtPort => self.facts.config.confirmed_health_url = None,
            Step::Create(uid) => self.see("a", "stuck", uid, Touch::Untouched),
            Step::Delete => self.see("a", "stuck", "", Touch::Gone),
            Step::Mark(namespace) => {
                self.see(namespace, "other", "other", Touch::Untouched);
                self.see(namespace, "other", "other", Touch::Touched);
            }
            Step::Review(namespace) => self.review(&place(namespace)),
            Step::CatchUp => self.catch_up(),
            Step::Sample(seconds) | Step::Run(seconds) => {
                for _ in 0..seconds / SAMPLE_PERIOD.as_secs() {
                    self.sample();
                    if matches!(step, Step::Run(_)) {
                        self.catch_up();
                    }
                }
            }
        }
        self.assess();
    }

    /// A start takes seconds, in which the sidecar looks at everything.
    fn boot(&mut self) {
        self.sample();
        self.facts.ledger.mark_all_stale();
        self.catch_up();
        if self.api_answers && self.obstacles().next().is_none() {
            self.port = Sample::Up;
            self.sample();
        }
    }

    fn sample(&mut self) {
        self.now += SAMPLE_PERIOD;
        self.facts.port.record(self.port, self.now);
        let stall_after = policy().stall_after;
        for inquest in self.facts.stalls.start_inquests(usize::MAX, stall_after, self.now) {
            let result = (Generations::new(), inquest.object.as_ref().map(|_| Testimony::Accepted));
            self.facts.stalls.hear(&inquest, Some(result), stall_after, self.now);
        }
        self.assess();
    }

    fn see(&mut self, namespace: &str, name: &str, uid: &str, state: Touch) {
        let sighting = Sighting { namespace: namespace.parse().unwrap(), name: name.into(), uid: uid.into(), state };
        self.facts.stalls.see(&jobs_in(namespace), sighting, self.now);
    }

    fn catch_up(&mut self) {
        self.facts.ledger.discovery_is_stale &= !self.api_answers;
        self.review(&Place::Cluster);
        for place in self.facts.ledger.stale() {
            self.review(&place);
        }
    }

    fn review(&mut self, place: &Place) {
        if !self.api_answers {
            Failing::extend(&mut self.facts.outage, Trouble::default(), self.now);
            return self.assess();
        }
        self.facts.outage = None;
        let is_unbound = |fault: &Fault| matches!(fault, Fault::Unbound(namespace) if *namespace == place.as_str());
        let mut resources = Vec::new();
        if !self.faults.keys().any(is_unbound) {
            resources.push("jobs".into());
            resources.extend((!self.faults.contains_key(&Fault::NoIngresses)).then(|| "ingresses".into()));
        }
        let rule = Rule { verbs: vec!["*".into()], api_groups: vec![String::new()], resources, ..Rule::default() };
        let mut standing = self.facts.ledger.places[place].clone();
        let (answers, unlisted) = standing.reconcile(&Rules { rules: vec![rule], complete: true }, Trust::Listed);
        standing.answers = answers;
        for check in unlisted {
            standing.answers[check].verdict = Verdict::Denied;
        }
        standing.reviewed = Some(self.now);
        self.facts.ledger.record(place, standing);
        self.facts.ledger.places.get_mut(place).unwrap().note_presence(Presence::Exists, self.now);
        self.assess();
    }

    /// The config and the watches deliver at once, so they are up to date at every assessment.
    fn assess(&mut self) {
        let is_broken = |fault| self.faults.contains_key(&fault);
        self.facts.config.unreadable = is_broken(Fault::UnreadableConfig).then(String::new);
        for (id, wanted) in watches::wanted(&self.facts.ledger) {
            let watch = self.facts.watches.entry(id).or_insert_with(|| WatchState::new(wanted.need));
            watch.phase = if wanted.possible { Phase::Open } else { Phase::Waiting };
        }
        let jobs = jobs_in("b");
        self.facts.objects.begin_list(&jobs);
        let field = is_broken(Fault::UnreadableObject).then(|| "spec is not a map".into());
        self.facts.objects.record(&jobs, &"b".parse().unwrap(), "odd", field);
        self.facts.objects.end_list(&jobs);
        self.report = self.judge.assess(&mut self.facts, self.now);
        self.reports.push((self.now, self.port, self.report.clone()));
    }
}

fn place(namespace: &str) -> Place {
    Place::In(namespace.parse().unwrap())
}

fn jobs_in(namespace: &str) -> WatchId {
    WatchId { place: place(namespace), resource: "jobs".into() }
}

/// The defaults of `probe serve`.
fn policy() -> Policy {
    let [grace, start_timeout, stall_after, restart_after] = [1, 5, 2, 15].map(Duration::from_mins);
    Policy { grace, start_timeout, stall_after, restart_after, ..Policy::default() }
}

fn new_sidecar() -> (Facts, Judge) {
    let profile = Profile::parse(&Source { name: String::new(), text: PROFILE.into() }).unwrap();
    let scope = Some(Scope::Named(["a", "b"].map(|name| name.parse().unwrap()).into()));
    let intent = Intent { profile, scope, health_url: Some("port".into()), ..Intent::default() };
    let reading = intent.settle(Reading::default());
    let kind = |plural: &str| Kind { plural: plural.into(), verbs: vec![(String::new(), vec![])], ..Kind::default() };
    let catalog = Catalog { kinds: vec![kind("jobs"), kind("ingresses")] };
    let plan = intent.plan(&reading.settings, &Identity::default(), &catalog).unwrap();
    let mut facts = Facts { config: Config::new(reading), ..Facts::default() };
    facts.config.confirmed_health_url = intent.health_url;
    facts.ledger.adopt(plan);
    (facts, Judge::new(policy()))
}
