//! HTTP responses and the event streams in them.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use reqwest::Method;

use super::{Scope, carrier};
use crate::{
    driver::{Ending, Event, Exchange, Head, Received, Sent, Ticket},
    protocol::{Kind, headers, shapes, sse::SseEvent},
    rules::{Finding, Trace},
};

/// Event ids that are remembered.
const REMEMBERED_EVENTS: usize = 20_000;
/// How long a stream must have outlived its response before that counts as not ending it.
const LINGERING: Duration = Duration::from_millis(900);
const CARRIES_RESPONSE: &str = "http/stream-carries-response";

#[derive(Default)]
pub struct Streams {
    open: HashMap<Ticket, Stream>,
    /// The stream that each event id first came on.
    event_ids: HashMap<String, Ticket>,
    /// The latest request or progress notification, which no correct server repeats, with its stream.
    latest_unique: Option<(Bytes, Ticket)>,
    /// Whether the latest event is the replay of one that has been judged.
    pub is_replaying: bool,
}

#[derive(Default)]
struct Stream {
    has_begun: bool,
    has_event_id: bool,
    has_retry: bool,
    /// For a resumption, the stream that it continues.
    resumes: Option<Ticket>,
}

impl Streams {
    pub fn observe(&mut self, scope: &Scope, event: &Event) {
        match event {
            Event::Head(sent, head) => self.on_head(scope, sent, head),
            Event::Sse(sent, event) => self.on_event(scope, sent, event),
            Event::Received(received) => self.on_received(scope, received),
            Event::StreamEnded(sent, ending) => self.on_end(scope, sent, ending),
            Event::Settled(exchange) => judge_acceptance(scope, exchange),
            _ => {}
        }
    }

