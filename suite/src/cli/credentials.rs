//! The arguments that get us to a deployed server, and past its door.

use std::{
    env,
    path::{Path, PathBuf},
};

use reqwest::{
    Certificate, Proxy,
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue},
};

use super::{Usage, variables::Variables};
use crate::{
    driver::{
        Network, Options,
        oauth::{SignIn, Store, Wish},
    },
    files,
};

/// A client's secret has no flag, so that it never stands in a command line.
const CLIENT_SECRET: &str = "MCP_ASSAY_CLIENT_SECRET";

#[derive(clap::Args)]
#[command(next_help_heading = "Credentials")]
pub struct CredentialArgs {
    /// Send this HTTP header, or each line of @FILE; '${VAR}' is read from the environment. Values appear in no output
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Send the bearer token in this environment variable
    #[arg(long, value_name = "VAR", conflicts_with_all = ["token_file", "client_id"])]
    token_env: Option<String>,
    /// Send the bearer token in this file
    #[arg(long, value_name = "FILE", conflicts_with = "client_id")]
    token_file: Option<PathBuf>,
    /// Get a token as this OAuth client, whose secret is in MCP_ASSAY_CLIENT_SECRET
    #[arg(long, value_name = "ID")]
    pub client_id: Option<String>,
    /// The only authorization server that may be used; needed before a client's secret is sent to one
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// The scopes to ask for, instead of those that the server names
    #[arg(long, value_name = "SCOPE")]
    scope: Vec<String>,
    /// Also trust the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    ca_file: Vec<PathBuf>,
    /// Send all HTTP through this proxy [default: HTTPS_PROXY or HTTP_PROXY, except to NO_PROXY and loopback]
    #[arg(long, value_name = "URL")]
    proxy: Option<String>,
}

impl CredentialArgs {
    /// Whether any of them is for one server's eyes alone.
    pub fn are_given(&self) -> bool {
        !self.header.is_empty() || self.token_env.is_some() || self.token_file.is_some() || self.client_id.is_some()
    }

    /// Adds them to `options`, whose headers of the same name give way.
    pub fn apply(&self, options: &mut Options) -> Result<(), Usage> {
        let mut variables = Variables::default();
        options.headers.extend(self.headers(&mut variables)?);
        options.secrets.extend(variables.secrets);
        if let Some(token) = self.token()? {
            let bearer = header(AUTHORIZATION.as_str(), &format!("Bearer {token}"));
            let (name, value) = bearer.ok_or_else(|| Usage("the token is more than one line of text".to_owned()))?;
            options.headers.insert(name, value);
        }
        options.network = self.network()?;
        Ok(())
    }

    /// Where the token comes from, for a run that sends `headers`.
    pub fn sign_in(&self, headers: &HeaderMap) -> Result<Option<SignIn>, Usage> {
        let Some(id) = self.client_id.clone() else {
            return Ok(Store::of_user().filter(|_| !headers.contains_key(AUTHORIZATION)).map(SignIn::Stored));
        };
        let missing =
            || Usage(format!("--client-id needs the client's secret in {CLIENT_SECRET}; or run `mcp-assay login`"));
        Ok(Some(SignIn::Client { id, secret: client_secret().ok_or_else(missing)?, wish: self.wish() }))
    }

    pub fn wish(&self) -> Wish {
        Wish { scope: (!self.scope.is_empty()).then(|| self.scope.join(" ")), issuer: self.issuer.clone() }
    }

    fn headers(&self, variables: &mut Variables) -> Result<HeaderMap, Usage> {
        let mut headers = HeaderMap::new();
        // A line is never repeated in a message, as it may well hold a secret.
        let mut add = |line: &str, place: String| {
            let malformed = || Usage(format!("{place} is not of the form 'Name: value'"));
            let (name, value) = line.split_once([':', '=']).ok_or_else(malformed)?;
            let value = variables.expand_secret(value).map_err(|problem| Usage(format!("{place}: {problem}")))?;
            let (name, value) = header(name, &value).ok_or_else(malformed)?;
            headers.append(name, value);
            Ok::<_, Usage>(())
        };
        for (index, argument) in self.header.iter().enumerate() {
            let Some(file) = argument.strip_prefix('@') else {
                add(argument, format!("--header number {}", index + 1))?;
                continue;
            };
            for (index, line) in files::read_text(Path::new(file))?.lines().map(str::trim).enumerate() {
                if !line.is_empty() && !line.starts_with('#') {
                    add(line, format!("{file}: line {}", index + 1))?;
                }
            }
        }
        Ok(headers)
    }

    fn token(&self) -> Result<Option<String>, Usage> {
        let (text, source) = match (&self.token_env, &self.token_file) {
            // The name is repeated only if it looks like one: people pass "$TOKEN" by mistake.
            (Some(name), _) if name.bytes().all(|byte| byte.is_ascii_uppercase() || b"_0123456789".contains(&byte)) => {
                (env::var(name).unwrap_or_default(), format!("the variable {name}"))
            }
            (Some(name), _) => (env::var(name).unwrap_or_default(), "the variable that --token-env names".to_owned()),
            (_, Some(file)) => (files::read_text(file)?, file.display().to_string()),
            (None, None) => return Ok(None),
        };
        let text = text.trim();
        match text.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, token)) => Ok(Some(token.trim().to_owned())),
            None if text.is_empty() => Err(Usage(format!("{source} holds no token"))),
            None => Ok(Some(text.to_owned())),
        }
    }

    fn network(&self) -> Result<Network, Usage> {
        let mut authorities = Vec::new();
        for file in &self.ca_file {
            let bundle = Certificate::from_pem_bundle(files::read_text(file)?.as_bytes()).ok();
            let none = || Usage(format!("{} holds no certificate in PEM form", file.display()));
            authorities.extend(bundle.filter(|bundle| !bundle.is_empty()).ok_or_else(none)?);
        }
        let proxy = self.proxy.as_deref().map(Proxy::all).transpose();
        Ok(Network { authorities, proxy: proxy.map_err(|_| Usage("--proxy takes an http(s):// URL".to_owned()))? })
    }
}

/// The secret of the OAuth client, if it has one.
pub fn client_secret() -> Option<String> {
    env::var(CLIENT_SECRET).ok().map(|secret| secret.trim().to_owned()).filter(|secret| !secret.is_empty())
}

/// A header whose value is a secret, if HTTP can carry it.
pub fn header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    let mut value = HeaderValue::from_bytes(value.trim().as_bytes()).ok()?;
    value.set_sensitive(true);
    Some((HeaderName::try_from(name.trim()).ok()?, value))
}
