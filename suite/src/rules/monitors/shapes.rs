//! Holds each message to the table of shapes.

use super::{Scope, answered_request};
use crate::{
    driver::Received,
    protocol::{
        Kind, List, json,
        shapes::{self, Judge},
    },
    rules::Finding,
};

/// Areas whose faults lie in a server's plumbing: one cause, however many methods show it.
const PLUMBING: [&str; 6] = ["jsonrpc/", "meta/", "caching/", "pagination/", "lifecycle/", "version/"];

pub fn judge(scope: &Scope, received: &Received) {
    let mut verdicts = Verdicts { scope, received, last_examined: "" };
    let message = &received.message;
    if received.kind != Kind::Response {
        return shapes::check_params(scope.revision, received.method(), message.get("params"), &mut verdicts);
    }
    let Some(request) = answered_request(received) else { return };
    if let Some(error) = message.get("error").filter(|error| !error.is_null()) {
        shapes::check_error(scope.revision, error, &mut verdicts);
    } else if scope.is_of_revision(request) {
        shapes::check_result(scope.revision, request.method(), &message["result"], &mut verdicts);
    }
}

struct Verdicts<'a> {
    scope: &'a Scope,
    received: &'a Received,
    last_examined: &'static str,
}

impl Judge for Verdicts<'_> {
    fn examined(&mut self, rule: &'static str) {
        if rule != std::mem::replace(&mut self.last_examined, rule) {
            self.scope.pass(rule);
        }
    }

    fn broken(&mut self, rule: &'static str, pointer: &str, problem: String) {
        let request = answered_request(self.received);
        let echoes_our_mistake = rule == "resources/uri-syntax" && request.is_some_and(|sent| !sent.intent.is_legal());
        // The monitor of JSON-RPC judges the token of a request.
        if echoes_our_mistake || pointer == "/params/_meta/progressToken" {
            return;
        }
        let whole = request.map_or_else(|| self.received.method().to_owned(), |request| request.subject());
        let place = pointer.strip_prefix("/result").filter(|place| !place.is_empty()).unwrap_or(pointer);
        let finding = Finding::new(rule, format!("{place}: {problem}")).at(self.received, pointer);
        self.scope.fail(if PLUMBING.iter().any(|area| rule.starts_with(area)) {
            Finding { message: format!("{whole}: {}", finding.message), ..finding }
        } else {
            finding.on(listed_item(self.received, pointer).unwrap_or(whole))
        });
    }
}

/// The name of the item of a list that `pointer` leads into.
fn listed_item(received: &Received, pointer: &str) -> Option<String> {
    let list = List::ALL
        .into_iter()
        .find(|list| answered_request(received).is_some_and(|sent| sent.method() == list.method))?;
    let index: usize = pointer.strip_prefix("/result/")?.strip_prefix(list.member)?.split('/').nth(1)?.parse().ok()?;
    let name = received.message["result"][list.member][index][list.key].as_str()?;
    Some(json::shorten(name, 80)).filter(|name| !name.is_empty())
}
