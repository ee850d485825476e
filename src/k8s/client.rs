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
use super::connection::Connection;
use crate::k8s::error::ApiError;

const TOKEN_REREAD: Duration = Duration::from_secs(30);
const RECONNECT_SPACING: Duration = Duration::from_secs(2);

static WAIT_FOR_LOGINS: AtomicBool = AtomicBool::new(false);

/// From now on [`CachedClient::new`] blocks while a person logs in, which may take longer than a request is given.
/// That suits one-shot commands, and not the sidecar, whose loops must keep running.
pub fn wait_for_logins() {
    WAIT_FOR_LOGINS.store(true, Ordering::Relaxed);
}

pub struct CachedClient {
    connection: Connection,
    link: RefCell<Rc<Link>>,
    checked: Cell<Instant>,
    /// Set when a failure suggests that the token or the CA has been rotated, or that pooled connections have died.
    suspect: Cell<bool>,
}

impl CachedClient {
    pub fn new(connection: &Connection, config: Config) -> Result<Self> {
        let link = Link::open(config, connection.request_timeout, None)?;
        if let Some(plugin) = &link.plugin
            && WAIT_FOR_LOGINS.load(Ordering::Relaxed)
        {
            plugin.log_in_at_terminal();
        }
        Ok(Self {
            connection: connection.clone(),
            link: RefCell::new(Rc::new(link)),
            checked: Cell::new(Instant::now()),
            suspect: Cell::new(false),
        })
    }

    /// Has the credentials read again, and pooled connections dropped, before one of the next requests.
    pub fn reconnect_soon(&self) {
        self.suspect.set(true);
    }

    pub async fn get(&self) -> Result<Client, ApiError> {
        // A file caught half written keeps the credentials that we have.
        if self.should_reconnect()
            && let Ok(link) = self.reconnect().await
        {
            self.link.replace(Rc::new(link));
        }
        let link = self.link.borrow().clone();
        link.client().await
    }

    fn should_reconnect(&self) -> bool {
        let spacing = if self.suspect.get() { RECONNECT_SPACING } else { TOKEN_REREAD };
        if self.checked.get().elapsed() < spacing {
            return false;
        }
        self.checked.set(Instant::now());
        self.suspect.take() || self.link.borrow().token_file_has_changed()
    }

    async fn reconnect(&self) -> Result<Link> {
        let config = self.connection.locate().await?.config;
        Link::open(config, self.connection.request_timeout, Some(&self.link.borrow()))
    }
}

/// A client, and where its credentials come from.
struct Link {
    /// Names no token file, plugin or auth provider. kube would not trim the file or read it again after a 401,
    /// and would run a plugin with no time limit and quote its output.
    config: Config,
    client: RefCell<Client>,
    /// The token file, and what it held.
    token_file: Option<(String, String)>,
    oidc_expiry: Option<SystemTime>,
    plugin: Option<Rc<Plugin>>,
    /// The plugin's credential that `client` was built with.
    credential: RefCell<Option<Arc<Credential>>>,
}

impl Link {
    fn open(mut config: Config, request_timeout: Duration, previous: Option<&Self>) -> Result<Self> {
        let user = &mut config.auth_info;
        user.token.take_if(|token| token.expose_secret().is_empty());
        let oidc_expiry = oidc::take_token(user)?;
        let file = user.token_file.take().filter(|_| user.token.is_none());
        let token_file = file.map(|file| read_token(&file).map(|token| (file, token))).transpose()?;
        if let Some((_, token)) = &token_file {
            user.token = Some(token.clone().into());
        }
        // As in kubectl, a plugin is only for a user who has no other credentials.
        let exec = user.exec.take().filter(|_| !has_credentials(user));
        let plugin = exec.map(|exec| {
            // Keeping the plugin keeps its credential, so that a lost connection does not ask for another login.
            let same_server = previous.filter(|previous| previous.config.cluster_url == config.cluster_url);
            let kept = same_server.and_then(|previous| previous.plugin.clone()).filter(|plugin| plugin.runs(&exec));
            kept.unwrap_or_else(|| Rc::new(Plugin::new(exec, request_timeout)))
        });
        let client = build(&config, Arc::default()).context("cannot set up a client for the cluster")?;
        Ok(Self { config, client: client.into(), token_file, oidc_expiry, plugin, credential: RefCell::default() })
    }

    fn token_file_has_changed(&self) -> bool {
        self.token_file.as_ref().is_some_and(|(file, token)| read_token(file).is_ok_and(|now| now != *token))
    }

    async fn client(&self) -> Result<Client, ApiError> {
        self.oidc_expiry.map(oidc::ensure_unexpired).transpose()?;
        if let Some(plugin) = &self.plugin {
            let credential = plugin.credential().await?;
            if !self.credential.borrow().as_ref().is_some_and(|used| Arc::ptr_eq(used, &credential)) {
                let mut config = self.config.clone();
                credential.add_to(&mut config.auth_info);
                let client = build(&config, credential.rejected.clone())
                    .map_err(|error| plugin.error(format_args!("gave an unusable credential: {error}")))?;
                self.client.replace(client);
                self.credential.replace(Some(credential));
            }
        }
        Ok(self.client.borrow().clone())
    }
}

fn has_credentials(user: &AuthInfo) -> bool {
    user.token.is_some()
        || user.password.is_some()
        || user.client_certificate.is_some()
        || user.client_certificate_data.is_some()
}

fn read_token(file: &str) -> Result<String> {
    Ok(std::fs::read_to_string(file).with_context(|| format!("cannot read the token file {file}"))?.trim().into())
}

fn build(config: &Config, rejected: Arc<AtomicBool>) -> Result<Client> {
    // kube panics on such a token.
    ensure!(
        config.auth_info.token.iter().all(|token| HeaderValue::from_str(token.expose_secret()).is_ok()),
        "the token holds a line break or another control character"
    );
    super::transport::client(config, rejected)
}
