//! An audit log of how the API server answered each ServiceAccount.

use std::path::PathBuf;

use serde_json::Value;

use crate::scratch;

const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, nonResourceURLs: ['*']}
  - {level: Metadata, userGroups: ['system:serviceaccounts']}
";

pub struct AnswerLog {
    path: PathBuf,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u64,
    pub verb: String,
    pub uri: String,
    pub user_agent: String,
}

impl AnswerLog {
    /// The log, and the flags that make kube-apiserver write it.
    pub fn with_flags() -> (Self, Vec<String>) {
        let path = scratch::dir().join("audit.log");
        let flags = vec![
            format!("--audit-policy-file={}", scratch::file("audit.yaml", POLICY).display()),
            format!("--audit-log-path={}", path.display()),
        ];
        (Self { path }, flags)
    }

    /// One for each request of this user so far. A watch that has ended has a second.
    pub fn answers_to(&self, username: &str) -> Vec<Answer> {
        let log = std::fs::read_to_string(&self.path).unwrap();
        // The last line may be half written.
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let answer = |event: Value| {
            let text = |key| event[key].as_str().unwrap_or_default().to_owned();
            let status = event["responseStatus"]["code"].as_u64().unwrap_or_default();
            Answer { status, verb: text("verb"), uri: text("requestURI"), user_agent: text("userAgent") }
        };
        events.filter(|event| event["user"]["username"] == username).map(answer).collect()
    }
}
