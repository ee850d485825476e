//! Reads the operator's leader election Lease.

use std::time::Duration;

use k8s_openapi::api::coordination::v1 as coordination;
use kube::Resource;

use super::api::{Api, ApiRequest};
use crate::{k8s::error::ApiError, spec::names::Namespace, state::election::Lease};

/// Reads a Lease. One that does not exist is returned as a Lease with no holder.
pub async fn read(api: &Api, namespace: &Namespace, name: &str) -> Result<Lease, ApiError> {
    let leases = coordination::Lease::url_path(&(), Some(&namespace.to_string()));
    let spec = match api.json::<coordination::Lease>(ApiRequest::get(format!("{leases}/{name}"))).await {
        Ok(lease) => lease.spec.unwrap_or_default(),
        Err(error) if error.is(404) => return Ok(Lease::default()),
        Err(error) => return Err(error),
    };
    let seconds = spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
    Ok(Lease {
        holder: spec.holder_identity.unwrap_or_default(),
        renewed: spec.renew_time.map(|time| time.0.to_string()).unwrap_or_default(),
        duration: seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs),
    })
}
