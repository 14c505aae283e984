//! What a protected server publishes about signing in. Only the target's own server is asked.

use std::sync::Arc;

use mcp_assay_reports::Outcome;
use reqwest::{Method, Url};
use serde_json::Value;

use crate::{
    driver::{
        Document, Driver, Exchange,
        oauth::{Challenge, covers, resource_metadata_urls},
    },
    protocol::{Revision, json},
    rules::{Book, Finding, Trace},
};

const METADATA: &str = "auth/resource-metadata";
const ISSUERS: &str = "auth/authorization-servers-listed";
const FALLBACK: &str = "auth/fallback-endpoints-2025-03";

/// Asks the target's server, as a client of one revision would.
#[derive(Clone, Copy)]
struct Asker<'a> {
    driver: &'a Driver,
    target: &'a Url,
    revision: Revision,
}

impl Asker<'_> {
    async fn at(self, method: Method, path: &str) -> Option<Document> {
        self.driver.ask(method, &self.target.join(path).ok()?, self.revision).await?.ok()
    }

    /// The document at `path`, if it has `member`. Some servers answer every path with something.
    async fn document(self, path: &str, member: &str) -> Option<Document> {
        self.at(Method::GET, path).await.filter(|document| document.is_found() && !document.object()[member].is_null())
    }
}

/// Where the `resource_metadata` of a challenge leads.
enum Pointer {
    Absent,
    NoUrl(String),
    /// To another server, which is not asked.
    Elsewhere(Url),
    Unanswered,
    Answered(Document),
}

pub struct Published<'a> {
    asker: Asker<'a>,
    refusal: &'a Exchange,
    challenge: Challenge,
    pointer: Pointer,
    well_known: Option<Document>,
    issuer_metadata: Option<Document>,
    has_token_endpoint: bool,
}

impl<'a> Published<'a> {
    /// Looks where a client of any revision would, after `refusal`.
    pub async fn find(driver: &'a Driver, target: &'a Url, revision: Revision, refusal: &'a Exchange) -> Self {
        let asker = Asker { driver, target, revision };
        let challenge = refusal.head.as_deref().and_then(Challenge::oauth).unwrap_or_default();
        let pointer = match challenge.get("resource_metadata").map(|text| Url::parse(text).map_err(|_| text)) {
            None => Pointer::Absent,
            Some(Err(text)) => Pointer::NoUrl(json::shorten(text, 120)),
            Some(Ok(url)) => match driver.ask(Method::GET, &url, revision).await {
                None => Pointer::Elsewhere(url),
                Some(Err(_)) => Pointer::Unanswered,
                Some(Ok(document)) => document.redirect().map_or(Pointer::Answered(document), Pointer::Elsewhere),
            },
        };
        let mut well_known = None;
        if !matches!(pointer, Pointer::Answered(_)) {
            for url in resource_metadata_urls(target) {
                let is_metadata = |document: &Document| {
                    let object = document.object();
                    let is_about_oauth = object.get("resource").or(object.get("authorization_servers")).is_some();
                    document.is_found() && is_about_oauth
                };
                well_known = asker.at(Method::GET, url.path()).await.filter(is_metadata);
                if well_known.is_some() {
                    break;
                }
            }
        }
        let mut found =
            Self { asker, refusal, challenge, pointer, well_known, issuer_metadata: None, has_token_endpoint: false };
        if revision <= Revision::V2025_03_26 || !found.has_resource_metadata() {
            found.issuer_metadata = asker.document("/.well-known/oauth-authorization-server", "issuer").await;
            if found.issuer_metadata.is_none() {
                let errors = ["invalid_request", "invalid_client", "unsupported_grant_type"];
                let is_oauth = |answer: Document| {
                    answer.head.status == 400 && errors.iter().any(|error| answer.object()["error"] == *error)
                };
                found.has_token_endpoint = asker.at(Method::POST, "/token").await.is_some_and(is_oauth);
            }
        }
        found
    }

    /// Whether it has, or claims to have, the discovery that came with 2025-06-18.
    pub fn has_resource_metadata(&self) -> bool {
        !matches!(self.pointer, Pointer::Absent) || self.well_known.is_some()
    }

    /// A bearer token alone proves nothing: many servers want a fixed key in that form.
    pub fn shows_oauth(&self) -> bool {
        self.has_resource_metadata() || self.issuer_metadata.is_some() || self.has_token_endpoint
    }

