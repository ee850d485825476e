//! `probe inject`.

use std::fs::File;

use serde_json::{Value, json};
use test_support::helm::{IMAGE, path_with_tools, run};
use test_support::{Process, documents, scratch};

use crate::{chart, containers, inject, of_kind, sidecar, with_sidecar};

/// The stand-in chart, with its Deployment changed.
fn edited(edit: impl FnOnce(&mut Value)) -> String {
    let mut deployment = of_kind(&documents(&chart("")), "Deployment").clone();
    edit(&mut deployment);
    deployment.to_string()
}

/// The same, for a change to the operator's container.
fn with_operator(edit: impl FnOnce(&mut Value)) -> String {
    edited(|deployment| edit(&mut deployment["spec"]["template"]["spec"]["containers"][0]))
}

fn variable<'a>(container: &'a Value, name: &str) -> &'a Value {
    let mut entries = container["env"].as_array().unwrap().iter().filter(|entry| entry["name"] == name);
    let found = entries.next().unwrap_or(&Value::Null);
    assert_eq!(entries.next(), None, "{name} is there twice");
    found
}

fn mounts(container: &Value) -> Vec<&str> {
    container["volumeMounts"].as_array().unwrap().iter().map(|mount| mount["mountPath"].as_str().unwrap()).collect()
}

#[test]
fn other_objects_pass_through_byte_for_byte_and_a_second_run_changes_nothing() {
    let before = "# an umbrella chart\r\n---\n# Source: web.yaml\nkind: Deployment\napiVersion: apps/v1\n\
        metadata: {name: flink-ui,   labels: {a: b, a: c}}  # repeated\n\
        spec: {template: {spec: {containers: [{name: ui, image: flink, env: null}]}}}\n---\n---\n";
    let after = "--- # last\nkind: Service\nmetadata: {name: other-webhook}\nspec: {selector: {app: other}}";
    let manifests = format!("{before}{}{after}", chart("--set nameOverride=alias"));
    let arguments = [IMAGE, "restart", "rbac-watch", "publish", "PROBE_LISTEN=9000"];
    let once = inject(&manifests, &arguments).exits(0).stdout;
    assert!(once.starts_with(before) && once.contains(after), "{once}");
    assert!(
        once.contains("# Source: flink-kubernetes-operator/templates/operator.yaml\napiVersion: apps/v1"),
        "{once}"
    );
    assert_eq!(once.matches("/livez/self").count(), 1);
    assert_eq!(inject(&once, &arguments).exits(0).stdout, once);
}

#[test]
fn a_second_run_with_other_arguments_replaces_the_sidecar() {
    let first = inject(&chart(""), &[IMAGE, "restart", "PROBE_GRACE=2m"]).exits(0).stdout;
    let second = with_sidecar(&first, &["PROBE_LISTEN=9000"]);
    assert_eq!(containers(&second), containers(&with_sidecar(&chart(""), &["restart", "PROBE_LISTEN=9000"])));
}

#[test]
fn the_probes_follow_the_port() {
    let rendered = with_sidecar(&chart(""), &["restart", "PROBE_LISTEN=9000"]);
    assert_eq!(sidecar(&rendered)["ports"], json!([{"name": "probe", "containerPort": 9000}]));
    assert_eq!(containers(&rendered)[0]["livenessProbe"]["httpGet"]["port"], 9000);
}

