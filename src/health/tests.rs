//! Any order of events and clock steps keeps the documented verdicts true.
//!
//! A small world stands for the cluster and the operator. Events change it, or send the observations that the
//! sidecar's tasks would send. After each, the report is held against what has been observed.

mod restarts;
mod simulation;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use proptest::prelude::*;

use crate::{
    health::{self, Action, finding::Reason, report::Report},
    input::Source,
    k8s::error::ApiError,
    review::scheduler::{Review, ReviewScheduler},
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
        access::{AccessDecision, ReviewMode},
        config::OperatorConfig,
        observation::{Observation, SeenObject, WatchUpdate},
        operator_health::HealthResult,
        stalls::{Generations, ObjectEvent, ReconcileState, StallCheckResult},
        watches,
        watches::WatchPhase,
    },
};

const GRACE: Duration = Duration::from_mins(1);
const STALL_AFTER: Duration = Duration::from_mins(2);
const RESTART_AFTER: Duration = Duration::from_mins(15);
const PROFILE: &str = "
watches: [{resource: pods, finalizer: x}]
requirements: [{verbs: [patch], resources: [pods], startup: false}, {verbs: [get], resources: [pods], level: optional}]";
const VERBS: [&str; 4] = ["list", "watch", "patch", "get"];

fn target(index: usize) -> Target {
    Target::In(format!("team-{index}").parse().unwrap())
}

fn state_with(namespaces: usize, policy: Policy) -> State {
    initial_state(PROFILE, &["pods"], (0..namespaces).map(target), policy)
}

/// The state of a sidecar that has made its plan, in a cluster that serves `plurals`.
fn initial_state(profile: &str, plurals: &[&str], targets: impl IntoIterator<Item = Target>, policy: Policy) -> State {
    let profile = Profile::parse(&Source { name: String::new(), text: profile.into() }).unwrap();
    let names = targets.into_iter().filter_map(|target| target.namespace().cloned()).collect();
    let probe_spec = ProbeSpec {
        profile,
        scope: Some(WatchedNamespaces::Named(names)),
        health_url: Some("port".into()),
        ..ProbeSpec::default()
    };
    let parsed = probe_spec.effective_config(ParsedConfig::default());
    let kind = |plural: &&str| ApiResource {
        plural: (*plural).into(),
        verbs: vec![(String::new(), vec![])],
        ..ApiResource::default()
    };
    let api_resources = ApiResources { kinds: plurals.iter().map(kind).collect() };
    let plan = probe_spec.plan(&parsed.settings, &Identity::default(), &api_resources).unwrap();
    let mut state = State::new(policy, OperatorConfig::new(parsed));
    state.config.confirmed_health_url = probe_spec.health_url;
    state.apply(Observation::Planned(plan), Instant::now());
    state
}

/// A review that finds these verbs granted on these resources, and nothing else.
fn review(state: &mut State, target: &Target, verbs: &[&str], resources: &[&str], now: Instant) {
    let strings = |items: &[&str]| items.iter().map(|item| (*item).to_owned()).collect();
    let rule = PolicyRule {
        verbs: strings(verbs),
        api_groups: strings(&[""]),
        resources: strings(resources),
        ..PolicyRule::default()
    };
    let mut reviewed = state.access.targets[target].clone();
    let (answers, unlisted) =
        reviewed.answers_from_rules(&Rules { rules: vec![rule], complete: true }, ReviewMode::Listed);
    reviewed.answers = answers;
    for check in unlisted {
        reviewed.answers[check].decision = AccessDecision::Denied;
    }
    reviewed.reviewed_at = Some(now);
    state.apply(Observation::Reviewed(target, reviewed), now);
    state.apply(Observation::ApiAnswered, now);
}

/// Starts the watches that have become possible, and stops those that no longer are.
fn sync_watches(state: &mut State, now: Instant) {
    let wanted = watches::wanted(&state.access);
    state.apply(Observation::WatchesPlanned(&wanted), now);
    for (id, wanted) in &wanted {
        let is_running = state.watches[id].phase != WatchPhase::Waiting;
        if wanted.possible != is_running {
            let update = if wanted.possible { WatchUpdate::Started } else { WatchUpdate::Stopped };
            state.apply(Observation::Watch(id, update), now);
        }
    }
}

/// Runs the stall checks that are due. Each finds that the operator could have touched the object.
fn check_stalls(state: &mut State, now: Instant) {
    for check in state.stalls.due_checks(state.policy.stall_after, now) {
        let result = check.object.as_ref().map(|_| StallCheckResult::Accepted);
        state.apply(Observation::StallCheckStarted(&check.id), now);
        state.apply(Observation::StallChecked(&check, Some((Generations::new(), result))), now);
    }
}

