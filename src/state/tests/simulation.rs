//! A small cluster with an operator and a sidecar, on a clock of its own. It knows the truth that the sidecar may not.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{
    health::report::{Judge, Report},
    input::Source,
    k8s::error::ApiError,
    spec::{
        api_resources::{ApiResource, ApiResources},
        names::{Target, WatchedNamespaces},
        probe_spec::ProbeSpec,
        profile::Profile,
        rules::{Identity, PolicyRule, Rules},
        settings::ParsedConfig,
    },
    state::{
        Policy, State,
        access::{AccessDecision, NamespacePhase, ReviewMode},
        config::OperatorConfig,
        failure_streak::FailureStreak,
        operator_health::HealthResult,
        stalls::{Generations, ObjectEvent, ReconcileState, StallCheckResult},
        watches,
        watches::{WatchId, WatchPhase, WatchState},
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
    judge: Judge,
    pub report: Report,
    /// Every report since the last step began, with its time and the true state of the port.
    pub reports: Vec<(Instant, HealthResult, Report)>,
}

impl Simulation {
    /// A sidecar that has just started beside a running operator.
    pub fn new(needs_ingresses: bool) -> Self {
        let (state, judge) = new_sidecar();
        Self {
            now: Instant::now(),
            faults: BTreeMap::new(),
            needs_ingresses,
            port: HealthResult::Up,
            api_answers: true,
            state,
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
            Step::Freeze if self.port == HealthResult::Up => self.port = HealthResult::Slow,
            Step::Restart => {
                self.port = HealthResult::Closed;
                self.sample();
            }
            Step::Boot if self.port == HealthResult::Closed => self.boot(),
            Step::Freeze | Step::Boot => {}
            Step::RestartSidecar => (self.state, self.judge) = new_sidecar(),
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
        self.state.access.mark_all_stale();
        self.review_stale();
        if self.api_answers && self.obstacles().next().is_none() {
            self.port = HealthResult::Up;
            self.sample();
        }
    }

    fn sample(&mut self) {
        self.now += SAMPLE_PERIOD;
        self.state.port.record(self.port, self.now);
        let stall_after = policy().stall_after;
        for stall_check in self.state.stalls.start_inquests(usize::MAX, stall_after, self.now) {
            let result = (Generations::new(), stall_check.object.as_ref().map(|_| StallCheckResult::Accepted));
            self.state.stalls.record_result(&stall_check, Some(result), stall_after, self.now);
        }
        self.assess();
    }

    fn see(&mut self, namespace: &str, name: &str, uid: &str, state: ReconcileState) {
        let object_event =
            ObjectEvent { namespace: namespace.parse().unwrap(), name: name.into(), uid: uid.into(), state };
        self.state.stalls.see(&jobs_in(namespace), object_event, self.now);
    }

    fn review_stale(&mut self) {
        self.state.access.discovery_is_stale &= !self.api_answers;
        self.review(&Target::Cluster);
        for target in self.state.access.stale() {
            self.review(&target);
        }
    }

    fn review(&mut self, target: &Target) {
        if !self.api_answers {
            FailureStreak::extend(&mut self.state.outage, ApiError::default(), self.now);
            return self.assess();
        }
        self.state.outage = None;
        let is_unbound = |fault: &Fault| matches!(fault, Fault::Unbound(namespace) if *namespace == target.as_str());
        let mut resources = Vec::new();
        if !self.faults.keys().any(is_unbound) {
            resources.push("jobs".into());
            resources.extend((!self.faults.contains_key(&Fault::NoIngresses)).then(|| "ingresses".into()));
        }
        let rule =
            PolicyRule { verbs: vec!["*".into()], api_groups: vec![String::new()], resources, ..PolicyRule::default() };
        let mut namespace_access = self.state.access.targets[target].clone();
        let (answers, unlisted) =
            namespace_access.reconcile(&Rules { rules: vec![rule], complete: true }, ReviewMode::Listed);
        namespace_access.answers = answers;
        for check in unlisted {
            namespace_access.answers[check].verdict = AccessDecision::Denied;
        }
        namespace_access.reviewed = Some(self.now);
        self.state.access.record(target, namespace_access);
        self.state.access.targets.get_mut(target).unwrap().note_presence(NamespacePhase::Exists, self.now);
        self.assess();
    }

    /// The config and the watches deliver at once, so they are up to date at every assessment.
    fn assess(&mut self) {
        let is_broken = |fault| self.faults.contains_key(&fault);
        self.state.config.unreadable = is_broken(Fault::UnreadableConfig).then(String::new);
        for (id, wanted) in watches::wanted(&self.state.access) {
            let watch = self.state.watches.entry(id).or_insert_with(|| WatchState::new(wanted.need));
            watch.phase = if wanted.possible { WatchPhase::Open } else { WatchPhase::Waiting };
        }
        let jobs = jobs_in("b");
        self.state.objects.begin_list(&jobs);
        let field = is_broken(Fault::UnreadableObject).then(|| "spec is not a map".into());
        self.state.objects.record(&jobs, &"b".parse().unwrap(), "odd", field);
        self.state.objects.end_list(&jobs);
        self.report = self.judge.assess(&mut self.state, self.now);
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

fn new_sidecar() -> (State, Judge) {
    let profile = Profile::parse(&Source { name: String::new(), text: PROFILE.into() }).unwrap();
    let scope = Some(WatchedNamespaces::Named(["a", "b"].map(|name| name.parse().unwrap()).into()));
    let probe_spec = ProbeSpec { profile, scope, health_url: Some("port".into()), ..ProbeSpec::default() };
    let parsed = probe_spec.settle(ParsedConfig::default());
    let kind = |plural: &str| ApiResource {
        plural: plural.into(),
        verbs: vec![(String::new(), vec![])],
        ..ApiResource::default()
    };
    let api_resources = ApiResources { kinds: vec![kind("jobs"), kind("ingresses")] };
    let plan = probe_spec.plan(&parsed.settings, &Identity::default(), &api_resources).unwrap();
    let mut state = State { config: OperatorConfig::new(parsed), ..State::default() };
    state.config.confirmed_health_url = probe_spec.health_url;
    state.access.adopt(plan);
    (state, Judge::new(policy()))
}
