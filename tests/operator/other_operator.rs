//! An operator that is not Flink's needs a YAML file and no code.

use serde_json::json;
use test_support::{ConfigVolume, Port, crd, eventually, require, scratch};

use crate::audited_cluster::AuditedCluster;
use crate::install::Install;
use crate::objects::has_finalizer;
use crate::pod::Launch;
use crate::script::{Part, StandIn};
use crate::tested_operator::TestedOperator;

const PROFILE: &str = include_str!("../../deploy/examples/other-operator/profile.yaml");

pub fn a_profile_alone_catches_another_operator_stalled_leaderless_and_down(tested: &TestedOperator) {
    let install = Install::unbound(tested, AuditedCluster::shared(tested))
        .with_election()
        .with("leader-election.lease-name", "widgets.example.com")
        .with("leader-election.lease-duration", "1 s")
        .with("label.selector", "!ignored");
    let (cluster, port) = (&install.cluster, Port::reserve());
    cluster.apply(&[crd("example.com", "v1", "Widget", &[])]);
    let profile = scratch::file("profile.yaml", PROFILE.replace("127.0.0.1:8081", &port.address.to_string()));
    let probe = |command: &str| {
        install.kubeconfig.probe(command).flag("--config", &profile).flag("--namespace", &install.tenant)
    };
    cluster.apply_yaml(&probe("gen-rbac --service-account flink-operator").run().exits(0).stdout);

    let launch = Launch {
        // As controller-runtime names a holder.
        identity: "widgets-0_6f1c0f0e".into(),
        namespace: install.own.clone(),
        kubeconfig: install.kubeconfig.via(cluster.address()),
        config: ConfigVolume::empty(),
        health: port.address,
    };
    launch.configure(&install, &[]);
    let start = || {
        let kinds = vec![("widgets", Some("example.com/cleanup"))];
        let widgets = Part {
            api_version: "example.com/v1",
            kinds,
            follows_ingresses: false,
            finalizer_verb: "update",
            lease_verb: "update",
        };
        StandIn::start(widgets, &launch, cluster)
    };
    let operator = start();
    let sidecar = probe("serve --stall-after 2s --start-timeout 5s").env("HOSTNAME", "widgets-0").sidecar();
    sidecar.until_watching(2);

    let metadata = json!({"namespace": install.tenant, "name": "widget", "labels": {"ignored": "true"}});
    let path = install.cluster.create(&json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata}));
    sidecar.until_unready("OperatorStalled");
    cluster.patch(&path, &json!({"metadata": {"labels": null}}));
    install.until(&path, "the finalizer", has_finalizer);
    sidecar.until_ready();

    drop(operator);
    sidecar.until_unready("OperatorDown");
    eventually("/livez to fail", || require(sidecar.get("/livez"), |reply| reply.status == 500));

    let lease = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/widgets.example.com", install.own);
    cluster.patch(&lease, &json!({"spec": {"holderIdentity": "gone", "renewTime": "2999-01-01T00:00:00.000000Z"}}));
    let _operator = start();
    assert_eq!(sidecar.until_unready("NoLeader").errors(), ["NoLeader"]);
}
