//! The manual's `helm upgrade` commands, with the real chart and a real API server.

use std::fs;

use serde_json::{Value, json};
use test_support::helm::{Helm, IMAGE};
use test_support::{Cluster, Outcome, Process, crd, project_path, scratch};

/// The manual's flag for keeping a release's values.
const KEEP_VALUES: &str = "--reset-then-reuse-values";

/// What `doctor` advises to those who want `config.yaml` to be read.
const VALUES: &str = "
watchNamespaces: [team-a]
defaultConfiguration:
  flink-conf.yaml: null
  config.yaml: 'kubernetes.operator.reconcile.interval: 42 s'
";

/// The real chart, installed with `VALUES` in a cluster of its own.
struct Release {
    helm: Helm,
    cluster: Cluster,
}

impl Release {
    fn install(helm: Helm) -> Self {
        let cluster = Cluster::start();
        cluster.create_namespace("flink-system");
        cluster.create_namespace("team-a");
        cluster.apply(&["Certificate", "Issuer"].map(|kind| crd("cert-manager.io", "v1", kind, &[])));
        let release = Self { helm, cluster };
        release
            .run("install", &format!("--skip-crds -f {}", scratch::file("values.yaml", VALUES).display()), &[])
            .exits(0);
        release
    }

    fn run(&self, verb: &str, arguments: &str, post_render: &[&str]) -> Outcome {
        let chart = std::env::var("FLINK_OPERATOR_CHART").expect("FLINK_OPERATOR_CHART names the unpacked chart");
        let kubeconfig = self.cluster.admin();
        let arguments = format!("-n flink-system --kubeconfig {} {arguments}", kubeconfig.path.display());
        self.helm.run_with_chart(&chart, Process::command, verb, &arguments, post_render)
    }

    /// Upgrades, checks that `VALUES` still hold, and returns the sidecar's container if there is one.
    #[track_caller]
    fn upgrade(&self, arguments: &str, post_render: &[&str]) -> Option<Value> {
        self.run("upgrade", &format!("{KEEP_VALUES} {arguments}"), post_render).exits(0);
        let deployment =
            self.cluster.get("/apis/apps/v1/namespaces/flink-system/deployments/flink-kubernetes-operator");
        let pod = &deployment["spec"]["template"]["spec"];
        assert_eq!(pod["volumes"][0]["configMap"]["items"][0]["key"], "config.yaml", "{:?}", self.helm);
        let config = self.cluster.get("/api/v1/namespaces/flink-system/configmaps/flink-operator-config");
        let config = config["data"]["config.yaml"].as_str().unwrap();
        assert!(config.contains("42 s") && config.contains("watched.namespaces: team-a"), "{:?}: {config}", self.helm);
        pod["containers"].as_array().unwrap().iter().find(|container| container["name"] == "probe").cloned()
    }

    fn has_role(&self, name: &str) -> bool {
        self.cluster.try_get(&format!("/apis/rbac.authorization.k8s.io/v1/namespaces/team-a/roles/{name}")).is_ok()
    }
}

#[test]
fn every_documented_upgrade_has_the_flag_that_is_tested() {
    let pages = fs::read_dir(project_path("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.chain([project_path("README.md")]).filter(|path| path.is_file());
    let manual: String = pages.map(|page| fs::read_to_string(page).unwrap()).collect();
    let commands: Vec<_> = manual.lines().filter(|line| line.starts_with("helm upgrade ")).collect();
    assert!(!commands.is_empty());
    assert!(commands.iter().all(|command| command.contains(KEEP_VALUES)), "{commands:#?}");
}

#[test]
#[ignore = "needs FLINK_OPERATOR_CHART"]
fn the_documented_upgrades_keep_a_null_value() {
    const SERVICE: &str = "/api/v1/namespaces/flink-system/services/flink-operator-webhook-service";
    for helm in [Helm::V3, Helm::V4] {
        let release = Release::install(helm);
        let publishes_unready = || release.cluster.get(SERVICE)["spec"]["publishNotReadyAddresses"] == true;

        // This is why the manual does not use the better-known flag.
        let refusal = release.run("upgrade", "--reuse-values", &[]).exits(1).stderr;
        assert!(refusal.contains("configmap.yaml") && refusal.contains("expected string"), "{helm:?}: {refusal}");

        // The post-renderer: install, replace the chart's RBAC, and remove.
        assert_eq!(release.upgrade("", &[IMAGE]).unwrap()["image"], IMAGE);
        assert!(publishes_unready() && release.has_role("flink-operator"));
        let own_rbac = "--set rbac.operatorRole.create=false --set rbac.operatorRoleBinding.create=false";
        assert!(release.upgrade(own_rbac, &[IMAGE]).is_some());
        assert!(!release.has_role("flink-operator") && release.has_role("flink"));
        assert_eq!(release.upgrade("", &[]), None);
        assert!(!publishes_unready());

        // Values alone: install with job health off, and remove.
        release.cluster.patch(SERVICE, &json!({"spec": {"publishNotReadyAddresses": true}}));
        let by_values = format!(
            "-f deploy/helm/values.yaml --set operatorPod.sidecarContainers[0].image={IMAGE} \
             --set-string operatorPod.sidecarContainers[0].env[1].value=false"
        );
        let sidecar = release.upgrade(&by_values, &[]).unwrap();
        assert_eq!(sidecar["image"], IMAGE);
        assert_eq!(sidecar["env"][1], json!({"name": "PROBE_WORKLOADS", "value": "false"}));
        assert!(publishes_unready());
        assert_eq!(release.upgrade("--set-json operatorPod.sidecarContainers=[]", &[]), None);
    }
}
