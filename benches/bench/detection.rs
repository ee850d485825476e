//! The time from a revoked permission to a failing `/readyz`.
//!
//! Polling is slowest when the change comes just after the review that would have seen it. So each trial follows the
//! audit log and revokes, in one namespace only, what has just been reviewed.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use test_support::flink::WATCHES_PER_TENANT;
use test_support::{Account, Api, Authorizer, Decision, Options, Sidecar, eventually_within, flink, require, scratch};

use crate::measure::{percentile, timed};
use crate::table::{grouped, row};
use crate::tenant_cluster::{TenantCluster, in_tenants, serve, tenant, tenants};

const LIMIT: Duration = Duration::from_mins(12);

fn what(count: usize, how: &str) -> String {
    format!("revoked to failing `/readyz`, {} namespaces, {how}", grouped(count))
}

pub fn with_rbac_watch() {
    let cluster = TenantCluster::start(Options::default());
    let account = cluster.operator(1000);
    for count in [10, 40, 500, 1000] {
        row(what(count, "RBAC watch, worst of 5"), worst_with_watch(&cluster, &account, count))
            .at_most(Duration::from_secs(1))
            .print();
    }
}

fn worst_with_watch(cluster: &TenantCluster, account: &Account, count: usize) -> Duration {
    let kinds = ["roles", "rolebindings", "clusterroles", "clusterrolebindings"];
    let rules = kinds.map(|kind| format!("list,watch:{kind}.rbac.authorization.k8s.io"));
    account.grant_everywhere(&rules.each_ref().map(String::as_str));
    let sidecar = serve(account, &in_tenants(count));
    sidecar.until("the RBAC watches", |status| status.list("rbacWatches").len() == kinds.len());
    let trial = |fifth| {
        let namespace = tenant(count * fifth / 5 - 1);
        let time = time_to_deny(&sidecar, || cluster.unbind(account, &namespace));
        account.grant(&namespace, flink::OPERATOR_RULES);
        sidecar.until_ready();
        time
    };
    percentile(100, (1..=5).map(trial))
}

pub fn by_polling() {
    let audited = &Audited::start(None);
    thread::scope(|scope| {
        for count in [500, 40, 10] {
            scope.spawn(move || row(what(count, "polling, worst case"), audited.worst_by_polling(count)).print());
        }
    });
}

/// With no extra rights. The object is created or edited just after the revocation, and nothing takes it up.
pub fn with_waiting_object() {
    let audited = Audited::start(None);
    for count in [10, 500, 1000] {
        let [new, repaired, edited] = audited.worst_with_waiting_object(count);
        row(what(count, "a new object waits, worst case"), new).at_most(Duration::from_secs(10)).print();
        row(format!("restored to passing `/readyz`, {} namespaces", grouped(count)), repaired).print();
        row(what(count, "an edit waits, worst case"), edited).at_most(Duration::from_secs(10)).print();
    }
}

pub fn behind_webhook() {
    let authorizer = Authorizer::start(|_| Decision::NoOpinion);
    let audited = &Audited::start(Some(&authorizer));
    let watched = worst_with_watch(&audited.cluster, &audited.cluster.operator(40), 40);
    row(what(40, "behind a webhook, RBAC watch, worst of 5"), watched).at_most(Duration::from_secs(1)).print();
    thread::scope(|scope| {
        for count in [40, 10] {
            let how = "behind a webhook, polling, just after a rules review";
            scope.spawn(move || row(what(count, how), audited.worst_by_polling(count)).print());
        }
        let what = "refused by the webhook alone to failing `/readyz`, 1 namespace, worst case";
        row(what, audited.worst_by_confirmation(&authorizer)).print();
    });
}

fn time_to_deny(sidecar: &Sidecar, revoke: impl FnOnce()) -> Duration {
    sidecar.assert_status("/readyz", 200);
    let start = Instant::now();
    revoke();
    while start.elapsed() < LIMIT {
        let reply = sidecar.get("/readyz");
        if reply.status != 200 {
            assert!(reply.body.contains("Denied"), "{reply}");
            return start.elapsed();
        }
        // Keeps the error near 1%, and a long wait cheap.
        thread::sleep((start.elapsed() / 100).clamp(Duration::from_millis(1), Duration::from_millis(250)));
    }
    panic!("/readyz still passes after {LIMIT:?}");
}

/// A cluster whose audit log has the question of each review that was answered.
struct Audited {
    cluster: TenantCluster,
    log: PathBuf,
}

