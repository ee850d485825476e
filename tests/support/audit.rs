//! The API server's audit log: what ServiceAccounts really asked for.

use std::path::Path;

use serde_json::Value;

pub(crate) const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
  - {level: Metadata, userGroups: ['system:serviceaccounts']}
";

/// One request, logged when it arrived.
#[derive(Debug)]
pub struct AuditEvent {
    pub user: String,
    pub user_agent: String,
    pub verb: String,
    pub resource: String,
    pub namespace: String,
    pub uri: String,
    /// RFC 3339.
    pub received: String,
}

impl AuditEvent {
    pub fn is_review(&self) -> bool {
        self.resource.starts_with("selfsubject")
    }
}

pub(crate) fn read(log: &Path) -> Vec<AuditEvent> {
    let log = std::fs::read_to_string(log).expect("start the cluster with `audit: true`");
    let parse = |line: &str| {
        let event: Value = serde_json::from_str(line).unwrap();
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        AuditEvent {
            user: text("/user/username"),
            user_agent: text("/userAgent"),
            verb: text("/verb"),
            resource: text("/objectRef/resource"),
            namespace: text("/objectRef/namespace"),
            uri: text("/requestURI"),
            received: text("/requestReceivedTimestamp"),
        }
    };
    // The last line may be half written.
    log.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(parse).collect()
}
