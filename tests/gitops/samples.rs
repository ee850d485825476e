//! The sample objects of `FLINK_CASES`, each with our verdict, with none, and with a stale one.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use test_support::{Probe, documents, project_path};

/// The folders of other projects' cases and of bug reports, on which the docs' table of agreement is made.
pub const SHARED: [&str; 3] = ["argocd", "karmada", "field"];
/// The folder of objects that real jobs left.
pub const REAL_JOBS: [&str; 1] = ["jobs"];

pub struct Sample {
    /// Its file, below `FLINK_CASES`.
    pub name: String,
    /// With no annotation of ours.
    pub object: Value,
    /// Its item in `probe workloads -o json`.
    pub judged: Value,
}

impl Sample {
    /// As the sidecar leaves it, once no edit is waiting.
    pub fn with_verdict(&self) -> Value {
        let judged = &self.judged;
        let word = |key: &str| judged[key].as_str().map_or_else(|| judged[key].to_string(), Into::into);
        self.annotated(&word("stamp"), ["verdict", "argocd", "kstatus", "karmada"].map(word))
    }

    /// With the verdict of a healthy job that it once was.
    pub fn with_stale_verdict(&self) -> Value {
        self.annotated("0/0/RUNNING/READY/", ["Healthy", "Healthy", "Current", "true"].map(Into::into))
    }

    fn annotated(&self, stamp: &str, [verdict, argocd, kstatus, karmada]: [String; 4]) -> Value {
        let mut object = self.object.clone();
        let ours = [
            ("judged", stamp),
            ("verdict", &verdict),
            ("argocd", &argocd),
            ("kstatus", &kstatus),
            ("karmada", &karmada),
        ];
        for (key, value) in ours {
            object["metadata"]["annotations"][format!("operator-probe/{key}")] = json!(value);
        }
        object
    }
}

/// The samples that the `expected.tsv` of these folders list.
pub fn read(folders: &[&str]) -> Vec<Sample> {
    let root = PathBuf::from(std::env::var_os("FLINK_CASES").expect("set FLINK_CASES to the folder of cases"));
    let mut samples = Vec::new();
    for folder in folders {
        let table = fs::read_to_string(root.join(folder).join("expected.tsv")).unwrap();
        let mut rows = table.lines().map(|line| line.split('\t').collect::<Vec<_>>());
        let time_column = rows.next().unwrap().iter().position(|heading| *heading == "now");
        for row in rows {
            let name = format!("{folder}/{}", row[0]);
            let object = documents(&fs::read_to_string(root.join(&name)).unwrap()).remove(0);
            let now = time_column.map_or("2026-09-01T12:00:00Z", |column| row[column]);
            samples.push(judge(name, object, now));
        }
    }
    samples
}

/// What real operators left on a test API server, which includes blue/green deployments and snapshots.
pub fn captured() -> Vec<Sample> {
    let sample = |line: &str| {
        let case: Value = serde_json::from_str(line).unwrap();
        judge(format!("{} {}", case["operator"], case["case"]), case["object"].clone(), case["at"].as_str().unwrap())
    };
    fs::read_to_string(project_path("tests/cluster/captured.jsonl")).unwrap().lines().map(sample).collect()
}

fn judge(name: String, object: Value, now: &str) -> Sample {
    let report = Probe::new("workloads -o json -f -").flag("--now", now).stdin(object.to_string()).run().json();
    Sample { name, object, judged: report["items"][0].clone() }
}
