//! When a restart is safe, and when `/livez` asks for one.

use proptest::{prelude::*, sample::select};

use super::simulation::{
    Fault::{NoIngresses, Unbound, UnreadableConfig, UnreadableObject},
    Simulation,
    Step::{self, *},
};
use crate::{
    health::{finding::Reason, report::Report},
    state::operator_health::HealthResult as PortSample,
};

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;

/// Runs the steps beside a healthy operator of the older version.
fn after(steps: &[Step]) -> Simulation {
    let mut simulation = Simulation::new(false);
    for step in [Run(4)].iter().chain(steps) {
        simulation.apply(*step);
    }
    simulation
}

fn is_down(report: &Report) -> bool {
    report.errors().any(|finding| finding.reason == Reason::OperatorDown)
}

#[test]
fn a_restart_is_safe_only_on_positive_evidence() {
    let (a, b) = (Unbound("a"), Unbound("b"));
    let swap = [Break(a), Review("a"), Fix(a), Break(b), Review("a")];
    // Each row has the steps, and words of the first blocker; none where a restart is safe.
    let table: &[(&[Step], Option<&str>)] = &[
        (&[], None),
        (&[RestartSidecar], Some("wait until every namespace")),
        (&[Break(a), Review("a")], Some("add a binding in a")),
        (&[Break(a), Review("a"), Fix(a), Review("a")], Some("wait until every namespace")),
        (&[Break(a), Review("a"), Fix(a), Review("a"), CatchUp], None),
        (&swap, Some("wait until every namespace")),
        (&[&swap[..], &[CatchUp]].concat(), Some("add a binding in b")),
        (&[Api(false), CatchUp], Some("wait until the API server")),
        (&[Api(false), CatchUp, Api(true), CatchUp], None),
        (&[Api(false), Run(2 * MINUTE), Break(b), Api(true), Run(2)], Some("add a binding in b")),
        (&[Break(UnreadableConfig)], Some("config")),
        (&[Break(UnreadableConfig), Break(b), Fix(UnreadableConfig), CatchUp], Some("add a binding in b")),
        (&[Break(UnreadableObject)], Some("correct or delete jobs b/odd (spec is not a map)")),
        (&[Break(UnreadableObject), Fix(UnreadableObject), CatchUp], None),
        // Only a start that this sidecar saw shows that the operator does without a kind.
        (&[Break(NoIngresses), Review("a")], Some("ingresses")),
        (&[Break(NoIngresses), RestartSidecar, Run(4)], Some("ingresses")),
        (&[Break(NoIngresses), Restart, Boot, Run(4)], None),
        (&[Break(NoIngresses), Restart, Boot, RestartSidecar, Run(4)], Some("ingresses")),
        (&[Restart, Boot, Break(NoIngresses), Review("a"), Review("b"), Run(4)], Some("ingresses")),
    ];
    for (steps, expected) in table {
        let restart = after(steps).report.restart;
        let first = restart.blockers.first();
        assert_eq!(restart.safe, expected.is_none(), "{steps:?}: {first:?}");
        assert!(expected.is_none_or(|words| first.unwrap().contains(words)), "{steps:?}: {first:?}");
    }
}

#[test]
fn livez_asks_only_for_a_restart_that_is_safe_and_may_help() {
    let (a, b) = (Unbound("a"), Unbound("b"));
    let frozen = [Freeze, Run(12)];
    let frozen_again = [&frozen[..], &[Restart, Boot], &frozen].concat();
    let stalled = [Create("1"), Run(15 * MINUTE + 10)];
    let stalled_again = [&stalled[..], &[Restart, Boot, Delete, Create("2"), Run(15 * MINUTE + 10)]].concat();
    let then = |first: &[Step], next: &[Step]| [first, next].concat();
    let table: &[(&[Step], bool)] = &[
        (&frozen, true),
        (&[Freeze, Run(HOUR)], true),
        (&[Break(b), Freeze, Run(12)], false),
        (&[Break(a), Freeze, Run(12), Fix(a), Break(b), Review("a"), Sample(MINUTE)], false),
        (&[Break(a), Freeze, Run(12), Fix(a), Review("a"), CatchUp], true),
        (&[Break(UnreadableObject), Restart, Run(10 * MINUTE)], false),
        (&[Break(UnreadableObject), Restart, Run(12), Fix(UnreadableObject), Run(2)], true),
        // A start has five minutes. A port that stays closed hides the restart, so the request is short.
        (&[Restart, Run(5 * MINUTE - 2)], false),
        (&[Restart, Run(5 * MINUTE + 2)], true),
        (&[Restart, Run(6 * MINUTE)], false),
        (&[Restart, DoubtPort, Run(5 * MINUTE + 2)], false),
        (&[Restart, Run(6 * MINUTE), Break(a), Review("a"), Fix(a), Review("a"), Run(2)], false),
        (&[Restart, Run(6 * MINUTE), Break(a), Review("a"), Fix(a), Review("a"), Run(5 * MINUTE)], true),
        (&[Api(false), Freeze, Run(12), Restart, Run(10 * MINUTE), Api(true), Run(4)], true),
        // After a restart that did not help, the next one takes an hour, and the one after that two.
        (&frozen_again, false),
        (&then(&frozen_again, &[Run(HOUR - MINUTE)]), false),
        (&then(&frozen_again, &[Run(HOUR)]), true),
        (&then(&frozen_again, &[Run(HOUR), Restart, Boot, Freeze, Run(2 * HOUR - MINUTE)]), false),
        (&then(&frozen_again, &[Run(HOUR), Restart, Boot, Freeze, Run(2 * HOUR + MINUTE)]), true),
        (&then(&frozen_again, &[Break(a), Review("a"), Fix(a), Review("a"), Run(2)]), true),
        (&then(&frozen, &[Restart, Boot, Run(6 * MINUTE), Freeze, Run(12)]), true),
        // A new object does not earn a new restart, but a sign of life in its namespace does.
        (&stalled, true),
        (&then(&stalled, &[Run(MINUTE)]), false),
        (&stalled_again, false),
        (&then(&stalled_again, &[Run(45 * MINUTE)]), true),
        (&then(&stalled_again, &[Mark("b"), Run(15 * MINUTE + 10)]), false),
        (&then(&stalled_again, &[Mark("a"), Run(15 * MINUTE + 10)]), true),
        (&then(&stalled_again, &frozen), true),
    ];
    for (steps, expected) in table {
        let report = after(steps).report;
        assert_eq!(report.livez_failure.is_some(), *expected, "{steps:?}: {report:#?}");
    }
}

