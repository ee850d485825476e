//! A namespace with running jobs, each with a mock behind its REST Service.

use serde_json::json;
use test_support::job::Job;
use test_support::job_manager::{Behaviour, MockJobManager};
use test_support::{Cluster, Probe};

use crate::isolation::{self, POD_ADDRESS};

/// The name of a job, and a way in which its JobManager cannot be read.
pub const UNREADABLE: [(&str, Behaviour); 4] = [
    ("redirects", Behaviour::Redirects),
    ("oversized", Behaviour::Oversized),
    ("hangs", Behaviour::Hangs),
    ("tls", Behaviour::Tls),
];

pub struct Tenant {
    pub namespace: String,
}

impl Tenant {
    pub fn new() -> Self {
        Self { namespace: Cluster::shared().namespace() }
    }

    pub fn run_job(&self, name: &str, behaviour: Behaviour) -> MockJobManager {
        let (cluster, namespace) = (Cluster::shared(), &self.namespace);
        let mock = MockJobManager::start(POD_ADDRESS, behaviour);
        let spec = json!({"job": {}, "flinkConfiguration": {"rest.port": mock.port.to_string()}});
        let job = Job::with_spec(cluster, "FlinkDeployment", namespace, name, &spec);
        let ready = json!({"type": "Ready", "status": "True"});
        let pod = job.add_pod("jobmanager", &json!({"podIP": POD_ADDRESS, "conditions": [ready]}));

        let metadata = json!({"namespace": namespace, "name": format!("{name}-rest")});
        let ports = json!([{"name": "rest", "port": mock.port}]);
        // The API server proxies only to an address that belongs to a pod.
        let address = json!({"ip": POD_ADDRESS, "targetRef": {"kind": "Pod", "namespace": namespace, "name": pod}});
        let (service, subset) =
            (json!({"clusterIP": "None", "ports": ports}), json!({"addresses": [address], "ports": ports}));
        cluster.apply(&[
            json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service}),
            json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": [subset]}),
        ]);
        isolation::add_host(&format!("{name}-rest.{namespace}.svc"));
        job.start_job_manager().report("RUNNING");
        mock
    }

    /// `probe workloads` from a laptop, which goes through the API server's proxy.
    pub fn ask_by_proxy(&self, more: &str) -> Probe {
        Cluster::shared().admin().probe(&format!("workloads -n {} {more}", self.namespace))
    }

    /// `probe workloads` in the operator's pod, whose account may not use that proxy.
    pub fn ask_directly(&self, more: &str) -> Probe {
        isolation::in_pod(&format!("workloads -n {} {more}", self.namespace))
    }
}
