//! The measurements behind the container's requests and limits.

use std::time::{Duration, Instant};

use serde_json::Value;
use test_support::helm::Helm;
use test_support::node::Node;

use crate::release::{Release, find, namespace_object};

const SPAN: Duration = Duration::from_mins(1);

pub fn footprint(node: &Node) {
    for count in [2, 100, 500] {
        let tenants: Vec<_> = (0..count).map(|index| format!("tenant-{count}-{index}")).collect();
        node.apply("default", &tenants.iter().map(|name| namespace_object(name)).collect::<Vec<_>>());
        let release = Release::prepare(node);
        release.install(
            Helm::V4,
            &format!("--set webhook.create=false,watchNamespaces={{{}}}", tenants.join(",")),
            &[],
        );
        release.wait_until_ready(true);

        let (start, before) = (Instant::now(), usage(&release));
        let mut peak = 0;
        while start.elapsed() < SPAN {
            peak = peak.max(usage(&release).bytes);
            std::thread::sleep(Duration::from_secs(2));
        }
        let cpu = usage(&release).cpu.saturating_sub(before.cpu);
        let millicores = 1000.0 * cpu.div_duration_f64(start.elapsed());
        println!("{count} namespaces: working set at most {} KiB, {millicores:.1} millicores", peak >> 10);
        assert_eq!(release.restarts(), (0, 0));
    }
}

struct Usage {
    cpu: Duration,
    bytes: u64,
}

/// As the kubelet counts it, exec probes included.
fn usage(release: &Release) -> Usage {
    let summary: Value = serde_json::from_str(&release.node.ask_kubelet("/stats/summary")).unwrap();
    let mut pods = summary["pods"].as_array().unwrap().iter();
    let pod = pods.find(|pod| pod["podRef"]["namespace"] == release.namespace).unwrap();
    let sidecar = find(&pod["containers"], "name", "probe");
    Usage {
        cpu: Duration::from_nanos(sidecar["cpu"]["usageCoreNanoSeconds"].as_u64().unwrap()),
        bytes: sidecar["memory"]["workingSetBytes"].as_u64().unwrap(),
    }
}
