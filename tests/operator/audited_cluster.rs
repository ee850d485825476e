//! A cluster with the operator's CRDs, which logs how it answered each ServiceAccount.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::Value;
use test_support::{Answer, AnswerLog, Cluster, Options};

use crate::tested_operator::TestedOperator;

pub struct AuditedCluster {
    cluster: Cluster,
    audit_log: AnswerLog,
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
        let (audit_log, flags) = AnswerLog::with_flags();
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        let cluster = Cluster::start_with(Options { flags: &flags, ..Options::default() });
        cluster.apply(crds);
        Arc::new(Self { cluster, audit_log })
    }

    /// The requests of the operator and its sidecar, each as `STATUS VERB URI USER-AGENT`.
    pub fn answers_to(&self, username: &str) -> Vec<String> {
        let describe = |Answer { status, verb, uri, user_agent }| format!("{status} {verb} {uri} {user_agent}");
        self.audit_log.answers_to(username).into_iter().map(describe).collect()
    }
}

impl Deref for AuditedCluster {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}
