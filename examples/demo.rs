//! `cargo run --example demo`: break an operator's RBAC on a real control plane, and watch the sidecar notice.

use std::io::IsTerminal;
use std::time::Instant;

use anstream::println;
use anstyle::Style;
use test_support::{Account, Cluster, Probe, Sidecar, flink};

const NAMESPACES: [&str; 2] = ["team-a", "team-b"];
const BOLD: Style = Style::new().bold();

fn main() {
    let namespaces = NAMESPACES.join(",");
    step("1. Start etcd and kube-apiserver on loopback. Your own cluster and kubeconfig are not used.");
    Probe::binary();
    let cluster = Cluster::start();
    cluster.apply(&flink::crds());
    let operator = Account::create(&cluster, "flink-system", "flink-operator");
    operator.grant(&operator.namespace, flink::OWN_NAMESPACE_RULES);
    for namespace in NAMESPACES {
        cluster.create_namespace(namespace);
        operator.grant(namespace, flink::OPERATOR_RULES);
    }
    println!("   The Flink CRDs are installed, and the operator's ServiceAccount has a Role in team-a and team-b.");

    step("2. Start the sidecar as that ServiceAccount.");
    let serve = format!("serve -n {namespaces} --interval 2s");
    show(&format!("probe {serve}"), "");
    let sidecar = operator.probe(&serve).sidecar_with_default_timings();
    sidecar.until_ready();
    show_endpoint(&sidecar, "/readyz");

    step("3. Delete the RoleBinding in team-b. The operator alone would stay Ready and ignore that team's jobs.");
    operator.revoke("team-b");
    timed("The sidecar noticed", || sidecar.until_unready("Denied"));
    show_endpoint(&sidecar, "/readyz");
    println!("   A restart would not help, so liveness still passes.");
    show_endpoint(&sidecar, "/livez");

    step("4. Ask what is missing.");
    let check = format!("check-rbac -n {namespaces}");
    let colour = if std::io::stdout().is_terminal() { "CLICOLOR_FORCE" } else { "NO_COLOR" };
    let outcome = operator.probe(&check).env(colour, "1").run().exits(1);
    show(&format!("probe {check}"), &format!("{}(exit code 1)", outcome.stdout));

    step("5. Restore the RoleBinding.");
    operator.grant("team-b", flink::OPERATOR_RULES);
    timed("The sidecar recovered, with no restart,", || sidecar.until_ready());
    show_endpoint(&sidecar, "/readyz");

    drop(sidecar);
    drop(cluster);
    step("Done. Everything that the demo started has stopped.");
}

fn step(title: &str) {
    println!("\n{BOLD}{title}{BOLD:#}");
}

fn show(command: &str, output: &str) {
    println!("   $ {command}");
    for line in output.lines() {
        println!("     {line}");
    }
}

fn show_endpoint(sidecar: &Sidecar, path: &str) {
    let reply = sidecar.get(path);
    show(&format!("curl {}{path}", sidecar.address()), &format!("{}\n(HTTP {})", reply.body.trim_end(), reply.status));
}

fn timed<T>(event: &str, wait: impl FnOnce() -> T) {
    let start = Instant::now();
    wait();
    println!("   {event} after {:.1} s.", start.elapsed().as_secs_f64());
}
