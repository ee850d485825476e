//! Any order of events and clock steps keeps the contract's tables true.
//!
//! A small world stands for the cluster and the operator. Events change it, or let the gatherers look at it as
//! `cluster` and `sidecar` do; after each, the report is held against what they have seen.

mod restarts;
mod simulation;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use proptest::prelude::*;

use crate::{
    health::{
        finding::Reason,
        report::{Judge, Report},
    },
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
        failure_streak::FailureStreak,
        operator_health::HealthResult,
        stalls::{Generations, ObjectEvent, ReconcileState, StallCheckResult},
        watches,
        watches::{WatchPhase, WatchState},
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

fn facts_for(namespaces: usize) -> State {
    let profile = Profile::parse(&Source { name: String::new(), text: PROFILE.into() }).unwrap();
    let names = (0..namespaces).filter_map(|index| target(index).namespace().cloned()).collect();
    let probe_spec = ProbeSpec {
        profile,
        scope: Some(WatchedNamespaces::Named(names)),
        health_url: Some("port".into()),
        ..ProbeSpec::default()
    };
    let parsed = probe_spec.settle(ParsedConfig::default());
    let pods = ApiResource { plural: "pods".into(), verbs: vec![(String::new(), vec![])], ..ApiResource::default() };
    let plan = probe_spec.plan(&parsed.settings, &Identity::default(), &ApiResources { kinds: vec![pods] }).unwrap();
    let mut state = State { config: OperatorConfig::new(parsed), ..State::default() };
    state.config.confirmed_health_url = probe_spec.health_url;
    state.access.adopt(plan);
    state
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
    judge: Judge,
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
        let verbs = VERBS.iter().filter(|verb| !revoked.contains(*verb)).map(|verb| (*verb).to_owned()).collect();
        let rule = PolicyRule {
            verbs,
            api_groups: vec![String::new()],
            resources: vec!["pods".into()],
            ..PolicyRule::default()
        };
        let mut namespace_access = self.state.access.targets[&at].clone();
        let open;
        (namespace_access.answers, open) =
            namespace_access.reconcile(&Rules { rules: vec![rule], complete: true }, ReviewMode::Listed);
        for check in open {
            namespace_access.answers[check].verdict = AccessDecision::Denied;
        }
        namespace_access.reviewed = Some(self.now);
        self.state.access.record(&at, namespace_access);
        self.state.access.discovery_is_stale = false;
        (self.state.outage, self.outage) = (None, None);
        if let Some(index) = index {
            self.seen[index] = revoked;
        }
    }

    fn step(&mut self, event: &Event) -> Report {
        self.now += Duration::from_millis(1);
        let now = self.now;
        match *event {
            Event::Toggle(index, verb) => drop(self.revoked[index].remove(verb) || self.revoked[index].insert(verb)),
            Event::Review(index) => self.review(Some(index)),
            Event::CatchUp => [None, Some(0), Some(1)].into_iter().for_each(|index| self.review(index)),
            Event::Fail(status) => {
                FailureStreak::extend(&mut self.state.outage, ApiError { status, ..ApiError::default() }, now);
                self.outage = Some((self.outage.map_or(now, |(since, _)| since), now));
            }
            Event::Watches(work) => {
                for watch in self.state.watches.values_mut().filter(|watch| watch.phase != WatchPhase::Waiting) {
                    if work { watch.prove(now) } else { watch.fail(ApiError::default(), now) }
                }
            }
            Event::Port(sample, times) => {
                // A port that closes begins a new start, which this policy gives no time.
                if sample == HealthResult::Closed && !self.state.port.is_closed() {
                    self.bad_samples = 0;
                }
                for _ in 0..times {
                    self.state.port.record(sample, now);
                }
                self.bad_samples = if sample == HealthResult::Up { 0 } else { self.bad_samples + times };
            }
            Event::Object(index, id, state) => {
                if let Some(watch) = self.state.watches.keys().nth(index) {
                    let namespace = watch.target.namespace().unwrap().clone();
                    self.state.stalls.see(
                        watch,
                        ObjectEvent { namespace, name: id.to_string(), uid: id.to_string(), state },
                        now,
                    );
                }
            }
            Event::StallCheck => {
                for stall_check in self.state.stalls.start_inquests(1, STALL_AFTER, now) {
                    let result = (Generations::new(), stall_check.object.as_ref().map(|_| StallCheckResult::Accepted));
                    self.state.stalls.record_result(&stall_check, Some(result), STALL_AFTER, now);
                }
            }
            Event::Wait(seconds) => self.now += Duration::from_secs(seconds),
        }
        for (id, wanted) in watches::wanted(&self.state.access) {
            let watch = self.state.watches.entry(id).or_insert_with(|| WatchState::new(wanted.need));
            if wanted.possible == (watch.phase == WatchPhase::Waiting) {
                (watch.phase, watch.failing) =
                    (if wanted.possible { WatchPhase::Listing } else { WatchPhase::Waiting }, None);
            }
        }
        self.judge.assess(&mut self.state, self.now)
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
        let (revoked, seen) = Default::default();
        let (state, judge, start) = (facts_for(2), Judge::new(policy), Instant::now());
        let mut world = World { state, judge, now: start, revoked, seen, outage: None, bad_samples: 0 };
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
            if report.restart_for.is_some() {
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
        let mut access = facts_for(namespaces).access;
        for namespace_access in access.targets.values_mut() {
            (namespace_access.reviewed, namespace_access.complete) = (Some(now), !behind_a_webhook);
            for answer in &mut namespace_access.answers { (answer.listed, answer.verdict) = (Some(true), AccessDecision::Allowed); }
        }
        let round = tick * u32::try_from(access.targets.len()).unwrap();
        let limit = if behind_a_webhook { interval.max(round) * 5 / 4 + 2 * tick } else { interval.max(round) + tick };
        let (mut scheduler, mut confirmations) = (ReviewScheduler::new(interval, tick), 0);
        for _ in 0..300 {
            now += tick;
            match scheduler.review(&access, now) {
                Some(Review::Visit(target)) => access.targets.get_mut(&target).unwrap().reviewed = Some(now),
                Some(Review::Confirm(..)) => confirmations += 1,
                None => {}
            }
            prop_assert!(access.targets.values().all(|namespace_access| now - namespace_access.reviewed.unwrap() <= limit));
        }
        prop_assert!(if behind_a_webhook { confirmations >= 50 } else { confirmations == 0 }, "{confirmations}");
    }
}