    fn on_head(&mut self, scope: &Scope, sent: &Arc<Sent>, head: &Arc<Head>) {
        let finding =
            |rule, problem: String| Finding::new(rule, problem).after(sent).trace(Trace::Head(Arc::clone(head)));
        if sent.is_request() && head.is_success() {
            let is_typed = head.is_event_stream() || head.is_of_type("application/json");
            scope.judge("http/request-content-type", is_typed, |rule| {
                finding(
                    rule,
                    format!("{} got HTTP {} with neither JSON nor an event stream", sent.describe(), head.status),
                )
                .about(sent)
            });
        }
        if sent.is_request() && sent.intent.is_legal() && (head.is_success() || head.status == 405) {
            let rule = if scope.revision.is_modern() { "http/endpoint-post" } else { "http/endpoint-post-and-get" };
            scope.judge(rule, head.is_success(), |rule| {
                finding(rule, format!("the POST of {} got HTTP 405", sent.describe())).about(sent)
            });
        }
        if let Some(id) = head.headers.get(headers::SESSION_ID).filter(|_| sent.method() == "initialize") {
            let is_visible = !id.is_empty() && id.as_bytes().iter().all(u8::is_ascii_graphic);
            scope.judge("http/session-id-charset", is_visible, |rule| {
                finding(rule, "the session id is not all visible ASCII".into())
            });
        }
        if head.is_event_stream() {
            let is_unbuffered =
                head.headers.get("x-accel-buffering").is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"no"));
            if sent.is_request() && sent.intent.is_legal() {
                scope.judge("http/no-accel-buffering", is_unbuffered, |rule| {
                    finding(rule, "an event stream lacks `X-Accel-Buffering: no`".into())
                });
            }
            let last_event = sent.http.as_ref().and_then(|(_, map)| map.get(headers::LAST_EVENT_ID)?.to_str().ok());
            let resumes = last_event.and_then(|id| self.event_ids.get(id)).copied();
            self.open.insert(sent.ticket, Stream { resumes, ..Stream::default() });
        }
    }

    fn on_event(&mut self, scope: &Scope, sent: &Arc<Sent>, event: &SseEvent) {
        let is_known = event.id.as_ref().is_some_and(|id| self.event_ids.contains_key(id));
        self.is_replaying = is_known && sent.has_header(headers::LAST_EVENT_ID);
        let Some(stream) = self.open.get_mut(&sent.ticket) else { return };
        let finding = |rule, problem: String| {
            let id = event.id.as_ref().map(|id| format!("id: {id}\n")).unwrap_or_default();
            let lines = [id.as_bytes(), b"data: ", event.data.as_deref().unwrap_or_default()].concat();
            Finding::new(rule, problem).after(sent).trace(Trace::Bytes(lines.into(), None))
        };
        stream.has_retry |= event.retry.is_some();
        stream.has_event_id |= event.id.is_some();
        // Before the handshake is over, the server cannot know that the client copes with an empty event.
        let is_priming_due = sent.is_request() && sent.intent.is_legal() && sent.method() != "initialize";
        if (event.data.is_some() || event.id.is_some())
            && !std::mem::replace(&mut stream.has_begun, true)
            && is_priming_due
            && sent.has_header(headers::PROTOCOL_VERSION)
        {
            scope.judge("http/priming-event", event.id.is_some() && event.message().is_none(), |rule| {
                finding(rule, "the stream does not begin with an event that has an id and no data".into())
            });
        }
        let Some(id) = event.id.as_ref().filter(|id| !id.is_empty() && event.data.is_some()) else { return };
        match (self.event_ids.get(id), stream.resumes) {
            (first, Some(resumed)) => scope.judge(
                "http/replay-same-stream",
                first.is_none_or(|first| *first == resumed) || scope.has_failed("http/event-id-unique"),
                |rule| finding(rule, format!("the event {id:?} of another stream was replayed")),
            ),
            _ if sent.has_header(headers::LAST_EVENT_ID) => return,
            // A further `initialize` may open another session, which has ids of its own.
            (Some(_), None) if sent.method() == "initialize" => return,
            (first, None) => scope.judge("http/event-id-unique", first.is_none(), |rule| {
                finding(rule, format!("a second event has the id {id:?}"))
            }),
        }
        if self.event_ids.len() < REMEMBERED_EVENTS {
            self.event_ids.entry(id.clone()).or_insert(stream.resumes.unwrap_or(sent.ticket));
        }
    }

    fn on_received(&mut self, scope: &Scope, received: &Received) {
        let Some(sent) = carrier(received).filter(|sent| self.open.contains_key(&sent.ticket)) else { return };
        if received.kind == Kind::Response && received.answers.is_some() {
            scope.pass(CARRIES_RESPONSE);
        }
        if sent.has_header(headers::LAST_EVENT_ID) {
            return;
        }
        if sent.is_get() {
            scope.pass("http/get-stream-unrelated");
            scope.require("http/get-stream-no-responses", received.kind != Kind::Response, (received, ""), || {
                "a response came on the GET stream".into()
            });
        }
        if received.kind == Kind::Request || received.method() == "notifications/progress" {
            let previous = self.latest_unique.replace((received.bytes.clone(), sent.ticket));
            let is_copy = previous.is_some_and(|(bytes, other)| {
                bytes == received.bytes && other != sent.ticket && self.open.contains_key(&other)
            });
            scope.require("http/no-broadcast", !is_copy, (received, ""), || {
                format!("{} came on two streams", received.method())
            });
        }
    }

    fn on_end(&mut self, scope: &Scope, sent: &Arc<Sent>, ending: &Ending) {
        let Some(stream) = self.open.remove(&sent.ticket).filter(|_| sent.is_request() && sent.cancelled().is_none())
        else {
            return;
        };
        let judge = |rule, holds, problem: &str| {
            scope.judge(rule, holds, |rule| {
                Finding::new(rule, format!("the stream of {} {problem}", sent.describe())).after(sent)
            });
        };
        match (sent.answered(), ending) {
            (Some(answered), Ending::Client) if answered.elapsed() >= LINGERING => {
                judge("http/stream-ends-after-response", false, "stayed open after the response");
            }
            (_, Ending::Client) => {}
            (Some(_), _) => ["http/stream-ends-after-response", "http/stream-not-closed-early"]
                .into_iter()
                .for_each(|rule| scope.pass(rule)),
            (None, _) if stream.has_event_id => {
                judge("http/stream-not-closed-early", false, "was closed before the response");
                judge("http/retry-before-disconnect", stream.has_retry, "was closed early without a `retry` field");
            }
            (None, _) => {
                let problem =
                    format!("the stream of {} ended without the response, and cannot be resumed", sent.describe());
                scope.fail(Finding::new(CARRIES_RESPONSE, problem).after(sent).about(sent).root_cause());
            }
        }
    }
}

/// Judges the status that a posted notification or response got.
fn judge_acceptance(scope: &Scope, exchange: &Exchange) {
    let sent = &exchange.sent;
    let is_post = sent.http.as_ref().is_some_and(|(method, _)| method == Method::POST);
    let Some(head) = exchange
        .head
        .as_ref()
        .filter(|_| is_post && sent.id.is_none() && sent.intent != crate::driver::Intent::Malformed && !sent.in_batch)
    else {
        return;
    };
    let is_known = shapes::client_methods(scope.revision).any(|known| known.name == sent.method());
    let is_right = head.status == 202 && exchange.body.is_empty();
    let rule = match Kind::of(&sent.message) {
        _ if !head.is_success() => return scope.pass("http/notification-refused"),
        // The monitor of JSON-RPC reports a response.
        _ if exchange.reply.is_some() => return,
        Kind::Response => "http/response-accepted",
        _ if is_known => "http/notification-accepted",
        _ => "http/notification-refused",
    };
    scope.judge(rule, is_right, |rule| {
        Finding::outcome(rule, exchange, "expected HTTP 202 with an empty body, or an error status")
    });
}
