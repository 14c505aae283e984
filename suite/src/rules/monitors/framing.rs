//! Whether what the server wrote is messages at all, one to a line or event.

use serde_json::json;

use super::{Scope, carrier};
use crate::{
    driver::{Flaw, Received, Transport},
    protocol::{Kind, Revision, json},
    rules::{Finding, Trace},
};

const ONE_PER_LINE: &str = "stdio/one-message-per-line";

pub fn judge(scope: &Scope, received: &Received) {
    let is_stdio = scope.transport == Transport::Stdio;
    let only_messages = match scope.transport {
        Transport::Stdio => "stdio/stdout-only-messages",
        Transport::Sse => "sse/message-events",
        Transport::Http | Transport::WebSocket => "http/request-content-type",
    };
    let fail = |rule, message: String, mark| {
        let finding = Finding::new(rule, message);
        let finding = carrier(received).into_iter().fold(finding, |finding, sent| finding.after(sent).about(sent));
        scope.fail(finding.trace(Trace::Bytes(received.bytes.clone(), mark)));
    };
    let place = if is_stdio { "stdout" } else { "the response" };
    let text = || json::shorten(&String::from_utf8_lossy(&received.bytes[..received.bytes.len().min(400)]), 60);
    match &received.flaw {
        Some(Flaw::NotJson(_)) if received.bytes.trim_ascii().is_empty() => {
            fail(only_messages, format!("{place} carries an empty line"), None);
        }
        Some(Flaw::NotJson(reason)) if received.bytes.starts_with(b"{") => {
            fail(only_messages, format!("{place} carries broken JSON: {reason}"), None);
        }
        Some(Flaw::NotJson(_)) => {
            fail(only_messages, format!("{place} carries text that is not JSON: {}", text()), None)
        }
        Some(Flaw::StrayText(range)) => {
            fail(only_messages, "other text shares a line with a message".into(), Some(range.clone()));
        }
        _ if received.message == json!([]) && scope.revision == Revision::V2025_03_26 => {
            fail("jsonrpc/batch-no-empty-array", "the server sent an empty array".into(), None);
        }
        // A batch is our own mistake in the other revisions, and the server may treat it as it likes.
        _ if received.message == json!([]) => {}
        _ if received.kind == Kind::Other => {
            fail(only_messages, format!("{place} carries JSON that is no JSON-RPC message: {}", text()), None);
        }
        Some(Flaw::NotUtf8(range)) => fail("jsonrpc/utf8", "a message is not valid UTF-8".into(), Some(range.clone())),
        Some(Flaw::SpansLines) => fail(ONE_PER_LINE, "a message takes several lines".into(), None),
        Some(Flaw::SharesLine) => fail(ONE_PER_LINE, "several messages share one line".into(), None),
        Some(Flaw::Unterminated) if is_stdio => fail(ONE_PER_LINE, "no newline follows a message".into(), None),
        Some(Flaw::Unterminated) => {
            fail("http/sse-event-complete", "no blank line ends an event, so no client receives it".into(), None);
        }
        Some(Flaw::EventName(name)) => {
            fail(only_messages, format!("a message came in an event of the type {}", json::shorten(name, 60)), None);
        }
        None => {
            scope.pass("jsonrpc/utf8");
            match &received.stream {
                None => [only_messages, ONE_PER_LINE].into_iter().for_each(|rule| scope.pass(rule)),
                Some((_, head)) if head.is_event_stream() => scope.pass("http/sse-event-complete"),
                Some(_) => {}
            }
            judge_batch(scope, received);
        }
    }
}

fn judge_batch(scope: &Scope, received: &Received) {
    let was_asked_for =
        received.answers.as_ref().is_some_and(|(sent, _)| sent.in_batch || sent.bytes.starts_with(b"["));
    let is_single = received.batch_index.is_none() || was_asked_for;
    let finding = |rule| {
        Finding::new(rule, "a message came wrapped in an array").trace(Trace::Bytes(received.bytes.clone(), None))
    };
    if scope.revision != Revision::V2025_03_26 {
        scope.judge("jsonrpc/no-batch-output", is_single, finding);
    } else if !is_single && received.stream.as_ref().is_some_and(|(_, head)| !head.is_event_stream()) {
        scope.fail(finding("http/request-content-type"));
    }
}
