//! The Flink checks on every sample, against the verdicts of `probe workloads`.

use std::sync::LazyLock;

use serde_json::Value;

use super::library::{Health, judge, judge_by_stock, recipe};
use crate::samples::{self, REAL_JOBS, SHARED, Sample};

static SHARED_SAMPLES: LazyLock<Vec<Sample>> = LazyLock::new(|| samples::read(&SHARED));
static REAL_SAMPLES: LazyLock<Vec<Sample>> = LazyLock::new(|| samples::read(&REAL_JOBS));

fn objects(samples: &[Sample], form: fn(&Sample) -> Value) -> Vec<Value> {
    samples.iter().map(form).collect()
}

/// Whether it has our word. Healthy also counts for a suspended job, as that is the default.
fn agrees(sample: &Sample, health: &Health) -> bool {
    let word = &sample.judged["argocd"];
    *word == health.status || word == "Suspended" && health.status == "Healthy"
}

fn is_falsely_healthy(sample: &Sample, health: &Health) -> bool {
    health.status == "Healthy" && !agrees(sample, health)
}

fn print_agreement(label: &str, samples: &[Sample], answers: &[Health]) {
    let count = |test: fn(&Sample, &Health) -> bool| samples.iter().zip(answers).filter(|(a, b)| test(a, b)).count();
    let (agreed, false_healthy) = (count(agrees), count(is_falsely_healthy));
    let same = count(|sample, health| sample.judged["argocd"] == health.status);
    let total = samples.len();
    println!("Argo CD, {label}: {agreed} of {total} agree ({same} in the same word), {false_healthy} falsely Healthy");
}

pub fn a_current_verdict_decides_every_sample() {
    for (label, samples) in [("shared samples", &*SHARED_SAMPLES), ("real jobs", &*REAL_SAMPLES)] {
        let answers = judge(&recipe("flink"), &objects(samples, Sample::with_verdict));
        print_agreement(&format!("{label}, with a verdict"), samples, &answers);
        for (sample, health) in samples.iter().zip(&answers) {
            // A snapshot gets no verdict, and its script has no deadline for one that never begins.
            let is_waiting_snapshot = sample.object["kind"] == "FlinkStateSnapshot" && health.status == "Progressing";
            assert!(
                agrees(sample, health) || is_waiting_snapshot,
                "{}: {health:?}, not {}",
                sample.name,
                sample.judged["argocd"]
            );
        }
    }
}

pub fn the_fallback_is_safe_on_every_sample() {
    assert_fallback_is_safe("shared samples", &SHARED_SAMPLES);
    assert_fallback_is_safe("real jobs", &REAL_SAMPLES);
}

/// These include blue/green deployments and snapshots.
pub fn the_fallback_is_safe_on_captured_objects() {
    // The script would count a snapshot's deletion by today's clock.
    let is_timeless = |sample: &Sample| sample.judged["verdict"] != "Terminating";
    assert_fallback_is_safe(
        "captured objects",
        &samples::captured().into_iter().filter(is_timeless).collect::<Vec<_>>(),
    );
}

fn assert_fallback_is_safe(label: &str, samples: &[Sample]) {
    assert!(!samples.is_empty());
    let plain = objects(samples, |sample| sample.object.clone());
    let (stock, ours) = (judge_by_stock(&plain), judge(&recipe("flink"), &plain));
    let stale = judge(&recipe("flink"), &objects(samples, Sample::with_stale_verdict));
    print_agreement(&format!("{label}, as shipped"), samples, &stock);
    print_agreement(&format!("{label}, with no verdict"), samples, &ours);
    print_agreement(&format!("{label}, with a stale verdict"), samples, &stale);

    for (index, sample) in samples.iter().enumerate() {
        let (health, word) = (&ours[index], &sample.judged["argocd"]);
        let context = format!("{}: ours {health:?}, stock {:?}, probe {word}", sample.name, stock[index]);
        assert_eq!(stale[index], *health, "{context}");
        assert!(["Healthy", "Progressing", "Degraded"].contains(&health.status.as_str()), "{context}");
        if is_falsely_healthy(sample, health) {
            println!("falsely Healthy: {context}");
            assert_eq!(stock[index].status, "Healthy", "{context}");
        }
        // Degraded fails a sync, and Progressing holds it.
        assert!(health.status != "Degraded" || word == "Degraded", "{context}");
        if stock[index].status == "Healthy" && agrees(sample, &stock[index]) {
            assert_eq!(health.status, "Healthy", "{context}");
        }
        let error = sample.object["status"]["error"].as_str().unwrap_or_default();
        assert!(error.is_empty() || !health.message.contains(error), "{context}");
    }
}