#[test]
fn kubectl_reads_the_operators_own_fields_as_before() {
    let texts = [
        "yes",
        "No",
        "on",
        "y",
        "~",
        "null",
        "0644",
        "0o17",
        "0x1F",
        "1_000",
        "1e3",
        "12e4567",
        "1:30",
        ".5",
        "1.10",
        "2026-09-01",
        "=",
        "<<",
        " a ",
        "a\n",
        "a\n\n b\n\n",
        "a: b #c",
        "- a",
        "é\u{85}\u{2028}\t",
        &"long words ".repeat(40),
    ];
    let odd = format!(
        "      volumes:\n        - {{name: octal, secret: {{secretName: a, defaultMode: 0440, optional: yes}}}}\n\
         {:8}- {{name: texts, flexVolume: {{driver: a, options: {}}}}}\n",
        "",
        json!(
            texts
                .iter()
                .enumerate()
                .map(|(index, text)| (format!("k{index}"), json!(text)))
                .collect::<serde_json::Map<_, _>>()
        )
        .to_string()
        .replace('\u{85}', "\\N")
        .replace('\u{2028}', "\\L"),
    );
    let manifests = chart("--set webhook.create=false").replace("      volumes:\n", &odd);
    let volumes = |manifests: &str| {
        let mut kubectl = Process::command("kubectl");
        kubectl.env("PATH", path_with_tools()).args([
            "annotate",
            "--local",
            "-f",
            "-",
            "a=b",
            "-o",
            "jsonpath={..volumes}",
        ]);
        run(kubectl.stdin(File::open(scratch::file("in.yaml", manifests)).unwrap())).exits(0).stdout
    };
    let expected = volumes(&manifests);
    assert!(expected.contains(r#""defaultMode":288,"optional":true"#), "{expected}");
    assert_eq!(volumes(&inject(&manifests, &[IMAGE]).exits(0).stdout), expected);
}

#[test]
fn a_list_and_a_file_from_windows_work_too() {
    let manifests = chart("");
    let expected = with_sidecar(&manifests, &[]);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": documents(&manifests)});
    assert_eq!(with_sidecar(&format!("{list:#}"), &[])[0]["items"], json!(expected));
    assert_eq!(with_sidecar(&format!("\u{feff}{}", manifests.replace('\n', "\r\n")), &[]), expected);
}

#[test]
fn the_version_comes_from_a_release_tag_or_else_from_the_chart() {
    for (tag, expected) in [("1.16.1", json!("1.16")), ("79d730b", json!("1.15")), ("latest", Value::Null)] {
        let manifests = with_operator(|operator| operator["image"] = format!("flink-kubernetes-operator:{tag}").into());
        let outcome = inject(&manifests, &[IMAGE]).exits(0);
        assert_eq!(variable(sidecar(&documents(&outcome.stdout)), "PROBE_OPERATOR_VERSION")["value"], expected);
        assert_eq!(outcome.stderr.contains("give PROBE_OPERATOR_VERSION"), expected.is_null(), "{outcome}");
        let given = with_sidecar(&manifests, &["PROBE_OPERATOR_VERSION=1.12"]);
        assert_eq!(variable(sidecar(&given), "PROBE_OPERATOR_VERSION")["value"], "1.12");
    }
}

#[test]
fn it_shares_the_variables_and_volumes_that_decide_the_operators_config_and_no_others() {
    let own = json!({"name": "OWN", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}});
    let namespaces = json!({"name": "WATCH_NAMESPACES", "value": "$(OWN),team-a"});
    let overrides = json!({"name": "CONF_OVERRIDE_DIR", "value": "/overrides/"});
    let manifests = with_operator(|operator| {
        operator["env"] = json!([own, {"name": "PASSWORD", "value": "hunter2"}, namespaces, overrides]);
        let more = ["/overrides/config.yaml", "/overrides-not", "/var/run/secrets/kubernetes.io/serviceaccount"];
        operator["volumeMounts"]
            .as_array_mut()
            .unwrap()
            .extend(more.map(|path| json!({"name": "v", "mountPath": path})));
    });
    let rendered = with_sidecar(&manifests, &[]);
    let container = sidecar(&rendered);
    assert_eq!(container["env"].as_array().unwrap()[3..], [own, namespaces, overrides]);
    assert_eq!(
        mounts(container),
        ["/opt/flink/conf", "/overrides/config.yaml", "/var/run/secrets/kubernetes.io/serviceaccount"]
    );
    assert!(container["volumeMounts"].as_array().unwrap().iter().all(|mount| mount["readOnly"] == true));

    let given = with_sidecar(&manifests, &["WATCH_NAMESPACES=b"]);
    assert_eq!(variable(sidecar(&given), "WATCH_NAMESPACES")["value"], "b");
}

#[test]
fn variables_from_a_config_map_are_shared_and_those_from_a_secret_are_not() {
    let sources = json!([{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "keys"}}]);
    let outcome = inject(&with_operator(|operator| operator["envFrom"] = sources.clone()), &[IMAGE]).exits(0);
    assert_eq!(sidecar(&documents(&outcome.stdout))["envFrom"], json!([sources[0]]));
    assert!(outcome.stderr.contains("WATCH_NAMESPACES"), "{outcome}");
}

