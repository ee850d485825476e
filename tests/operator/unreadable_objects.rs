//! Sends objects through the real CRDs, and gives what the API server stores to both the operator and us.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use test_support::{Probe, Process, scratch};

use crate::audited_cluster::AuditedCluster;
use crate::tested_operator::TestedOperator;

/// The name of the one object of each kind, to which every example is applied as a dry run.
const NAME: &str = "the-example";

/// One value at one place in an object that is otherwise empty.
struct Example {
    /// Field names, and `[]` for the one item of a list.
    path: Vec<String>,
    value: Value,
}

struct Stored {
    kind: String,
    description: String,
    json: String,
}

pub fn the_operator_and_we_agree_on_which_objects_are_unreadable(tested: &TestedOperator) {
    let crds = tested.crds();
    // A cluster of its own, which no operator watches.
    let cluster = AuditedCluster::start(&crds);
    let stored: Vec<_> = crds.iter().flat_map(|crd| store_examples(&cluster, crd)).collect();
    let (theirs, ours) = (ask_the_operator(tested, &stored), ask_probe(&stored));

    let mut disagreements = Vec::new();
    let mut counts = BTreeMap::<_, [usize; 2]>::new();
    for ((object, theirs), ours) in stored.iter().zip(theirs).zip(ours) {
        let unreadable = theirs != "readable";
        counts.entry(&object.kind).or_default()[usize::from(unreadable)] += 1;
        // A known miss: 1.8 has no octal file modes, so it also throws on the few huge ones that pass as octal later.
        let known_miss = unreadable && !tested.is_since(9) && object.description.to_lowercase().contains("mode: ");
        if unreadable != (ours["rule"] == "stops-operator") && !known_miss {
            let Stored { kind, description, .. } = object;
            disagreements.push(format!("{kind} {description}\n  the operator: {theirs}\n  we: {}", ours["message"]));
        }
    }
    println!("readable and unreadable objects on {}: {counts:?}", tested.version);
    assert!(disagreements.is_empty(), "{} disagreements:\n{}", disagreements.len(), disagreements.join("\n"));
    assert!(counts.len() == crds.len() && counts.values().flatten().all(|count| *count > 0), "{counts:?}");
}

/// What the API server makes of each example of this kind, leaving out those that it refuses.
fn store_examples(cluster: &AuditedCluster, crd: &Value) -> Vec<Stored> {
    let kind = crd["spec"]["names"]["kind"].as_str().unwrap();
    let metadata = json!({"namespace": cluster.namespace(), "name": NAME});
    let empty = json!({"apiVersion": "flink.apache.org/v1beta1", "kind": kind, "metadata": metadata});
    cluster.apply(std::slice::from_ref(&empty));
    let url = cluster.path_of(&empty);
    let empty = cluster.get(&url);

    let mut examples = Vec::new();
    collect_examples(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], &[], &mut examples);
    examples.extend([988, 994, 995].map(deep_managed_fields));
    let store = |Example { path, value }: Example| {
        let description = format!("{}: {:.60}", path.join("."), value.to_string());
        let mut object = empty.clone();
        *place(&mut object, &path) = value;
        let subresource = if path[0] == "status" { "/status" } else { "" };
        let reply = cluster.send("PUT", &format!("{url}{subresource}?dryRun=All"), "application/json", &object);
        assert!([200, 422].contains(&reply.status), "{kind} {description}: {reply}");
        (reply.status == 200).then(|| Stored { kind: kind.into(), description, json: reply.body.trim().into() })
    };
    examples.into_iter().filter_map(store).collect()
}

fn place<'a>(object: &'a mut Value, path: &[String]) -> &'a mut Value {
    path.iter().fold(object, |parent, step| {
        if step == "[]" {
            *parent = json!([null]);
            return &mut parent[0];
        }
        &mut parent[step]
    })
}

