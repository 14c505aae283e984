//! Progress notifications against the tokens that we gave out.

use std::{collections::HashMap, sync::Arc, time::Duration};

use super::{Scope, answered_request, carrier};
use crate::{
    driver::{Received, Sent, Ticket},
    protocol::{Id, headers, json, meta},
    rules::Finding,
};

/// Tokens that are remembered before those of answered requests are forgotten.
const REMEMBERED_TOKENS: usize = 4096;
/// Two HTTP streams have no order between them, so a notification on another stream may trail a response by this much.
const STREAM_SKEW: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Progress {
    tokens: HashMap<Id, Token>,
    has_forgotten: bool,
}

struct Token {
    request: Arc<Sent>,
    /// The latest value, and the stream that it came on.
    latest: Option<(f64, Option<Ticket>)>,
    /// The stream that carried the response, once the work is over.
    ended_on: Option<Option<Ticket>>,
}

impl Progress {
    pub fn note(&mut self, sent: &Arc<Sent>) {
        let Some(token) = Id::of(sent.meta(meta::PROGRESS_TOKEN)) else { return };
        if self.tokens.len() >= REMEMBERED_TOKENS {
            self.tokens.retain(|_, Token { request, ended_on, .. }| {
                ended_on.is_none() && request.is_request() && request.cancelled().is_none()
            });
            self.has_forgotten = true;
        }
        self.tokens.insert(token, Token { request: Arc::clone(sent), latest: None, ended_on: None });
    }

    pub fn judge(&mut self, scope: &Scope, received: &Received) {
        let stream = carrier(received).map(|sent| sent.ticket);
        if let Some(request) = answered_request(received) {
            let token = Id::of(request.meta(meta::PROGRESS_TOKEN)).and_then(|token| self.tokens.get_mut(&token));
            let result = &received.message["result"];
            let goes_on = result.get("task").is_some() || result["resultType"] == "task";
            if let Some(token) = token.filter(|_| !goes_on) {
                token.ended_on = Some(stream);
            }
        }
        let is_replay = carrier(received).is_some_and(|sent| sent.has_header(headers::LAST_EVENT_ID));
        if received.method() != "notifications/progress" || is_replay {
            return;
        }
        let named = &received.params()["progressToken"];
        let at_token = (received, "/params/progressToken");
        let Some(id) = Id::of(named) else { return };
        let token = self.tokens.get_mut(&id);
        scope.require("progress/token-known", token.is_some() || self.has_forgotten, at_token, || {
            format!("no request has the progress token {}", json::brief(named))
        });
        let Some(token) = token else { return };
        let request = &token.request;
        let judge = |rule, holds, pointer, problem: &dyn Fn() -> String| {
            scope.judge(rule, holds, |rule| {
                Finding::new(rule, problem()).on(request.subject()).after(request).at(received, pointer)
            });
        };
        let is_long_after = request.answered().is_some_and(|answered| received.at > answered + STREAM_SKEW);
        let is_late = token.ended_on.is_some_and(|ended_on| ended_on == stream || is_long_after);
        judge("progress/stops-at-completion", !is_late, "", &|| "progress came after the response".to_owned());
        if let Some(carrier) =
            carrier(received).filter(|carrier| !carrier.in_batch && carrier.method() != "subscriptions/listen")
        {
            if !carrier.is_get() {
                judge(
                    "http/stream-messages-related",
                    carrier.ticket == request.ticket || carrier.method().starts_with("tasks/"),
                    "/params/progressToken",
                    &|| format!("its progress came on the stream of {}", carrier.subject()),
                );
            } else if token.ended_on.is_none() && request.params().get("task").is_none() {
                judge("http/get-stream-unrelated", false, "", &|| "its progress came on the GET stream".to_owned());
            }
        }
        let Some(value) = received.params()["progress"].as_f64().filter(|_| !is_late) else { return };
        if let Some((before, _)) = token.latest.replace((value, stream)).filter(|(_, on)| *on == stream) {
            judge("progress/increasing", value > before, "/params/progress", &|| {
                format!("progress went from {before} to {value}")
            });
        }
    }
}
