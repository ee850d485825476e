//! A steady number of tenants and jobs. Names are never reused, so whatever is kept by name shows as growth.

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;

use serde_json::{Value, json};
use test_support::flink::WATCHES_PER_TENANT;
use test_support::mock_webhook::{FLINK_WEBHOOK, MockWebhook};
use test_support::{Account, Cluster, Probe, Sidecar, flink, scratch};

const GROUP: &str = "/apis/flink.apache.org/v1beta1";
const TENANTS: usize = 10;
const JOBS: usize = 200;

struct Job {
    namespace: String,
    name: String,
    verdict: &'static str,
}

impl Job {
    fn path(&self) -> String {
        format!("{GROUP}/namespaces/{}/flinkdeployments/{}", self.namespace, self.name)
    }
}

pub struct Tenants<'a> {
    cluster: &'a Cluster,
    account: Account<'a>,
    webhook: &'a MockWebhook,
    config: PathBuf,
    /// Oldest first, as are the jobs.
    namespaces: VecDeque<String>,
    jobs: VecDeque<Job>,
    random: fastrand::Rng,
}

impl<'a> Tenants<'a> {
    pub fn new(cluster: &'a Cluster, webhook: &'a MockWebhook) -> Self {
        let (account, config, random) = (cluster.account(), scratch::dir(), fastrand::Rng::with_seed(1));
        account.grant(&account.namespace, flink::OWN_NAMESPACE_RULES);
        let mut tenants =
            Self { cluster, account, webhook, config, namespaces: VecDeque::new(), jobs: VecDeque::new(), random };
        (0..TENANTS).for_each(|_| tenants.replace_a_tenant());
        (0..JOBS).for_each(|_| tenants.replace_a_job());
        tenants
    }

    pub fn probe(&self, arguments: &str) -> Probe {
        let probe = self.account.probe(arguments).flag("--operator-config", &self.config);
        probe.flag("--webhook-address", self.webhook.address().to_string())
    }

    pub fn replace_a_tenant(&mut self) {
        let namespace = self.cluster.namespace();
        self.account.grant(&namespace, flink::OPERATOR_RULES);
        self.namespaces.push_back(namespace);
        if self.namespaces.len() > TENANTS {
            self.namespaces.pop_front();
        }
        let mut admission =
            self.webhook.configuration(FLINK_WEBHOOK, self.webhook.address(), self.namespaces.make_contiguous());
        admission["metadata"]["name"] = FLINK_WEBHOOK.into();
        self.cluster.apply(&[admission]);
        let config = format!(
            "kubernetes.operator.watched.namespaces: {}\n\
             kubernetes.operator.dynamic.namespaces.enabled: true\n\
             kubernetes.operator.health.probe.enabled: false\n",
            self.namespaces.make_contiguous().join(",")
        );
        scratch::replace(&self.config.join("flink-conf.yaml"), config);
    }

    /// Creates a job and deletes the oldest, with the writes that the operator would make. One job in five fails.
    pub fn replace_a_job(&mut self) {
        let (state, verdict) = if self.random.u8(..5) == 0 { ("FAILED", "Failed") } else { ("RUNNING", "Healthy") };
        let namespace = self.random.choice(&self.namespaces).unwrap().clone();
        let job = Job { namespace, name: scratch::unique("job"), verdict };
        let set_finalizers = |job: &Job, finalizers: Value| {
            self.cluster.patch(&job.path(), &json!({"metadata": {"finalizers": finalizers}}));
        };
        let object = json!({
            "apiVersion": "flink.apache.org/v1beta1",
            "kind": "FlinkDeployment",
            "metadata": {"name": job.name},
            "spec": {"job": {}, "image": "x".repeat(self.random.usize(..8000))},
        });
        self.cluster.post(job.path().rsplit_once('/').unwrap().0, &object);
        set_finalizers(&job, json!(["flinkdeployments.flink.apache.org/finalizer"]));
        flink::start_job_manager(self.cluster, &job.namespace, &job.name);
        let status = json!({"status": {"observedGeneration": 1, "jobStatus": {"state": state}}});
        self.cluster.patch(&format!("{}/status", job.path()), &status);
        self.jobs.push_back(job);
        if self.jobs.len() > JOBS {
            let oldest = self.jobs.pop_front().unwrap();
            let deployment = format!("/apis/apps/v1/namespaces/{}/deployments/{}", oldest.namespace, oldest.name);
            for path in [oldest.path(), deployment] {
                assert_eq!(self.cluster.send("DELETE", &path, "application/json", &Value::Null).status, 200);
            }
            set_finalizers(&oldest, Value::Null);
        }
    }

    /// The jobs in the current tenants, as the API server has them.
    pub fn stored_jobs(&self) -> Vec<Value> {
        let list = |namespace| self.cluster.get(&format!("{GROUP}/namespaces/{namespace}/flinkdeployments"));
        self.namespaces.iter().flat_map(|namespace| list(namespace)["items"].as_array().unwrap().clone()).collect()
    }

    /// Waits until the sidecar watches exactly the current tenants, and has the right verdict on each of their jobs.
    pub fn until_followed_by(&self, sidecar: &Sidecar) {
        let jobs = self.jobs.iter().filter(|job| self.namespaces.contains(&job.namespace));
        let verdicts: BTreeSet<_> = jobs.map(|job| (job.name.as_str(), job.verdict)).collect();
        let namespaces: BTreeSet<_> = self.namespaces.iter().map(String::as_str).collect();
        sidecar.until("the sidecar to follow", |status| {
            let items = status["workloads"]["items"].as_array().into_iter().flatten();
            let seen = items.map(|item| (item["name"].as_str().unwrap(), item["verdict"].as_str().unwrap()));
            let watched = status.list("watches").iter().map(|watch| watch["namespace"].as_str().unwrap());
            status["started"] == true
                && status.watches("open") == TENANTS * WATCHES_PER_TENANT
                && watched.collect::<BTreeSet<_>>() == namespaces
                && seen.collect::<BTreeSet<_>>() == verdicts
        });
    }
}
