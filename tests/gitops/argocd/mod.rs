//! deploy/gitops/argocd, judged by Argo CD's library and by its controller.

mod controller;
mod deployments;
mod flink_kinds;
mod library;
mod sample_objects;
mod scenes;

pub const TESTS: &[crate::Test] = &[
    ("argocd::a_current_verdict_decides_every_sample", sample_objects::a_current_verdict_decides_every_sample),
    ("argocd::the_fallback_is_safe_on_every_sample", sample_objects::the_fallback_is_safe_on_every_sample),
    ("argocd::the_fallback_is_safe_on_captured_objects", sample_objects::the_fallback_is_safe_on_captured_objects),
    ("argocd::each_field_of_the_stamp_counts", flink_kinds::each_field_of_the_stamp_counts),
    ("argocd::an_expired_or_garbled_verdict_is_dropped", flink_kinds::an_expired_or_garbled_verdict_is_dropped),
    ("argocd::the_fallback_says_what_the_status_proves", flink_kinds::the_fallback_says_what_the_status_proves),
    ("argocd::odd_objects_are_progressing", flink_kinds::odd_objects_are_progressing),
    ("argocd::the_switch_shows_a_job_as_suspended", flink_kinds::the_switch_shows_a_job_as_suspended),
    ("argocd::a_snapshot_is_judged_by_its_state", flink_kinds::a_snapshot_is_judged_by_its_state),
    ("argocd::a_stuck_deletion_is_degraded", flink_kinds::a_stuck_deletion_is_degraded),
    ("argocd::other_deployments_keep_the_stock_health", deployments::other_deployments_keep_the_stock_health),
    ("argocd::only_a_lasting_unready_sidecar_is_degraded", deployments::only_a_lasting_unready_sidecar_is_degraded),
    ("argocd::a_job_goes_bad_and_the_fix_syncs", scenes::a_job_goes_bad_and_the_fix_syncs),
    ("argocd::a_suspended_job_holds_no_wave", scenes::a_suspended_job_holds_no_wave),
];

/// Installs what the scenes need beyond the Go programs.
pub fn install_tools() {
    controller::redis_server();
}
