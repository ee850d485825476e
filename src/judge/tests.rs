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

use super::{
    Facts, Policy,
    config::Config,
    finding::Reason,
    ledger::{Trust, Verdict},
    operator::Sample,
    pacer::{Pacer, Review},
    report::{Judge, Report},
    stall::{Generations, Sighting, Testimony, Touch},
    trouble::{Failing, Trouble},
    watches::{self, Phase, WatchState},
};
use crate::{
    input::Source,
    requirements::{
        catalog::{Catalog, Kind},
        intent::Intent,
        names::{Place, Scope},
        profile::Profile,
        rules::{Identity, Rule, Rules},
        settings::Reading,
    },
};

const GRACE: Duration = Duration::from_mins(1);
const STALL_AFTER: Duration = Duration::from_mins(2);
const RESTART_AFTER: Duration = Duration::from_mins(15);
const PROFILE: &str = "
watches: [{resource: pods, finalizer: x}]
requirements: [{verbs: [patch], resources: [pods], startup: false}, {verbs: [get], resources: [pods], level: optional}]";
const VERBS: [&str; 4] = ["list", "watch", "patch", "get"];

fn place(index: usize) -> Place {
    Place::In(format!("team-{index}").parse().unwrap())
}

fn facts_for(namespaces: usize) -> Facts {
    let profile = Profile::parse(&Source { name: String::new(), text: PROFILE.into() }).unwrap();
    let names = (0..namespaces).filter_map(|index| place(index).namespace().cloned()).collect();
    let intent =
        Intent { profile, scope: Some(Scope::Named(names)), health_url: Some("port".into()), ..Intent::default() };
    let reading = intent.settle(Reading::default());
    let pods = Kind { plural: "pods".into(), verbs: vec![(String::new(), vec![])], ..Kind::default() };
    let plan = intent.plan(&reading.settings, &Identity::default(), &Catalog { kinds: vec![pods] }).unwrap();
    let mut facts = Facts { config: Config::new(reading), ..Facts::default() };
    facts.config.confirmed_health_url = intent.health_url;
    facts.ledger.adopt(plan);
    facts
}

