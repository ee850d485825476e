//! Shows that the webhook check, evidence and `--publish` are at work, by their effects.

use std::collections::BTreeSet;

use serde_json::Value;
use test_support::Sidecar;
use test_support::job::evidence;
use test_support::mock_webhook::MockWebhook;

use crate::tenants::Tenants;

/// What the three have done so far.
#[derive(Default)]
pub struct Features {
    /// The failed jobs whose pods and Events the sidecar has read.
    with_evidence: BTreeSet<String>,
    /// The jobs that have had a verdict in their annotations.
    annotated: BTreeSet<String>,
    /// For each look, the number of dry runs and the sizes of those two sets.
    totals: Vec<[usize; 3]>,
}

const NAMES: [&str; 3] = ["dry runs that reached the webhook", "failed jobs with evidence", "annotated jobs"];

impl Features {
    pub fn look(&mut self, sidecar: &Sidecar, tenants: &Tenants, webhook: &MockWebhook) {
        let status = sidecar.statusz();
        let has_evidence = |item: &&Value| {
            let checked = evidence(item, true);
            item["verdict"] == "Failed" && checked.contains("pods: ") && checked.contains("Events: ")
        };
        let items = status["workloads"]["items"].as_array().into_iter().flatten();
        self.with_evidence.extend(items.filter(has_evidence).map(|item| item["name"].to_string()));

        let is_annotated = |job: &Value| job["metadata"]["annotations"]["operator-probe/verdict"].is_string();
        let annotated = tenants.stored_jobs().into_iter().filter(is_annotated);
        self.annotated.extend(annotated.map(|job| job["metadata"]["name"].to_string()));

        self.totals.push([webhook.dry_runs(), self.with_evidence.len(), self.annotated.len()]);
    }

    /// Prints each total at the start and after each quarter. Returns those that stood still for a quarter.
    pub fn idle(&self) -> Vec<&'static str> {
        let last = self.totals.len() - 1;
        let mut idle = Vec::new();
        for (column, name) in NAMES.into_iter().enumerate() {
            let totals = [0, 1, 2, 3, 4].map(|quarter| self.totals[last * quarter / 4][column]);
            println!("{name}, at the start and after each quarter: {totals:?}");
            if totals.windows(2).any(|pair| pair[0] == pair[1]) {
                idle.push(name);
            }
        }
        idle
    }
}