impl Audited {
    fn start(authorizer: Option<&Authorizer>) -> Self {
        const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Request, userGroups: ['system:serviceaccounts'], resources: [{group: authorization.k8s.io}]}
";
        let log = scratch::file("audit.log", "");
        let policy = format!("--audit-policy-file={}", scratch::file("audit.yaml", POLICY).display());
        let flags = [policy.as_str(), &format!("--audit-log-path={}", log.display())];
        Self { cluster: TenantCluster::start(Options { authorizer, flags: &flags, audit: false }), log }
    }

    fn worst_by_polling(&self, count: usize) -> Duration {
        let account = self.cluster.operator(count);
        let sidecar = serve(&account, &in_tenants(count));
        let namespace = self.next_reviewed_tenant(&account, count);
        time_to_deny(&sidecar, || self.cluster.unbind(&account, &namespace))
    }

    /// The times with a new object, until its repair is seen, and with an edit of one that the operator had taken up.
    fn worst_with_waiting_object(&self, count: usize) -> [Duration; 3] {
        let cluster = &self.cluster;
        let account = cluster.operator(count);
        let sidecar = serve(&account, &in_tenants(count));
        let job = |namespace: &str, finalizers: &[&str]| {
            let metadata = json!({"namespace": namespace, "name": scratch::unique("job"), "finalizers": finalizers});
            json!({"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment", "metadata": metadata})
        };

        let namespace = self.next_reviewed_tenant(&account, count);
        let untouched = job(&namespace, &[]);
        let new = time_to_deny(&sidecar, || {
            cluster.unbind(&account, &namespace);
            Api::create(cluster, &untouched);
        });
        cluster.delete(&[untouched]);
        account.grant(&namespace, flink::OPERATOR_RULES);
        let repaired = timed(|| _ = sidecar.until_ready());
        sidecar.until_watching(WATCHES_PER_TENANT * count);

        let namespace = self.next_reviewed_tenant(&account, count);
        let path = Api::create(cluster, &job(&namespace, &["flinkdeployments.flink.apache.org/finalizer"]));
        let observe = |generation: i64| {
            cluster.patch(&format!("{path}/status"), &json!({"status": {"observedGeneration": generation}}))
        };
        observe(1);
        let edited = time_to_deny(&sidecar, || {
            cluster.unbind(&account, &namespace);
            cluster.patch(&path, &json!({"spec": {"image": "flink:2"}}));
        });
        // The next sidecar is to find nothing waiting.
        observe(2);
        [new, repaired, edited]
    }

    /// Waits for the next rules review of one of the first `count` tenants, and returns that tenant.
    fn next_reviewed_tenant(&self, account: &Account, count: usize) -> String {
        let tenants = tenants(count);
        let review = self.next_review(account, |spec| tenants.iter().any(|tenant| spec["namespace"] == **tenant));
        review["namespace"].as_str().unwrap().into()
    }

    /// RBAC is unchanged, so only the rolling confirmation of single checks can notice.
    fn worst_by_confirmation(&self, authorizer: &Authorizer) -> Duration {
        let account = self.cluster.operator(1);
        let sidecar = serve(&account, &in_tenants(1));
        self.next_review(&account, |spec| {
            spec["resourceAttributes"]["verb"] == "create" && spec["resourceAttributes"]["resource"] == "deployments"
        });
        let user = account.username();
        time_to_deny(&sidecar, || {
            authorizer.set_policy(move |asked| {
                let refused = asked.user == user && asked.verb == "create" && asked.resource == "deployments";
                if refused { Decision::Deny } else { Decision::NoOpinion }
            });
        })
    }

    /// Waits for the account's next review with such a spec, and returns the spec.
    fn next_review(&self, account: &Account, wanted: impl Fn(&Value) -> bool) -> Value {
        let mut log = BufReader::new(File::open(&self.log).unwrap());
        log.seek(SeekFrom::End(0)).unwrap();
        let (user, mut line) = (account.username(), String::new());
        eventually_within(LIMIT, "a review", || {
            let mut newest = Value::Null;
            while log.read_line(&mut line).unwrap() > 0 && line.ends_with('\n') {
                // The first line may be the end of one.
                let event: Value = serde_json::from_str(&std::mem::take(&mut line)).unwrap_or_default();
                if event["user"]["username"] == user && wanted(&event["requestObject"]["spec"]) {
                    newest = event["requestObject"]["spec"].clone();
                }
            }
            require(newest, Value::is_object)
        })
    }
}
