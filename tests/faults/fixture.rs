//! A sidecar with the Flink profile and its default timings behind a gateway, whose status is checked at every sample.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use test_support::{Account, Cluster, Probe, Report, Sidecar, flink, http};

use crate::gateway::Gateway;
use crate::reply::PRIVATE;

pub const GRACE: Duration = Duration::from_mins(1);
pub const WATCHES_PER_TENANT: usize = 6;
/// Generous, as it only bounds how long a failing test takes.
pub const WAIT_LIMIT: Duration = Duration::from_mins(10);
const SAMPLE_PERIOD: Duration = Duration::from_millis(250);
const MOST_LOG_LINES: usize = 20;
const CANNOT_TELL: [&str; 3] = ["Throttled", "Unreachable", "WatchFailing"];

/// An operator whose tenants are all in order.
pub struct Setup {
    pub gateway: Gateway,
    pub tenants: Vec<String>,
    pub account: Account<'static>,
    /// More flags for `serve`.
    pub flags: String,
}

impl Setup {
    pub fn new(tenants: usize) -> Self {
        let account = Cluster::shared().account();
        let tenants: Vec<_> = (0..tenants).map(|_| Cluster::shared().namespace()).collect();
        let grants = tenants.iter().map(|tenant| account.manifests(Some(tenant), flink::OPERATOR_RULES));
        let own = account.manifests(Some(&account.namespace), flink::OWN_NAMESPACE_RULES);
        Cluster::shared().apply(&grants.chain([own]).flatten().collect::<Vec<_>>());
        Self { gateway: Gateway::start(&account.kubeconfig), tenants, account, flags: String::new() }
    }

    pub fn probe(&self, arguments: &str) -> Probe {
        self.gateway.kubeconfig.probe(arguments).flag("--namespace", self.tenants.join(","))
    }

    /// Returns once every watch is open.
    pub fn serve(self) -> Fixture {
        static OPERATOR: LazyLock<SocketAddr> =
            LazyLock::new(|| http::serve(|_| http::Reply { status: 200, body: "OK".into() }));
        // No operator takes up the jobs here, and that must not become a stall in a test that runs slowly.
        let flags = format!("--workloads --stall-after 1h --operator-health http://{}/ {}", *OPERATOR, self.flags);
        let serve = self.probe(&format!("serve {flags}"));
        let mut fixture = Fixture {
            sidecar: serve.sidecar_with_default_timings(),
            setup: self,
            started: false,
            expected: Vec::new(),
            expected_warnings: Vec::new(),
        };
        fixture.until_recovered();
        fixture.started = true;
        // A watch that is cut in its first second never worked, which is a fault of its own.
        fixture.hold(Duration::from_secs(2));
        fixture
    }
}

/// A running sidecar, with the setup that it checks.
pub struct Fixture {
    pub sidecar: Sidecar,
    pub setup: Setup,
    started: bool,
    /// The reasons for which readiness may fail.
    expected: Vec<&'static str>,
    /// The warnings that may appear, besides those that say that we cannot tell.
    pub expected_warnings: Vec<&'static str>,
}

impl Fixture {
    pub fn start() -> Self {
        Setup::new(2).serve()
    }

    pub fn gateway(&self) -> &Gateway {
        &self.setup.gateway
    }

    /// From now on, readiness may fail for this reason.
    pub fn allow(&mut self, reason: &'static str) {
        self.expected.push(reason);
    }

