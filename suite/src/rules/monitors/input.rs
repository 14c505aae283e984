//! What a server asks of the client, as a request of its own or inside `input_required`.

use std::collections::HashSet;

use reqwest::Url;
use serde_json::Value;

use super::{Scope, answered_request, sampling};
use crate::{
    driver::{Received, Target},
    protocol::{Kind, code, json, meta, shapes},
};

/// Ids of elicitations that are remembered.
const REMEMBERED: usize = 100_000;

/// One request for input.
pub struct Ask<'a> {
    pub received: &'a Received,
    /// The JSON pointer to the request.
    pub pointer: String,
    pub params: &'a Value,
    /// The capabilities that the client declared.
    pub declared: &'a Value,
}

impl Ask<'_> {
    /// Judges the part of the params at `pointer`.
    pub fn require(&self, scope: &Scope, rule: &'static str, holds: bool, pointer: &str, problem: &str) {
        scope
            .require(rule, holds, (self.received, &format!("{}/params{pointer}", self.pointer)), || problem.to_owned());
    }
}

#[derive(Default)]
pub struct Input {
    elicitation_ids: HashSet<String>,
}

impl Input {
    pub fn judge(&mut self, scope: &Scope, received: &Received) {
        let (result, error) = (&received.message["result"], &received.message["error"]);
        // Before the handshake, which is a finding of its own, nothing is declared.
        if received.kind == Kind::Request && !scope.revision.is_modern() && !scope.declared.is_null() {
            let ask = Ask { received, pointer: String::new(), params: received.params(), declared: &scope.declared };
            self.judge_ask(scope, received.method(), &ask, "lifecycle/client-capabilities-only");
        } else if let (Some(request), Some(asks)) = (answered_request(received), result["inputRequests"].as_object()) {
            let twice = json::duplicate_key(&received.bytes, "/result/inputRequests");
            scope.require("mrtr/keys-unique", twice.is_none(), (received, "/result/inputRequests"), || {
                format!("`inputRequests` has the key {:?} twice", twice.unwrap_or_default())
            });
            for (key, entry) in asks {
                let pointer = format!("/result/inputRequests/{}", json::pointer_step(key));
                let ask = Ask {
                    received,
                    pointer,
                    params: &entry["params"],
                    declared: request.meta(meta::CLIENT_CAPABILITIES),
                };
                self.judge_ask(
                    scope,
                    entry["method"].as_str().unwrap_or_default(),
                    &ask,
                    "mrtr/declared-capabilities-only",
                );
            }
        } else if error["code"] == code::URL_ELICITATION_REQUIRED {
            json::elements(&error["data"]["elicitations"]).iter().for_each(|params| self.note_id(scope, params));
        } else if received.method() == "notifications/elicitation/complete" {
            self.judge_completion(scope, received);
        }
    }

    fn judge_ask(&mut self, scope: &Scope, method: &str, ask: &Ask, declared_only: &'static str) {
        let capability = match method {
            "sampling/createMessage" => "sampling",
            "elicitation/create" => "elicitation",
            "roots/list" => "roots",
            _ => return,
        };
        // A method of a later revision is a finding of its own.
        if shapes::server_method(method).is_some_and(|known| known.revisions.first > scope.revision) {
            return;
        }
        let is_declared = ask.declared.get(capability).is_some();
        scope.require(declared_only, is_declared, (ask.received, &format!("{}/method", ask.pointer)), || {
            format!("the server asked for {method}, although the client did not declare {capability}")
        });
        match capability {
            "sampling" if is_declared => sampling::judge(scope, ask),
            "elicitation" if is_declared => self.judge_elicitation(scope, ask),
            _ => {}
        }
    }

    fn judge_elicitation(&mut self, scope: &Scope, ask: &Ask) {
        let modes = &ask.declared["elicitation"];
        let (mode, is_declared) = match ask.params["mode"].as_str() {
            Some("url") => ("url", modes.get("url").is_some()),
            _ => ("form", modes.get("form").is_some() || modes.get("url").is_none()),
        };
        ask.require(
            scope,
            "elicitation/mode-supported",
            is_declared,
            "/mode",
            &format!("the client did not declare {mode} mode"),
        );
        if let Some(url) = ask.params["url"].as_str().and_then(|url| Url::parse(url).ok()).filter(|_| mode == "url") {
            let is_fit = url.scheme() == "https" || Target::http(url).is_local();
            ask.require(scope, "elicitation/url-https", is_fit, "/url", "the user is sent to a URL that is not https");
        }
        self.note_id(scope, ask.params);
    }

    fn note_id(&mut self, scope: &Scope, params: &Value) {
        let mut all = scope.elicitation_ids.lock().expect("no holder panics");
        if let Some(id) = params["elicitationId"].as_str().filter(|_| all.len() < REMEMBERED) {
            all.insert(id.to_owned());
            self.elicitation_ids.insert(id.to_owned());
        }
    }

    fn judge_completion(&self, scope: &Scope, received: &Received) {
        let Some(id) = received.params()["elicitationId"].as_str() else { return };
        let at = (received, "/params/elicitationId");
        let is_known = scope.elicitation_ids.lock().expect("no holder panics").contains(id);
        // An elicitation without an id has been reported, and may be the one that is meant.
        let is_excused =
            scope.has_failed("elicitation/url-id-present") || scope.has_failed("elicitation/required-error-shape");
        scope.require("elicitation/complete-id", is_known || is_excused, at, || {
            format!("no elicitation had the id {id:?}")
        });
        if is_known {
            scope.require("elicitation/complete-same-client", self.elicitation_ids.contains(id), at, || {
                format!("the end of elicitation {id:?} was sent to another client")
            });
        }
    }
}