/// As the sidecar does it, except that the tests choose when stall checks run.
fn assess_and_act(state: &mut State, now: Instant) -> Report {
    state.apply(Observation::Tick, now);
    let (report, actions) = health::assess(state, now);
    for action in actions.iter().filter(|action| !matches!(action, Action::CheckStall(_))) {
        state.apply(action.observation(), now);
    }
    report
}

#[derive(Clone, Debug)]
enum Event {
    Toggle(usize, &'static str),
    Review(usize),
    CatchUp,
    Fail(Option<u16>),
    Watches(bool),
    Port(HealthResult, usize),
    Object(usize, u8, ReconcileState),
    StallCheck,
    Wait(u64),
}

fn event() -> impl Strategy<Value = Event> {
    use prop::sample::select;
    let samples = vec![
        HealthResult::Up,
        HealthResult::Up,
        HealthResult::Up,
        HealthResult::Closed,
        HealthResult::Slow,
        HealthResult::Failing,
    ];
    let touches =
        vec![ReconcileState::Untouched, ReconcileState::Untouched, ReconcileState::Touched, ReconcileState::Gone];
    prop_oneof![
        1 => (0..2usize, select(&VERBS[..])).prop_map(|(index, verb)| Event::Toggle(index, verb)),
        2 => (0..2usize).prop_map(Event::Review),
        6 => Just(Event::CatchUp),
        1 => select(vec![None, Some(401), Some(429), Some(503)]).prop_map(Event::Fail),
        4 => prop::bool::weighted(0.85).prop_map(Event::Watches),
        2 => (select(samples), 1..7usize).prop_map(|(sample, times)| Event::Port(sample, times)),
        2 => (0..2usize, 0..2u8, select(touches)).prop_map(|(index, id, touch)| Event::Object(index, id, touch)),
        6 => Just(Event::StallCheck),
        6 => select(vec![1, 20, 61, 130, 1000]).prop_map(Event::Wait),
    ]
}

struct World {
    state: State,
    now: Instant,
    revoked: [BTreeSet<&'static str>; 2],
    /// What the last review of each namespace saw.
    seen: [BTreeSet<&'static str>; 2],
    outage: Option<(Instant, Instant)>,
    bad_samples: usize,
}

impl World {
    fn review(&mut self, index: Option<usize>) {
        let at = index.map_or(Target::Cluster, target);
        let revoked = index.map(|index| self.revoked[index].clone()).unwrap_or_default();
        let verbs: Vec<_> = VERBS.into_iter().filter(|verb| !revoked.contains(verb)).collect();
        review(&mut self.state, &at, &verbs, &["pods"], self.now);
        self.state.apply(Observation::DiscoveryRead, self.now);
        self.outage = None;
        if let Some(index) = index {
            self.seen[index] = revoked;
        }
    }

    fn step(&mut self, event: &Event) -> Report {
        self.now += Duration::from_millis(1);
        let now = self.now;
        match *event {
            Event::Toggle(index, verb) => {
                if !self.revoked[index].remove(verb) {
                    self.revoked[index].insert(verb);
                }
            }
            Event::Review(index) => self.review(Some(index)),
            Event::CatchUp => [None, Some(0), Some(1)].into_iter().for_each(|index| self.review(index)),
            Event::Fail(status) => {
                self.state.apply(Observation::ApiFailed(ApiError { status, ..ApiError::default() }), now);
                self.outage = Some((self.outage.map_or(now, |(since, _)| since), now));
            }
            Event::Watches(work) => {
                let running = self.state.watches.iter().filter(|(_, watch)| watch.phase != WatchPhase::Waiting);
                for id in running.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
                    let update = if work { WatchUpdate::Alive } else { WatchUpdate::Failed(ApiError::default()) };
                    self.state.apply(Observation::Watch(&id, update), now);
                }
            }
            Event::Port(sample, times) => {
                // A port that closes begins a new start, which this policy gives no time.
                if sample == HealthResult::Closed && !self.state.port.is_closed() {
                    self.bad_samples = 0;
                }
                for _ in 0..times {
                    self.state.apply(
                        Observation::PortChecked { url: "port".into(), is_running_url: true, result: sample },
                        now,
                    );
                }
                self.bad_samples = if sample == HealthResult::Up { 0 } else { self.bad_samples + times };
            }
            Event::Object(index, id, state) => {
                if let Some(watch) = self.state.watches.keys().nth(index).cloned() {
                    let namespace = watch.target.namespace().unwrap().clone();
                    let mut object = SeenObject::named(namespace.clone(), id.to_string());
                    object.reconcile =
                        Some(ObjectEvent { namespace, name: id.to_string(), uid: id.to_string(), state });
                    self.state.apply(Observation::Watch(&watch, WatchUpdate::Object(object)), now);
                }
            }
            Event::StallCheck => check_stalls(&mut self.state, now),
            Event::Wait(seconds) => self.now += Duration::from_secs(seconds),
        }
        sync_watches(&mut self.state, self.now);
        assess_and_act(&mut self.state, self.now)
    }

    fn lacks(&self, verbs: &[&str]) -> bool {
        self.seen.iter().flatten().any(|verb| verbs.contains(verb))
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_contract_holds_after_every_event(events in prop::collection::vec(event(), 1..200)) {
        let policy = Policy { grace: GRACE, stall_after: STALL_AFTER, restart_after: RESTART_AFTER, ..Policy::default() };
        let state = state_with(2, policy);
        let start = Instant::now();
        let mut world =
            World { state, now: start, revoked: Default::default(), seen: Default::default(), outage: None, bad_samples: 0 };
        let mut started = false;
        for event in &events {
            let report = world.step(event);
            let fails = |reason| report.errors().any(|finding| finding.reason == reason);
            let cannot_tell = [Reason::Unauthenticated, Reason::Throttled, Reason::Unreachable].into_iter().any(fails);

            prop_assert_eq!(fails(Reason::Denied), world.lacks(&["list", "watch", "patch"]));
            prop_assert_eq!(cannot_tell, world.outage.is_some_and(|(since, last)| last - since >= GRACE));
            prop_assert_eq!(fails(Reason::OperatorDown), world.bad_samples >= 5);
            prop_assert!(report.started || !started, "/startupz passes for good");
            prop_assert!(started || !report.started || !fails(Reason::Denied) && world.state.access.is_current() || fails(Reason::OperatorDown));
            prop_assert!(!report.is_ready() || report.started);
            started = report.started;

            if world.outage.is_some() || world.lacks(&["list", "watch"]) {
                prop_assert!(!report.restart.safe);
            }
            if fails(Reason::OperatorStalled) {
                prop_assert!(world.now - start >= STALL_AFTER && world.outage.is_none() && world.bad_samples < 5);
            }
            if report.livez_failure.is_some() {
                let long_stalled = fails(Reason::OperatorStalled) && world.now - start >= RESTART_AFTER;
                prop_assert!(report.restart.safe && (fails(Reason::OperatorDown) || long_stalled));
            }
            for finding in &report.findings {
                prop_assert!(report.restart.safe || !finding.fix.contains("restart"), "{:?}", finding);
                let words = format!("{finding:?}").to_lowercase();
                prop_assert!(!finding.reason.is_inconclusive() || !words.contains("denied"));
            }
        }
    }

    #[test]
    fn every_namespace_is_reviewed_within_the_interval_or_its_share_of_the_budget(
        namespaces in 1..60usize,
        interval in 1..40u64,
        behind_a_webhook: bool,
    ) {
        let (tick, interval, mut now) = (Duration::from_secs(1), Duration::from_secs(interval), Instant::now());
        let mut access = state_with(namespaces, Policy::default()).access;
        for namespace_access in access.targets.values_mut() {
            (namespace_access.reviewed_at, namespace_access.complete) = (Some(now), !behind_a_webhook);
            for answer in &mut namespace_access.answers { (answer.listed, answer.decision) = (Some(true), AccessDecision::Allowed); }
        }
        let round = tick * u32::try_from(access.targets.len()).unwrap();
        let limit = if behind_a_webhook { interval.max(round) * 5 / 4 + 2 * tick } else { interval.max(round) + tick };
        let (mut scheduler, mut confirmations) = (ReviewScheduler::new(interval, tick), 0);
        for _ in 0..300 {
            now += tick;
            match scheduler.next_review(&access, &State::default().waiting, now) {
                Some(Review::Rules(target)) => access.targets.get_mut(&target).unwrap().reviewed_at = Some(now),
                Some(Review::Confirm(..)) => confirmations += 1,
                None => {}
            }
            prop_assert!(access.targets.values().all(|namespace_access| now - namespace_access.reviewed_at.unwrap() <= limit));
        }
        prop_assert!(if behind_a_webhook { confirmations >= 50 } else { confirmations == 0 }, "{confirmations}");
    }
}
