//! `probe workloads`.

use test_support::Cluster;
use test_support::job::{Job, evidence, item, verdict};
use test_support::job_manager::Behaviour;

use crate::isolation::OPERATOR;
use crate::tenant::{Tenant, UNREADABLE};

pub fn failing_checkpoints_show_by_either_route() {
    let tenant = Tenant::new();
    tenant.run_job("fine", Behaviour::Healthy);
    tenant.run_job("failing", Behaviour::FailsCheckpoints);
    for ask in [Tenant::ask_by_proxy, Tenant::ask_directly] {
        let report = ask(&tenant, "fine failing").report(1);
        let (fine, failing) = (item(&report["items"], "fine"), item(&report["items"], "failing"));
        assert!(fine["verdict"] == "Healthy" && evidence(fine, true).contains("at an interval of 10s"), "{report}");
        assert!(failing["verdict"] == "Degraded" && failing["rule"] == "checkpoints-fail", "{report}");
        assert!(evidence(failing, true).contains("40 failed since"), "{report}");

        let page = ask(&tenant, "failing --explain").run().exits(1).stdout;
        assert!(page.contains("IOException") && page.contains("Do not restart"), "{page}");
        assert!(ask(&tenant, "failing --wait 1s").run().exits(1).stderr.contains("gave up"));
        ask(&tenant, "fine --wait 1h").run().exits(0);
    }
}

pub fn a_job_manager_that_cannot_be_read_is_not_checked() {
    let tenant = Tenant::new();
    let mocks = UNREADABLE.map(|(name, behaviour)| tenant.run_job(name, behaviour));
    let by_proxy = ["redirects", "over 256 KiB", "no answer", "no usable answer"];
    let directly = ["redirects", "over 256 KiB", "does not answer", "as with TLS"];
    for (probe, reasons) in
        [(tenant.ask_by_proxy("--jobmanagers"), by_proxy), (tenant.ask_directly("--jobmanagers"), directly)]
    {
        let report = probe.report(0);
        for ((name, _), reason) in UNREADABLE.iter().zip(reasons) {
            let found = item(&report["items"], name);
            assert_eq!(verdict(found), "Healthy none");
            assert!(evidence(found, false).contains(reason), "{found:#}");
        }
    }
    for mock in mocks {
        // One call by each route: no retry, and no redirect followed.
        assert_eq!(mock.requests(), ["/checkpoints"; 2]);
    }
}

pub fn a_list_calls_no_job_manager_unless_asked() {
    let tenant = Tenant::new();
    let (named, other) = (tenant.run_job("named", Behaviour::Healthy), tenant.run_job("other", Behaviour::Healthy));
    let everywhere = Cluster::shared().admin().probe("workloads -A -o json").run().json();
    assert_eq!(verdict(item(&everywhere["items"], "other")), "Healthy none");
    for flags in ["", "-o wide", "--wait 1h", "named --jobmanagers=false", "named --explain --jobmanagers=false"] {
        tenant.ask_by_proxy(flags).run().exits(0);
    }
    assert_eq!((named.requests().len(), other.requests().len()), (0, 0));

    tenant.ask_by_proxy("named").run().exits(0);
    assert!(!named.requests().is_empty() && other.requests().is_empty());
    tenant.ask_by_proxy("--jobmanagers").run().exits(0);
    assert!(!other.requests().is_empty());
}

pub fn a_missing_service_or_permission_is_named() {
    let tenant = Tenant::new();
    let mock = tenant.run_job("failing", Behaviour::FailsCheckpoints);
    let refused = OPERATOR.probe(&format!("workloads -n {} failing", tenant.namespace)).run().exits(0);
    assert!(refused.stderr.contains("not checked: JobManager: that takes `get` on services/proxy"), "{refused}");
    assert!(mock.requests().is_empty());

    Job::running(Cluster::shared(), &tenant.namespace, "bare");
    let report = tenant.ask_by_proxy("bare").report(0);
    assert_eq!(evidence(&report["items"][0], false), "JobManager: there is no Service bare-rest");
}
