//! A cluster with many tenants, and operators' accounts that work in them.

use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use test_support::{Account, Cluster, Options, Sidecar, eventually, eventually_within, flink, rbac, require, scratch};

use crate::objects;

pub fn tenant(number: usize) -> String {
    format!("team-{number:04}")
}

pub fn tenants(count: usize) -> Vec<String> {
    (0..count).map(tenant).collect()
}

/// The flag that names the first `count` tenants.
pub fn in_tenants(count: usize) -> String {
    format!("-n {}", tenants(count).join(","))
}

/// A cluster with the Flink CRDs, to which the parts of the benchmark add tenants and resources.
pub struct TenantCluster {
    cluster: Cluster,
    tenants: Mutex<usize>,
    resources: AtomicUsize,
}

impl TenantCluster {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<TenantCluster> =
            LazyLock::new(|| TenantCluster::start(Options { audit: true, ..Options::default() }));
        &SHARED
    }

    pub fn start(options: Options) -> Self {
        let cluster = Cluster::start_with(options);
        cluster.apply(&flink::crds());
        Self { cluster, tenants: Mutex::default(), resources: AtomicUsize::default() }
    }

    /// A new account with a Role and a RoleBinding in each of the first `count` tenants, as the chart makes them.
    pub fn operator(&self, count: usize) -> Account<'_> {
        self.grow_tenants(count);
        let account = Account::create(self, "flink-system", &scratch::unique("operator"));
        in_parallel(0..count, |number| {
            let namespace = tenant(number);
            let [role, binding] = account.manifests(Some(&namespace), flink::OPERATOR_RULES);
            self.create(&rbac_path(&namespace, "roles"), &role);
            self.create(&rbac_path(&namespace, "rolebindings"), &binding);
        });
        // This also waits until the authorizer has seen all of the above.
        account.grant(&account.namespace, flink::OWN_NAMESPACE_RULES);
        account
    }

    pub fn grow_tenants(&self, count: usize) {
        let mut existing = self.tenants.lock().unwrap();
        in_parallel(*existing..count, |number| {
            self.create("/api/v1/namespaces", &json!({"metadata": {"name": tenant(number)}}));
        });
        *existing = count.max(*existing);
    }

    /// Adds running FlinkDeployments, each with its JobManager's Deployment, until there are `count`.
    pub fn grow_resources(&self, count: usize) {
        let existing = self.resources.fetch_max(count, Ordering::Relaxed);
        if existing >= count {
            return;
        }
        self.grow_tenants(objects::NAMESPACES);
        let template = objects::template().to_string();
        let object = |number| serde_json::from_str::<Value>(&objects::numbered(&template, number)).unwrap();
        let path = |number| format!("{FLINK}/namespaces/{}/flinkdeployments", tenant(number % objects::NAMESPACES));

        // Without the subresource, one request writes an object together with its status.
        let [crd, ..] = flink::crds();
        let mut plain = crd.clone();
        plain["spec"]["versions"][0]["subresources"] = json!({});
        self.apply(&[plain]);
        eventually("the status subresource to go", || {
            let trial = self.post(&format!("{}?dryRun=All", path(existing)), &object(existing));
            require(trial, |trial| trial["status"].is_object())
        });
        in_parallel(existing..count, |number| self.create(&path(number), &object(number)));
        in_parallel(existing..count, |number| self.start_job_manager(number));
        self.apply(&[crd]);
        eventually("the status subresource to return", || {
            let name = object(0)["metadata"]["name"].as_str().unwrap().to_owned();
            self.try_get(&format!("{}/{name}/status", path(0)))
        });
        // A watch is refused until the server has filled its cache again.
        eventually("the watch cache", || {
            self.try_get(&format!("{FLINK}/namespaces/default/flinkdeployments?watch=true&timeoutSeconds=1"))
        });
    }

    /// Writes to one resource and one Deployment, as happens all the time where an operator runs.
    ///
    /// The API server serves a list's later pages from its cache only if the kind has been written since etcd was last
    /// compacted. Otherwise a list of 10,000 takes any client 4 s longer, and a figure would depend on when it was taken.
    pub fn touch_resources(&self) {
        let (namespace, name) = (tenant(0), objects::numbered("THE_JOB", 0));
        let change = json!({"metadata": {"annotations": {"touched": scratch::unique("time")}}});
        self.patch(&format!("{FLINK}/namespaces/{namespace}/flinkdeployments/{name}"), &change);
        self.patch(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}"), &change);
    }

    fn start_job_manager(&self, number: usize) {
        let deployment = objects::job_manager(number);
        let all = format!("/apis/apps/v1/namespaces/{}/deployments", tenant(number % objects::NAMESPACES));
        self.create(&all, &deployment);
        let name = deployment["metadata"]["name"].as_str().unwrap();
        self.patch(&format!("{all}/{name}/status"), &json!({"status": deployment["status"]}));
    }

    /// Deletes the account's RoleBinding, and does not wait for the authorizer to notice.
    pub fn unbind(&self, account: &Account, namespace: &str) {
        let path = format!("{}/{}", rbac_path(namespace, "rolebindings"), account.name);
        let reply = self.send("DELETE", &path, "application/json", &Value::Null);
        assert_eq!(reply.status, 200, "{reply}");
    }

    fn create(&self, path: &str, object: &Value) {
        let reply = self.send("POST", path, "application/json", object);
        assert_eq!(reply.status, 201, "{path}: {reply}");
    }
}

impl Deref for TenantCluster {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

/// `serve` with default timings, once it has started. It is asked only what a kubelet asks, since `/statusz` would
/// add to its peak memory.
pub fn serve(account: &Account, arguments: &str) -> Sidecar {
    let sidecar = account.probe(&format!("serve {arguments}")).sidecar_with_default_timings();
    for path in ["/startupz", "/readyz"] {
        eventually_within(Duration::from_mins(5), path, || require(sidecar.get(path), |reply| reply.status == 200));
    }
    sidecar
}

const FLINK: &str = "/apis/flink.apache.org/v1beta1";

fn rbac_path(namespace: &str, resource: &str) -> String {
    format!("/apis/{}/namespaces/{namespace}/{resource}", rbac::API_VERSION)
}

pub fn in_parallel(numbers: Range<usize>, work: impl Fn(usize) + Sync) {
    const THREADS: usize = 8;
    thread::scope(|scope| {
        for first in 0..THREADS {
            let (share, work) = (numbers.clone().skip(first).step_by(THREADS), &work);
            scope.spawn(move || share.for_each(work));
        }
    });
}
