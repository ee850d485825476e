//! Finds the cluster and the credentials, with kubectl's flags and precedence.

mod kubeconfig;
mod proxy;

use std::path::PathBuf;

use anyhow::{Context, Result};
use http::{HeaderValue, header::USER_AGENT};
use kube::Config;

pub use super::client::{guard, wait_for_logins};
use crate::spec::names::Namespace;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then in-cluster]
    #[arg(long, env = "PROBE_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, env = "PROBE_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
    /// Ask as this user, such as system:serviceaccount:flink-system:flink-operator
    #[arg(long = "as", env = "PROBE_AS", value_name = "USER")]
    pub as_user: Option<String>,
    /// Ask as a member of this group (repeats)
    #[arg(long, env = "PROBE_AS_GROUP", value_name = "GROUP", requires = "as_user")]
    pub as_group: Vec<String>,
    /// Give up on one request after this long
    #[arg(long, env = "PROBE_REQUEST_TIMEOUT", value_name = "DURATION", default_value = "30s")]
    #[arg(value_parser = crate::input::positive_duration)]
    pub request_timeout: std::time::Duration,
}

/// The cluster and credentials that the flags and the environment select.
pub struct ResolvedConnection {
    pub config: Config,
    /// The namespace of the pod, or the one that the context names.
    pub current_namespace: Option<Namespace>,
    /// We run in a pod of that cluster, and use its credentials.
    pub is_in_cluster: bool,
}

impl Connection {
    /// Loads the kubeconfig, or the pod's own settings if there is none, and applies `--as`.
    pub async fn locate(&self) -> Result<ResolvedConnection> {
        let file = kubeconfig::find(self.kubeconfig.as_deref()).context("cannot read the kubeconfig")?;
        let is_in_cluster = file.is_none();
        let (mut config, current_namespace) = if let Some(file) = file {
            Box::pin(kubeconfig::select(file, self.context.as_deref())).await.context("cannot use the kubeconfig")?
        } else {
            anyhow::ensure!(self.context.is_none(), "--context needs a kubeconfig, and none was found");
            let config = Config::incluster().context(
                "no cluster to ask: pass --kubeconfig, set KUBECONFIG, or run in a pod with a ServiceAccount token",
            )?;
            let current_namespace = Some(config.default_namespace.clone());
            (config, current_namespace)
        };
        if self.as_user.is_some() {
            config.auth_info.impersonate.clone_from(&self.as_user);
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        config
            .headers
            .push((USER_AGENT, HeaderValue::from_static(concat!("operator-probe/", env!("CARGO_PKG_VERSION")))));
        let current_namespace = current_namespace
            .filter(|name| !name.is_empty())
            .map(|name| name.parse())
            .transpose()
            .map_err(anyhow::Error::msg)?;
        Ok(ResolvedConnection { config, current_namespace, is_in_cluster })
    }
}
