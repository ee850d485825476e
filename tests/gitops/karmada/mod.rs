//! `deploy/gitops/karmada`. In Karmada's words, a resource that is healthy stays, and one that is not is moved.

mod agreement;
mod control_plane;
mod failover;
mod judge;
mod objects;
mod state;
mod verdict;

pub const TESTS: &[crate::Test] = &[
    ("karmada::every_sample_is_judged_safely", agreement::every_sample_is_judged_safely),
    ("karmada::the_other_kinds_stay", agreement::the_other_kinds_stay),
    ("karmada::a_verdict_needs_every_field_of_its_stamp", verdict::a_verdict_needs_every_field_of_its_stamp),
    ("karmada::the_fallback_moves_only_what_is_not_up", verdict::the_fallback_moves_only_what_is_not_up),
    ("karmada::odd_objects_cause_no_error", verdict::odd_objects_cause_no_error),
    ("karmada::a_job_that_may_have_run_needs_the_opt_in", state::a_job_that_may_have_run_needs_the_opt_in),
    ("karmada::a_job_that_may_have_state_needs_the_opt_in", state::a_job_that_may_have_state_needs_the_opt_in),
    ("karmada::some_resources_stay_despite_the_opt_in", state::some_resources_stay_despite_the_opt_in),
    ("karmada::evicts_only_what_is_safe_and_worth_moving", failover::evicts_only_what_is_safe_and_worth_moving),
];
