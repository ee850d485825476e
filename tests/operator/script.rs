//! A scripted operator that fails the way the real one does.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use test_support::Api;
use test_support::http::Reply;

use crate::audited_cluster::AuditedCluster;
use crate::objects::{self, CANARY};
use crate::pod::{Launch, Operator};
use crate::tested_operator::TestedOperator;

const TICK: Duration = Duration::from_millis(100);
/// Long enough for the sidecar to see the port closed.
const BOOT: Duration = Duration::from_millis(500);

/// What sets one operator apart from another.
pub struct Part {
    pub api_version: &'static str,
    /// The kinds that it must be able to list and watch at start, each with its finalizer.
    pub kinds: Vec<(&'static str, Option<&'static str>)>,
    pub follows_ingresses: bool,
    pub finalizer_verb: &'static str,
    pub lease_verb: &'static str,
}

impl Part {
    pub fn flink(tested: &TestedOperator) -> Self {
        let mut kinds = vec![
            ("flinkdeployments", Some(objects::FINALIZER)),
            ("flinksessionjobs", Some("flinksessionjobs.flink.apache.org/finalizer")),
        ];
        kinds.extend(tested.is_since(14).then_some(("flinkbluegreendeployments", None)));
        Self {
            api_version: objects::API_VERSION,
            kinds,
            follows_ingresses: tested.is_since(13),
            finalizer_verb: tested.finalizer_verb(),
            lease_verb: "patch",
        }
    }
}

#[derive(Default)]
struct State {
    ended: AtomicBool,
    frozen: AtomicBool,
    failing: AtomicBool,
}

pub struct StandIn {
    state: Arc<State>,
    thread: Option<JoinHandle<()>>,
}

impl StandIn {
    pub fn start(part: Part, launch: &Launch, cluster: &Arc<AuditedCluster>) -> Self {
        let kubeconfig: Value = serde_json::from_slice(&std::fs::read(&launch.kubeconfig.path).unwrap()).unwrap();
        let field = |key| kubeconfig["clusters"][0]["cluster"][key].as_str().unwrap();
        let server = field("server").trim_start_matches("https://").parse().unwrap();
        let script = Script {
            part,
            api: Api::connect(server, field("certificate-authority").as_ref(), &launch.kubeconfig.token()),
            cluster: Arc::clone(cluster),
            config: launch.config.file(),
            own: launch.namespace.clone(),
            identity: launch.identity.clone(),
            state: Arc::default(),
        };
        let (state, health) = (Arc::clone(&script.state), launch.health);
        Self { state, thread: Some(thread::spawn(move || script.run(health))) }
    }
}

impl Operator for StandIn {
    fn freeze(&mut self) {
        self.state.frozen.store(true, Relaxed);
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.state.ended.store(true, Relaxed);
        let outcome = self.thread.take().unwrap().join();
        assert!(outcome.is_ok() || thread::panicking(), "the stand-in panicked");
    }
}

struct Script {
    part: Part,
    /// Under the operator's own account.
    api: Api,
    /// Plays the informers, since an open watch outlives its permission.
    cluster: Arc<AuditedCluster>,
    config: std::path::PathBuf,
    own: String,
    identity: String,
    state: Arc<State>,
}

type Settings = BTreeMap<String, String>;

impl Script {
    fn run(&self, health: SocketAddr) {
        thread::sleep(BOOT);
        let settings = self.settings();
        let (served, unserved): (Vec<_>, Vec<_>) = namespaces(&settings).partition(|name| self.can_follow(name));
        let has_bad_duration = settings.values().any(|value| value.ends_with(" mins"));
        if has_bad_duration || self.meets_unreadable_object(&served) {
            return;
        }
        if !unserved.is_empty() && !settings.contains_key("startup.stop-on-informer-error") {
            return;
        }
        thread::scope(|scope| {
            scope.spawn(|| self.serve(health));
            self.work(&settings, &served);
            self.state.ended.store(true, Relaxed);
        });
    }

    fn settings(&self) -> Settings {
        let text = std::fs::read_to_string(&self.config).unwrap();
        let pairs = text.lines().filter_map(|line| line.strip_prefix("kubernetes.operator.")?.split_once(": "));
        pairs.map(|(key, value)| (key.into(), value.into())).collect()
    }

