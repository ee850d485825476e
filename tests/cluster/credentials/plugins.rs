//! Credential plugins, each a shell script of the test's own.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use test_support::{Cluster, Kubeconfig, Options, Probe, Process, eventually, require, scratch};

use super::{CHECK, SECRET, assert_says, with_user};

const SERVE: &str = "serve -n default --require get:pods";
const LONG_AGO: &str = "2020-01-01T00:00:00Z";
/// Waits for a child, as a wrapper script does.
const HANG: &str = r#"sleep 600 & echo "$$ $!" >> "$0.pids"; wait"#;

struct Plugin {
    script: PathBuf,
    kubeconfig: Kubeconfig,
}

impl Plugin {
    fn new(script: &str) -> Self {
        let script = scratch::file("plugin", script);
        Self { kubeconfig: with_user(exec_user("sh", &json!([script, SECRET]))), script }
    }

    /// What the script has written to `$0.EXTENSION`.
    fn wrote(&self, extension: &str) -> String {
        fs::read_to_string(self.script.with_extension(extension)).unwrap_or_default()
    }

    fn until_hanging(&self) {
        eventually("the plugin to start", || require(self.wrote("pids"), |pids| !pids.is_empty()));
    }

    /// Waits for the end of the first run of [`HANG`], and of its child.
    fn until_gone(&self) {
        for pid in self.wrote("pids").lines().next().unwrap().split(' ') {
            let state = || Process::spawn(Process::command("ps").args(["-o", "stat=", "-p", pid])).wait().stdout;
            eventually("the plugin to be gone", || {
                require(state(), |state| state.is_empty() || state.starts_with('Z'))
            });
        }
    }
}

fn exec_user(command: &str, args: &Value) -> Value {
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": command,
        "args": args,
        "env": [{"name": "PASSWORD", "value": SECRET}],
        "interactiveMode": "IfAvailable",
        "provideClusterInfo": true,
        "installHint": "ask the platform team",
    }})
}

/// A command that prints an ExecCredential.
fn print_credential(status: &Value) -> String {
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    format!("printf '%s' '{credential}'")
}

fn admin_token() -> String {
    Cluster::shared().admin().token()
}

