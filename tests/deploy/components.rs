//! What `inject` and its options add, and that the kustomize components and the values add the same.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};
use test_support::helm::{IMAGE, run};
use test_support::{Account, Cluster, Probe, Process, documents, flink, project_path, scratch};

use crate::examples::build_on;
use crate::{chart, containers, of_kind, shipped, sidecar, with_sidecar};

/// Asserts that `inject` adds the container, keeps the webhook published, and changes nothing else.
#[track_caller]
fn assert_minimal(manifests: &str) {
    let (mut expected, rendered) = (documents(manifests), with_sidecar(manifests, &[]));
    for object in &mut expected {
        if object["kind"] == "Service" {
            object["spec"]["publishNotReadyAddresses"] = true.into();
        } else if object["kind"] == "Deployment" {
            object["metadata"]["annotations"]["operator-probe/injected"] = "true".into();
            let pod = &mut object["spec"]["template"]["spec"];
            pod["containers"].as_array_mut().unwrap().push(sidecar(&rendered).clone());
            let mounted = &sidecar(&rendered)["volumeMounts"][0]["name"];
            assert!(pod["volumes"].as_array().unwrap().iter().any(|volume| volume["name"] == *mounted));
        }
    }
    let by_name = |objects: Vec<Value>| -> BTreeMap<_, _> {
        objects.into_iter().map(|object| (format!("{} {}", object["kind"], object["metadata"]), object)).collect()
    };
    assert_eq!(by_name(rendered), by_name(expected));
}

#[test]
fn the_sidecar_changes_nothing_else_in_the_stand_in_chart() {
    for values in ["webhook.create=true", "webhook.create=false", "nameOverride=renamed"] {
        assert_minimal(&chart(&format!("--set {values}")));
    }
}

#[test]
#[ignore = "needs FLINK_CHARTS"]
fn the_components_fit_the_upstream_charts() {
    for version in ["1.10.0", "1.12.1", "1.15.0", "1.16-snapshot"] {
        let folder = flink::chart(version);
        for file in ["cluster-wide.yaml", "namespaced.yaml"] {
            let manifests = fs::read_to_string(folder.join(file)).unwrap();
            assert_minimal(&manifests);
            assert_restart_wiring(&manifests);
            assert_components_equal_inject(&manifests, &["restart"]);
        }
    }
}

#[track_caller]
fn assert_restart_wiring(manifests: &str) {
    let (before, after) = (documents(manifests), with_sidecar(manifests, &["restart"]));
    let (chart, ours) = (&containers(&before)[0], &containers(&after)[0]);
    assert_eq!(ours["startupProbe"], chart["startupProbe"]);
    assert_eq!(ours["livenessProbe"]["httpGet"]["port"], sidecar(&after)["ports"][0]["containerPort"]);

    let setting = |container: &Value, name: &str, default| container["livenessProbe"][name].as_u64().unwrap_or(default);
    let (period, failures) = (setting(ours, "periodSeconds", 10), setting(ours, "failureThreshold", 3));
    // The sidecar's own constants, in seconds.
    let (longest_to_see_a_freeze, stall_window) = (12, 45);
    let slowest_in_chart = setting(chart, "periodSeconds", 10) * setting(chart, "failureThreshold", 3)
        + setting(chart, "timeoutSeconds", 1);
    assert!(longest_to_see_a_freeze + period * failures <= slowest_in_chart);
    assert!(period * failures < stall_window, "one window gives a restart");
    assert!(2 * period * (failures - 1) + setting(ours, "initialDelaySeconds", 0) > stall_window, "and not two");
}

#[test]
fn restart_is_as_fast_as_the_chart_and_strikes_once_for_a_stall() {
    assert_restart_wiring(&chart(""));
}

#[test]
fn report_only_drops_two_probes_and_nothing_else() {
    let mut expected = sidecar(&with_sidecar(&chart(""), &[])).as_object().unwrap().clone();
    assert!(expected.remove("startupProbe").and(expected.remove("readinessProbe")).is_some());
    assert_eq!(sidecar(&with_sidecar(&chart(""), &["report-only"])).as_object(), Some(&expected));
}

/// `sidecar` and these components, from a copy of the folder. kustomize takes no absolute path.
fn with_components(manifests: &str, options: &[&str]) -> Vec<Value> {
    let copy = scratch::dir();
    run(Process::command("cp").arg("-R").arg(project_path("deploy/kustomize/.")).arg(&copy)).exits(0);
    let path = |name: &&str| format!("../{}/{name}", copy.file_name().unwrap().display());
    let components: Vec<_> = ["sidecar"].iter().chain(options).map(path).collect();
    let (name, tag) = IMAGE.split_once(':').unwrap();
    let images = json!([{"name": "operator-probe", "newName": name, "newTag": tag}]);
    build_on(manifests, json!({"components": components, "images": images}))
}