    /// Reads the sidecar's status once. Its log covers what happened between two samples.
    #[track_caller]
    pub fn sample(&mut self) -> Report {
        self.sidecar.process.assert_running();
        self.sidecar.assert_status("/livez", 200);
        let is_expected = |text: &str| self.expected.iter().any(|reason| text.contains(reason));
        if self.started {
            self.sidecar.assert_status("/startupz", 200);
            let ready = self.sidecar.get("/readyz");
            assert!(ready.status == 200 || is_expected(&ready.body), "a false sample: {ready}");
        }
        let (status, log) = (self.sidecar.statusz(), self.sidecar.logs());
        assert!(status.errors().into_iter().all(is_expected), "{:#}", status["findings"]);
        let may_warn = |reason: &str| CANNOT_TELL.contains(&reason) || self.expected_warnings.contains(&reason);
        assert!(status.warnings().into_iter().all(may_warn), "{:#}", status["findings"]);
        assert!(log.lines().filter(|line| line.contains("ERROR")).all(is_expected), "{log}");
        assert!(log.lines().count() <= MOST_LOG_LINES, "the log is long:\n{log}");
        let said = format!("{}\n{log}", *status).to_lowercase();
        assert!(!said.contains(PRIVATE), "a server's text is passed on: {said}");
        if !is_expected("Denied") {
            assert!(!said.contains("denied") && !said.contains("forbidden"), "worded as a denial: {said}");
        }
        status
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, mut condition: impl FnMut(&Report, &Gateway) -> bool) -> Report {
        let start = Instant::now();
        loop {
            let status = self.sample();
            if condition(&status, self.gateway()) {
                return status;
            }
            assert!(start.elapsed() < WAIT_LIMIT, "waited {WAIT_LIMIT:?} for {what}; last saw {}", *status);
            std::thread::sleep(SAMPLE_PERIOD);
        }
    }

    /// Samples for a time, where the claim is that nothing happens in it.
    #[track_caller]
    pub fn hold(&mut self, length: Duration) {
        let start = Instant::now();
        self.until("the time to pass", |_, _| start.elapsed() >= length);
    }

    /// Until nothing is wrong, and the gateway agrees that every watch is open.
    #[track_caller]
    pub fn until_recovered(&mut self) {
        let watches = self.setup.tenants.len() * WATCHES_PER_TENANT;
        self.until("every watch to be open", |status, gateway| {
            let in_order = status["started"] == true && status["ready"] == true && status.list("findings").is_empty();
            in_order && status.watches("open") == watches && gateway.flowing_watches() == watches
        });
    }

    /// A fault that began at `since` is a warning for the whole grace, and then the one error.
    #[track_caller]
    pub fn until_grace_ends(&mut self, since: Instant, reason: &'static str) {
        self.until("a warning", |status, _| status.warnings() == [reason]);
        self.allow(reason);
        self.until("an error", |status, _| status.errors() == [reason]);
        assert!(since.elapsed() >= GRACE, "unready after only {:?}", since.elapsed());
        self.sidecar.assert_status("/readyz", 500);
    }

    /// Deletes the first tenant's binding, and waits until that tenant and no other is denied.
    #[track_caller]
    pub fn sees_a_revocation(&mut self) {
        let tenant = self.setup.tenants[0].clone();
        self.allow("Denied");
        self.setup.account.revoke(&tenant);
        let status = self.until("the denial", |status, _| status.errors() == ["Denied"]);
        assert_eq!(status.finding("Denied")["namespaces"], json!([tenant]));
        self.sidecar.assert_status("/readyz", 500);
    }

    /// Creates a job in the last tenant and deletes it, and waits until the sidecar has seen each.
    #[track_caller]
    pub fn sees_a_job_come_and_go(&mut self) {
        let job = [self.job()];
        Cluster::shared().apply(&job);
        self.until_jobs(1);
        Cluster::shared().delete(&job);
        self.until_jobs(0);
    }

    pub fn job(&self) -> Value {
        let metadata = json!({"namespace": self.setup.tenants.last(), "name": "job"});
        json!({"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment", "metadata": metadata})
    }

    #[track_caller]
    pub fn until_jobs(&mut self, count: usize) {
        self.until("the jobs", |status, _| status["workloads"]["items"].as_array().map(Vec::len) == Some(count));
    }

    /// Asserts that the log holds no warning.
    #[track_caller]
    pub fn assert_quiet(&self) {
        let log = self.sidecar.logs();
        assert!(!log.contains("WARN"), "{log}");
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
