//! Identities: ServiceAccounts, their grants and their kubeconfig files.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{AuditEvent, Cluster, Probe, rbac, scratch};

pub struct Kubeconfig {
    pub path: PathBuf,
    token_file: PathBuf,
    content: Value,
}

impl Kubeconfig {
    pub fn new(server: SocketAddr, certificate: &Path, token: &str) -> Self {
        let token_file = scratch::file("token", token);
        let cluster = json!({"server": format!("https://{server}"), "certificate-authority": certificate});
        let content = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"tokenFile": token_file}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        Self { path: scratch::file("kubeconfig", content.to_string()), token_file, content }
    }

    /// A changed copy, which shares the token file.
    #[must_use]
    pub fn edited(&self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut content = self.content.clone();
        edit(&mut content);
        Self { path: scratch::file("kubeconfig", content.to_string()), token_file: self.token_file.clone(), content }
    }

    /// A copy that connects to `server`, such as a proxy.
    #[must_use]
    pub fn via(&self, server: SocketAddr) -> Self {
        self.edited(|config| config["clusters"][0]["cluster"]["server"] = format!("https://{server}").into())
    }

    #[must_use]
    pub fn in_namespace(&self, namespace: &str) -> Self {
        self.edited(|config| config["contexts"][0]["context"]["namespace"] = namespace.into())
    }

    pub fn token(&self) -> String {
        std::fs::read_to_string(&self.token_file).unwrap()
    }

    pub fn rotate_token(&self, token: &str) {
        scratch::replace(&self.token_file, token);
    }

    /// `probe` with these space-separated arguments, connected through this file.
    pub fn probe(&self, arguments: &str) -> Probe {
        Probe::new(arguments).env("KUBECONFIG", &self.path)
    }
}

pub struct Account<'a> {
    cluster: &'a Cluster,
    pub namespace: String,
    pub name: String,
    /// Its context is in the account's namespace.
    pub kubeconfig: Kubeconfig,
}

impl<'a> Account<'a> {
    /// Creates the ServiceAccount and its namespace, unless they exist.
    pub fn create(cluster: &'a Cluster, namespace: &str, name: &str) -> Self {
        cluster.create_namespace(namespace);
        let metadata = json!({"namespace": namespace, "name": name});
        cluster.apply(&[json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})]);
        let kubeconfig = cluster.kubeconfig(&cluster.token(namespace, name)).in_namespace(namespace);
        Self { cluster, namespace: namespace.into(), name: name.into(), kubeconfig }
    }

    pub fn username(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }

    pub fn subject(&self) -> Value {
        json!({"kind": "ServiceAccount", "namespace": self.namespace, "name": self.name})
    }

    /// The account's one role and binding in a namespace, or cluster-wide. Rules are as [`rbac::rule`] takes them.
    pub fn manifests(&self, namespace: Option<&str>, rules: &[&str]) -> [Value; 2] {
        // Cluster-wide names are shared with other tests.
        let name = if namespace.is_some() { self.name.clone() } else { format!("{}-{}", self.namespace, self.name) };
        rbac::grant(namespace, &name, &rbac::rules(rules), &self.subject())
    }

    /// Replaces what the account may do in a namespace.
    pub fn grant(&self, namespace: &str, rules: &[&str]) {
        self.cluster.apply(&self.manifests(Some(namespace), rules));
    }

    /// Replaces what the account may do cluster-wide.
    pub fn grant_everywhere(&self, rules: &[&str]) {
        self.cluster.apply(&self.manifests(None, rules));
    }

    /// Deletes the RoleBinding that [`Self::grant`] made.
    pub fn revoke(&self, namespace: &str) {
        let [_, binding] = self.manifests(Some(namespace), &[]);
        self.cluster.delete(&[binding]);
    }

    pub fn probe(&self, arguments: &str) -> Probe {
        self.kubeconfig.probe(arguments)
    }

    /// What the account has asked the API server so far.
    pub fn requests(&self) -> Vec<AuditEvent> {
        let username = self.username();
        self.cluster.audit_log().into_iter().filter(|event| event.user == username).collect()
    }
}
