//! The scheduler at default settings, on a clock of its own. Times are in seconds, and a tick is one second.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    review::scheduler::{Review, ReviewScheduler},
    spec::{
        names::{Namespace, Target, WatchedNamespaces},
        plan::{CheckSet, Plan},
        rules::{Permission, PolicyRule, Rules},
    },
    state::{
        State,
        access::AccessDecision,
        observation::{Observation, SeenObject, WatchUpdate},
        waiting::{
            Progress::{self, Behind, SpecIsNewer, TakenUp, Unknown},
            ProgressEvent,
        },
        watches::WatchId,
    },
};

const TICK: Duration = Duration::from_secs(1);
/// A tenant whose turn in the round does not come during a test.
const LATE: usize = 999;

fn namespace(tenant: usize) -> Namespace {
    format!("team-{tenant:04}").parse().unwrap()
}

fn target(tenant: usize) -> Target {
    Target::In(namespace(tenant))
}

struct Simulation {
    state: State,
    scheduler: ReviewScheduler,
    now: Instant,
    /// The target of each tick's review.
    reviews: Vec<Option<Target>>,
}

impl Simulation {
    /// A sidecar whose first pass was a minute ago.
    fn new(tenants: usize) -> Self {
        let check_set = Arc::new(CheckSet { checks: vec![Permission::new("get", "", "jobs")], needs: Vec::new() });
        let targets = (0..tenants).map(target).chain([Target::Cluster]);
        let plan = Plan {
            targets: targets.map(|target| (target, check_set.clone())).collect(),
            scope: WatchedNamespaces::Named((0..tenants).map(namespace).collect()),
            operator_namespace: namespace(0),
            lease_namespace: namespace(0),
            tenants: BTreeSet::new(),
            undefined_roles: BTreeSet::new(),
        };
        let (mut state, start) = (State::default(), Instant::now());
        state.apply(Observation::Planned(plan), start);
        for known in state.access.targets.values_mut() {
            known.reviewed_at = Some(start);
            known.answers[0].listed = Some(false);
            known.answers[0].decision = AccessDecision::Denied;
        }
        Self { state, scheduler: ReviewScheduler::new(10 * TICK, TICK), now: start + 60 * TICK, reviews: Vec::new() }
    }

    fn watch(&mut self, tenant: usize, update: WatchUpdate) {
        let id = WatchId { target: target(tenant), resource: "jobs".into() };
        self.state.apply(Observation::Watch(&id, update), self.now);
    }

    fn see(&mut self, tenant: usize, uid: usize, generation: i64, progress: Progress) {
        let mut object = SeenObject::named(namespace(tenant), uid.to_string());
        object.progress = Some(ProgressEvent { uid: uid.to_string(), generation, progress });
        self.watch(tenant, WatchUpdate::Object(object));
    }

    fn list(&mut self, tenant: usize, objects: usize) {
        self.watch(tenant, WatchUpdate::Listing { checks_objects: false });
        for uid in 0..objects {
            self.see(tenant, uid, 1, Behind);
        }
        self.watch(tenant, WatchUpdate::Listed);
    }

    /// Runs for `seconds`. Each of the `churning` tenants edits an object every second, which is never taken up.
    fn run_with_churn(&mut self, seconds: usize, churning: Range<usize>) -> &[Option<Target>] {
        let start = self.reviews.len();
        for _ in 0..seconds {
            for tenant in churning.clone() {
                self.see(tenant, 0, self.reviews.len().try_into().unwrap(), Behind);
            }
            self.now += TICK;
            self.state.apply(Observation::Tick, self.now);
            let review = self.scheduler.next_review(&self.state.access, &self.state.waiting, self.now);
            let reviewed = if let Some(Review::Rules(target)) = review { Some(target) } else { None };
            if let Some(target) = &reviewed {
                self.state.access.targets.get_mut(target).unwrap().reviewed_at = Some(self.now + TICK / 20);
            }
            self.reviews.push(reviewed);
        }
        &self.reviews[start..]
    }

    fn run(&mut self, seconds: usize) -> &[Option<Target>] {
        self.run_with_churn(seconds, 0..0)
    }

    fn objects_kept(&self) -> usize {
        self.state.waiting.iter().map(|(_, objects)| objects.count()).sum()
    }
}

/// The seconds, counted from 1, at which `target` was reviewed.
fn times(reviews: &[Option<Target>], target: &Target) -> Vec<usize> {
    (1..).zip(reviews).filter(|(_, reviewed)| reviewed.as_ref() == Some(target)).map(|(second, _)| second).collect()
}

/// The longest time in which `target` was not reviewed.
fn longest_gap(reviews: &[Option<Target>], target: &Target) -> usize {
    reviews.split(|reviewed| reviewed.as_ref() == Some(target)).map(|gap| gap.len() + 1).max().unwrap()
}

#[test]
fn a_change_that_waits_is_reviewed_after_2_s_and_then_every_5_s_for_2_minutes() {
    for progress in [Behind, SpecIsNewer] {
        let mut simulation = Simulation::new(1000);
        simulation.see(LATE, 0, 1, progress);
        assert_eq!(times(simulation.run(200), &target(LATE)), (2..120).step_by(5).collect::<Vec<_>>());
    }
}

#[test]
fn an_edit_whose_end_cannot_be_seen_is_reviewed_once() {
    let mut simulation = Simulation::new(1000);
    simulation.see(LATE, 0, 2, Unknown);
    assert_eq!(times(simulation.run(60), &target(LATE)), [2]);
}

