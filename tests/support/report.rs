//! Reading the JSON of `-o json` and `/statusz`.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;

use serde_json::Value;

/// Dereferences to the JSON document.
pub struct Report(Value);

impl Report {
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json).map(Self)
    }

    #[track_caller]
    pub fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().unwrap_or_else(|| panic!("no list `{key}` in {self}"))
    }

    /// The reason of each finding that is an error.
    pub fn errors(&self) -> Vec<&str> {
        self.reasons("error")
    }

    pub fn warnings(&self) -> Vec<&str> {
        self.reasons("warning")
    }

    fn reasons(&self, severity: &str) -> Vec<&str> {
        let findings = self.list("findings").iter().filter(|finding| finding["severity"] == severity);
        findings.map(|finding| finding["reason"].as_str().unwrap()).collect()
    }

    /// Asserts that exactly one finding has this reason.
    #[track_caller]
    pub fn finding(&self, reason: &str) -> &Value {
        let found: Vec<_> = self.list("findings").iter().filter(|finding| finding["reason"] == reason).collect();
        assert_eq!(found.len(), 1, "wanted one {reason} in {:#}", self["findings"]);
        found[0]
    }

    /// The results with this verdict, each as `[NAMESPACE ]VERB:RESOURCE[.GROUP][/SUBRESOURCE][ NAME]`, sorted.
    pub fn checks(&self, verdict: &str) -> Vec<String> {
        let describe = |result: &Value| {
            let parts = [("", "namespace"), (" ", "verb"), (":", "resource"), (".", "group"), ("/", "subresource")];
            let part = |(separator, key): (&str, &str)| {
                result[key].as_str().filter(|text| !text.is_empty()).map(|text| format!("{separator}{text}"))
            };
            parts.into_iter().chain([(" ", "name")]).filter_map(part).collect::<String>().trim_start().to_owned()
        };
        let results = self.list("results").iter().filter(|result| result["verdict"] == verdict);
        let mut checks: Vec<_> = results.map(describe).collect();
        checks.sort();
        checks
    }

    /// The namespaces that have a result, sorted. The cluster scope is `""`.
    pub fn checked_namespaces(&self) -> Vec<&str> {
        let namespaces = self.list("results").iter().map(|result| result["namespace"].as_str().unwrap());
        namespaces.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// How many watches are in this state.
    pub fn watches(&self, state: &str) -> usize {
        self.list("watches").iter().filter(|watch| watch["state"] == state).count()
    }
}

impl Deref for Report {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}
