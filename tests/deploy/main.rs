//! What deploy/ renders, with real Helm and kustomize, and whether a real API server accepts it.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod components;
mod examples;
mod gitops_argocd;
mod gitops_flux;
mod gitops_karmada;
mod helm_upgrade;
mod inject;
mod post_renderer;

use std::fs::{self, File};

use serde_json::Value;
use test_support::helm::{Helm, IMAGE, run};
use test_support::{Outcome, Probe, Process, documents, project_path, scratch, tools};

/// The stand-in chart with these Helm arguments and no post-renderer.
fn chart(arguments: &str) -> String {
    Helm::V3.run(Process::command, "template", &format!("-n flink-system {arguments}"), &[]).exits(0).stdout
}

fn inject(manifests: &str, arguments: &[&str]) -> Outcome {
    let input = File::open(scratch::file("chart.yaml", manifests)).unwrap();
    run(Process::command(Probe::binary()).arg("inject").args(arguments).stdin(input))
}

fn with_sidecar(manifests: &str, extras: &[&str]) -> Vec<Value> {
    documents(&inject(manifests, &[&[IMAGE], extras].concat()).exits(0).stdout)
}

fn shipped(path: &str) -> Value {
    documents(&fs::read_to_string(project_path(path)).unwrap()).remove(0)
}

#[track_caller]
fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("there is no {kind}"))
}

fn containers(objects: &[Value]) -> &[Value] {
    of_kind(objects, "Deployment")["spec"]["template"]["spec"]["containers"].as_array().unwrap()
}

#[track_caller]
fn sidecar(objects: &[Value]) -> &Value {
    containers(objects).last().filter(|last| last["name"] == "probe").expect("the sidecar comes last")
}

#[test]
fn the_workflows_pass_actionlint() {
    let workflows = fs::read_dir(project_path(".github/workflows")).unwrap().map(|entry| entry.unwrap().path());
    let programs = tools::bin_dir(&["actionlint", "shellcheck"]);
    run(Process::command(programs.join("actionlint")).env("PATH", programs).args(workflows)).exits(0);
}
