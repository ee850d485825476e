//! Asks what other accounts may do, by impersonating each for a few requests.

use std::cell::Cell;

use tokio::sync::OnceCell;

use super::{
    once::REQUESTS_AT_ONCE,
    unlisted::{Questions, most_important},
};
use crate::{
    k8s::{api::Api, connection::Connection, error::ApiError, reviews},
    spec::{names::Target, plan::RequiredPermission},
    state::access::AccessDecision,
};

/// Reviews any number of accounts over one client, so that a credential plugin does not run once for each.
pub struct AccountReviewer<'a> {
    connection: &'a Connection,
    /// Made for the first review.
    client: OnceCell<Result<Client, ApiError>>,
    /// Whether an impersonated request has been seen to arrive as that user. Some proxies drop the header.
    impersonation_works: Cell<bool>,
}

/// The caller's own credentials, which impersonate no one unless a request says so.
struct Client {
    api: Api,
    /// Their user, who needs no right to impersonate itself.
    caller: String,
}

impl Client {
    async fn connect(connection: &Connection) -> Result<Self, ApiError> {
        let connection = Connection { as_user: None, as_group: Vec::new(), ..connection.clone() };
        let api = connection.locate().await.and_then(|located| {
            let mut config = located.config;
            config.auth_info.impersonate = None;
            config.auth_info.impersonate_groups = None;
            Api::new(&connection, config, REQUESTS_AT_ONCE)
        });
        let api = api.map_err(|error| ApiError::new(error.to_string()))?;
        reviews::ensure_started(&api).await?;
        let caller = reviews::identity(&api).await?.user;
        Ok(Self { api, caller })
    }
}

impl<'a> AccountReviewer<'a> {
    pub fn new(connection: &'a Connection) -> Self {
        Self { connection, client: OnceCell::new(), impersonation_works: Cell::new(false) }
    }

    /// Those of `wanted` that `user` is denied at `target`.
    ///
    /// Where the rules review is complete, an account that lacks nothing takes one request, and any other two.
    pub async fn denied<'n>(
        &self,
        user: &str,
        target: &Target,
        wanted: &[&'n RequiredPermission],
    ) -> Result<Vec<&'n RequiredPermission>, ApiError> {
        let client = self.client.get_or_init(|| Box::pin(Client::connect(self.connection))).await;
        let Client { api, caller } = client.as_ref().map_err(Clone::clone)?;
        let as_user = (user != caller).then_some(user);
        if as_user.is_some() && !self.impersonation_works.get() {
            let seen = reviews::identity_as(api, as_user).await?.user;
            if seen != user {
                return Err(ApiError::new(format!("asked as {user}, but the cluster answers for {seen}")));
            }
            self.impersonation_works.set(true);
        }
        let rules = reviews::rules_as(api, as_user, target).await?;
        let is_open = |index: &usize| !(rules.complete && rules.grant(&wanted[*index].permission));
        let open: Vec<_> = (0..wanted.len()).filter(is_open).collect();
        let sample = most_important(open.iter().map(|index| (*index, wanted[*index]))).filter(|_| rules.complete);
        let ask = async |index: usize| reviews::access_as(api, as_user, target, &wanted[index].permission).await;
        let questions = Questions { open, sample, total: wanted.len() };
        let mut denied = Vec::new();
        for (index, (decision, message)) in questions.decide(ask).await? {
            match decision {
                AccessDecision::Allowed => {}
                AccessDecision::Denied => denied.push(wanted[index]),
                AccessDecision::Unknown => return Err(ApiError::new(message)),
            }
        }
        Ok(denied)
    }
}
