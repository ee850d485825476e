//! The token of a kubeconfig's `oidc` auth provider.
//!
//! We never refresh it. A refresh token may be good for one use only, so using it could log kubectl out.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use kube::config::AuthInfo;

use crate::k8s::error::ApiError;

const ADVICE: &str = "run any kubectl command to refresh it";

/// Replaces the user's auth provider with its token, and returns when that expires, if it says.
pub fn take_token(user: &mut AuthInfo) -> Result<Option<SystemTime>> {
    let Some(mut provider) = user.auth_provider.take() else { return Ok(None) };
    ensure!(
        provider.name == "oidc",
        "the auth provider {:?} is not supported, here or in kubectl: use a credential plugin",
        provider.name
    );
    let token = provider.config.remove("id-token").filter(|token| !token.is_empty());
    let token = token.with_context(|| format!("the kubeconfig holds no OIDC token: {ADVICE}"))?;
    let expiry = expiry(&token);
    user.token = Some(token.into());
    Ok(expiry)
}

pub fn ensure_unexpired(expiry: SystemTime) -> Result<(), ApiError> {
    if SystemTime::now() < expiry {
        return Ok(());
    }
    let when = humantime::format_rfc3339_seconds(expiry);
    Err(ApiError::no_credentials(format!("the OIDC token in the kubeconfig expired at {when}: {ADVICE}")))
}

/// The `exp` claim of a JSON Web Token.
fn expiry(token: &str) -> Option<SystemTime> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let seconds = serde_json::from_slice::<serde_json::Value>(&claims).ok()?.get("exp")?.as_f64()?;
    UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
}
