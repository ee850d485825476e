//! A blocking admin client. Its writes return once RBAC and discovery reflect them.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Mutex;

use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::http::Reply;
use crate::wait::WAIT_LIMIT;
use crate::{eventually, rbac, require, scratch};

pub struct Api {
    client: kube::Client,
    runtime: Runtime,
    rbac_marker: Mutex<()>,
}

impl Api {
    pub fn connect(server: SocketAddr, certificate: &Path, token: &str) -> Self {
        let mut config = kube::Config::new(format!("https://{server}").parse().unwrap());
        config.root_cert_file = Some(certificate.to_owned());
        config.auth_info.token = Some(token.to_owned().into());
        config.read_timeout = Some(WAIT_LIMIT);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let client = runtime.block_on(async { kube::Client::try_from(config) }).unwrap();
        Self { client, runtime, rbac_marker: Mutex::default() }
    }

    /// One request. A failure to connect has status 0.
    pub fn send(&self, method: &str, path: &str, media_type: &str, body: &Value) -> Reply {
        let header = if body.is_null() { "accept" } else { "content-type" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header(header, media_type);
        let exchange = async {
            let response = self.client.send(request.body(body.into()).unwrap()).await?;
            let status = response.status().as_u16();
            let body = String::from_utf8_lossy(&response.into_body().collect_bytes().await?).into_owned();
            Ok::<_, kube::Error>(Reply { status, body })
        };
        self.runtime.block_on(exchange).unwrap_or_else(|error| Reply { status: 0, body: format!("{error:?}") })
    }

    fn call(&self, method: &str, path: &str, media_type: &str, body: &Value) -> Value {
        let reply = self.send(method, path, media_type, body);
        assert!((200..300).contains(&reply.status), "{method} {path}: {reply}");
        serde_json::from_str(&reply.body).unwrap()
    }

    pub fn try_get(&self, path: &str) -> Result<Reply, Reply> {
        require(self.send("GET", path, JSON, &Value::Null), |reply| reply.status == 200)
    }

    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, JSON, &Value::Null)
    }

    pub fn post(&self, path: &str, body: &Value) -> Value {
        self.call("POST", path, JSON, body)
    }

    /// Returns the object's path.
    pub fn create(&self, object: &Value) -> String {
        let path = self.path_of(object);
        self.post(path.rsplit_once('/').unwrap().0, object);
        path
    }

    /// The object, or null if it is absent.
    pub fn read(&self, path: &str) -> Value {
        let found = self.try_get(path).inspect_err(|reply| assert_eq!(reply.status, 404, "{reply}"));
        found.map(|reply| serde_json::from_str(&reply.body).unwrap()).unwrap_or_default()
    }

    /// A JSON merge patch.
    pub fn patch(&self, path: &str, changes: &Value) -> Value {
        self.call("PATCH", path, "application/merge-patch+json", changes)
    }

    /// Creates or updates objects, by server-side apply.
    pub fn apply(&self, objects: &[Value]) {
        self.write(objects);
        self.settle(objects, true);
    }

    pub fn apply_yaml(&self, manifests: &str) {
        self.apply(&documents(manifests));
    }

    pub fn delete(&self, objects: &[Value]) {
        for object in objects {
            self.call("DELETE", &self.path_of(object), JSON, &Value::Null);
        }
        self.settle(objects, false);
        // A CRD leaves discovery before it is gone, and one that is applied again in between goes with it.
        for crd in objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition") {
            let path = self.path_of(crd);
            eventually("the CRD to go", || {
                require(self.send("GET", &path, JSON, &Value::Null), |reply| reply.status == 404)
            });
        }
    }

    pub fn create_namespace(&self, name: &str) {
        self.apply(&[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})]);
    }

    /// Creates a namespace that no other test uses, and returns its name.
    pub fn namespace(&self) -> String {
        let name = scratch::unique("team");
        self.create_namespace(&name);
        name
    }

    /// With no controller manager, a deleted namespace stays Terminating.
    pub fn terminate_namespace(&self, name: &str) {
        self.call("DELETE", &format!("/api/v1/namespaces/{name}"), JSON, &Value::Null);
    }

    pub fn token(&self, namespace: &str, service_account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token");
        text(&self.post(&path, &json!({"spec": {"expirationSeconds": 86_400}}))["status"]["token"]).to_owned()
    }

    /// The API server's own verdict on a SubjectAccessReview spec.
    pub fn allows(&self, spec: &Value) -> bool {
        let review = self.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &json!({"spec": spec}));
        review["status"]["allowed"] == true
    }

    pub fn path_of(&self, object: &Value) -> String {
        let root = match text(&object["apiVersion"]) {
            "v1" => "/api/v1".to_owned(),
            group_version => format!("/apis/{group_version}"),
        };
        let discovery = self.get(&root);
        let is_kind = |found: &&Value| found["kind"] == object["kind"] && !text(&found["name"]).contains('/');
        let resource = discovery["resources"].as_array().unwrap().iter().find(is_kind);
        let resource = resource.unwrap_or_else(|| panic!("{root} does not serve {}", object["kind"]));
        let (plural, name) = (text(&resource["name"]), text(&object["metadata"]["name"]));
        if resource["namespaced"] == true {
            format!("{root}/namespaces/{}/{plural}/{name}", text(&object["metadata"]["namespace"]))
        } else {
            format!("{root}/{plural}/{name}")
        }
    }

    fn write(&self, objects: &[Value]) {
        for object in objects {
            let path = format!("{}?fieldManager=tests&force=true", self.path_of(object));
            self.call("PATCH", &path, "application/apply-patch+yaml", object);
        }
    }

    fn settle(&self, objects: &[Value], present: bool) {
        if objects.iter().any(|object| object["apiVersion"] == rbac::API_VERSION) {
            self.await_rbac();
        }
        for crd in objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition") {
            self.await_discovery(crd, present);
        }
    }

    /// The authorizer sees the writes of each RBAC kind in order, so once it honours a new write of all four
    /// kinds it has seen every earlier one.
    fn await_rbac(&self) {
        let _exclusive = self.rbac_marker.lock().unwrap();
        let marker = scratch::unique("marker");
        let subject = json!({"kind": "User", "name": marker});
        let scopes = [(Some("kube-system"), "get"), (None, "list")];
        for (namespace, verb) in scopes {
            let grant = rbac::grant(namespace, "marker", &[rbac::rule(&format!("{verb}:{marker}"))], &subject);
            self.write(&grant);
        }
        for (namespace, verb) in scopes {
            let question = json!({"namespace": namespace, "verb": verb, "resource": marker});
            let spec = json!({"user": marker, "resourceAttributes": question});
            eventually("RBAC to catch up", || require(self.allows(&spec), |allowed| *allowed));
        }
    }

    fn await_discovery(&self, crd: &Value, present: bool) {
        const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        let spec = &crd["spec"];
        let (group, plural) = (text(&spec["group"]), &spec["names"]["plural"]);
        let fetch = |path: &str, media_type| {
            serde_json::from_str::<Value>(&self.send("GET", path, media_type, &Value::Null).body).unwrap_or_default()
        };
        let lists = |resources: &Value, key| resources.as_array().into_iter().flatten().any(|one| one[key] == *plural);
        eventually("discovery to catch up", || {
            let plain = fetch(&format!("/apis/{group}/{}", text(&spec["versions"][0]["name"])), JSON);
            let all = fetch("/apis", AGGREGATED);
            let ours = all["items"].as_array().unwrap().iter().find(|item| item["metadata"]["name"] == group);
            let aggregated = ours.is_some_and(|ours| lists(&ours["versions"][0]["resources"], "resource"));
            let served = (lists(&plain["resources"], "name"), aggregated);
            let seen = json!({"served": served, "crd": fetch(&self.path_of(crd), JSON)});
            require(seen, |_| served == (present, present))
        });
    }
}

const JSON: &str = "application/json";

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// The objects in a stream of YAML documents.
pub fn documents(manifests: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(manifests).unwrap()
}

/// A namespaced CRD that has a status subresource and takes any content.
pub fn crd(group: &str, version: &str, kind: &str, short_names: &[&str]) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, "shortNames": short_names},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}
