//! Requests to the token endpoint, and what they grant.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{
    Url,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Result, SignInError,
    discovery::{Discovery, client_for, secure_url},
};
use crate::{
    driver::{Document, Options, Secrets, web::root_cause},
    protocol::json,
};

/// A token is renewed when this many seconds of its life are left, or half of a shorter life.
const RENEWAL_MARGIN: u64 = 30;

/// An access token, with all that it takes to renew it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Grant {
    /// The authorization server.
    pub issuer: String,
    /// The MCP server that the token is for.
    pub resource: String,
    /// The scopes of the token, with spaces between them.
    pub scope: Option<String>,
    token_endpoint: String,
    pub(super) client: OAuthClient,
    pub(super) access_token: String,
    pub(super) refresh_token: Option<String>,
    /// In seconds since 1970, like `renew_at`.
    pub(super) issued_at: u64,
    renew_at: Option<u64>,
}

/// How we identify ourselves at the token endpoint.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct OAuthClient {
    pub id: String,
    pub secret: Option<String>,
    /// Whether the secret goes in the body, rather than in a Basic header.
    pub posts_secret: bool,
}

impl OAuthClient {
    /// A client that the authorization server knows already.
    pub fn known(id: &str, secret: Option<&str>, discovery: &Discovery) -> Self {
        let methods = discovery.server.token_endpoint_auth_methods_supported.as_deref().unwrap_or_default();
        let offers = |method: &str| methods.iter().any(|offered| offered == method);
        let posts_secret = offers("client_secret_post") && !offers("client_secret_basic");
        Self { id: id.to_owned(), secret: secret.map(str::to_owned), posts_secret }
    }
}

impl Grant {
    /// A grant without a token so far.
    pub(super) fn new(discovery: &Discovery, client: OAuthClient, target: &Url) -> Result<Self> {
        Ok(Self {
            issuer: discovery.server.issuer.clone(),
            resource: discovery.resource.clone(),
            scope: discovery.scope.clone(),
            token_endpoint: secure_url("token endpoint", discovery.server.token_endpoint.as_deref(), target)?.into(),
            client,
            ..Self::default()
        })
    }

    pub(super) fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|due| due <= now())
    }

    /// The value of the `Authorization` header, if HTTP can carry the token.
    pub(super) fn authorization(&self) -> Option<HeaderValue> {
        let mut value = HeaderValue::try_from(format!("Bearer {}", self.access_token)).ok()?;
        value.set_sensitive(true);
        Some(value)
    }

    pub(super) fn tell(&self, secrets: &Secrets) {
        [&self.access_token]
            .into_iter()
            .chain(&self.refresh_token)
            .chain(&self.client.secret)
            .for_each(|s| secrets.add(s));
    }

    /// Gets a new access token with the grant in `form`.
    pub(super) async fn redeem(&mut self, form: &[(&str, &str)], options: &Options, secrets: &Secrets) -> Result<()> {
        self.tell(secrets);
        let mut answer = self.post(form, options, secrets).await?;
        // Metadata says which methods the server has, not which one this client was registered with.
        if self.client.secret.is_some() && answer.object()["error"] == "invalid_client" {
            self.client.posts_secret ^= true;
            answer = self.post(form, options, secrets).await?;
        }
        let body = answer.object();
        let text = |member: &str| body[member].as_str().map(str::to_owned);
        let token = text("access_token").filter(|_| answer.head.is_success()).ok_or_else(|| refusal(&answer))?;
        let life = body["expires_in"].as_u64().or_else(|| text("expires_in")?.parse().ok());
        let renewed = Self {
            access_token: token,
            refresh_token: text("refresh_token").or_else(|| self.refresh_token.clone()),
            scope: text("scope").or_else(|| self.scope.clone()),
            issued_at: now(),
            renew_at: life.map(|life| now().saturating_add(life - RENEWAL_MARGIN.min(life / 2))),
            ..self.clone()
        };
        renewed.tell(secrets);
        if renewed.authorization().is_none() || text("token_type").is_some_and(|t| !t.eq_ignore_ascii_case("bearer")) {
            return Err(SignInError(format!("{} issued no bearer token", self.issuer)));
        }
        *self = renewed;
        Ok(())
    }

    async fn post(&self, form: &[(&str, &str)], options: &Options, secrets: &Secrets) -> Result<Document> {
        let url = Url::parse(&self.token_endpoint).map_err(|error| SignInError(format!("token endpoint: {error}")))?;
        let mut request = client_for(&url, options)?.post(url.clone());
        let mut form = [form, &[("resource", &self.resource)]].concat();
        match &self.client.secret {
            Some(secret) if !self.client.posts_secret => {
                let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                let pair = BASE64_STANDARD.encode(format!("{}:{}", encoded(&self.client.id), encoded(secret)));
                secrets.add(&pair);
                request = request.header(AUTHORIZATION, format!("Basic {pair}"));
            }
            secret => {
                form.push(("client_id", &self.client.id));
                form.extend(secret.as_deref().map(|secret| ("client_secret", secret)));
            }
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        send(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(body), &url).await
    }
}

/// Sends a request to an authorization server.
pub async fn send(request: reqwest::RequestBuilder, url: &Url) -> Result<Document> {
    let answer = match request.header(ACCEPT, "application/json").send().await {
        Ok(response) => Document::read(response).await,
        Err(error) => Err(root_cause(&error)),
    };
    answer.map_err(|cause| SignInError(format!("cannot reach {url}: {cause}")))
}

/// What an authorization server said against a request.
pub fn refusal(answer: &Document) -> SignInError {
    let body = answer.object();
    let said = [&body["error"], &body["error_description"]].into_iter().filter_map(Value::as_str);
    let said: String = said.map(|text| format!(": {}", json::shorten(text, 200))).collect();
    SignInError(format!("{} answered HTTP {}{said}", answer.url, answer.head.status))
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
