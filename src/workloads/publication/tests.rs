use serde_json::json;

use super::*;
use Verdict::{Degraded, Failed, Healthy, Progressing, Terminating};

const STAMP: &str = "1/1/RUNNING/READY/";
const SECOND: Millis = 1000;
const NOW: Millis = 1_800_000_000_000;

fn judgement(verdict: Verdict) -> Judgement {
    Judgement {
        verdict,
        cause: if verdict.is_bad() { Cause::Cluster } else { Cause::None },
        rule: "",
        summary: "our words",
        detail: Some("the job's words".into()),
        serving: false,
        maybe_stale: false,
        must_not_move: false,
        stops_operator: false,
    }
}

fn subject(verdict: Verdict, by_status: Verdict) -> Subject<'static> {
    Subject {
        stamp: STAMP,
        judgement: judgement(verdict),
        by_status: judgement(by_status),
        has_status: true,
        created: Some(NOW),
        is_within_deadline: true,
    }
}

fn deliver(publication: &mut Publication, annotations: &Annotations) {
    let object = json!({"metadata": {"resourceVersion": "7", "annotations": annotations}});
    publication.record_object(&object.to_string(), STAMP, false);
}

/// As a sidecar that has just started finds the object.
fn found(annotations: &Annotations) -> Publication {
    let mut publication = Publication::default();
    deliver(&mut publication, annotations);
    publication
}

fn first_write(subject: Subject) -> Annotations {
    found(&Annotations::default()).due(subject, NOW).unwrap().1
}

#[test]
fn a_verdict_from_evidence_is_renewed_halfway_and_tells_flux_and_karmada_nothing() {
    let written = first_write(subject(Degraded, Healthy));
    let words = [&written.verdict, &written.argocd, &written.kstatus, &written.karmada];
    assert_eq!(words, ["Degraded (cause: cluster): our words", "Degraded", "Current", "true"]);
    assert_eq!(written.expiry(), Some(NOW + 300 * SECOND));
    let publication = found(&written);
    assert!(publication.due(subject(Degraded, Healthy), NOW + 150 * SECOND).is_none());
    let (_, renewed) = publication.due(subject(Degraded, Healthy), NOW + 151 * SECOND).unwrap();
    assert_eq!(renewed.expiry(), Some(NOW + 451 * SECOND));
}

#[test]
fn a_verdict_from_the_status_is_written_once() {
    for verdict in [Healthy, Progressing, Failed] {
        let written = first_write(subject(verdict, verdict));
        assert_eq!(written.expires, None);
        assert!(found(&written).due(subject(verdict, verdict), NOW + 100_000 * SECOND).is_none());
    }
}

#[test]
fn a_new_sidecar_keeps_a_bad_verdict_until_it_can_know_better() {
    let late = found(&first_write(subject(Degraded, Degraded)));
    assert!(late.due(subject(Progressing, Progressing), NOW).is_none());
    assert!(late.due(Subject { is_within_deadline: false, ..subject(Progressing, Progressing) }, NOW).is_some());
    assert!(late.due(subject(Healthy, Healthy), NOW).is_some());

    let from_evidence = first_write(subject(Degraded, Healthy));
    let mut publication = found(&from_evidence);
    assert!(publication.due(subject(Healthy, Healthy), NOW + 299 * SECOND).is_none());
    assert!(publication.due(subject(Healthy, Healthy), NOW + 301 * SECOND).is_some());
    // Its own verdict it withdraws at once.
    publication.record_attempt(&from_evidence, NOW);
    publication.record_replaced("6");
    assert_eq!(publication.due(subject(Healthy, Healthy), NOW).unwrap().1.expires, None);
}

#[test]
fn an_error_is_held_back_while_an_edit_waits() {
    for (is_within_deadline, expected) in
        [(true, ["Progressing", "InProgress", "true"]), (false, ["Degraded", "Failed", "false"])]
    {
        let stale = || Judgement { maybe_stale: true, ..judgement(Failed) };
        let subject = Subject { judgement: stale(), by_status: stale(), is_within_deadline, ..subject(Failed, Failed) };
        let Annotations { argocd, kstatus, karmada, .. } = first_write(subject);
        assert_eq!([argocd, kstatus, karmada], expected);
    }
}

#[test]
fn a_new_object_and_one_that_is_being_deleted_are_left_alone() {
    let publication = found(&Annotations::default());
    let new = || Subject { has_status: false, ..subject(Progressing, Progressing) };
    assert!(publication.due(new(), NOW + 29 * SECOND).is_none());
    assert!(publication.due(new(), NOW + 30 * SECOND).is_some());
    assert!(publication.due(subject(Terminating, Terminating), NOW).is_none());
}

#[test]
fn a_refusal_is_backed_off_and_a_conflict_waits_for_the_next_version() {
    let mut publication = found(&Annotations::default());
    let mut tried_at = Vec::new();
    for second in 0..100 {
        let now = NOW + second * SECOND;
        if let Some((_, wanted)) = publication.due(subject(Healthy, Healthy), now) {
            publication.record_attempt(&wanted, now);
            tried_at.push(second);
        }
    }
    assert_eq!(tried_at, [0, 5, 15, 35, 75]);

    publication.record_replaced("7");
    assert!(publication.due(subject(Healthy, Healthy), NOW + 1000 * SECOND).is_none());
    deliver(&mut publication, &Annotations::default());
    assert!(publication.due(subject(Healthy, Healthy), NOW).is_some());
}
