//! Asks Flux's library about objects, through `go/judge-flux`.

use std::fs::{self, File};

use serde_json::{Value, json};
use test_support::helm::run;
use test_support::{Process, documents, project_path, scratch};

use crate::go;

/// Each object's status under the shipped checks. `Error` means that an expression failed, on which Flux waits.
pub fn with_our_checks(objects: &[Value]) -> Vec<String> {
    let recipe = documents(&fs::read_to_string(project_path("deploy/gitops/flux/checks.yaml")).unwrap());
    judge(&recipe[0]["healthCheckExprs"], objects)
}

pub fn as_flux_ships(objects: &[Value]) -> Vec<String> {
    judge(&json!([]), objects)
}

fn judge(checks: &Value, objects: &[Value]) -> Vec<String> {
    // Some samples have no metadata, which an API server never allows.
    let mut objects = objects.to_vec();
    for object in objects.iter_mut().filter(|object| object["metadata"].is_null()) {
        object["metadata"] = json!({"name": "sample"});
    }
    let input = scratch::file("input.json", json!({"checks": checks, "objects": objects}).to_string());
    let output = run(Process::command(go::program("judge-flux")).stdin(File::open(input).unwrap())).exits(0);
    let statuses: Vec<String> = output.stdout.lines().map(Into::into).collect();
    assert_eq!(statuses.len(), objects.len(), "{output}");
    statuses
}