    pub async fn judge(&self, book: &Book) {
        let about_refusal = |rule, problem: &str| Finding::new(rule, problem).showing(self.refusal, "");
        if self.has_resource_metadata() {
            book.pass("auth/metadata-discoverable");
            self.judge_resource_metadata(book);
        } else {
            let problem =
                "the 401 has no resource_metadata, and there is none at /.well-known/oauth-protected-resource";
            let rule = if book.applies("auth/metadata-discoverable") { "auth/metadata-discoverable" } else { METADATA };
            book.fail(about_refusal(rule, problem));
        }
        if self.refusal.status() == Some(401) && self.has_resource_metadata() {
            book.judge("auth/metadata-in-challenge", !matches!(self.pointer, Pointer::Absent), |rule| {
                about_refusal(rule, "the 401 has no WWW-Authenticate header with resource_metadata")
            });
        }
        if self.refusal.status() == Some(401) {
            book.judge("auth/scope-in-challenge", self.challenge.scopes().next().is_some(), |rule| {
                about_refusal(rule, "the 401 names no scope")
            });
            book.judge(
                "auth/no-offline-access",
                self.challenge.scopes().all(|scope| scope != "offline_access"),
                |rule| about_refusal(rule, "the challenge asks for offline_access"),
            );
        }
        book.judge("auth/server-metadata-2025-03", self.issuer_metadata.is_some(), |rule| {
            about_refusal(rule, "there is no metadata at /.well-known/oauth-authorization-server")
        });
        if book.applies(FALLBACK) {
            self.judge_default_endpoints(book).await;
        }
    }

    fn judge_resource_metadata(&self, book: &Book) {
        let pointed = |problem: String| Finding::new(METADATA, problem).showing(self.refusal, "");
        let document = match (&self.pointer, &self.well_known) {
            (Pointer::NoUrl(text), _) => return book.fail(pointed(format!("resource_metadata is no URL: {text}"))),
            (Pointer::Answered(document), _) if !document.is_found() => {
                let (url, status) = (&document.url, document.head.status);
                let finding = pointed(format!("the 401 points to {url}, which gave HTTP {status} and no metadata"));
                return book.fail(finding.trace(Trace::Head(Arc::clone(&document.head))));
            }
            (Pointer::Answered(document), _) | (_, Some(document)) => document,
            (Pointer::Unanswered, None) => {
                return book.remark(METADATA, Outcome::Inconclusive, "the request for the metadata got no answer");
            }
            (_, None) => return,
        };
        let metadata = document.object();
        let marked = |rule, member: &str, problem: String| {
            Finding::new(rule, problem).trace(Trace::Json(document.body.clone(), format!("/{member}")))
        };
        let resource = metadata["resource"].as_str().unwrap_or_default();
        // A server that is tested behind its proxy names its public URL throughout.
        let is_public_name = matches!(&self.pointer, Pointer::Elsewhere(url)
            if Url::parse(resource).is_ok_and(|resource| resource.origin() == url.origin()));
        if !is_public_name {
            book.judge(METADATA, covers(resource, self.asker.target), |rule| {
                let (named, target) = (json::brief(&metadata["resource"]), self.asker.target);
                marked(rule, "resource", format!("`resource` in {} is {named}, not {target}", document.url))
            });
        }
        let issuers = json::elements(&metadata["authorization_servers"]);
        book.judge(ISSUERS, !issuers.is_empty() && issuers.iter().all(Value::is_string), |rule| {
            marked(rule, "authorization_servers", format!("{} lists no authorization server's URL", document.url))
        });
        let is_offline = json::elements(&metadata["scopes_supported"]).iter().any(|scope| scope == "offline_access");
        book.judge("auth/no-offline-access", !is_offline, |rule| {
            marked(rule, "scopes_supported", "the metadata lists offline_access".to_owned())
        });
    }

    async fn judge_default_endpoints(&self, book: &Book) {
        if !self.has_token_endpoint {
            return book.remark(FALLBACK, Outcome::Skip, "the server tells clients where to sign in");
        }
        if let Some(page) = self.asker.at(Method::GET, "/authorize").await {
            book.judge(FALLBACK, page.head.status != 404, |rule| {
                Finding::new(rule, "there is a /token, but neither metadata nor an /authorize")
                    .trace(Trace::Head(page.head))
            });
        }
    }
}
