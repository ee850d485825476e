//! A client for the API server that is built again when its credentials may have changed.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use kube::{Client, Config};

use super::connection::Connection;
use crate::judge::trouble::Trouble;

const TOKEN_REREAD: Duration = Duration::from_secs(30);
const RECONNECT_SPACING: Duration = Duration::from_secs(2);

pub struct CachedClient {
    connection: Connection,
    link: RefCell<Link>,
    /// Set when a failure suggests that the token or the CA has been rotated, or that pooled connections have died.
    suspect: Cell<bool>,
}

struct Link {
    client: Client,
    /// The token file, and what it held.
    token: Option<(String, String)>,
    checked: Instant,
}

impl Link {
    /// Reads the token file itself: kube does not trim it, and does not look again after a 401.
    fn open(mut config: Config) -> Result<Self> {
        let file = config.auth_info.token_file.take().filter(|_| config.auth_info.token.is_none());
        let token = file.map(|file| read_token(&file).map(|token| (file, token))).transpose()?;
        if let Some((_, token)) = &token {
            config.auth_info.token = Some(token.clone().into());
        }
        let client = super::transport::client(&config).context("cannot set up a client for the cluster")?;
        Ok(Self { client, token, checked: Instant::now() })
    }
}

fn read_token(file: &str) -> Result<String> {
    Ok(std::fs::read_to_string(file).with_context(|| format!("cannot read the token file {file}"))?.trim().into())
}

impl CachedClient {
    pub fn new(connection: &Connection, config: Config) -> Result<Self> {
        Ok(Self { connection: connection.clone(), link: RefCell::new(Link::open(config)?), suspect: Cell::new(false) })
    }

    /// Has the credentials read again, and pooled connections dropped, before one of the next requests.
    pub fn reconnect_soon(&self) {
        self.suspect.set(true);
    }

    pub async fn get(&self) -> Result<Client, Trouble> {
        let rotated = {
            let mut link = self.link.borrow_mut();
            let due = link.checked.elapsed() >= if self.suspect.get() { RECONNECT_SPACING } else { TOKEN_REREAD };
            if due {
                link.checked = Instant::now();
            }
            let changed = |(file, token): &(String, String)| read_token(file).is_ok_and(|now| now != *token);
            due && (self.suspect.take() || link.token.as_ref().is_some_and(changed))
        };
        // A file caught half written keeps the credentials that we have.
        if rotated && let Ok(link) = self.connection.locate().await.and_then(|located| Link::open(located.config)) {
            self.link.replace(link);
        }
        Ok(self.link.borrow().client.clone())
    }
}
