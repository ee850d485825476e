//! Reads the operator's leader election Lease.

use std::time::Duration;

use k8s_openapi::api::coordination::v1 as coordination;
use kube::Resource;

use super::api::Api;
use crate::{k8s::error::ApiError, spec::names::Namespace, state::election::Lease};

/// Reads a Lease. One that does not exist is returned as a Lease with no holder.
pub async fn read(api: &Api, namespace: &Namespace, name: &str) -> Result<Lease, ApiError> {
    let leases = coordination::Lease::url_path(&(), Some(namespace.as_str()));
    let lease = api.get_if_exists::<coordination::Lease>(format!("{leases}/{name}")).await?;
    let spec = lease.and_then(|lease| lease.spec).unwrap_or_default();
    let seconds = spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
    Ok(Lease {
        holder: spec.holder_identity.unwrap_or_default(),
        renewed: spec.renew_time.map(|time| time.0.to_string()).unwrap_or_default(),
        duration: seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs),
    })
}
