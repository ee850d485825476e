//! The memory, the descriptors and the time that `serve` takes until it is ready, beside client-go's informers.

use std::time::Instant;

use test_support::flink::WATCHES_PER_TENANT;
use test_support::{Account, flink};

use crate::measure::{Footprint, peak_resident, percentile, timed};
use crate::peers;
use crate::table::{Figure, Row, grouped, row};
use crate::tenant_cluster::{TenantCluster, in_tenants, serve, tenants};

const INFORMERS: &str = "client-go metadata informers";
const RESOURCES: usize = 10_000;

pub fn by_namespace() {
    let cluster = TenantCluster::shared();
    let (account, peer_account) = (cluster.operator(1000), account_for_all_namespaces());
    cluster.grow_resources(RESOURCES);
    let ours =
        |count, flags: &str| footprint(&account, &format!("{} {flags}", in_tenants(count)), count * WATCHES_PER_TENANT);
    let informers = |count, resources| peers::informers(&peer_account.kubeconfig, &tenants(count), resources);

    let peer = informers(2, 200).map(|peer| peer.memory);
    memory_row("2 namespaces with 200 resources", ours(2, "").memory)
        .optional_peer("the CSI livenessprobe, with no driver", peers::livenessprobe_memory())
        .at_most_share_of_peer(3, INFORMERS, peer)
        .print();

    // They take turns, so that noise falls on both alike.
    let rounds: Vec<_> = (0..5).map(|_| (ours(100, ""), informers(100, RESOURCES))).collect();
    let (first, peer) = rounds[0];
    let peer_time = peer.map(|_| percentile(50, rounds.iter().filter_map(|(_, peer)| Some((*peer)?.time))));
    let case = "100 namespaces with 10,000 resources";
    memory_row(case, first.memory).at_most_share_of_peer(5, INFORMERS, peer.map(|peer| peer.memory)).print();
    row(format!("`serve`, descriptors, {case}"), first.descriptors)
        .optional_peer(INFORMERS, peer.map(|peer| peer.descriptors))
        .at_most(Figure::Count(30.0))
        .print();
    row(format!("`serve`, start to ready, {case}"), percentile(50, rounds.iter().map(|(ours, _)| ours.time)))
        .at_most_share_of_peer(1, INFORMERS, peer_time)
        .print();

    for (count, mebibytes, descriptors) in [(500, 44.0, 70.0), (1000, 80.0, 120.0)] {
        let (case, ours) = (format!("{} namespaces", grouped(count)), ours(count, ""));
        memory_row(&case, ours.memory).at_most(Figure::Mebibytes(mebibytes)).print();
        row(format!("`serve`, descriptors, {case}"), ours.descriptors).at_most(Figure::Count(descriptors)).print();
        row(format!("`serve`, start to ready, {case}"), ours.time).print();
    }

    for count in [100, 1000] {
        let case = format!("{} namespaces with 10,000 resources, `--workloads`", grouped(count));
        let sidecar = serve(&account, &format!("{} --workloads", in_tenants(count)));
        memory_row(&case, peak_resident(&sidecar.process)).print();
        for page in ["/metrics", "/statusz"] {
            let time = percentile(50, (0..5).map(|_| timed(|| _ = sidecar.assert_status(page, 200))));
            row(format!("`{page}`, {case}, median"), time).print();
        }
        memory_row(&format!("{case}, after those pages"), peak_resident(&sidecar.process)).print();
    }
}

pub fn all_namespaces() {
    let (cluster, account) = (TenantCluster::shared(), account_for_all_namespaces());
    let ours = |flags: &str| footprint(&account, &format!("-A {flags}"), WATCHES_PER_TENANT).memory;
    let informers = |resources| peers::informers(&account.kubeconfig, &[], resources).map(|peer| peer.memory);

    cluster.grow_resources(RESOURCES);
    let before = ours("");
    memory_row("`-A` with 10,000 resources", before)
        .optional_peer(INFORMERS, informers(RESOURCES))
        .at_most(Figure::Mebibytes(12.0))
        .print();
    memory_row("`-A` with 10,000 resources, `--workloads`", ours("--workloads")).print();

    cluster.grow_resources(2 * RESOURCES);
    // Two runs on the same objects differ by a few percent.
    memory_row("`-A` with 20,000 resources", ours(""))
        .optional_peer(INFORMERS, informers(2 * RESOURCES))
        .at_most_times(1.05, "10,000 resources", before)
        .print();
    memory_row("`-A` with 20,000 resources, `--workloads`", ours("--workloads")).print();
}

fn account_for_all_namespaces() -> Account<'static> {
    let account = TenantCluster::shared().operator(0);
    account.grant_everywhere(flink::OPERATOR_RULES);
    account
}

fn footprint(account: &Account, arguments: &str, watches: usize) -> Footprint {
    let started_at = Instant::now();
    let sidecar = serve(account, arguments);
    let footprint = Footprint::of(&sidecar.process, started_at);
    sidecar.until_watching(watches);
    footprint
}

fn memory_row(case: &str, ours: Figure) -> Row {
    row(format!("`serve`, peak resident, {case}"), ours)
}
