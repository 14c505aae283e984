//! The rules that take a real token: the run's own, or one from the hints.

use mcp_assay_reports::Outcome;
use reqwest::header::HeaderMap;
use serde_json::json;

use super::{Door, Lab, first_list, is_401, method_of, with_token, without_token};
use crate::{
    driver::{Credentials, Exchange, Outgoing, oauth::Challenge},
    rules::{Book, Finding},
};

const EACH_REQUEST: &str = "auth/validated-before-processing";
const QUERY: &str = "auth/query-token-ignored";

pub async fn run(lab: &mut Lab, door: &Door<'_>, has_token: bool) {
    if has_token {
        nothing_stands_in(lab, door).await;
        in_query(lab, door).await;
    }
    if let Some(token) = &lab.hints.auth.foreign_token {
        let frame = with_token(door.frame.clone(), token, "a token for another resource");
        door.probe((&lab.book, "auth/audience-checked"), frame, "expected HTTP 401", is_401).await;
    }
    scopes(lab, door).await;
}

fn is_unserved(exchange: &Exchange) -> bool {
    !exchange.is_served()
}

async fn nothing_stands_in(lab: &mut Lab, door: &Door<'_>) {
    if lab.session.session_id().is_some() && method_of(&door.frame) == "initialize" {
        let frame = without_token(first_list(lab));
        door.probe((&lab.book, EACH_REQUEST), frame, "the session id stood in for the token", is_unserved).await;
    }
    if lab.book.applies(EACH_REQUEST)
        && let Some(mut visitor) = lab.visitor(HeaderMap::new()).await
    {
        visitor.exchange(door.frame.clone()).await;
        let next = visitor.exchange(without_token(door.frame.clone())).await;
        if next.status().is_some() {
            lab.book.judge(EACH_REQUEST, is_unserved(&next), |rule| {
                Finding::outcome(rule, &next, "the token of the connection's previous request stood in")
            });
        }
        visitor.driver().shutdown().await;
    }
}

async fn in_query(lab: &Lab, door: &Door<'_>) {
    if !lab.driver.may_endanger() {
        return lab.book.remark(QUERY, Outcome::Untested, "--allow-remote, as the token would reach the server's logs");
    }
    let about = format!("{} with the token in the query string", method_of(&door.frame));
    let frame = door.frame.clone().with_credentials(Credentials::InQuery).mistaken(about);
    door.probe((&lab.book, QUERY), frame, "expected a refusal", is_unserved).await;
}

async fn scopes(lab: &mut Lab, door: &Door<'_>) {
    let hints = lab.hints.auth.clone();
    let mut request = || -> Outgoing {
        let Some(call) = &hints.needs_scope else { return door.frame.clone() };
        lab.frame("tools/call", json!({"name": call.tool, "arguments": call.arguments.clone().unwrap_or_default()}))
    };
    let weak = hints.weak_token.as_ref().map(|token| with_token(request(), token, "a token with too little scope"));
    let broad = hints.broad_token.as_ref().map(|token| with_token(request(), token, "a token with a broader scope"));
    let (book, is_403) = (&*lab.book, |answer: &Exchange| answer.status() == Some(403));
    if let Some(frame) = weak {
        let answer = door.probe((book, "auth/insufficient-scope-403"), frame, "expected HTTP 403", is_403).await;
        answer.filter(is_403).iter().for_each(|answer| judge_challenge(book, answer, &hints.scopes));
    }
    if let Some(frame) = broad {
        let is_let_in = |answer: &Exchange| !matches!(answer.status(), Some(401 | 403));
        door.probe((book, "auth/scope-hierarchy"), frame, "expected it to be served", is_let_in).await;
    }
}

fn judge_challenge(book: &Book, answer: &Exchange, needed: &[String]) {
    let challenge = answer.head.as_deref().and_then(Challenge::oauth).unwrap_or_default();
    let parts = [
        (r#"error="insufficient_scope""#, challenge.get("error") == Some("insufficient_scope")),
        ("scope", challenge.scopes().next().is_some()),
        ("resource_metadata", challenge.get("resource_metadata").is_some()),
    ];
    let lacking: Vec<_> = parts.into_iter().filter(|(_, is_there)| !is_there).map(|(part, _)| part).collect();
    book.judge("auth/insufficient-scope-challenge", lacking.is_empty(), |rule| {
        Finding::outcome(rule, answer, &format!("its challenge lacks {}", lacking.join(", ")))
    });
    if !needed.is_empty() && challenge.scopes().next().is_some() {
        let unnamed = needed.iter().find(|needed| challenge.scopes().all(|named| named != *needed));
        book.judge("auth/scopes-in-one-challenge", unnamed.is_none(), |rule| {
            Finding::outcome(
                rule,
                answer,
                &format!("its challenge does not name {}", unnamed.map_or("", String::as_str)),
            )
        });
    }
}
