//! A sidecar with the Flink profile and its default timings behind a gateway, whose status is checked at every sample.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use test_support::flink::WATCHES_PER_TENANT;
use test_support::job::SECRET;
use test_support::{Account, Cluster, Probe, Report, Sidecar, flink, http};

use crate::gateway::{Alpn, Gateway, Request};

pub const GRACE: Duration = Duration::from_mins(1);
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

    /// Two tenants behind a gateway that speaks only HTTP/1.1.
    pub fn over_http1() -> Self {
        let setup = Self::new(2);
        setup.gateway.with(|state| state.alpn = Alpn::Http1);
        setup
    }

    /// A FlinkDeployment in the last tenant.
    pub fn job(&self) -> Value {
        let metadata = json!({"namespace": self.tenants.last(), "name": "job"});
        json!({"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment", "metadata": metadata})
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
        let offers_http2 = fixture.gateway().with(|state| state.alpn == Alpn::Http2AndHttp1);
        for request in fixture.gateway().requests() {
            assert_eq!(request.is_http2, offers_http2 && request.is_watch(), "{request:?}");
        }
        fixture.let_watches_settle();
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
        assert!(!said.contains(SECRET), "a server's text is passed on: {said}");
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

    /// A watch that ends in its first second never worked, which is a fault of its own.
    #[track_caller]
    pub fn let_watches_settle(&mut self) {
        self.hold(Duration::from_secs(2));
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

    /// The fault is first a warning, and then the one error. Returns the requests between the two.
    #[track_caller]
    pub fn until_grace_ends(&mut self, reason: &'static str) -> Vec<Request> {
        self.until("a warning", |status, _| status.warnings() == [reason]);
        let warned = Instant::now();
        self.allow(reason);
        self.until("an error", |status, _| status.errors() == [reason]);
        self.sidecar.assert_status("/readyz", 500);
        self.gateway().requests_since(warned)
    }

    /// Ends the watches whose URI holds this text, and returns the `count` requests that replace them.
    #[track_caller]
    pub fn renew_watches(&mut self, uri_part: &str, count: usize) -> Vec<Request> {
        let since = Instant::now();
        self.gateway().end_watches(uri_part);
        self.until("the watches to be renewed", |_, gateway| gateway.watches_since(since).len() >= count);
        self.gateway().watches_since(since)
    }

    /// Ends the watches of the tenant with this index, and returns their new requests once all are open again.
    #[track_caller]
    pub fn renew_tenant(&mut self, index: usize) -> Vec<Request> {
        let requests = self.renew_watches(&format!("/{}/", self.setup.tenants[index]), WATCHES_PER_TENANT);
        self.until_recovered();
        requests
    }

    /// How a scenario ends whose fault is routine: events arrive, the log has no warning, and a revocation is seen.
    #[track_caller]
    pub fn assert_unharmed(&mut self) {
        self.sees_a_job_come_and_go();
        self.assert_quiet();
        self.sees_a_revocation();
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
        let job = [self.setup.job()];
        Cluster::shared().apply(&job);
        self.until_jobs(1);
        Cluster::shared().delete(&job);
        self.until_jobs(0);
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
