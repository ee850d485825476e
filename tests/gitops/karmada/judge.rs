//! Asks Karmada's own library which objects it would move.

use std::fs::File;
use std::path::PathBuf;

use serde_json::{Value, json};
use test_support::helm::run;
use test_support::{Process, project_path, scratch};

use crate::go;

pub fn moved_by_our_script(objects: &[Value]) -> Vec<bool> {
    moved(Some(project_path("deploy/gitops/karmada/interpreter.yaml")), objects)
}

pub fn moved_by_built_in_script(objects: &[Value]) -> Vec<bool> {
    moved(None, objects)
}

/// An error in the script fails the test.
fn moved(customization: Option<PathBuf>, objects: &[Value]) -> Vec<bool> {
    let input = File::open(scratch::file("objects.json", json!(objects).to_string())).unwrap();
    let outcome = run(Process::command(go::program("judge-karmada")).args(customization).stdin(input)).exits(0);
    let healthy: Vec<bool> = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(healthy.len(), objects.len());
    healthy.into_iter().map(|is_healthy| !is_healthy).collect()
}

#[track_caller]
pub fn assert_all_move(objects: &[Value]) {
    for (object, is_moved) in objects.iter().zip(moved_by_our_script(objects)) {
        assert!(is_moved, "it stays: {object}");
    }
}

#[track_caller]
pub fn assert_all_stay(objects: &[Value]) {
    for (object, is_moved) in objects.iter().zip(moved_by_our_script(objects)) {
        assert!(!is_moved, "it is moved: {object}");
    }
}
