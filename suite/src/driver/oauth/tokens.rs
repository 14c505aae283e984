//! The access token of a run, renewed when it expires or is refused.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use reqwest::header::HeaderValue;
use tokio::sync::Mutex;

use super::{Grant, Result, SignIn, SignInError, Store, discovery::discover, grant::OAuthClient};
use crate::driver::{Driver, Options, Secrets};

/// The least time between two renewals, so that a server that refuses every token does not flood the issuer.
const RENEWAL_PAUSE: Duration = Duration::from_secs(1);

pub struct Tokens {
    state: Mutex<State>,
    /// Where the grant came from. Without a store, it is one of client credentials.
    store: Option<Store>,
    options: Options,
    secrets: Arc<Secrets>,
}

struct State {
    grant: Grant,
    last_renewal: Option<Instant>,
    /// Why the grant can no longer be renewed.
    problem: Option<SignInError>,
}

impl Tokens {
    /// The tokens that `sign_in` gives for the driver's target, if any.
    pub async fn obtain(driver: &Driver, sign_in: &SignIn) -> Result<Option<Self>> {
        let Some(target) = driver.http_url() else { return Ok(None) };
        let (options, secrets) = (driver.options().clone(), Arc::clone(driver.secrets()));
        let (grant, store) = match sign_in {
            SignIn::Stored(store) => match store.find(target) {
                Some(grant) => (grant, Some(store.clone())),
                None => return Ok(None),
            },
            SignIn::Client { id, secret, wish } => {
                let discovery = discover(driver, wish).await?;
                discovery.admit_secret(wish, target)?;
                let mut grant = Grant::new(&discovery, OAuthClient::known(id, Some(secret), &discovery), target)?;
                redeem_client_credentials(&mut grant, &options, &secrets).await?;
                (grant, None)
            }
        };
        grant.tell(&secrets);
        let tokens =
            Self { state: Mutex::new(State { grant, last_renewal: None, problem: None }), store, options, secrets };
        // Renewing now keeps that time out of the first request's timeout.
        tokens.authorization().await;
        Ok(Some(tokens))
    }

    /// The value of the `Authorization` header. If renewal fails, it is for the server to refuse the old token.
    pub async fn authorization(&self) -> HeaderValue {
        let mut state = self.state.lock().await;
        if state.grant.is_due() {
            self.renew(&mut state).await;
        }
        state.grant.authorization().expect("a grant is kept only with a token that HTTP can carry")
    }

    /// Tells whether there is now another token than the one that the server `refused`.
    pub async fn replace(&self, refused: &HeaderValue) -> bool {
        let mut state = self.state.lock().await;
        let is_current = |state: &State| state.grant.authorization().as_ref() == Some(refused);
        if is_current(&state) && state.last_renewal.is_none_or(|last| last.elapsed() >= RENEWAL_PAUSE) {
            self.renew(&mut state).await;
        }
        !is_current(&state)
    }

    /// Why the token could not be renewed.
    pub fn problem(&self) -> Option<SignInError> {
        self.state.try_lock().ok()?.problem.clone()
    }

    async fn renew(&self, state: &mut State) {
        if state.problem.is_none() {
            let renewal = match &self.store {
                Some(store) => self.refresh(&mut state.grant, store).await,
                None => redeem_client_credentials(&mut state.grant, &self.options, &self.secrets).await,
            };
            (state.problem, state.last_renewal) = (renewal.err(), Some(Instant::now()));
        }
    }

    async fn refresh(&self, grant: &mut Grant, store: &Store) -> Result<()> {
        // A refresh token may be good for one use, so runs side by side take turns and share the result.
        let _turn = store.lock().await?;
        if let Some(saved) = store.reload(grant).filter(|saved| saved.access_token != grant.access_token) {
            saved.tell(&self.secrets);
            *grant = saved;
            if !grant.is_due() {
                return Ok(());
            }
        }
        let expired = || SignInError("the saved token has expired; run `mcp-assay login` again".to_owned());
        let token = grant.refresh_token.clone().ok_or_else(expired)?;
        let form = [("grant_type", "refresh_token"), ("refresh_token", &token)];
        let redeemed = grant.redeem(&form, &self.options, &self.secrets).await;
        redeemed.map_err(|SignInError(cause)| SignInError(format!("{cause}; run `mcp-assay login` again")))?;
        Ok(store.save(grant)?)
    }
}

async fn redeem_client_credentials(grant: &mut Grant, options: &Options, secrets: &Secrets) -> Result<()> {
    let scope = grant.scope.clone();
    let mut form = vec![("grant_type", "client_credentials")];
    form.extend(scope.as_deref().map(|scope| ("scope", scope)));
    grant.redeem(&form, options, secrets).await
}
