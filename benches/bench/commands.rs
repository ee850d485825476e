//! The one-shot commands that concern permissions, and the size of the image.

use std::path::Path;

use test_support::{Account, Probe};

use crate::measure::{Run, medians};
use crate::table::{Figure, row};
use crate::tenant_cluster::{TenantCluster, in_tenants};
use crate::{delay, peers};

pub fn size() {
    let compressed = |binary: &Path| {
        Figure::bytes(Run::new("gzip", "--stdout --no-name").file(binary).output().metadata().unwrap().len())
    };
    row("the image's one layer, by gzip", compressed(Probe::binary()))
        .optional_peer("the CSI livenessprobe binary", peers::on_path("livenessprobe").as_deref().map(compressed))
        .at_most(Figure::Mebibytes(4.0))
        .print();
}

fn check(account: &Account, count: usize) -> Run {
    Run::probe(&format!("check-rbac {}", in_tenants(count))).connected(&account.kubeconfig)
}

fn can_i(account: &Account) -> Run {
    let question = format!("auth can-i list flinkdeployments.flink.apache.org {}", in_tenants(1));
    Run::new(peers::kubectl(), &question).connected(&account.kubeconfig)
}

pub fn check_rbac() {
    const CAN_I: &str = "one `kubectl auth can-i`";
    let account = TenantCluster::shared().operator(1000);
    let [mut one, mut hundred, mut thousand] = [1, 100, 1000].map(|count| check(&account, count));
    let mut can_i = can_i(&account);
    let mut rakkess =
        peers::on_path("rakkess").map(|rakkess| Run::new(rakkess, &in_tenants(1)).connected(&account.kubeconfig));

    let runs = [&mut one, &mut hundred, &mut thousand, &mut can_i];
    let ([one, hundred, thousand, can_i], rakkess) = if let Some(rakkess) = &mut rakkess {
        let [one, hundred, thousand, can_i] = runs;
        let [times @ .., rakkess] = medians(11, [one, hundred, thousand, can_i, rakkess]);
        (times, Some(rakkess))
    } else {
        (medians(11, runs), None)
    };
    let row = |size, ours| {
        let row = row(format!("`check-rbac`, {size}"), ours).peer(CAN_I, can_i);
        row.optional_peer("rakkess, for each namespace", rakkess)
    };
    row("1 namespace", one).at_most_times(0.4, "`can-i`", can_i).print();
    row("100 namespaces", hundred).at_most_times(3.0, "`can-i`", can_i).print();
    row("1,000 namespaces", thousand).at_most_times(12.0, "100 namespaces", hundred).print();
}

pub fn round_trips() {
    let cluster = TenantCluster::shared();
    let account = cluster.operator(1);
    let count = |run: &dyn Fn() -> Run| delay::round_trips(cluster, &account.kubeconfig, 7, run);
    row("`check-rbac`, 1 namespace, round trips of 50 ms, handshakes included", count(&|| check(&account, 1)))
        .peer("one `kubectl auth can-i`", count(&|| can_i(&account)))
        .at_most(Figure::Count(8.0))
        .print();
}

pub fn others() {
    let cluster = TenantCluster::shared();
    let account = cluster.operator(1000);

    let subject = format!("--operator-namespace {} --service-account {}", account.namespace, account.name);
    let mut generate = Run::probe(&format!("gen-rbac {} {subject}", in_tenants(1000)));
    let manifests = generate.output();
    row("`gen-rbac`, 1,000 namespaces", generate.median()).print();
    // The manifests have it, and the chart does not.
    account.grant_everywhere(&["list:nodes"]);
    let from_manifests = Run::probe("check-rbac --rbac").file(&manifests).connected(&account.kubeconfig);
    row("`check-rbac --rbac` on those manifests", from_manifests.median()).print();

    let for_jobs = Run::probe(&format!("gen-rbac --profile flink-job {}", in_tenants(1000)));
    row("`gen-rbac --profile flink-job`, 1,000 namespaces", for_jobs.median()).print();

    let [denied, allowed] =
        medians(5, [&mut check(&cluster.operator(0), 500).exits(1), &mut check(&cluster.operator(500), 500)]);
    row("`check-rbac`, 500 namespaces, all denied", denied).at_most_times(3.0, "500 in order", allowed).print();
}
