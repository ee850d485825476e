//! The script on the samples and on captured objects.

use std::fs;

use serde_json::Value;
use test_support::project_path;

use super::judge::{assert_all_stay, moved_by_built_in_script, moved_by_our_script};
use super::objects::{opted_in, with_word};
use crate::samples::{self, REAL_JOBS, SHARED, Sample};

pub fn every_sample_is_judged_safely() {
    for (title, folders) in [("shared", &SHARED[..]), ("real jobs", &REAL_JOBS[..])] {
        let samples = samples::read(folders);
        let bare: Vec<_> = samples.iter().map(|sample| sample.object.clone()).collect();
        let built_in = moved_by_built_in_script(&bare);
        print_agreement(&format!("{title}, built in"), &samples, &built_in);

        let forms = [
            ("a verdict", samples.iter().map(Sample::with_verdict).collect()),
            ("no verdict", bare),
            ("a stale verdict", samples.iter().map(Sample::with_stale_verdict).collect()),
        ];
        for (form, objects) in forms {
            let by_default = moved_by_our_script(&objects);
            let with_opt_in = moved_by_our_script(&objects.iter().map(opted_in).collect::<Vec<_>>());
            print_agreement(&format!("{title}, {form}, by default"), &samples, &by_default);
            print_agreement(&format!("{title}, {form}, opted in"), &samples, &with_opt_in);

            for (index, sample) in samples.iter().enumerate() {
                let case = format!("{} with {form}", sample.name);
                assert!(!by_default[index] || with_opt_in[index], "{case}: the opt-in keeps it");
                assert!(!by_default[index] || !has_state(&sample.object), "{case}: its state is lost");
                assert!(!with_opt_in[index] || !is_well(sample), "{case}: nothing is wrong with it");
                if form == "a verdict" {
                    assert!(!with_opt_in[index] || should_move(sample), "{case}: the verdict keeps it");
                    let is_kept_wrongly = should_move(sample) && is_settled_job(&sample.object) && !with_opt_in[index];
                    assert!(!is_kept_wrongly, "{case}: the verdict moves it");
                } else {
                    assert!(!with_opt_in[index] || built_in[index], "{case}: the built-in script keeps it");
                }
            }
        }
    }
}

pub fn the_other_kinds_stay() {
    let captured = fs::read_to_string(project_path("tests/cluster/captured.jsonl")).unwrap();
    let objects = captured.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["object"].take());
    let others: Vec<_> = objects.filter(|object| object["kind"] != "FlinkDeployment").collect();
    for kind in ["FlinkSessionJob", "FlinkStateSnapshot", "FlinkBlueGreenDeployment"] {
        assert!(others.iter().any(|object| object["kind"] == kind), "no {kind} was captured");
    }
    assert_all_stay(&others.iter().map(|object| opted_in(&with_word(object, "false"))).collect::<Vec<_>>());
    assert!(!moved_by_built_in_script(&others).contains(&true));
}

fn should_move(sample: &Sample) -> bool {
    sample.judged["karmada"] == false
}

fn is_well(sample: &Sample) -> bool {
    ["Healthy", "Completed", "Suspended"].iter().any(|verdict| sample.judged["verdict"] == *verdict)
}

fn has_stable_spec(object: &Value) -> bool {
    object["status"]["reconciliationStatus"]["lastStableSpec"].is_string()
}

fn has_state(object: &Value) -> bool {
    has_stable_spec(object) && object["spec"]["job"]["upgradeMode"] != "stateless"
}

/// A FlinkDeployment with a job of its own, the only thing that our script ever moves.
fn is_application(object: &Value) -> bool {
    object["kind"] == "FlinkDeployment" && object["spec"]["job"].is_object()
}

/// An application that should run, with no edit or upgrade under way.
fn is_settled_job(object: &Value) -> bool {
    let (job, status) = (&object["spec"]["job"], &object["status"]);
    is_application(object)
        && job["state"] != "suspended"
        && status["observedGeneration"] == object["metadata"]["generation"]
        && (status["reconciliationStatus"]["state"] == "DEPLOYED" || !has_stable_spec(object))
}

fn print_agreement(title: &str, samples: &[Sample], moved: &[bool]) {
    let count = |only_applications: bool| {
        let judged =
            samples.iter().zip(moved).filter(|(sample, _)| !only_applications || is_application(&sample.object));
        let pairs: Vec<_> = judged.map(|(sample, is_moved)| (should_move(sample), *is_moved)).collect();
        let [kept, moved] =
            [(true, false), (false, true)].map(|case| pairs.iter().filter(|pair| **pair == case).count());
        format!("{} of {} agree, {kept} more stay, {moved} more move", pairs.len() - kept - moved, pairs.len())
    };
    println!("{title}: {}; applications only: {}", count(false), count(true));
}