#[test]
fn what_the_operator_takes_up_within_a_moment_costs_no_review_and_no_memory() {
    let mut simulation = Simulation::new(1000);
    for uid in 0..50 {
        simulation.see(LATE, uid, 1, Behind);
        simulation.run(1);
        simulation.see(LATE, uid, 1, TakenUp);
    }
    simulation.run(10);
    assert!(times(&simulation.reviews, &target(LATE)).is_empty());
    assert_eq!(simulation.state.waiting.iter().count(), 0);
}

#[test]
fn only_objects_that_are_surely_behind_are_kept_for_long() {
    let mut simulation = Simulation::new(1);
    for (uid, progress) in [Behind, SpecIsNewer, Unknown].into_iter().enumerate() {
        simulation.see(0, uid, 2, progress);
    }
    simulation.run(120);
    assert_eq!(simulation.objects_kept(), 1);
    simulation.list(0, 0);
    assert_eq!(simulation.objects_kept(), 0, "it was deleted while no watch was open");
}

#[test]
fn an_object_that_lags_for_good_costs_a_review_only_when_it_is_edited_again() {
    let mut simulation = Simulation::new(1000);
    simulation.see(LATE, 0, 2, Behind);
    simulation.run(120);
    simulation.see(LATE, 0, 2, Behind);
    assert!(times(simulation.run(20), &target(LATE)).is_empty(), "that was a write of its status");
    simulation.see(LATE, 0, 3, Behind);
    assert_eq!(times(simulation.run(3), &target(LATE)), [2]);
}

#[test]
fn a_second_edit_just_after_a_review_goes_ahead_of_those_that_still_wait() {
    let mut simulation = Simulation::new(1000);
    for tenant in 970..=LATE {
        simulation.see(tenant, 0, 2, Behind);
    }
    while simulation.reviews.len() < 80 || simulation.reviews.last() != Some(&Some(target(LATE))) {
        simulation.run(1);
    }
    simulation.see(LATE, 0, 3, Behind);
    assert!(!times(simulation.run(8), &target(LATE)).is_empty());
}

#[test]
fn the_10_s_hold_for_three_changes_at_once_and_for_four_that_still_wait() {
    for delay in 20..28 {
        let mut simulation = Simulation::new(1000);
        for tenant in 900..904 {
            simulation.see(tenant, 0, 1, Behind);
        }
        simulation.run(10);
        let reviews = simulation.run(delay);
        assert!((900..904).all(|tenant| longest_gap(reviews, &target(tenant)) <= 8));
        for tenant in 910..913 {
            simulation.see(tenant, 0, 1, Behind);
        }
        let reviews = simulation.run(9);
        assert!((910..913).all(|tenant| reviews.contains(&Some(target(tenant)))), "after {delay} s: {reviews:?}");
    }
}

#[test]
fn churn_in_one_namespace_takes_a_fifth_of_the_reviews() {
    let mut simulation = Simulation::new(1000);
    let reviews = simulation.run_with_churn(200, LATE..LATE + 1);
    assert_eq!(times(reviews, &target(LATE)), (2..200).step_by(5).collect::<Vec<_>>());
}

#[test]
fn churn_in_many_namespaces_delays_no_change_in_a_quiet_one() {
    for delay in [3, 4, 5, 6, 7, 8, 9, 10, 220] {
        let mut simulation = Simulation::new(1000);
        simulation.run_with_churn(delay, 800..900);
        simulation.see(LATE, 0, 1, Behind);
        assert!(!times(simulation.run_with_churn(5, 800..900), &target(LATE)).is_empty(), "after {delay} s");
    }
}

#[test]
fn churn_in_many_namespaces_leaves_a_share_to_an_object_that_still_waits() {
    let mut simulation = Simulation::new(1000);
    simulation.run_with_churn(100, 800..820);
    simulation.see(LATE, 0, 1, Behind);
    assert!(longest_gap(simulation.run_with_churn(110, 800..820), &target(LATE)) <= 8);
}

#[test]
fn churning_namespaces_take_turns_and_the_round_takes_twice_as_long_at_most() {
    for (tenants, churning) in [(3, 2), (9, 5), (40, 10), (200, 50)] {
        let mut simulation = Simulation::new(tenants);
        let reviews = simulation.run_with_churn(1000, 0..churning);
        for tenant in 0..tenants {
            let limit = if tenant < churning { 8.max(2 * churning + 2) } else { 2 * 10.max(tenants + 1) };
            let gap = longest_gap(reviews, &target(tenant));
            assert!(gap <= limit, "tenant {tenant} of {tenants} went {gap} s without a review");
        }
    }
}

#[test]
fn a_first_list_of_10_000_untouched_objects_delays_no_later_change() {
    let mut simulation = Simulation::new(1000);
    for tenant in 0..1000 {
        simulation.list(tenant, 10);
    }
    simulation.run(3);
    simulation.see(500, 10, 1, Behind);
    simulation.see(600, 0, 2, Behind);
    let reviews = simulation.run(60);
    assert!(longest_gap(reviews, &target(500)) <= 6 && longest_gap(reviews, &target(600)) <= 6);
}

#[test]
fn an_object_that_was_waiting_at_our_start_is_reviewed_too() {
    let mut simulation = Simulation::new(1000);
    simulation.list(LATE, 1);
    assert_eq!(times(simulation.run(10), &target(LATE)), [2, 7]);
}

#[test]
fn under_cluster_wide_grants_it_is_those_that_are_reviewed() {
    let mut simulation = Simulation::new(1000);
    let all = || vec!["*".to_owned()];
    let rule = PolicyRule { verbs: all(), api_groups: all(), resources: all(), ..PolicyRule::default() };
    simulation.state.access.cluster_rules = Rules { rules: vec![rule], complete: true };
    simulation.see(LATE, 0, 1, Behind);
    assert_eq!(simulation.run(2), [None, Some(Target::Cluster)]);
}