    /// Waits for the next moment of work, and says whether there is one.
    fn tick(&self, pause: Duration) -> bool {
        loop {
            thread::sleep(pause);
            let ended = self.state.ended.load(Relaxed);
            if ended || !self.state.frozen.load(Relaxed) {
                return !ended;
            }
        }
    }

    fn serve(&self, health: SocketAddr) {
        let listener = TcpListener::bind(health).unwrap();
        listener.set_nonblocking(true).unwrap();
        while self.tick(TICK / 10) {
            let Ok((mut stream, _)) = listener.accept() else { continue };
            stream.set_nonblocking(false).unwrap();
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let status = if self.state.failing.load(Relaxed) { 500 } else { 200 };
            let _ = stream.write_all(format!("HTTP/1.1 {status} \r\nContent-Length: 0\r\n\r\n").as_bytes());
        }
    }

    fn work(&self, settings: &Settings, served: &[&str]) {
        let (mut leading, mut seen) = (false, HashMap::new());
        let selector = settings.get("label.selector").map_or("", String::as_str);
        while self.tick(TICK) && !self.meets_unreadable_object(served) {
            if settings.contains_key("dynamic.namespaces.enabled")
                && namespaces(&self.settings()).any(|name| !served.contains(&name) && !self.can_follow(name))
            {
                self.state.failing.store(true, Relaxed);
            }
            if settings.contains_key("leader-election.enabled") {
                let was_leading = std::mem::replace(&mut leading, self.hold_lease(settings).is_ok());
                match (was_leading, leading) {
                    (true, false) => return,
                    (false, false) => continue,
                    _ => {}
                }
            }
            if self.api.try_get("/version").is_err() {
                continue;
            }
            for (namespace, (kind, finalizer)) in
                served.iter().flat_map(|namespace| self.part.kinds.iter().map(move |kind| (namespace, kind)))
            {
                let Some(finalizer) = finalizer else { continue };
                let collection = self.collection(namespace, kind);
                let listed = self.cluster.try_get(&format!("{collection}?labelSelector={selector}"));
                let list = listed.map(|reply| parse(&reply)).unwrap_or_default();
                for object in list["items"].as_array().into_iter().flatten() {
                    // It acts on changes alone, like an operator whose next retry is far off.
                    let Value::Object(metadata) = &object["metadata"] else { continue };
                    let version = &metadata["resourceVersion"];
                    if seen.insert(metadata["uid"].clone(), version.clone()).as_ref() != Some(version) {
                        let path = format!("{collection}/{}", metadata["name"].as_str().unwrap());
                        let _ = self.reconcile(&path, object, finalizer);
                    }
                }
            }
        }
    }

    fn collection(&self, namespace: &str, kind: &str) -> String {
        format!("/apis/{}/namespaces/{namespace}/{kind}", self.part.api_version)
    }

