//! The `probe` binary behind a proxy that injects faults, in front of a real kube-apiserver.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod connections;
mod crowds;
mod fixture;
mod gateway;
mod lists;
mod multiplexing;
mod reply;
mod requests;
mod slow_streams;
mod watches;
mod webhook;

use libtest_mimic::{Arguments, Trial};

/// The proxy holds one for each of 600 watches, and the crowds are 1,000 clients.
const DESCRIPTORS: u64 = 4096;

macro_rules! trials {
    ($($test:path),* $(,)?) => {
        vec![$(Trial::test(stringify!($test), || Ok($test()))),*]
    };
}

fn main() -> std::process::ExitCode {
    let mut trials = trials![
        connections::silent_connections_are_replaced,
        connections::silent_connections_are_replaced_over_http1,
        connections::a_pool_of_silent_connections_costs_one_timeout,
        connections::pings_keep_watches_from_being_dropped_as_idle_at_50_s,
        connections::idle_flows_reset_at_50_s_fail_no_sample_over_http1,
        connections::idle_flows_dropped_silently_at_50_s_fail_no_sample_over_http1,
        connections::a_rotated_ca_is_picked_up,
        connections::six_hundred_watches_use_6_connections_before_and_after_an_outage,
        crowds::no_crowd_keeps_the_probe_out,
        lists::lists_that_hang_hold_up_neither_reviews_nor_other_watches,
        lists::a_page_may_take_longer_than_the_request_timeout,
        lists::a_page_that_breaks_off_is_repeated_only_before_its_first_object,
        lists::a_list_whose_token_expires_is_repeated_in_one_page,
        lists::a_page_that_points_to_itself_ends_the_list,
        multiplexing::after_a_goaway_old_watches_go_on_and_new_ones_use_a_new_connection,
        multiplexing::a_goaway_and_a_close_are_routine,
        multiplexing::a_connection_with_noise_on_it_is_replaced,
        multiplexing::a_connection_that_answers_pings_but_no_requests_gets_no_more,
        multiplexing::a_request_whose_stream_is_reset_once_is_sent_again,
        multiplexing::a_limit_of_5_streams_takes_3_connections,
        multiplexing::a_limit_of_1_stream_takes_a_connection_for_each_watch,
        multiplexing::a_limit_that_drops_below_the_open_streams_moves_new_watches_elsewhere,
        multiplexing::a_ping_shows_that_a_connection_is_silent,
        multiplexing::a_ping_shows_that_a_connection_is_silent_after_its_goaway,
        multiplexing::a_proxy_that_offers_only_http1_gets_a_connection_for_each_watch,
        multiplexing::a_proxy_without_alpn_gets_a_connection_for_each_watch,
        multiplexing::a_proxy_may_lose_http2_while_the_sidecar_runs,
        requests::a_starting_api_server_is_waited_for_and_not_quoted,
        requests::a_429_is_throttling_and_retry_after_is_obeyed,
        requests::a_5xx_is_an_outage,
        requests::a_5xx_is_an_outage_over_http1,
        requests::half_a_response_is_an_outage,
        requests::garbage_is_an_outage,
        requests::namespaces_that_go_unanswered_are_an_outage_although_the_rest_works,
        requests::one_bad_answer_in_five_fails_no_sample,
        requests::latency_of_10_s_fails_no_sample,
        requests::latency_of_10_s_does_not_keep_it_from_starting,
        requests::a_denied_namespace_floods_neither_the_log_nor_the_server,
        requests::check_rbac_exits_3_and_never_1,
        slow_streams::a_watch_that_goes_unanswered_once_fails_no_sample,
        slow_streams::a_watch_that_is_never_answered_fails_readiness_for_its_namespace_alone,
        slow_streams::a_silent_watch_is_replaced_although_its_connection_answers_pings,
        slow_streams::a_watch_that_trickles_fails_no_sample,
        slow_streams::a_watch_that_floods_fails_no_sample,
        watches::watches_closed_every_5_s_are_routine,
        watches::watches_closed_every_5_s_are_routine_over_http1,
        watches::a_watch_that_is_refused_once_resumes_without_a_list,
        watches::a_watch_that_ends_during_an_outage_is_not_open,
        watches::a_410_is_routine_and_the_new_list_shows_what_was_missed,
        watches::a_watch_closed_at_once_is_failing,
        watches::a_403_that_reviews_contradict_is_no_denial,
        watches::a_5xx_inside_a_watch_is_failing,
        watches::a_watch_whose_stream_is_reset_is_failing,
        watches::garbage_inside_a_watch_is_failing,
        watches::garbage_inside_a_watch_is_failing_over_http1,
        watches::an_event_with_no_end_is_cut_off,
        watches::an_event_with_no_end_is_cut_off_over_http1,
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
    ];
    if rlimit::increase_nofile_limit(DESCRIPTORS).unwrap() < DESCRIPTORS {
        trials = trials.into_iter().map(|trial| trial.with_ignored_flag(true)).collect();
    }
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(trials.len());
    libtest_mimic::run(&arguments, trials).exit_code()
}
