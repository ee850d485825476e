//! Asks Argo CD's own health code about objects.

use std::fs::{self, File};

use serde::Deserialize;
use serde_json::{Value, json};
use test_support::{Process, documents, project_path, scratch};

use crate::go;

#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    /// Empty if Argo CD has no check for the kind.
    pub status: String,
    pub message: String,
    pub by_script: bool,
}

/// What the recipe in this folder adds to `argocd-cm`.
pub fn recipe(folder: &str) -> Value {
    let path = project_path(&format!("deploy/gitops/argocd/{folder}/values.yaml"));
    documents(&fs::read_to_string(path).unwrap())[0]["configs"]["cm"].take()
}

/// The health of each object, with `config` as the data of `argocd-cm`.
pub fn judge(config: &Value, objects: &[Value]) -> Vec<Health> {
    let input = scratch::file("request.json", json!({"config": config, "objects": objects}).to_string());
    let mut command = Process::command(go::program("judge-argocd"));
    // Far from UTC, so that a script that takes local time for UTC fails.
    command.env("TZ", "Asia/Tokyo").stdin(File::open(input).unwrap());
    let answers: Vec<Health> = serde_json::from_str(&Process::spawn(&mut command).wait().exits(0).stdout).unwrap();
    assert_eq!(answers.len(), objects.len());
    answers
}

/// The same, as Argo CD ships.
pub fn judge_by_stock(objects: &[Value]) -> Vec<Health> {
    judge(&json!({}), objects)
}

/// Asserts the status of each object, and returns the answers.
#[track_caller]
pub fn assert_statuses(config: &Value, cases: &[(Value, &str)]) -> Vec<Health> {
    let objects: Vec<_> = cases.iter().map(|(object, _)| object.clone()).collect();
    let answers = judge(config, &objects);
    for ((object, expected), health) in cases.iter().zip(&answers) {
        assert_eq!(health.status, *expected, "{health:?} for {object}");
    }
    answers
}
