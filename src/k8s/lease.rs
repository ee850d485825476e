//! Reads the operator's leader election Lease.

use std::time::Duration;

use serde_json::Value;

use super::api::{Api, ApiRequest};
use crate::{k8s::error::ApiError, spec::names::Namespace, state::election::Lease};

pub async fn read(api: &Api, namespace: &Namespace, name: &str) -> Result<Lease, ApiError> {
    let path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}");
    let lease: Value = match api.json(ApiRequest::get(path)).await {
        Err(error) if error.is(404) => return Ok(Lease::default()),
        read => read?,
    };
    let text = |field: &str| lease["spec"][field].as_str().unwrap_or_default().to_owned();
    let duration =
        lease["spec"]["leaseDurationSeconds"].as_u64().filter(|seconds| *seconds > 0).map(Duration::from_secs);
    Ok(Lease { holder: text("holderIdentity"), renewed: text("renewTime"), duration })
}
