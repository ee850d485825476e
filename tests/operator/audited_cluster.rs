//! A cluster with the operator's CRDs, which logs how it answered each ServiceAccount.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::Value;
use test_support::{Cluster, Options, scratch};

use crate::tested_operator::TestedOperator;

const AUDIT_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, nonResourceURLs: ['*']}
  - {level: Metadata, userGroups: ['system:serviceaccounts']}
";

pub struct AuditedCluster {
    cluster: Cluster,
    audit_log: PathBuf,
}

impl AuditedCluster {
    pub fn shared(tested: &TestedOperator) -> Arc<Self> {
        type Lazy = Arc<OnceLock<Arc<AuditedCluster>>>;
        static CLUSTERS: Mutex<BTreeMap<(bool, String), Lazy>> = Mutex::new(BTreeMap::new());
        let key = (tested.real.is_some(), tested.version.clone());
        let cluster = Arc::clone(CLUSTERS.lock().unwrap().entry(key).or_default());
        Arc::clone(cluster.get_or_init(|| Self::start(&tested.crds())))
    }

    pub fn start(crds: &[Value]) -> Arc<Self> {
        let audit_log = scratch::dir().join("audit.log");
        let policy = format!("--audit-policy-file={}", scratch::file("audit.yaml", AUDIT_POLICY).display());
        let log = format!("--audit-log-path={}", audit_log.display());
        let cluster = Cluster::start_with(Options { flags: &[&policy, &log], ..Options::default() });
        cluster.apply(crds);
        Arc::new(Self { cluster, audit_log })
    }

    /// The requests of the operator and its sidecar, each as `STATUS VERB URI USER-AGENT`.
    pub fn answers_to(&self, username: &str) -> Vec<String> {
        let log = std::fs::read_to_string(&self.audit_log).unwrap();
        let lines = log.lines().filter(|line| line.contains(username));
        let events = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let describe = |event: Value| {
            let text = |key| event[key].as_str().unwrap_or_default();
            format!("{} {} {} {}", event["responseStatus"]["code"], text("verb"), text("requestURI"), text("userAgent"))
        };
        events.map(describe).collect()
    }
}

impl Deref for AuditedCluster {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}