#[test]
fn a_restart_that_did_not_help_is_not_advised_again() {
    let stalled = [Create("1"), Run(3 * MINUTE)];
    for fault in [&[Freeze, Run(12)], &stalled] {
        let fix = |steps: &[Step]| after(steps).report.errors().next().unwrap().fix.clone();
        assert!(fix(fault).contains("restart the operator's pod"));
        let again = fix(&[&fault[..], &[Restart, Boot], fault].concat());
        assert!(again.contains("did not help") && !again.contains("restart the operator"), "{again}");
    }
}

#[test]
fn an_ordinary_start_is_unready_and_no_fault_but_a_crash_loop_is_one() {
    let simulation = after(&[Restart, Run(4 * MINUTE)]);
    for (.., report) in &simulation.reports {
        assert!(!report.is_ready() && report.findings.is_empty() && report.livez_failure.is_none(), "{report:?}");
    }
    assert!(after(&[Restart, Run(4 * MINUTE), Boot]).report.is_ready());
    assert!(is_down(&after(&[Break(Unbound("a")), Restart, Review("a"), Run(12)]).report));

    let crash = [Restart, Run(20), Boot, Run(MINUTE)];
    assert!(!is_down(&after(&[&crash[..], &crash[..2]].concat()).report));
    let looping = after(&[&crash[..], &crash, &crash[..2]].concat()).report;
    assert!(is_down(&looping) && looping.livez_failure.is_none(), "{looping:?}");
}

fn step() -> impl Strategy<Value = Step> {
    let fault = || select(vec![Unbound("a"), Unbound("b"), NoIngresses, UnreadableObject, UnreadableConfig]);
    prop_oneof![
        3 => fault().prop_map(Break),
        8 => fault().prop_map(Fix),
        1 => prop::bool::weighted(0.7).prop_map(Api),
        4 => select(vec![Freeze, Restart, Boot, Boot, RestartSidecar]),
        4 => select(vec![Review("a"), Review("b"), CatchUp]),
        3 => select(vec![Sample(12), Run(2), Run(12)]),
    ]
}

proptest! {
    #![proptest_config(crate::seeded())]

    /// No sidecar can know of a fault that is newer than its last look. It must know of every fault that is older than
    /// its own start, than the last blocker that it named, and than the moment when it found the operator down.
    #[test]
    fn safe_is_true_of_the_cluster(needs_ingresses: bool, steps in prop::collection::vec(step(), 1..150)) {
        let mut simulation = Simulation::new(needs_ingresses);
        let (mut must_know_until, mut was_down) = (simulation.now, false);
        for step in steps {
            if matches!(step, RestartSidecar) {
                must_know_until = simulation.now;
            }
            simulation.apply(step);
            for (at, port, report) in &simulation.reports {
                let names_a_fault = report.restart.blockers.iter().any(|blocker| !blocker.starts_with("wait until"));
                let is_frozen = is_down(report) && *port == PortSample::Slow;
                if names_a_fault || is_frozen && !was_down {
                    must_know_until = *at;
                }
                was_down = is_down(report);
                let missed = simulation.obstacles().find(|(_, since)| *since <= must_know_until);
                prop_assert!(!report.restart.safe || missed.is_none(), "safe despite {missed:?}");
                prop_assert!(report.livez_failure.is_none() || report.restart.safe && *port != PortSample::Up);
            }
        }
    }
}
