//! A small cluster with an operator and a sidecar, on a clock of its own. It knows the truth that the sidecar may not.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{assess_and_act, check_stalls, initial_state, review, sync_watches};
use crate::{
    health::report::Report,
    k8s::error::ApiError,
    spec::names::Target,
    state::{
        Policy, State,
        access::NamespacePhase,
        observation::{Observation, SeenObject, Stale, WatchUpdate},
        operator_health::HealthResult,
        stalls::{ObjectEvent, ReconcileState},
        watches::{WatchId, WatchPhase},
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
    port: HealthResult,
    api_answers: bool,
    state: State,
    pub report: Report,
    /// Every report since the last step began, with its time and the true state of the port.
    pub reports: Vec<(Instant, HealthResult, Report)>,
}

impl Simulation {
    /// A sidecar that has just started beside a running operator.
    pub fn new(needs_ingresses: bool) -> Self {
        Self {
            now: Instant::now(),
            faults: BTreeMap::new(),
            needs_ingresses,
            port: HealthResult::Up,
            api_answers: true,
            state: new_sidecar(),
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
            Step::Freeze if self.port == HealthResult::Up => self.port = HealthResult::Slow,
            Step::Restart => {
                self.port = HealthResult::Closed;
                self.sample();
            }
            Step::Boot if self.port == HealthResult::Closed => self.boot(),
            Step::Freeze | Step::Boot => {}
            Step::RestartSidecar => self.state = new_sidecar(),
            Step::DoubtPort => self.state.config.confirmed_health_url = None,
            Step::Create(uid) => self.see("a", "stuck", uid, ReconcileState::Untouched),
            Step::Delete => self.see("a", "stuck", "", ReconcileState::Gone),
            Step::Mark(namespace) => {
                self.see(namespace, "other", "other", ReconcileState::Untouched);
                self.see(namespace, "other", "other", ReconcileState::Touched);
            }
            Step::Review(namespace) => self.review(&target(namespace)),
            Step::CatchUp => self.review_stale(),
            Step::Sample(seconds) | Step::Run(seconds) => {
                for _ in 0..seconds / SAMPLE_PERIOD.as_secs() {
                    self.sample();
                    if matches!(step, Step::Run(_)) {
                        self.review_stale();
                    }
                }
            }
        }
        self.assess();
    }

    /// A start takes seconds, in which the sidecar looks at everything.
    fn boot(&mut self) {
        self.sample();
        self.observe(Observation::Stale(Stale::Everything));
        self.review_stale();
        if self.api_answers && self.obstacles().next().is_none() {
            self.port = HealthResult::Up;
            self.sample();
        }
    }

    fn observe(&mut self, observation: Observation) {
        self.state.apply(observation, self.now);
    }

    fn sample(&mut self) {
        self.now += SAMPLE_PERIOD;
        self.observe(Observation::PortChecked { url: "port".into(), is_running_url: true, result: self.port });
        check_stalls(&mut self.state, self.now);
        self.assess();
    }

    fn see(&mut self, namespace: &str, name: &str, uid: &str, state: ReconcileState) {
        let mut object = SeenObject::named(namespace.parse().unwrap(), name.into());
        object.reconcile =
            Some(ObjectEvent { namespace: object.namespace.clone(), name: name.into(), uid: uid.into(), state });
        self.observe(Observation::Watch(&jobs_in(namespace), WatchUpdate::Object(object)));
    }

    fn review_stale(&mut self) {
        if self.api_answers {
            self.observe(Observation::DiscoveryRead);
        }
        self.review(&Target::Cluster);
        for target in self.state.access.stale_targets() {
            self.review(&target);
        }
    }

    fn review(&mut self, target: &Target) {
        if !self.api_answers {
            self.observe(Observation::ApiFailed(ApiError::default()));
            return self.assess();
        }
        let is_unbound = |fault: &Fault| matches!(fault, Fault::Unbound(namespace) if *namespace == target.as_str());
        let resources: &[&str] = if self.faults.keys().any(is_unbound) {
            &[]
        } else if self.faults.contains_key(&Fault::NoIngresses) {
            &["jobs"]
        } else {
            &["jobs", "ingresses"]
        };
        review(&mut self.state, target, &["*"], resources, self.now);
        self.observe(Observation::ExistenceChecked(target, Some(NamespacePhase::Exists)));
        self.assess();
    }

    /// The config and the watches deliver at once, so they are up to date at every assessment.
    fn assess(&mut self) {
        self.state.config.unreadable = self.faults.contains_key(&Fault::UnreadableConfig).then(String::new);
        sync_watches(&mut self.state, self.now);
        let listing = self.state.watches.iter().filter(|(_, watch)| watch.phase == WatchPhase::Listing);
        for id in listing.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.observe(Observation::Watch(&id, WatchUpdate::Alive));
        }
        let jobs = jobs_in("b");
        let mut odd = SeenObject::named("b".parse().unwrap(), "odd".into());
        odd.unreadable_field = self.faults.contains_key(&Fault::UnreadableObject).then(|| "spec is not a map".into());
        for update in [WatchUpdate::Listing { checks_objects: true }, WatchUpdate::Object(odd), WatchUpdate::Listed] {
            self.observe(Observation::Watch(&jobs, update));
        }
        self.report = assess_and_act(&mut self.state, self.now);
        self.reports.push((self.now, self.port, self.report.clone()));
    }
}

fn target(namespace: &str) -> Target {
    Target::In(namespace.parse().unwrap())
}

fn jobs_in(namespace: &str) -> WatchId {
    WatchId { target: target(namespace), resource: "jobs".into() }
}

/// The defaults of `probe serve`.
fn policy() -> Policy {
    let [grace, start_timeout, stall_after, restart_after] = [1, 5, 2, 15].map(Duration::from_mins);
    Policy { grace, start_timeout, stall_after, restart_after, ..Policy::default() }
}

fn new_sidecar() -> State {
    initial_state(PROFILE, &["jobs", "ingresses"], ["a", "b"].map(target), policy())
}