    fn meets_unreadable_object(&self, namespaces: &[&str]) -> bool {
        namespaces.iter().any(|namespace| {
            let listed = self.cluster.try_get(&self.collection(namespace, "flinkbluegreendeployments"));
            listed.is_ok_and(|reply| reply.body.contains(r#""flinkConfiguration":""#))
        })
    }

    fn can_follow(&self, namespace: &str) -> bool {
        let ingresses = format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/ingresses");
        if self.part.follows_ingresses && self.api.try_get(&ingresses).is_err() {
            return false;
        }
        self.part.kinds.iter().all(|(kind, _)| {
            let collection = self.collection(namespace, kind);
            // A watch from a version that cannot be parsed ends at once, but only after authorization.
            let watch = self.call("GET", &format!("{collection}?watch=true&resourceVersion=x"), &Value::Null);
            self.api.try_get(&collection).is_ok() && !watch.is_err_and(|reply| reply.status == 403)
        })
    }

    fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value, Reply> {
        let media_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let reply = self.api.send(method, path, media_type, body);
        if (200..300).contains(&reply.status) { Ok(parse(&reply)) } else { Err(reply) }
    }

    fn find(&self, path: &str) -> Result<Option<Value>, Reply> {
        match self.call("GET", path, &Value::Null) {
            Err(reply) if reply.status == 404 => Ok(None),
            found => found.map(Some),
        }
    }

    fn write(&self, verb: &str, path: &str, object: &Value) -> Result<Value, Reply> {
        self.call(if verb == "patch" { "PATCH" } else { "PUT" }, path, object)
    }

    fn hold_lease(&self, settings: &Settings) -> Result<Value, Option<Reply>> {
        let name = &settings["leader-election.lease-name"];
        let seconds: u64 = settings["leader-election.lease-duration"].trim_end_matches(" s").parse().unwrap();
        let now = SystemTime::now();
        let renewed = humantime::format_rfc3339_micros(now).to_string();
        let spec = json!({"holderIdentity": self.identity, "leaseDurationSeconds": seconds, "renewTime": renewed});
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", self.own);
        let Some(mut lease) = self.find(&format!("{leases}/{name}"))? else {
            return Ok(self.call("POST", &leases, &json!({"metadata": {"name": name}, "spec": spec}))?);
        };
        let last = humantime::parse_rfc3339(lease["spec"]["renewTime"].as_str().unwrap()).unwrap();
        if lease["spec"]["holderIdentity"] != self.identity && now < last + Duration::from_secs(seconds) {
            return Err(None);
        }
        lease["spec"] = spec;
        Ok(self.write(self.part.lease_verb, &format!("{leases}/{name}"), &lease)?)
    }

    fn reconcile(&self, path: &str, object: &Value, finalizer: &str) -> Result<Value, Reply> {
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        let set_finalizers = |finalizers: &[&str]| {
            let mut object = object.clone();
            object["metadata"]["finalizers"] = finalizers.into();
            self.write(self.part.finalizer_verb, path, &object)
        };
        if metadata["deletionTimestamp"].is_string() {
            self.undeploy(metadata)?;
            return set_finalizers(&[]);
        }
        if !objects::has_finalizer(object) {
            return set_finalizers(&[finalizer]);
        }
        let left_alone = object["kind"] != "FlinkDeployment"
            || metadata["labels"][CANARY] == "true"
            || spec["job"]["state"] == "suspended";
        if left_alone || objects::has_error(object) || object["status"]["observedGeneration"] == metadata["generation"]
        {
            return Ok(Value::Null);
        }
        let set_status = |mut object: Value, status: Value| {
            object["status"] = status;
            self.write("update", &format!("{path}/status"), &object)
        };
        if spec["job"]["parallelism"] == 0 {
            return set_status(object.clone(), json!({"error": "the parallelism must be positive"}));
        }
        let recorded = set_status(object.clone(), json!({"observedGeneration": metadata["generation"]}))?;
        self.deploy(metadata, spec).or_else(|refusal| set_status(recorded, json!({"error": refusal.body})))
    }

    fn deploy(&self, metadata: &Value, spec: &Value) -> Result<Value, Reply> {
        let (namespace, name) = place(metadata);
        self.find(&format!("/api/v1/namespaces/{namespace}/events/{name}"))?;
        self.undeploy(metadata)?;
        let labels = json!({"app": name, "component": "jobmanager"});
        let pod =
            json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": spec["image"]}]}});
        let deployment = json!({
            "metadata": {"name": name, "labels": labels},
            "spec": {"selector": {"matchLabels": labels}, "template": pod},
        });
        self.call("POST", &format!("/apis/apps/v1/namespaces/{namespace}/deployments"), &deployment)
    }

    fn undeploy(&self, metadata: &Value) -> Result<(), Reply> {
        let (namespace, name) = place(metadata);
        match self.call("DELETE", &format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}"), &Value::Null) {
            Err(reply) if reply.status != 404 => Err(reply),
            _ => Ok(()),
        }
    }
}

fn namespaces(settings: &Settings) -> impl Iterator<Item = &str> {
    settings["watched.namespaces"].split(',')
}

fn place(metadata: &Value) -> (&str, &str) {
    (metadata["namespace"].as_str().unwrap(), metadata["name"].as_str().unwrap())
}

fn parse(reply: &Reply) -> Value {
    serde_json::from_str(&reply.body).unwrap_or_default()
}
