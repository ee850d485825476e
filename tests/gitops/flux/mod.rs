//! deploy/gitops/flux and deploy/examples/flux, under Flux's own library and controllers.

mod controller;
mod expressions;
mod install;
mod judge;
mod scenes;
mod source;

/// Runs before the suite loses its network.
pub fn install_tools() {
    test_support::helm::path_with_tools();
}

pub const TESTS: &[crate::Test] = &[
    ("flux::samples", expressions::samples),
    ("flux::captured_objects", expressions::captured_objects),
    ("flux::a_change_to_any_field_of_the_stamp_drops_the_verdict", expressions::a_changed_stamp_drops_the_verdict),
    ("flux::the_fallback_for_each_kind", expressions::the_fallback_for_each_kind),
    ("flux::odd_objects", expressions::odd_objects),
    ("flux::a_kustomization_fails_and_is_fixed", scenes::a_kustomization_fails_and_is_fixed),
    ("flux::a_helm_release_fails_and_is_fixed", scenes::a_helm_release_fails_and_is_fixed),
    ("flux::a_verdict_on_evidence_fails_nothing", scenes::a_verdict_on_evidence_fails_nothing),
    ("flux::flux_builds_the_component", scenes::flux_builds_the_component),
    ("flux::the_example_installs_the_sidecar", install::the_example_installs_the_sidecar),
];
