//! Rules that judge whatever a server sends, whoever made it send that.

mod errors;
mod framing;
mod http;
mod input;
mod jsonrpc;
mod lifecycle;
mod liveness;
mod logging;
mod progress;
mod sampling;
mod shapes;
mod subscriptions;
mod tasks;
mod tools;

use std::{ops::Deref, sync::Arc};

use serde_json::Value;

use super::{Book, Finding};
use crate::{
    driver::{Context, Event, Link, Observer, Received, Sent, ServerInfo, Transport},
    protocol::{Kind, Revision, headers, meta},
};

/// All monitors of one session.
pub struct Monitor {
    scope: Scope,
    jsonrpc: jsonrpc::ServerRequests,
    lifecycle: lifecycle::Lifecycle,
    liveness: liveness::Liveness,
    http: http::Streams,
    progress: progress::Progress,
    logging: logging::Logging,
    subscriptions: subscriptions::Subscriptions,
    input: input::Input,
    tasks: tasks::Tasks,
}

/// What every monitor knows.
struct Scope {
    book: Arc<Book>,
    revision: Revision,
    transport: Transport,
    server: Arc<ServerInfo>,
    /// The capabilities that we declared in the handshake.
    declared: Value,
}

impl Deref for Scope {
    type Target = Book;

    fn deref(&self) -> &Book {
        &self.book
    }
}

impl Scope {
    /// Whether a server of both eras must take `request` for one of this revision, not for older traffic.
    fn is_of_revision(&self, request: &Sent) -> bool {
        let version = self.revision.as_str();
        let header = request.http.as_ref().map(|(_, given)| given.get(headers::PROTOCOL_VERSION));
        !self.revision.is_modern()
            || request.method() != "ping"
                && request.meta(meta::PROTOCOL_VERSION) == version
                && header.is_none_or(|header| header.is_some_and(|header| header == version))
    }

    /// Judges one part of a message. `problem` is called only if the rule does not hold.
    fn require(
        &self,
        rule: &'static str,
        holds: bool,
        (received, pointer): (&Received, &str),
        problem: impl FnOnce() -> String,
    ) {
        self.judge(rule, holds, |rule| Finding::new(rule, problem()).at(received, pointer));
    }
}

impl Monitor {
    /// Monitors for the session of `context`, which write to `book`.
    pub fn new(book: Arc<Book>, Context { revision, transport, server }: Context) -> Self {
        Self {
            scope: Scope { book, revision, transport, server, declared: Value::Null },
            jsonrpc: Default::default(),
            lifecycle: Default::default(),
            liveness: Default::default(),
            http: Default::default(),
            progress: Default::default(),
            logging: Default::default(),
            subscriptions: Default::default(),
            input: Default::default(),
            tasks: Default::default(),
        }
    }

    fn on_received(&mut self, received: &Received) {
        let scope = &self.scope;
        framing::judge(scope, received);
        if received.kind == Kind::Other || std::mem::take(&mut self.http.is_replaying) {
            return;
        }
        jsonrpc::judge(scope, received);
        shapes::judge(scope, received);
        // Over HTTP a further `initialize` opens another session, of which the other monitors know nothing.
        if carrier(received).is_some_and(|sent| sent.method() == "initialize" && !sent.intent.is_legal()) {
            return;
        }
        self.jsonrpc.judge(scope, received);
        self.lifecycle.judge(scope, received);
        self.progress.judge(scope, received);
        self.logging.judge(scope, received);
        self.subscriptions.judge(scope, received);
        self.input.judge(scope, received);
        self.tasks.judge(scope, received);
        if let Some(request) = answered_request(received) {
            errors::judge(scope, received, request);
            tools::judge(scope, received, request);
        }
    }
}

impl Observer for Monitor {
    fn observe(&mut self, event: &Event) {
        match event {
            Event::Sent(sent) => {
                if sent.method() == "initialize" && self.scope.declared.is_null() {
                    self.scope.declared = sent.params()["capabilities"].clone();
                }
                self.jsonrpc.note(sent);
                self.lifecycle.note(sent);
                self.progress.note(sent);
                self.logging.note(&self.scope, sent);
                self.subscriptions.note(sent);
            }
            Event::Received(received) => self.on_received(received),
            _ => {}
        }
        self.liveness.observe(&self.scope, event);
        if self.scope.transport == Transport::Http {
            self.http.observe(&self.scope, event);
        }
    }
}

/// The well-formed request that `received` is the first response to.
fn answered_request(received: &Received) -> Option<&Arc<Sent>> {
    received.answers.as_ref().filter(|(sent, link)| sent.is_request() && *link != Link::Repeat).map(|(sent, _)| sent)
}

/// The HTTP request whose response carried `received`.
fn carrier(received: &Received) -> Option<&Arc<Sent>> {
    received.stream.as_ref().map(|(sent, _)| sent)
}
