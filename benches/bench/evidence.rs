//! `probe workloads` on jobs whose verdicts take pods and Events, all in one namespace.

use serde_json::json;
use test_support::job::{Job, time_ago};
use test_support::{Account, Options, flink};

use crate::delay;
use crate::measure::Run;
use crate::table::{grouped, row};
use crate::tenant_cluster::{TenantCluster, in_parallel};

const NAMESPACE: &str = "crowded";

pub fn unhealthy_jobs() {
    let cluster = TenantCluster::start(Options::default());
    Account::create(&cluster, NAMESPACE, "flink").grant(NAMESPACE, flink::OPERATOR_RULES);
    Job::running(&cluster, NAMESPACE, "healthy");
    let admin = cluster.admin();
    let workloads = |flags: &str, code| Run::probe(&format!("workloads -n {NAMESPACE} {flags}")).exits(code);
    let commands =
        [("NAME --wait", "healthy --wait 1m", 0), ("NAME --explain", "job-0 --explain", 1), ("-n NAMESPACE", "", 1)];

    for numbers in [0..3, 3..1000] {
        let jobs = grouped(numbers.end);
        let is_small = numbers.start == 0;
        in_parallel(numbers, |number| add_job_without_node(&cluster, number));
        for (shown, flags, code) in commands {
            let time = workloads(flags, code).connected(&admin).median();
            row(format!("`workloads {shown}`, {jobs} unschedulable jobs in the namespace"), time).print();
            // On the large input, the server's own time would drown the latency.
            if is_small {
                let round_trips = delay::round_trips(&cluster, &admin, 3, || workloads(flags, code));
                row(format!("`workloads {shown}`, the same, round trips of 50 ms"), round_trips).print();
            }
        }
    }
}

fn add_job_without_node(cluster: &TenantCluster, number: usize) {
    let job = Job::starting(cluster, NAMESPACE, &format!("job-{number}"));
    let unschedulable = json!({
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "0/3 nodes are available: 3 Insufficient memory",
        "lastTransitionTime": time_ago(600),
    });
    job.add_pod("taskmanager", &json!({"conditions": [unschedulable]}));
    job.add_event("Submit", "Starting deployment", 1);
}
