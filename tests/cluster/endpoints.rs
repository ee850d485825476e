//! The probes speak kube-apiserver's health format.

use serde_json::json;
use test_support::{Sidecar, eventually, require};

use crate::tenant;

fn healthy() -> Sidecar {
    let (account, team) = tenant();
    account.grant(&team, &["list,watch:pods"]);
    let sidecar = account.probe(&format!("serve -n {team} --watch pods")).sidecar();
    sidecar.until_watching(1);
    sidecar
}

fn denied() -> Sidecar {
    let (account, team) = tenant();
    let sidecar = account.probe(&format!("serve -n {team} --require get:pods")).sidecar();
    sidecar.until_unready("Denied");
    // The denial can show before the first pass is over, and until then the other checks fail too.
    eventually("the first pass", || require(sidecar.get("/readyz?exclude=rbac"), |reply| reply.status == 200));
    sidecar
}

#[test]
fn the_log_names_each_task_and_follows_the_log_level() {
    let (account, team) = crate::tenant();
    let serve =
        |level: &str| account.probe(&format!("serve -n {team} --require get:pods --log-level {level}")).sidecar();
    serve("debug").until_logged("DEBUG task{name=reviews}: observed: a rules review");
    let logs = serve("error").until_logged("ERROR task{name=reports}: ");
    assert_eq!(logs.lines().count(), 1, "{logs}");
}

#[test]
fn a_pass_is_200_and_ok() {
    let sidecar = healthy();
    for path in ["/livez", "/readyz", "/startupz", "/livez/self", "/readyz/rbac", "/readyz/watches"] {
        assert_eq!(sidecar.assert_status(path, 200).body, "ok", "{path}");
    }
}

#[test]
fn verbose_lists_each_check() {
    let sidecar = healthy();
    for (path, checks) in [("/readyz?verbose", &["rbac", "namespaces", "watches"][..]), ("/livez?verbose=1", &["self"])]
    {
        let body = sidecar.assert_status(path, 200).body;
        for check in checks {
            assert!(body.lines().any(|line| line == format!("[+]{check} ok")), "{body}");
        }
    }
}

#[test]
fn a_failure_is_500_and_always_verbose() {
    let sidecar = denied();
    for path in ["/readyz", "/startupz"] {
        let body = sidecar.assert_status(path, 500).body;
        assert!(body.lines().any(|line| line.starts_with("[-]rbac failed: Denied: ")), "{body}");
        assert!(body.lines().any(|line| line == "[+]namespaces ok"), "{body}");
    }
}

#[test]
fn checks_can_be_excluded_or_asked_alone() {
    let sidecar = denied();
    sidecar.assert_status("/readyz?exclude=watches", 500);
    sidecar.assert_status("/readyz?exclude=rbac", 200);
    sidecar.assert_status("/readyz?exclude=rbac&exclude=watches", 200);
    sidecar.assert_status("/readyz?exclude=watches&exclude=rbac", 200);
    sidecar.assert_status("/readyz/namespaces", 200);
    assert!(sidecar.assert_status("/readyz/rbac", 500).body.contains("Denied"));
}

#[test]
fn an_unknown_path_or_check_is_404() {
    let sidecar = healthy();
    for path in ["/nothing", "/readyz/nothing", "/livez/nothing", "/readyzz"] {
        sidecar.assert_status(path, 404);
    }
}

#[test]
fn statusz_is_the_whole_picture() {
    let (account, team) = tenant();
    let sidecar = account.probe(&format!("serve -n {team} --watch pods")).sidecar();
    let status = sidecar.until_unready("Denied");

    assert_eq!(status["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(status["identity"], account.username());
    assert_eq!(json!([status["live"], status["ready"], status["started"]]), json!([true, false, false]));
    assert_eq!(status["rollup"], "Unhealthy");
    assert_eq!(json!([status["namespaces"][0]["name"], status["namespaces"][0]["healthy"]]), json!([team, false]));
    let finding = status.finding("Denied");
    assert_eq!(finding["check"], "rbac");
    humantime::parse_rfc3339(finding["since"].as_str().unwrap()).unwrap();
}

#[test]
fn a_client_that_says_nothing_does_not_block_the_probes() {
    let sidecar = healthy();
    let _idle: Vec<_> = (0..20).map(|_| std::net::TcpStream::connect(sidecar.address()).unwrap()).collect();
    sidecar.assert_status("/readyz", 200);
}
