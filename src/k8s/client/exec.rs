//! One run of a credential plugin, by client-go's `ExecCredential` protocol.
//!
//! No error quotes the plugin's arguments, environment or output, since each may hold a credential. An error reads as
//! the rest of a sentence that starts with the plugin's name.

use std::{
    fs::File,
    io::{self, IsTerminal, Write},
    os::fd::AsFd,
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Command, time::timeout};

use super::guard::PluginGuard;
use crate::{
    input::MIB,
    text::{format_duration, one_line},
};

/// How long a person has to log in, unless `--request-timeout` is longer.
const LOGIN_LIMIT: Duration = Duration::from_mins(5);
const OUTPUT_LIMIT: u64 = MIB;
/// A credential is replaced this long before it expires, so that it is still valid when a request arrives.
const EXPIRY_MARGIN: Duration = Duration::from_secs(10);

/// The `status` of an `ExecCredential`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Time>,
    /// Set once the API server answers it with a 401.
    #[serde(skip)]
    pub rejected: Arc<AtomicBool>,
}

impl Credential {
    /// Whether the credential has not been rejected, and is not about to expire.
    pub fn is_usable(&self) -> bool {
        let expires_soon = |expiry: &Time| SystemTime::from(expiry.0) <= SystemTime::now() + EXPIRY_MARGIN;
        !self.rejected.load(Ordering::Relaxed) && !self.expiration_timestamp.as_ref().is_some_and(expires_soon)
    }

    pub fn add_to(&self, user: &mut AuthInfo) {
        user.token = self.token.clone().map(Into::into);
        user.client_certificate_data = self.client_certificate_data.as_ref().map(|pem| BASE64_STANDARD.encode(pem));
        user.client_key_data = self.client_key_data.as_ref().map(|pem| BASE64_STANDARD.encode(pem).into());
    }

    fn parse(output: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct ExecCredential {
            status: Credential,
        }
        // client-go takes YAML as well as JSON.
        let parsed = serde_saphyr::from_slice::<ExecCredential>(output);
        let mut credential = parsed.ok().context("printed something that is not an ExecCredential")?.status;
        let Self { token, client_certificate_data, client_key_data, .. } = &mut credential;
        for field in [token, client_certificate_data, client_key_data] {
            field.take_if(|text| text.is_empty());
        }
        ensure!(
            credential.token.is_some() || credential.client_certificate_data.is_some(),
            "printed neither a token nor a client certificate"
        );
        Ok(credential)
    }
}

/// The terminal of the person who runs us, if there is one.
pub fn terminal() -> Option<File> {
    let (stderr, stdin) = (io::stderr(), io::stdin());
    let stream = [stderr.as_fd(), stdin.as_fd()].into_iter().find(IsTerminal::is_terminal)?;
    stream.try_clone_to_owned().ok().map(File::from)
}

/// How messages refer to the plugin.
pub fn name(exec: &ExecConfig) -> String {
    format!("the credential plugin {}", one_line(exec.command.as_deref().unwrap_or_default(), 300))
}

pub fn timeout_message(request_timeout: Duration) -> String {
    format!("did not finish in time (--request-timeout is {})", format_duration(request_timeout))
}

/// Runs the plugin once, and returns its credential.
pub async fn run(exec: &ExecConfig, request_timeout: Duration) -> Result<Credential> {
    match terminal() {
        Some(terminal) => run_at_terminal(exec, terminal, request_timeout).await,
        None => run_unattended(exec, request_timeout).await,
    }
}

/// Runs the plugin for a person. It stays in our process group, where it may read the terminal and Ctrl-C reaches it.
async fn run_at_terminal(exec: &ExecConfig, mut terminal: File, request_timeout: Duration) -> Result<Credential> {
    let interactive = io::stdin().is_terminal() && exec.interactive_mode != Some(ExecInteractiveMode::Never);
    let mut command = command(exec, interactive)?;
    command.stderr(terminal.try_clone()?);
    let mut running = Box::pin(run_to_end(command, exec));
    if let Ok(result) = timeout(request_timeout, &mut running).await {
        return result;
    }
    let _ = writeln!(terminal, "still waiting for {}", name(exec));
    let result = timeout(LOGIN_LIMIT.saturating_sub(request_timeout), running).await;
    result.map_err(|_| anyhow!("did not finish within {}", format_duration(LOGIN_LIMIT.max(request_timeout))))?
}

/// Runs the plugin with no terminal, and kills its process group if it fails.
///
/// Its standard error is discarded: ours is a log, and a plugin that traces its steps prints its credential.
async fn run_unattended(exec: &ExecConfig, request_timeout: Duration) -> Result<Credential> {
    let mut command = command(exec, false)?;
    let guard = PluginGuard::start().context("cannot be started")?;
    command.stderr(Stdio::null()).process_group(guard.process_group().as_raw_nonzero().get());
    let result = timeout(request_timeout, run_to_end(command, exec)).await;
    let result = result.unwrap_or_else(|_| Err(anyhow!(timeout_message(request_timeout))));
    if result.is_ok() {
        guard.stop();
    } else {
        guard.kill_group();
    }
    result
}

fn command(exec: &ExecConfig, interactive: bool) -> Result<Command> {
    let mut command = Command::new(exec.command.as_ref().context("has no `command`")?);
    command.args(exec.args.iter().flatten());
    command.envs(exec.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value"))));
    let mut request =
        json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if let Some(cluster) = &exec.cluster {
        request["spec"]["cluster"] = serde_json::to_value(cluster)?;
    }
    command.env("KUBERNETES_EXEC_INFO", request.to_string());
    command.stdin(if interactive { Stdio::inherit() } else { Stdio::null() }).stdout(Stdio::piped()).kill_on_drop(true);
    Ok(command)
}

async fn run_to_end(mut command: Command, exec: &ExecConfig) -> Result<Credential> {
    let mut child = match command.spawn() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => match &exec.install_hint {
            Some(install_hint) => bail!("was not found: {}", one_line(install_hint, 500)),
            None => bail!("was not found"),
        },
        spawned => spawned.context("cannot be started")?,
    };
    let mut output = Vec::new();
    if let Some(stdout) = child.stdout.take() {
        stdout.take(OUTPUT_LIMIT + 1).read_to_end(&mut output).await.context("cannot be read from")?;
    }
    ensure!(output.len() as u64 <= OUTPUT_LIMIT, "printed more than the limit of {} MiB", OUTPUT_LIMIT / MIB);
    let status = child.wait().await.context("cannot be waited for")?;
    ensure!(status.success(), "failed with {status}");
    Credential::parse(&output)
}