#[derive(Clone, Debug)]
enum Event {
    Toggle(usize, &'static str),
    Review(usize),
    CatchUp,
    Fail(Option<u16>),
    Watches(bool),
    Port(Sample, usize),
    Object(usize, u8, Touch),
    Inquest,
    Wait(u64),
}

fn event() -> impl Strategy<Value = Event> {
    use prop::sample::select;
    let samples = vec![Sample::Up, Sample::Up, Sample::Up, Sample::Closed, Sample::Slow, Sample::Failing];
    let touches = vec![Touch::Untouched, Touch::Untouched, Touch::Touched, Touch::Gone];
    prop_oneof![
        1 => (0..2usize, select(&VERBS[..])).prop_map(|(index, verb)| Event::Toggle(index, verb)),
        2 => (0..2usize).prop_map(Event::Review),
        6 => Just(Event::CatchUp),
        1 => select(vec![None, Some(401), Some(429), Some(503)]).prop_map(Event::Fail),
        4 => prop::bool::weighted(0.85).prop_map(Event::Watches),
        2 => (select(samples), 1..7usize).prop_map(|(sample, times)| Event::Port(sample, times)),
        2 => (0..2usize, 0..2u8, select(touches)).prop_map(|(index, id, touch)| Event::Object(index, id, touch)),
        6 => Just(Event::Inquest),
        6 => select(vec![1, 20, 61, 130, 1000]).prop_map(Event::Wait),
    ]
}

struct World {
    facts: Facts,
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
        let at = index.map_or(Place::Cluster, place);
        let revoked = index.map(|index| self.revoked[index].clone()).unwrap_or_default();
        let verbs = VERBS.iter().filter(|verb| !revoked.contains(*verb)).map(|verb| (*verb).to_owned()).collect();
        let rule = Rule { verbs, api_groups: vec![String::new()], resources: vec!["pods".into()], ..Rule::default() };
        let mut standing = self.facts.ledger.places[&at].clone();
        let open;
        (standing.answers, open) = standing.reconcile(&Rules { rules: vec![rule], complete: true }, Trust::Listed);
        for check in open {
            standing.answers[check].verdict = Verdict::Denied;
        }
        standing.reviewed = Some(self.now);
        self.facts.ledger.record(&at, standing);
        self.facts.ledger.discovery_is_stale = false;
        (self.facts.outage, self.outage) = (None, None);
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
                Failing::extend(&mut self.facts.outage, Trouble { status, ..Trouble::default() }, now);
                self.outage = Some((self.outage.map_or(now, |(since, _)| since), now));
            }
            Event::Watches(work) => {
                for watch in self.facts.watches.values_mut().filter(|watch| watch.phase != Phase::Waiting) {
                    if work { watch.prove(now) } else { watch.fail(Trouble::default(), now) }
                }
            }
            Event::Port(sample, times) => {
                // A port that closes begins a new start, which this policy gives no time.
                if sample == Sample::Closed && !self.facts.port.is_closed() {
                    self.bad_samples = 0;
                }
                for _ in 0..times {
                    self.facts.port.record(sample, now);
                }
                self.bad_samples = if sample == Sample::Up { 0 } else { self.bad_samples + times };
            }
            Event::Object(index, id, state) => {
                if let Some(watch) = self.facts.watches.keys().nth(index) {
                    let namespace = watch.place.namespace().unwrap().clone();
                    self.facts.stalls.see(
                        watch,
                        Sighting { namespace, name: id.to_string(), uid: id.to_string(), state },
                        now,
                    );
                }
            }
            Event::Inquest => {
                for inquest in self.facts.stalls.start_inquests(1, STALL_AFTER, now) {
                    let result = (Generations::new(), inquest.object.as_ref().map(|_| Testimony::Accepted));
                    self.facts.stalls.hear(&inquest, Some(result), STALL_AFTER, now);
                }
            }
            Event::Wait(seconds) => self.now += Duration::from_secs(seconds),
        }
        for (id, wanted) in watches::wanted(&self.facts.ledger) {
            let watch = self.facts.watches.entry(id).or_insert_with(|| WatchState::new(wanted.need));
            if wanted.possible == (watch.phase == Phase::Waiting) {
                (watch.phase, watch.failing) = (if wanted.possible { Phase::Listing } else { Phase::Waiting }, None);
            }
        }
        self.judge.assess(&mut self.facts, self.now)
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
        let (facts, judge, start) = (facts_for(2), Judge::new(policy), Instant::now());
        let mut world = World { facts, judge, now: start, revoked, seen, outage: None, bad_samples: 0 };
        let mut started = false;
        for event in &events {
            let report = world.step(event);
            let fails = |reason| report.errors().any(|finding| finding.reason == reason);
            let cannot_tell = [Reason::Unauthenticated, Reason::Throttled, Reason::Unreachable].into_iter().any(fails);

            prop_assert_eq!(fails(Reason::Denied), world.lacks(&["list", "watch", "patch"]));
            prop_assert_eq!(cannot_tell, world.outage.is_some_and(|(since, last)| last - since >= GRACE));
            prop_assert_eq!(fails(Reason::OperatorDown), world.bad_samples >= 5);
            prop_assert!(report.started || !started, "/startupz passes for good");
            prop_assert!(started || !report.started || !fails(Reason::Denied) && world.facts.ledger.is_current() || fails(Reason::OperatorDown));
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
        let mut ledger = facts_for(namespaces).ledger;
        for standing in ledger.places.values_mut() {
            (standing.reviewed, standing.complete) = (Some(now), !behind_a_webhook);
            for answer in &mut standing.answers { (answer.listed, answer.verdict) = (Some(true), Verdict::Allowed); }
        }
        let round = tick * u32::try_from(ledger.places.len()).unwrap();
        let limit = if behind_a_webhook { interval.max(round) * 5 / 4 + 2 * tick } else { interval.max(round) + tick };
        let (mut pacer, mut confirmations) = (Pacer::new(interval, tick), 0);
        for _ in 0..300 {
            now += tick;
            match pacer.review(&ledger, now) {
                Some(Review::Visit(place)) => ledger.places.get_mut(&place).unwrap().reviewed = Some(now),
                Some(Review::Confirm(..)) => confirmations += 1,
                None => {}
            }
            prop_assert!(ledger.places.values().all(|standing| now - standing.reviewed.unwrap() <= limit));
        }
        prop_assert!(if behind_a_webhook { confirmations >= 50 } else { confirmations == 0 }, "{confirmations}");
    }
}
