//! A client for the API server that is built again when its credentials may have changed.

mod exec;
pub mod guard;
mod oidc;
mod plugin;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, ensure};
use http::HeaderValue;
use kube::{Client, Config, config::AuthInfo};
use secrecy::ExposeSecret;

use self::{exec::Credential, plugin::Plugin};
use super::{connection::Connection, transport::Pool};
use crate::k8s::error::ApiError;

const TOKEN_REREAD_INTERVAL: Duration = Duration::from_secs(30);
const MIN_RECONNECT_INTERVAL: Duration = Duration::from_secs(2);

static WAIT_FOR_LOGINS: AtomicBool = AtomicBool::new(false);

/// From now on [`CachedClient::new`] blocks while a person logs in, which may take longer than a request is given.
/// That suits one-shot commands, and not the sidecar, whose loops must keep running.
pub fn wait_for_logins() {
    WAIT_FOR_LOGINS.store(true, Ordering::Relaxed);
}

/// Holds the current client, and replaces it after a failure or when the token file changes.
pub struct CachedClient {
    connection: Connection,
    current: RefCell<Rc<AuthenticatedClient>>,
    checked_at: Cell<Instant>,
    /// Set when a failure suggests that the token or the CA has been rotated, or that pooled connections have died.
    reconnect_requested: Cell<bool>,
}

impl CachedClient {
    pub fn new(connection: &Connection, config: Config, max_idle: usize) -> Result<Self> {
        let current = AuthenticatedClient::new(config, connection.request_timeout, max_idle, None)?;
        if let Some(plugin) = &current.plugin
            && WAIT_FOR_LOGINS.load(Ordering::Relaxed)
        {
            plugin.log_in_at_terminal();
        }
        Ok(Self {
            connection: connection.clone(),
            current: RefCell::new(Rc::new(current)),
            checked_at: Cell::new(Instant::now()),
            reconnect_requested: Cell::new(false),
        })
    }

    /// Asks for the credentials to be read again, and pooled connections dropped, before one of the next requests.
    pub fn reconnect_soon(&self) {
        self.reconnect_requested.set(true);
    }

    /// Returns a client with current credentials.
    pub async fn get(&self) -> Result<Client, ApiError> {
        // If reconnecting fails, as on a half-written file, the current credentials stay in use.
        if self.should_reconnect()
            && let Ok(reconnected) = self.reconnect().await
        {
            self.current.replace(Rc::new(reconnected));
        }
        let current = self.current.borrow().clone();
        current.client().await
    }

    fn should_reconnect(&self) -> bool {
        let interval = if self.reconnect_requested.get() { MIN_RECONNECT_INTERVAL } else { TOKEN_REREAD_INTERVAL };
        if self.checked_at.get().elapsed() < interval {
            return false;
        }
        self.checked_at.set(Instant::now());
        self.reconnect_requested.take() || self.current.borrow().token_file_has_changed()
    }

    async fn reconnect(&self) -> Result<AuthenticatedClient> {
        let config = self.connection.locate().await?.config;
        let previous = self.current.borrow();
        AuthenticatedClient::new(config, self.connection.request_timeout, previous.pool.max_idle, Some(&previous))
    }
}

/// A client, and where its credentials come from.
struct AuthenticatedClient {
    /// Names no token file, plugin or auth provider. kube would not trim the file or read it again after a 401,
    /// and would run a plugin with no time limit and quote its output.
    config: Config,
    client: RefCell<Client>,
    /// Kept from one client to the next, so that a new token leaves no half-empty connections behind.
    pool: Pool,
    /// The token file, and what it held.
    token_file: Option<(String, String)>,
    oidc_expiry: Option<SystemTime>,
    plugin: Option<Rc<Plugin>>,
    /// The plugin's credential that `client` was built with.
    credential: RefCell<Option<Arc<Credential>>>,
}

impl AuthenticatedClient {
    fn new(mut config: Config, request_timeout: Duration, max_idle: usize, previous: Option<&Self>) -> Result<Self> {
        let user = &mut config.auth_info;
        user.token.take_if(|token| token.expose_secret().is_empty());
        let oidc_expiry = oidc::take_token(user)?;
        let mut token_file = None;
        if let Some(file) = user.token_file.take()
            && user.token.is_none()
        {
            let token = read_token(&file)?;
            user.token = Some(token.clone().into());
            token_file = Some((file, token));
        }
        let mut exec = user.exec.take();
        // As in kubectl, a plugin is only for a user who has no other credentials.
        if has_credentials(user) {
            exec = None;
        }
        let same_server = previous.filter(|previous| previous.config.cluster_url == config.cluster_url);
        let plugin = exec.map(|exec| {
            // Keeping the plugin keeps its credential, so that a lost connection does not ask for another login.
            let kept =
                same_server.and_then(|previous| previous.plugin.clone()).filter(|plugin| plugin.has_config(&exec));
            kept.unwrap_or_else(|| Rc::new(Plugin::new(exec, request_timeout)))
        });
        let pool = same_server.map_or_else(|| Pool::new(max_idle), |previous| previous.pool.clone());
        let client = build(&config, &pool, Arc::default()).context("cannot set up a client for the cluster")?;
        let credential = RefCell::default();
        Ok(Self { config, client: client.into(), pool, token_file, oidc_expiry, plugin, credential })
    }

    fn token_file_has_changed(&self) -> bool {
        self.token_file.as_ref().is_some_and(|(file, token)| read_token(file).is_ok_and(|now| now != *token))
    }

    /// Returns the client, rebuilt first if the plugin has a new credential.
    async fn client(&self) -> Result<Client, ApiError> {
        if let Some(expiry) = self.oidc_expiry {
            oidc::ensure_unexpired(expiry)?;
        }
        if let Some(plugin) = &self.plugin {
            let credential = plugin.credential().await?;
            if !self.credential.borrow().as_ref().is_some_and(|used| Arc::ptr_eq(used, &credential)) {
                let mut config = self.config.clone();
                credential.add_to(&mut config.auth_info);
                let client = build(&config, &self.pool, credential.rejected.clone())
                    .map_err(|error| plugin.error(format_args!("gave an unusable credential: {error}")))?;
                self.client.replace(client);
                self.credential.replace(Some(credential));
            }
        }
        Ok(self.client.borrow().clone())
    }
}

fn has_credentials(user: &AuthInfo) -> bool {
    user.token.is_some() || user.password.is_some() || has_certificate(user)
}

fn has_certificate(user: &AuthInfo) -> bool {
    user.client_certificate.is_some() || user.client_certificate_data.is_some()
}

fn read_token(file: &str) -> Result<String> {
    Ok(std::fs::read_to_string(file).with_context(|| format!("cannot read the token file {file}"))?.trim().into())
}

fn build(config: &Config, pool: &Pool, rejected: Arc<AtomicBool>) -> Result<Client> {
    // kube panics on such a token.
    ensure!(
        config.auth_info.token.iter().all(|token| HeaderValue::from_str(token.expose_secret()).is_ok()),
        "the token holds a line break or another control character"
    );
    // A connection keeps the certificate that it was opened with, which may since have been replaced.
    let pool = if has_certificate(&config.auth_info) { Pool::new(pool.max_idle) } else { pool.clone() };
    super::transport::client(config, pool, rejected)
}