/// The two differ only in how they pass the version: kustomize cannot work it out, so it passes what it comes from.
#[track_caller]
fn assert_components_equal_inject(manifests: &str, options: &[&str]) {
    let (built, injected) = (with_components(manifests, options), with_sidecar(manifests, options));
    let without_version = |objects: &[Value]| {
        let mut spec = of_kind(objects, "Deployment")["spec"].clone();
        let env = &mut spec["template"]["spec"]["containers"].as_array_mut().unwrap().last_mut().unwrap()["env"];
        let names = ["PROBE_OPERATOR_VERSION", "PROBE_OPERATOR_IMAGE", "PROBE_CHART_VERSION"];
        env.as_array_mut().unwrap().retain(|variable| !names.contains(&variable["name"].as_str().unwrap()));
        spec
    };
    assert_eq!(without_version(&built), without_version(&injected), "{options:?}");
    let others = |objects: &[Value]| -> BTreeSet<_> {
        objects.iter().filter(|object| object["kind"] != "Deployment").map(Value::to_string).collect()
    };
    assert_eq!(others(&built), others(&injected), "{options:?}");
}

#[test]
fn the_components_add_what_inject_adds() {
    for options in [&[][..], &["report-only"], &["restart", "rbac-watch", "publish"]] {
        assert_components_equal_inject(&chart(""), options);
    }
}

#[test]
fn the_sidecar_knows_the_version_from_what_the_component_passes() {
    // Only an operator from 1.14 on needs the blue/green kind.
    for (label, tag, expected) in [("1.12", "79d730b", false), ("1.12", "1.15.0", true), ("1.15.0", "1.12.1", false)] {
        let manifests = chart("").replace("1.15.0", label).replace("stand-in:0000000", &format!("stand-in:{tag}"));
        let built = with_components(&manifests, &[]);
        let passed = &sidecar(&built)["env"].as_array().unwrap()[2..];
        let set =
            |probe: Probe, entry: &Value| probe.env(entry["name"].as_str().unwrap(), entry["value"].as_str().unwrap());
        let grants = passed.iter().fold(Probe::new("gen-rbac -n a"), set).run().exits(0).stdout;
        assert_eq!(grants.contains("flinkbluegreendeployments"), expected, "{label}, {tag}");
    }
}

/// The values are generated from the container that `inject` adds. `UPDATE_VALUES=1` writes them anew.
#[test]
fn the_values_hold_the_same_container() {
    let mut container = sidecar(&with_sidecar(&chart(""), &[])).clone();
    container["env"].as_array_mut().unwrap().retain(|variable| variable["name"] != "PROBE_OPERATOR_VERSION");
    let values = format!("-f deploy/helm/values.yaml --set operatorPod.sidecarContainers[0].image={IMAGE}");
    if std::env::var_os("UPDATE_VALUES").is_some() {
        let mut generated = json!({"operatorPod": {"sidecarContainers": [container]}});
        generated["operatorPod"]["sidecarContainers"][0]["image"] = "operator-probe".into();
        let path = project_path("deploy/helm/values.yaml");
        let text = fs::read_to_string(&path).unwrap();
        let (comments, _) = text.split_once("\noperatorPod:").unwrap();
        fs::write(path, format!("{comments}\n{}", serde_saphyr::to_string(&generated).unwrap())).unwrap();
    }
    assert_eq!(*sidecar(&documents(&chart(&values))), container);
}

#[test]
fn rbac_watch_lets_the_operators_account_read_rbac_and_no_more() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace();
    let account = Account::create(cluster, &namespace, "flink-operator");
    let rendered = with_sidecar(&chart(&format!("-n {namespace}")), &["rbac-watch"]);
    let added = ["ClusterRole", "ClusterRoleBinding"].map(|kind| of_kind(&rendered, kind).clone());
    assert!(added.iter().all(|object| object["metadata"]["name"] == format!("operator-probe-rbac-watch:{namespace}")));
    cluster.apply(&added);

    for resource in ["roles", "rolebindings", "clusterroles", "clusterrolebindings"] {
        let allowed =
            ["list", "watch", "create", "update", "patch", "delete", "bind", "escalate"].into_iter().filter(|verb| {
                let attributes = json!({"verb": verb, "group": "rbac.authorization.k8s.io", "resource": resource});
                cluster.allows(&json!({"user": account.username(), "resourceAttributes": attributes}))
            });
        assert_eq!(allowed.collect::<Vec<_>>(), ["list", "watch"], "{resource}");
    }
}

#[test]
fn the_sidecar_and_the_job_meet_the_restricted_pod_security_level() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace();
    Account::create(cluster, &namespace, "flink-operator");
    let labels = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    cluster.patch(&format!("/api/v1/namespaces/{namespace}"), &labels);
    let create = |spec: &Value| {
        let pod = json!({"metadata": {"name": "trial"}, "spec": spec});
        let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All&fieldValidation=Strict");
        cluster.send("POST", &path, "application/json", &pod)
    };
    let mut pod = json!({
        "serviceAccountName": "flink-operator",
        "containers": [sidecar(&with_sidecar(&chart(""), &[]))],
        "volumes": [{"name": "flink-operator-config-volume", "configMap": {"name": "flink-operator-config"}}],
    });
    for spec in [&pod, &shipped("deploy/check-rbac-job.yaml")["spec"]["template"]["spec"]] {
        let reply = create(spec);
        assert_eq!(reply.status, 201, "{reply}");
    }
    pod["containers"][0]["securityContext"].take();
    assert!(create(&pod).body.contains("violates PodSecurity"), "the level is enforced");
}
