//! Reads kubeconfig files as kubectl does, and never quotes them: any line may hold a credential.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use http::Uri;
use kube::{
    Config,
    config::{AuthInfo, Cluster, KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::proxy;
use crate::text::truncated_list;

/// Reads the file given, else those in `KUBECONFIG`, else `~/.kube/config` if it exists.
///
/// Unlike in `Config::infer`, a broken kubeconfig is an error and never a reason to use the pod's credentials.
pub fn find(given: Option<&Path>) -> Result<Option<Kubeconfig>> {
    if let Some(path) = given {
        return read(path).map(Some);
    }
    let list = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<_> = std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect();
    if !listed.is_empty() {
        return merge(&listed).map(Some);
    }
    let default = std::env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists());
    default.as_deref().map(read).transpose()
}

/// Merges the files, skipping those that are missing. One that cannot be read is still an error.
fn merge(paths: &[PathBuf]) -> Result<Kubeconfig> {
    let present: Vec<_> = paths.iter().filter(|path| path.try_exists().unwrap_or(true)).collect();
    ensure!(
        !present.is_empty(),
        "KUBECONFIG names no file that exists: {}",
        truncated_list(paths.iter().map(|path| path.display()), 5)
    );
    present.into_iter().try_fold(Kubeconfig::default(), |merged, path| Ok(merged.merge(read(path)?)?))
}

fn read(path: &Path) -> Result<Kubeconfig> {
    let mut file = Kubeconfig::read_from(path).map_err(|error| match error {
        // The parser's own message quotes the lines around the mistake.
        KubeconfigError::Parse(error) => {
            let location = error.location().map(|at| format!(" at line {}, column {}", at.line(), at.column()));
            anyhow!("{}: invalid YAML or a value of the wrong type{}", path.display(), location.unwrap_or_default())
        }
        other => other.into(),
    })?;
    // kubectl writes `current-context: ""`, which must not hide the choice of a later file.
    file.current_context.take_if(|name| name.is_empty());
    Ok(file)
}

/// The settings of the chosen context, or of the current one, and the namespace that it names.
pub async fn select(mut file: Kubeconfig, chosen: Option<&str>) -> Result<(Config, Option<String>)> {
    let name = chosen.or(file.current_context.as_deref()).ok_or(KubeconfigError::CurrentContextNotSet)?.to_owned();
    let context = file.contexts.iter().find(|entry| entry.name == name).and_then(|entry| entry.context.clone());
    let context = context.ok_or_else(|| KubeconfigError::LoadContext(name.clone()))?;
    let cluster = file.clusters.iter_mut().find(|entry| entry.name == context.cluster);
    let cluster = cluster
        .and_then(|entry| entry.cluster.as_mut())
        .ok_or_else(|| KubeconfigError::LoadClusterOfContext(context.cluster.clone()))?;

    let server_setting = cluster.server.clone().ok_or(KubeconfigError::MissingClusterUrl)?;
    let server = server_url(&server_setting, cluster)?;
    cluster.server = Some(if server_setting.contains("://") { server_setting.clone() } else { server.to_string() });
    // Without a `proxy-url`, kube would read HTTPS_PROXY by rules of its own. So it gets one that is then discarded.
    let proxy_url = cluster.proxy_url.replace("http://unused.invalid".into()).filter(|url| !url.is_empty());

    let options = KubeConfigOptions { context: Some(name), ..KubeConfigOptions::default() };
    let mut config = Config::from_custom_kubeconfig(file, &options).await?;
    config.proxy_url = proxy::choose(&server, proxy_url.as_deref(), |name| std::env::var(name).ok())?;
    if let Some(plugin_cluster) = config.auth_info.exec.as_mut().and_then(|exec| exec.cluster.as_mut()) {
        plugin_cluster.proxy_url = proxy_url;
    }
    // Nobody asked for plain HTTP, so no credential is sent over it.
    if !server_setting.contains("://") && server.scheme_str() == Some("http") {
        let AuthInfo { impersonate, impersonate_groups, .. } = config.auth_info;
        config.auth_info = AuthInfo { impersonate, impersonate_groups, ..AuthInfo::default() };
    }
    Ok((config, context.namespace))
}

/// A bare `HOST:PORT` means HTTPS if the cluster has TLS settings, and else plain HTTP, as for `kubectl proxy`.
fn server_url(server_setting: &str, cluster: &Cluster) -> Result<Uri> {
    let has_tls_settings = cluster.certificate_authority.is_some()
        || cluster.certificate_authority_data.is_some()
        || cluster.insecure_skip_tls_verify == Some(true);
    let scheme = if has_tls_settings { "https" } else { "http" };
    let url = if server_setting.contains("://") {
        server_setting.parse()
    } else {
        format!("{scheme}://{server_setting}").parse()
    };
    let is_usable = |url: &Uri| {
        matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some_and(|host| !host.is_empty())
    };
    url.ok().filter(is_usable).context("the cluster's `server` must be an http or https URL, or HOST:PORT")
}
