//! Whether the server answers, and keeps answering.

use std::{collections::VecDeque, sync::Arc};

use super::Scope;
use crate::{
    driver::{Event, Exchange, Exit, Failure, Intent, Outcome, Sent},
    protocol::{code, headers},
    rules::{Finding, Trace},
};

const BAD_INPUT: &str = "robustness/survives-bad-input";
const VALID_INPUT: &str = "robustness/survives-valid-input";
/// Frames that may have caused a death. A server can answer a frame or two while it is going down.
const SUSPECTS: usize = 3;

#[derive(Default)]
pub struct Liveness {
    latest: VecDeque<Arc<Sent>>,
    /// Requests without an answer. If the server turns out to be gone, that is the one finding.
    unanswered: Vec<Exchange>,
    has_sent_bad_input: bool,
}

impl Liveness {
    pub fn observe(&mut self, scope: &Scope, event: &Event) {
        match event {
            Event::Sent(sent) if !sent.is_barrier && !sent.has_header(headers::LAST_EVENT_ID) => {
                self.has_sent_bad_input |= !sent.intent.is_legal();
                self.latest.truncate(SUSPECTS - 1);
                self.latest.push_front(Arc::clone(sent));
            }
            Event::Settled(exchange) => self.on_settled(scope, exchange),
            Event::Lost(exit) => self.on_lost(scope, exit),
            Event::Closed => self.report_unanswered(scope),
            _ => {}
        }
    }

    fn on_settled(&mut self, scope: &Scope, exchange: &Exchange) {
        let sent = &exchange.sent;
        if let Some(status) = exchange.status() {
            judge_status(scope, exchange, status);
        }
        match &exchange.outcome {
            Outcome::Failed(Failure::Timeout(_) | Failure::Disconnected(_) | Failure::Garbage) => {
                let is_owed = sent.is_request() && sent.intent != Intent::Unusual && sent.cancelled().is_none();
                // Closing the connection is one way to refuse a mistaken request.
                let is_refusal =
                    sent.intent == Intent::Mistaken && matches!(exchange.failure(), Some(Failure::Disconnected(_)));
                if is_owed && !is_refusal && !sent.is_barrier {
                    self.unanswered.push(exchange.clone());
                }
            }
            _ if exchange.reply.is_some() && sent.is_request() => {
                self.report_unanswered(scope);
                scope.pass("jsonrpc/request-answered");
                scope.pass(VALID_INPUT);
                if std::mem::take(&mut self.has_sent_bad_input) {
                    scope.pass(BAD_INPUT);
                }
            }
            _ => {}
        }
    }

    fn on_lost(&mut self, scope: &Scope, exit: &Exit) {
        let overdue = std::mem::take(&mut self.unanswered).into_iter().next().map(|exchange| exchange.sent);
        // A call that is still running is a likelier cause than any bad input before it.
        let mut legal = self.latest.iter().take_while(|sent| sent.intent.is_legal());
        let has_running_call = legal.any(|sent| sent.method() == "tools/call" && sent.answered().is_none());
        let running_call = self.latest.front().filter(|_| has_running_call);
        let bad = || self.latest.iter().find(|sent| !sent.intent.is_legal());
        let Some(culprit) = running_call.or_else(bad).or(overdue.as_ref()).or(self.latest.front()) else { return };
        let rule = if culprit.intent.is_legal() { VALID_INPUT } else { BAD_INPUT };
        let fate =
            exit.status.as_ref().map_or_else(|| "stopped answering".to_owned(), |status| format!("exited ({status})"));
        // Input that kills a server one way tends to kill it in many, and the cure is the same.
        let finding = Finding::new(rule, format!("the server {fate} after {}", culprit.describe()));
        let finding = if culprit.intent.is_legal() { finding.on(culprit.subject()) } else { finding };
        scope.fail(finding.after(culprit).about(culprit).trace(Trace::Stderr(exit.stderr.clone())));
    }

    fn report_unanswered(&mut self, scope: &Scope) {
        for exchange in self.unanswered.drain(..) {
            let is_timeout = matches!(exchange.failure(), Some(Failure::Timeout(_)));
            let expected =
                if is_timeout { "if it is merely slow, raise --timeout" } else { "expected a JSON-RPC response" };
            // A finding that says what came instead is the better one.
            if exchange.failure() == Some(&Failure::Garbage) && scope.has_failed("http/request-content-type") {
                continue;
            }
            scope.fail(Finding::outcome("jsonrpc/request-answered", &exchange, expected).on(exchange.sent.subject()));
        }
    }
}

fn judge_status(scope: &Scope, exchange: &Exchange, status: u16) {
    let sent = &exchange.sent;
    let blames_client = matches!(
        exchange.code(),
        Some(
            code::PARSE_ERROR
                | code::INVALID_REQUEST
                | code::METHOD_NOT_FOUND
                | code::INVALID_PARAMS
                | code::RESOURCE_NOT_FOUND
        )
    );
    if !sent.intent.is_legal() || blames_client {
        scope.judge("robustness/no-http-500", status != 500, |rule| {
            Finding::outcome(rule, exchange, "a client's mistake is no server error")
        });
    } else if status == 500 && exchange.reply.is_none() && sent.is_request() && !sent.is_barrier {
        scope.fail(Finding::outcome(VALID_INPUT, exchange, "expected a JSON-RPC response").on(sent.subject()));
    }
}
