//! Kubeconfig files and credential plugins, as kubectl takes them.

mod plugins;

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use base64::{Engine, prelude::BASE64_STANDARD, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use test_support::{Cluster, Kubeconfig, Probe, scratch};

const CHECK: &str = "check-rbac -n default --require get:pods";
const SECRET: &str = "s3cr3t-t0ken";

fn with_user(user: Value) -> Kubeconfig {
    Cluster::shared().admin().edited(|config| config["users"][0]["user"] = user)
}

#[track_caller]
fn assert_says(output: &impl ToString, phrases: &[&str]) {
    let output = output.to_string();
    assert!(phrases.iter().all(|phrase| output.contains(phrase)), "{phrases:?} in {output}");
    assert!(!output.contains(SECRET), "{output}");
}

#[test]
fn a_mistake_in_a_kubeconfig_is_located_and_never_quoted() {
    for line in
        [format!("token: {SECRET}: x"), format!("as-groups: {SECRET}"), format!("exec: {{interactiveMode: {SECRET}}}")]
    {
        let file =
            scratch::file("config", format!("users:\n- name: me\n  user:\n    password: {SECRET}\n    {line}\n"));
        for probe in [Probe::new(CHECK).flag("--kubeconfig", &file), Probe::new(CHECK).env("KUBECONFIG", &file)] {
            assert_says(&probe.run().exits(2), &[file.to_str().unwrap(), "line 5"]);
        }
    }
}

#[test]
fn a_malformed_token_or_key_is_refused_and_never_quoted() {
    let outcome = with_user(json!({"token": format!("{SECRET}\n{SECRET}")})).probe(CHECK).run().exits(2);
    assert_says(&outcome, &["line break"]);

    let one_line = BASE64_STANDARD.encode(format!("-----BEGIN PRIVATE KEY----- {SECRET} -----END PRIVATE KEY-----"));
    let user = json!({"client-key-data": one_line, "client-certificate-data": one_line});
    let outcome = with_user(user).probe(CHECK).run().exits(2);
    assert!(outcome.stderr.ends_with("is not valid PEM\n"), "{outcome}");
}

#[test]
fn a_list_of_kubeconfigs_may_hold_missing_and_blank_files() {
    let (missing, admin) = (scratch::dir().join("missing"), Cluster::shared().admin());
    let blank = scratch::file("blank", "apiVersion: v1\nkind: Config\nclusters: null\ncurrent-context: \"\"\n");
    let list = std::env::join_paths([&missing, &blank, &admin.path, &missing]).unwrap();
    Probe::new(CHECK).env("KUBECONFIG", list).report(0);

    assert_says(&Probe::new(CHECK).env("KUBECONFIG", &missing).run().exits(2), &[missing.to_str().unwrap()]);
    admin.probe(CHECK).flag("--kubeconfig", &missing).run().exits(2);
}

#[test]
fn a_server_with_a_ca_and_no_scheme_is_https() {
    let with_server = |server: &str| {
        Cluster::shared().admin().edited(|config| config["clusters"][0]["cluster"]["server"] = server.into())
    };
    with_server(&Cluster::shared().address().to_string()).probe(CHECK).report(0);
    for server in ["", "/api", "ftp://127.0.0.1", "https://"] {
        assert_says(&with_server(server).probe(CHECK).run().exits(2), &["`server`"]);
    }
}

#[test]
fn a_server_with_no_ca_and_no_scheme_is_http_and_gets_no_token() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let cluster = json!({"server": listener.local_addr().unwrap()});
    let kubeconfig = with_user(json!({"token": SECRET})).edited(|config| config["clusters"][0]["cluster"] = cluster);
    let _probe = kubeconfig.probe(CHECK).spawn();

    listener.set_nonblocking(true).unwrap();
    let (stream, _) = test_support::eventually("a request", || listener.accept());
    stream.set_nonblocking(false).unwrap();
    let head: Vec<_> =
        BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    assert_says(&head.join("\n"), &["HTTP/1.1", "operator-probe"]);
}

fn oidc_user(token: &str) -> Value {
    json!({"auth-provider": {"name": "oidc", "config": {"id-token": token, "refresh-token": SECRET}}})
}

#[test]
fn an_expired_oidc_token_is_named_until_kubectl_has_refreshed_it() {
    let expired = format!("e30.{}.{SECRET}", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1700000000}"#));
    let kubeconfig = with_user(oidc_user(&expired));
    let before = std::fs::read(&kubeconfig.path).unwrap();
    let advice = ["Unauthenticated", "OIDC token", "expired at 2023-11-14T22:13:20Z", "run any kubectl command"];
    assert_says(&kubeconfig.probe(CHECK).run().exits(3), &advice);
    let sidecar = kubeconfig.probe("serve -n default --require get:pods").sidecar();
    assert_says(&sidecar.until_unready("Unauthenticated"), &advice);
    assert_eq!(std::fs::read(&kubeconfig.path).unwrap(), before);

    // A ServiceAccount's token is a JSON Web Token with an expiry too.
    let account = Cluster::shared().account();
    account.grant("default", &["get:pods"]);
    let refreshed = with_user(oidc_user(&account.kubeconfig.token()));
    scratch::replace(&kubeconfig.path, std::fs::read(refreshed.path).unwrap());
    assert_eq!(sidecar.until_ready()["identity"], account.username());
}

#[test]
fn an_auth_provider_that_kubectl_has_dropped_is_refused() {
    let script = scratch::file("provider", format!("echo {SECRET}; exit 1"));
    let user = json!({"auth-provider": {"name": "gcp", "config": {"cmd-path": "sh", "cmd-args": script}}});
    assert_says(&with_user(user).probe(CHECK).run().exits(2), &["gcp", "not supported"]);
}
