//! The `probe` binary behind a proxy that injects faults, in front of a real kube-apiserver.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod certificates;
mod connections;
mod crowds;
mod fixture;
mod gateway;
mod lists;
mod mock_webhook;
mod reply;
mod requests;
mod watches;
mod webhook;

use libtest_mimic::{Arguments, Trial};

/// The proxy holds two for each of 600 watches, and the crowds are 1,000 clients.
const DESCRIPTORS: u64 = 4096;

macro_rules! trials {
    ($($test:path),* $(,)?) => {
        vec![$(Trial::test(stringify!($test), || Ok($test()))),*]
    };
}

fn main() -> std::process::ExitCode {
    let mut trials = trials![
        connections::silent_connections_are_replaced,
        connections::a_pool_of_silent_connections_costs_one_timeout,
        connections::idle_flows_reset_at_50_s_fail_no_sample,
        connections::idle_flows_dropped_silently_at_50_s_fail_no_sample,
        connections::a_rotated_ca_is_picked_up,
        connections::after_an_outage_600_watches_come_back_spread_out,
        lists::lists_that_hang_hold_up_neither_reviews_nor_other_watches,
        lists::a_page_may_take_longer_than_the_request_timeout,
        lists::a_page_that_breaks_off_is_repeated_only_before_its_first_object,
        lists::a_list_whose_token_expires_is_repeated_in_one_page,
        lists::a_page_that_points_to_itself_ends_the_list,
        requests::a_starting_api_server_is_waited_for_and_not_quoted,
        requests::a_429_is_throttling_and_retry_after_is_obeyed,
        requests::a_5xx_is_an_outage,
        requests::namespaces_that_go_unanswered_are_an_outage_although_the_rest_works,
        requests::half_a_response_is_an_outage,
        requests::garbage_is_an_outage,
        requests::one_bad_answer_in_five_fails_no_sample,
        requests::latency_of_10_s_fails_no_sample,
        requests::latency_of_10_s_does_not_keep_it_from_starting,
        requests::a_denied_namespace_floods_neither_the_log_nor_the_server,
        requests::check_rbac_exits_3_and_never_1,
        watches::watches_closed_every_5_s_are_routine,
        watches::a_watch_that_is_refused_once_resumes_without_a_list,
        watches::a_watch_that_ends_during_an_outage_is_not_open,
        watches::a_410_is_routine_and_the_new_list_shows_what_was_missed,
        watches::a_watch_closed_at_once_is_failing,
        watches::a_403_that_reviews_contradict_is_no_denial,
        watches::a_5xx_inside_a_watch_is_failing,
        watches::garbage_inside_a_watch_is_failing,
        watches::an_event_with_no_end_is_cut_off,
        webhook::a_dead_webhook_fails_readiness_and_nothing_is_stored,
        webhook::a_frozen_webhook_fails_readiness,
        webhook::a_crashing_webhook_fails_readiness,
        webhook::a_wrong_ca_fails_readiness,
        webhook::an_expired_certificate_fails_readiness,
        webhook::an_overdue_certificate_is_a_warning_and_a_metric,
        webhook::a_refusal_and_another_webhooks_trouble_raise_nothing_and_hide_nothing,
        webhook::an_account_that_may_not_create_needs_an_existing_object,
        webhook::the_probes_fail_again_if_passing_does_not_bring_the_webhook_back,
        webhook::the_check_can_be_turned_off,
        crowds::no_crowd_keeps_the_probe_out,
    ];
    if rlimit::increase_nofile_limit(DESCRIPTORS).unwrap() < DESCRIPTORS {
        trials = trials.into_iter().map(|trial| trial.with_ignored_flag(true)).collect();
    }
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(trials.len());
    libtest_mimic::run(&arguments, trials).exit_code()
}