#[test]
fn a_plugin_runs_once_and_is_told_what_kubectl_tells_it() {
    let record = r#"echo "$1 $PASSWORD" >> "$0.runs"; printf '%s' "$KUBERNETES_EXEC_INFO" > "$0.info""#;
    let plugin = Plugin::new(&format!("{record}; {}", print_credential(&json!({"token": admin_token()}))));
    assert_eq!(plugin.kubeconfig.probe(CHECK).report(0)["identity"], "admin");
    assert_eq!(plugin.wrote("runs"), format!("{SECRET} {SECRET}\n"));

    let told: Value = serde_json::from_str(&plugin.wrote("info")).unwrap();
    let mut kubectl = Process::command(test_support::tools::bin_dir(&["kubernetes-client=1.34"]).join("kubectl"));
    Process::spawn(kubectl.env("KUBECONFIG", &plugin.kubeconfig.path).args(["get", "--raw=/api"])).wait().exits(0);
    let mut told_by_kubectl: Value = serde_json::from_str(&plugin.wrote("info")).unwrap();
    told_by_kubectl["spec"]["cluster"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
    assert_eq!(told, told_by_kubectl);
}

#[test]
fn a_plugin_may_give_a_client_certificate() {
    let key = rcgen::KeyPair::generate().unwrap();
    let mut subject = rcgen::CertificateParams::default();
    subject.distinguished_name.push(rcgen::DnType::CommonName, "holder");
    let certificate = subject.self_signed(&key).unwrap().pem();
    let trust = format!("--client-ca-file={}", scratch::file("ca.pem", &certificate).display());
    let cluster = Cluster::start_with(Options { flags: &[&trust], ..Options::default() });

    let status = json!({"clientCertificateData": certificate, "clientKeyData": key.serialize_pem()});
    let user = exec_user("sh", &json!([scratch::file("plugin", print_credential(&status))]));
    let kubeconfig = cluster.admin().edited(|config| config["users"][0]["user"] = user);
    assert_eq!(kubeconfig.probe(CHECK).report(1)["identity"], "holder");
}

#[test]
fn a_plugin_that_fails_is_named_and_never_quoted() {
    let credential = print_credential(&json!({"token": SECRET}));
    for (script, cause) in [
        (format!("set -x; {credential}; exit 7"), "failed with exit status: 7"),
        (format!("echo '{{\"status\": {{\"token\": \"{SECRET}\"'"), "not an ExecCredential"),
        (format!("echo {SECRET}"), "not an ExecCredential"),
        (print_credential(&json!({"token": SECRET, "expirationTimestamp": SECRET})), "not an ExecCredential"),
        (print_credential(&json!({"token": format!("{SECRET}\n")})), "line break"),
        (print_credential(&json!({"token": ""})), "neither a token nor"),
        (format!("yes {SECRET}"), "limit of 1 MiB"),
    ] {
        let outcome = Plugin::new(&script).kubeconfig.probe(CHECK).run();
        assert_says(&outcome, &["Unauthenticated", "the credential plugin sh", cause]);
        outcome.exits(3);
    }
}

#[test]
fn a_missing_plugin_is_named_with_its_install_hint() {
    let missing = scratch::dir().join("missing");
    let kubeconfig = with_user(exec_user(missing.to_str().unwrap(), &json!([])));
    for command in [CHECK, "doctor", "workloads -A"] {
        let outcome = kubeconfig.probe(command).run().exits(3);
        assert_says(&outcome, &[missing.to_str().unwrap(), "was not found: ask the platform team"]);
    }
}

#[test]
fn a_plugin_that_hangs_is_timed_out_and_leaves_no_process() {
    let plugin = Plugin::new(HANG);
    let outcome = plugin.kubeconfig.probe(CHECK).flag("--request-timeout", "3s").run().exits(3);
    assert_says(&outcome, &["the credential plugin sh did not finish in time"]);
    plugin.until_gone();
}

#[test]
fn a_signal_leaves_no_plugin_behind() {
    for (command, signal, code) in [(CHECK, "TERM", None), (CHECK, "KILL", None), (SERVE, "TERM", Some(0))] {
        let plugin = Plugin::new(HANG);
        let listen = test_support::Port::reserve();
        let probe = plugin.kubeconfig.probe(command).env("PROBE_LISTEN", listen.address.to_string());
        let mut process = probe.flag("--request-timeout", "10m").spawn();
        plugin.until_hanging();
        process.signal(signal);
        assert_eq!(process.wait().code, code);
        plugin.until_gone();
    }
}

#[test]
fn the_sidecar_outlives_a_refresh_that_fails_or_hangs() {
    let working = print_credential(&json!({"token": admin_token(), "expirationTimestamp": LONG_AGO}));
    let plugin = Plugin::new(&working);
    let sidecar = plugin.kubeconfig.probe(SERVE).flag("--request-timeout", "3s").sidecar();
    sidecar.until_ready();

    let failing = format!("set -x; {}; exit 7", print_credential(&json!({"token": SECRET})));
    for (script, cause) in [(failing.as_str(), "exit status: 7"), (HANG, "did not finish in time")] {
        scratch::replace(&plugin.script, script);
        sidecar.until(cause, |status| status["ready"] == false && status.to_string().contains(cause));
        let pages = ["/statusz", "/readyz", "/metrics"].map(|path| sidecar.get(path).body).concat();
        assert_says(&(pages + &sidecar.logs()), &["Unauthenticated", "the credential plugin sh"]);
        sidecar.assert_status("/livez", 200);
    }
    plugin.until_gone();
    scratch::replace(&plugin.script, working);
    sidecar.until_ready();
}

#[test]
fn a_rejected_credential_is_replaced_and_a_lost_connection_keeps_it() {
    let plugin = Plugin::new(&print_credential(&json!({"token": SECRET})));
    let proxy = test_support::Proxy::to(Cluster::shared().address());
    let sidecar = plugin.kubeconfig.via(proxy.address).probe(SERVE).sidecar();
    sidecar.until_unready("Unauthenticated");

    let working = print_credential(&json!({"token": admin_token()}));
    scratch::replace(&plugin.script, format!(r#"echo run >> "$0.runs"; {working}"#));
    sidecar.until_ready();
    proxy.cut();
    sidecar.until_unready("Unreachable");
    proxy.restore();
    sidecar.until_ready();
    assert_eq!(plugin.wrote("runs"), "run\n");
}

#[test]
fn a_person_at_a_terminal_may_take_longer_than_a_request() {
    let login = r#"case "$KUBERNETES_EXEC_INFO" in *'"interactive":true'*) ;; *) exit 1;; esac
        echo 'Your code?' >&2; read -r code; [ "$code" = 1234 ] || exit 2"#;
    let plugin = Plugin::new(&format!("{login}\n{}", print_credential(&json!({"token": admin_token()}))));
    let mut terminal = Process::command("python3");
    terminal.args(["-c", "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))"]);
    terminal.arg(Probe::binary()).args(CHECK.split(' ')).args(["--request-timeout", "5s"]);
    let (input, mut keyboard) = std::io::pipe().unwrap();
    let mut process = Process::spawn(terminal.env("KUBECONFIG", &plugin.kubeconfig.path).stdin(input));

    eventually("the request timeout to pass", || require(process.stdout(), |screen| screen.contains("still waiting")));
    std::io::Write::write_all(&mut keyboard, b"1234\n").unwrap();
    assert_says(&process.wait().exits(0), &["Your code?"]);
}