#[test]
fn variables_arrive_as_the_strings_that_were_typed_and_the_last_of_a_name_wins() {
    let values = ["true", "5", "", "it's {a: b} # c=d", r#"$HOME "\n" %s"#];
    let mut arguments: Vec<_> = values.iter().enumerate().map(|(index, value)| format!("V{index}={value}")).collect();
    arguments.splice(..0, ["V1=earlier".into(), "PROBE_WORKLOADS=false".into()]);
    let rendered = with_sidecar(&chart(""), &arguments.iter().map(String::as_str).collect::<Vec<_>>());
    for (index, value) in values.iter().enumerate() {
        assert_eq!(variable(sidecar(&rendered), &format!("V{index}"))["value"], *value);
    }
    assert_eq!(variable(sidecar(&rendered), "PROBE_WORKLOADS")["value"], "false");
    assert_eq!(variable(sidecar(&with_sidecar(&chart(""), &[])), "PROBE_WORKLOADS")["value"], "true");
}

#[test]
fn a_mistake_stops_the_install_and_is_named() {
    let (plain, by_values) = (chart(""), chart("-f deploy/helm/values.yaml"));
    let foreign = plain.replace("- name: flink-kubernetes-operator", "- name: manager");
    let too_old = with_operator(|operator| operator["image"] = "flink-kubernetes-operator:1.7.0".into())
        .replace("1.15.0", "1.7.0");
    let no_namespace = edited(|deployment| deployment["metadata"]["namespace"] = Value::Null);
    let number = with_operator(|operator| operator["env"] = json!([{"name": "PIN", "value": 271_828}]));
    let cases: &[(&str, &[&str], &str)] = &[
        (&plain, &[], "must be the image"),
        (&plain, &["restart"], "must be the image"),
        (&plain, &["PROBE_CONFIG=/a/b"], "the image comes first"),
        (&plain, &[IMAGE, "restrat"], "\"restrat\" is neither"),
        (&plain, &[IMAGE, "PROBE_GRACE=120"], "PROBE_GRACE=120: time unit needed"),
        (&plain, &[IMAGE, "PROBE_WORKLOADS=maybe"], "PROBE_WORKLOADS=maybe"),
        (&plain, &[IMAGE, "PROBE_TIMEOUT=4"], "PROBE_TIMEOUT=4"),
        (&plain, &[IMAGE, "PROBE_GRAZE=2m"], "PROBE_GRAZE is no setting"),
        (&plain, &[IMAGE, "PROBE_NAMESPACE=a", "PROBE_ALL_NAMESPACES=true"], "not both"),
        (&plain, &[IMAGE, "PROBE_WATCH=pods"], "--workloads needs"),
        (&plain, &[IMAGE, "PROBE_CONFIG=/etc/profile.yaml"], "mounts no volume there"),
        (&plain, &[IMAGE, "PROBE_LISTEN=127.0.0.1:9000"], "on every address"),
        (&plain, &[IMAGE, "PROBE_LISTEN=8085"], "has port 8085"),
        ("", &[IMAGE], "no Deployment"),
        ("\n\n---\nkind: Deployment\n\tspec: {}", &[IMAGE], "at line 4"),
        (&by_values, &[IMAGE], "not both"),
        (&foreign, &[IMAGE], "no Deployment"),
        (&too_old, &[IMAGE], "older than"),
        (&no_namespace, &[IMAGE, "rbac-watch"], "metadata.namespace"),
        (&number, &[IMAGE], "wrong type"),
    ];
    for (manifests, arguments, complaint) in cases {
        let outcome = inject(manifests, arguments).exits(2);
        assert!(outcome.stdout.is_empty() && outcome.stderr.contains(complaint), "{complaint}: {outcome}");
        assert!(!outcome.stderr.contains("271828"), "{outcome}");
    }
}

#[test]
fn the_callers_own_variables_do_not_count() {
    let probe =
        test_support::Probe::new(&format!("inject {IMAGE}")).env("PROBE_GRACE", "120").env("PROBE_LISTEN", "9000");
    let manifests = chart("");
    assert_eq!(documents(&probe.stdin(&manifests).run().exits(0).stdout), with_sidecar(&manifests, &[]));
}