/// Gives every field of the schema the values that its type allows and that Java might not take.
fn collect_examples(schema: &Value, path: &[String], examples: &mut Vec<Example>) {
    examples.extend(values_for(schema, path).into_iter().map(|value| Example { path: path.to_vec(), value }));
    let fields = schema["properties"].as_object().into_iter().flatten().map(|(name, field)| (name.as_str(), field));
    let contents = [("[]", &schema["items"]), ("any-key", &schema["additionalProperties"])];
    for (step, child) in fields.chain(contents).filter(|(_, child)| child.is_object()) {
        collect_examples(child, &[path, &[step.to_owned()]].concat(), examples);
    }
}

fn values_for(schema: &Value, path: &[String]) -> Vec<Value> {
    let mut values = Vec::new();
    let mut add = |more: Value| values.extend(more.as_array().unwrap().iter().cloned());
    // A pod template is in three places, with three lists of containers. The finer cases go to only one of each.
    let repeats = ["jobManager", "taskManager", "initContainers", "ephemeralContainers", "template"];
    let thorough = !path.contains(&"podTemplate".into()) || !path.iter().any(|step| repeats.contains(&step.as_str()));

    let int_or_string = schema["x-kubernetes-int-or-string"] == true;
    if int_or_string || schema["type"] == "integer" {
        add(json!([1_u64 << 31]));
        if thorough {
            add(json!([i32::MAX, i32::MIN, i64::from(i32::MIN) - 1, 3e9, 1_077_777_777_777_u64, i64::MAX, 1e19]));
        }
    }
    if int_or_string {
        add(json!([""]));
        if thorough {
            add(json!(["1Gi", "Mi", " ", "1.2.3", "3000000000"]));
        }
    }
    if thorough && schema["type"] == "string" && path.len() > 1 {
        add(schema.get("enum").cloned().unwrap_or(json!([""])));
    }
    if schema["type"] == "number" {
        add(json!([0.5, 1e308]));
    }
    if path.last().is_some_and(|name| name == "flinkConfiguration") {
        add(json!(["a: b\n", "", [], ["a: b"], 1, true, null, {}, {"a": "b"}, {"a": {"b": [1e300, null]}}]));
        add(json!([{"k".repeat(60_000): "a long key"}]));
        add((985..1000).map(|levels| nest(levels, json!(1), |inner| Value::from_iter([("a", inner)]))).collect());
        add((992..998).map(|levels| json!({"a": nest(levels, json!(1), |inner| vec![inner].into())})).collect());
    }
    values
}

/// A client may write `managedFields` itself, on any kind and with the CRDs of any version.
fn deep_managed_fields(levels: usize) -> Example {
    let fields = nest(levels - 1, json!({}), |inner| Value::from_iter([("f:a", inner)]));
    let entry = json!({
        "manager": "client", "operation": "Update", "apiVersion": "flink.apache.org/v1beta1",
        "fieldsType": "FieldsV1", "fieldsV1": fields,
    });
    Example { path: ["metadata", "managedFields", "[]"].map(String::from).into(), value: entry }
}

fn nest(levels: usize, innermost: Value, wrap: fn(Value) -> Value) -> Value {
    (0..levels).fold(innermost, |inner, _| wrap(inner))
}

/// For each object, `readable` or the exception.
fn ask_the_operator(tested: &TestedOperator, stored: &[Stored]) -> Vec<String> {
    let lines: Vec<_> = stored.iter().map(|object| format!("{} {}", object.kind, object.json)).collect();
    let mut java = Process::command("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", &tested.real.as_ref().unwrap().classpath])
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/operator/ReadObjects.java"))
        .arg(scratch::file("objects.txt", lines.join("\n")));
    let output = Process::spawn(&mut java).wait().exits(0).stdout;
    let verdicts: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("verdict: ")).map(String::from).collect();
    assert_eq!(verdicts.len(), stored.len());
    verdicts
}

/// For each object, its item in the report of `probe workloads`.
fn ask_probe(stored: &[Stored]) -> Vec<Value> {
    let numbered = stored.iter().enumerate().map(|(index, object)| object.json.replace(NAME, &format!("{index:06}")));
    let report = Probe::new("workloads -f -").stdin(numbered.collect::<Vec<_>>().join("\n")).report(1);
    let mut items = report["items"].as_array().unwrap().clone();
    items.sort_by_key(|item| item["name"].to_string());
    assert_eq!(items.len(), stored.len());
    items
}
