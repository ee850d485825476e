//! `probe workloads` on many resources.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use test_support::{Probe, scratch};

use crate::measure::{Run, medians};
use crate::table::{grouped, row};
use crate::tenant_cluster::{TenantCluster, in_tenants};
use crate::{objects, peers};

/// What "about ten times" allows.
const TENFOLD: f64 = 11.0;

pub fn from_files() {
    let judge =
        |flags: &str, file: &Path| Run::with_peak_memory(Probe::binary(), &format!("workloads {flags} -f")).file(file);
    let [small, large] = [(10_000, 5), (100_000, 3)].map(|(count, rounds)| {
        let file = json_list(count);
        let mut jq = Run::with_peak_memory(&peers::jq(), "-r .items[].metadata.name").file(&file);
        let (mut text, mut json) = (judge("", &file), judge("-o json", &file));
        let [text_time, json_time, jq_time] = medians(rounds, [&mut text, &mut json, &mut jq]);
        fs::remove_file(file).unwrap();
        (count, [(text_time, text.peak_memory()), (json_time, json.peak_memory()), (jq_time, jq.peak_memory())])
    });
    for (index, flags) in ["", " -o json"].into_iter().enumerate() {
        let [[time, memory], [large_time, large_memory]] = [small, large].map(|(count, figures)| {
            let what = format!("`workloads -f{flags}`, {} resources as JSON", grouped(count));
            let ((time, memory), (jq_time, jq_memory)) = (figures[index], figures[2]);
            [row(&what, time).peer(JQ, jq_time), row(format!("{what}, peak resident"), memory).peer(JQ, jq_memory)]
        });
        let ((small_time, small_memory), (jq_time, _)) = (small.1[index], small.1[2]);
        time.at_most_times(0.5, "`jq`", jq_time).print();
        memory.print();
        large_time.at_most_times(TENFOLD, "10,000 resources", small_time).print();
        large_memory.at_most_times(TENFOLD, "10,000 resources", small_memory).print();
    }

    let mut yaml = judge("", &yaml_list(10_000));
    let [time] = medians(3, [&mut yaml]);
    row("`workloads -f`, 10,000 resources as YAML", time).print();
    row("`workloads -f`, 10,000 resources as YAML, peak resident", yaml.peak_memory()).print();
}

const JQ: &str = "`jq` printing their names";

/// The outputs that hold more than the table does, for one resource and for many.
pub fn formats() {
    for (count, size) in [(1, "1 resource"), (10_000, "10,000 resources")] {
        let file = json_list(count);
        for flags in ["-o wide", "-o yaml", "--explain"] {
            let run = Run::probe(&format!("workloads {flags} -f")).file(&file);
            row(format!("`workloads -f {flags}`, {size}"), run.median()).print();
        }
    }
}

pub fn from_cluster() {
    const WHAT: &str = "`workloads -A`, 10,000 resources in the cluster";
    let cluster = TenantCluster::shared();
    cluster.grow_resources(10_000);
    cluster.touch_resources();
    let mut ours = Run::with_peak_memory(Probe::binary(), "workloads -A").connected(&cluster.admin());
    let mut kubectl = Run::with_peak_memory(&peers::kubectl(), "get flinkdeployments -A").connected(&cluster.admin());
    let [time, kubectl_time] = medians(5, [&mut ours, &mut kubectl]);
    row(WHAT, time).peer("`kubectl get`", kubectl_time).at_most_times(0.5, "`kubectl get`", kubectl_time).print();
    row(format!("{WHAT}, peak resident"), ours.peak_memory()).peer("`kubectl get`", kubectl.peak_memory()).print();

    let in_namespace = |flags| Run::probe(&format!("workloads {} {flags}", in_tenants(1))).connected(&cluster.admin());
    row("`workloads`, the 100 resources of one namespace", in_namespace("").median()).print();
    row("`workloads --wait`, the same, all settled", in_namespace("--wait 1m").median()).print();
    // Nothing runs the JobManagers, so this is the cost of asking and not that of their answers.
    row("`workloads --jobmanagers`, the same, with no Service to answer", in_namespace("--jobmanagers").median())
        .print();
}

/// Laid out as `kubectl get -o json` does it.
fn json_list(count: usize) -> PathBuf {
    let mut item = Vec::new();
    let mut serializer = Serializer::with_formatter(&mut item, PrettyFormatter::with_indent(b"    "));
    objects::template().serialize(&mut serializer).unwrap();
    let item = format!("\n{}", String::from_utf8(item).unwrap()).replace('\n', "\n        ");
    let head = "{\n    \"apiVersion\": \"v1\",\n    \"items\": [";
    list("list.json", [head, &item, ",", "\n    ],\n    \"kind\": \"List\"\n}\n"], count)
}

fn yaml_list(count: usize) -> PathBuf {
    let item = serde_saphyr::to_string(&objects::template()).unwrap();
    let item = format!("- {}\n", item.trim_end().replace('\n', "\n  "));
    list("list.yaml", ["apiVersion: v1\nitems:\n", &item, "", "kind: List\n"], count)
}

fn list(name: &str, [head, item, separator, tail]: [&str; 4], count: usize) -> PathBuf {
    let path = scratch::dir().join(name);
    let mut file = BufWriter::new(File::create(&path).unwrap());
    for number in 0..count {
        write!(file, "{}{}", if number == 0 { head } else { separator }, objects::numbered(item, number)).unwrap();
    }
    file.write_all(tail.as_bytes()).unwrap();
    // Otherwise the kernel writes it out during the measurement.
    file.into_inner().unwrap().sync_all().unwrap();
    path
}
