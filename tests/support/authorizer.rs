//! A webhook authorizer, as on EKS and GKE, whose policy a test can change.

use std::net::SocketAddr;
use std::sync::{Arc, RwLock};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::http::{self, Reply};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Question {
    pub user: String,
    pub namespace: String,
    pub verb: String,
    pub group: String,
    pub resource: String,
    pub subresource: String,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Allow,
    Deny,
    /// Leaves the question to RBAC.
    NoOpinion,
    /// Answers with an HTTP error.
    Fail,
}

type Policy = Box<dyn Fn(&Question) -> Decision + Send + Sync>;

pub struct Authorizer {
    pub(crate) address: SocketAddr,
    policy: Arc<RwLock<Policy>>,
}

impl Authorizer {
    pub fn start(policy: impl Fn(&Question) -> Decision + Send + Sync + 'static) -> Self {
        let policy = Arc::new(RwLock::new(Box::new(policy) as Policy));
        let current = Arc::clone(&policy);
        let address = http::serve(move |body| {
            let mut review: Value = serde_json::from_str(body).unwrap();
            let mut question = Question::deserialize(&review["spec"]["resourceAttributes"]).unwrap_or_default();
            question.user = review["spec"]["user"].as_str().unwrap_or_default().into();
            let decision = current.read().unwrap()(&question);
            review["status"] = json!({"allowed": decision == Decision::Allow, "denied": decision == Decision::Deny});
            // The API server would retry a 5xx for seconds.
            Reply { status: if decision == Decision::Fail { 400 } else { 200 }, body: review.to_string() }
        });
        Self { address, policy }
    }

    pub fn set_policy(&self, policy: impl Fn(&Question) -> Decision + Send + Sync + 'static) {
        *self.policy.write().unwrap() = Box::new(policy);
    }
}
