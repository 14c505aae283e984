//! Works through what the transport read: decodes it, places it, shows it to the observer and answers the server.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use reqwest::Method;
use serde_json::Value;
use tokio::time::timeout_at;

use super::{
    EXIT_WAIT, Session, State,
    decode::{Excess, Piece},
    exchange::Manner,
};
use crate::{
    driver::{
        Document, Ending, Event, Exit, Failure, Flaw, Head, Link, Outcome, Received, Sent, Ticket, response_to,
        transport::{Arrival, Stamped},
    },
    protocol::{Kind, Reply, headers, sse::SseEvent},
};

const INBOX_MESSAGES: usize = 10_000;
const INBOX_BYTES: usize = 4 << 20;
/// Requests of the server that are answered between two frames of our own. A flood beyond it is ignored.
const ANSWERS_IN_A_ROW: usize = 1000;
/// The wait before resuming a stream whose server named none.
const DEFAULT_RETRY: Duration = Duration::from_millis(50);
/// Event streams that may stay open after their response before the oldest is dropped.
const LINGERING_STREAMS: usize = 64;

/// The most recent notifications and requests of the server.
#[derive(Default)]
pub(super) struct Inbox {
    messages: VecDeque<Arc<Received>>,
    bytes: usize,
    dropped: usize,
}

impl Inbox {
    fn push(&mut self, message: Arc<Received>) {
        while (self.messages.len() >= INBOX_MESSAGES || self.bytes > INBOX_BYTES)
            && let Some(oldest) = self.messages.pop_front()
        {
            self.bytes -= oldest.bytes.len();
            self.dropped += 1;
        }
        self.bytes += message.bytes.len();
        self.messages.push_back(message);
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<Received>> {
        self.messages.iter()
    }

    /// How many messages it has ever held.
    pub fn count(&self) -> usize {
        self.dropped + self.messages.len()
    }

    pub fn since(&self, count: usize) -> impl Iterator<Item = &Arc<Received>> {
        self.messages.range(count.saturating_sub(self.dropped)..)
    }
}

/// An HTTP response that has not ended.
pub(super) struct Stream {
    pub sent: Arc<Sent>,
    /// The request that it carries the answer to: `sent`, or the one whose stream `sent` resumes.
    origin: Arc<Sent>,
    head: Option<Arc<Head>>,
    last_event_id: Option<String>,
    retry: Duration,
}

impl Stream {
    pub fn new(sent: Arc<Sent>) -> Self {
        Self { origin: Arc::clone(&sent), sent, head: None, last_event_id: None, retry: DEFAULT_RETRY }
    }
}

impl Session {
    /// Handles what has arrived, without waiting.
    pub(super) fn drain(&mut self) {
        for _ in 0..self.arrivals.len() {
            if let Ok(stamped) = self.arrivals.try_recv() {
                self.handle(stamped);
            }
        }
    }

    /// Takes `line` as if the server had written it, for traffic that passed elsewhere.
    pub(crate) fn overhear(&mut self, line: Bytes) {
        self.on_line(line, true, Instant::now());
    }

    /// Makes progress, waiting no longer than `deadline`. Tells whether there was any before the deadline.
    pub(super) async fn step(&mut self, deadline: Instant) -> bool {
        match self.state {
            State::Over(..) => return false,
            State::OutputEnded => {
                self.collect_exit().await;
                return true;
            }
            State::Open => {}
        }
        let Some(due) = self.correlator.adoption_due().filter(|due| *due < deadline) else {
            return self.read_until(deadline).await;
        };
        if !self.read_until(due).await
            && let Some(orphan) = self.correlator.adopt()
        {
            self.deliver(orphan);
        }
        true
    }

    /// Handles one arrival. Tells whether it came before `deadline`, so that a flood cannot stretch a wait.
    pub(super) async fn read_until(&mut self, deadline: Instant) -> bool {
        let stamped = match self.arrivals.try_recv() {
            Ok(stamped) => stamped,
            Err(_) => match timeout_at(deadline.into(), self.arrivals.recv()).await {
                Ok(Some(stamped)) => stamped,
                Ok(None) | Err(_) => return false,
            },
        };
        let is_in_time = stamped.at <= deadline;
        self.handle(stamped);
        is_in_time
    }

    /// Ends the session if the server's output has ended.
    pub(super) async fn collect_exit(&mut self) {
        if self.state != State::OutputEnded {
            return;
        }
        let exit = match &mut self.process {
            Some(process) => process.stop(EXIT_WAIT).await,
            None => Exit::default(),
        };
        self.emit(Event::Lost(exit.clone()));
        self.give_up(Failure::Exited, exit);
    }

    /// Delivers whatever was held back in the hope of making sense of it.
    pub(super) fn flush_inbound(&mut self) {
        if let Some(piece) = self.decoder.release() {
            self.receive(piece, None, Instant::now());
        }
        if let Some(orphan) = self.correlator.disown() {
            self.deliver(orphan);
        }
    }

    /// Drops the HTTP response that carries the answer to a frame.
    pub(super) fn drop_stream(&mut self, origin: Ticket) {
        let tickets: Vec<_> = self
            .streams
            .iter()
            .filter(|(_, stream)| stream.origin.ticket == origin)
            .map(|(&ticket, _)| ticket)
            .collect();
        for ticket in tickets {
            self.wire.abort(ticket);
            if let Some(stream) = self.streams.remove(&ticket) {
                self.emit(Event::StreamEnded(stream.sent, Ending::Client));
            }
            if ticket != origin {
                self.correlator.retire(ticket);
            }
        }
    }

    pub(super) fn drop_streams(&mut self) {
        while let Some(origin) = self.streams.values().map(|stream| stream.origin.ticket).min() {
            self.drop_stream(origin);
        }
    }

    fn handle(&mut self, Stamped { arrival, at, .. }: Stamped) {
        self.on_arrival(arrival, at);
    }

    pub(super) fn on_arrival(&mut self, arrival: Arrival, at: Instant) {
        match arrival {
            Arrival::Line(line, is_terminated) => self.on_line(line, is_terminated, at),
            Arrival::Message(bytes, flaw) => match self.decoder.body(bytes) {
                Ok(piece) => self.receive(Piece { flaw: piece.flaw.or(flaw), ..piece }, None, at),
                Err(Excess(what)) => self.on_limit(None, what),
            },
            Arrival::Undelivered(ticket, refusal) => self.on_undelivered(ticket, refusal),
            Arrival::Postponed(until) => self.postponed = self.postponed.max(Some(until)),
            Arrival::RateLimited => self.give_up(Failure::Limit("a rate limit".to_owned()), Exit::default()),
            Arrival::Unconnected(failure) => self.give_up(failure, Exit::default()),
            Arrival::Head(ticket, head) => self.on_head(ticket, Arc::new(head)),
            Arrival::Event(ticket, event, is_terminated) => self.on_event(ticket, event, is_terminated, at),
            Arrival::Body(ticket, body) => self.on_body(ticket, body, at),
            Arrival::End(ticket, error) => self.on_end(ticket, error),
            Arrival::TooLarge(ticket) => {
                let limit = self.driver.options().limits.max_message;
                self.on_limit(ticket, format!("a message of more than {limit} bytes (--max-message)"));
            }
            Arrival::Closed if self.is_open() => {
                self.flush_inbound();
                self.state = State::OutputEnded;
            }
            Arrival::Closed => {}
        }
    }

    fn on_line(&mut self, line: Bytes, is_terminated: bool, at: Instant) {
        let mut pieces = Vec::with_capacity(1);
        let decoded = self.decoder.line(line, &mut pieces);
        for piece in pieces {
            self.receive(piece.terminated(is_terminated), None, at);
        }
        if let Err(Excess(what)) = decoded {
            self.on_limit(None, what);
        }
    }

    fn on_head(&mut self, ticket: Ticket, head: Arc<Head>) {
        let Some(stream) = self.streams.get_mut(&ticket) else { return };
        stream.head = Some(Arc::clone(&head));
        let sent = Arc::clone(&stream.sent);
        if sent.method() == "initialize" && self.session_id.is_none() && self.server.opening.is_null() {
            self.session_id = head.headers.get(headers::SESSION_ID).filter(|_| head.is_success()).cloned();
        }
        for pending in self.correlator.pending.values_mut().filter(|pending| pending.carrier == ticket) {
            pending.head = Some(Arc::clone(&head));
        }
        self.emit(Event::Head(Arc::clone(&sent), Arc::clone(&head)));
        if head.is_event_stream() && !sent.is_request() && sent.intent.is_legal() && !sent.in_batch
            || sent.is_get() && head.is_success()
        {
            self.settle(ticket, Outcome::Silent, None);
        }
    }

    fn on_event(&mut self, ticket: Ticket, event: SseEvent, is_terminated: bool, at: Instant) {
        let Some(stream) = self.streams.get_mut(&ticket) else { return };
        if let Some(id) = &event.id {
            if stream.last_event_id.is_none() && stream.sent.is_request() {
                self.resumption_point = Some(id.clone()).filter(|id| !id.is_empty());
            }
            stream.last_event_id = Some(id.clone()).filter(|id| !id.is_empty());
        }
        stream.retry = event.retry.map_or(stream.retry, Duration::from_millis);
        let (sent, data) = (Arc::clone(&stream.sent), event.message().cloned());
        self.emit(Event::Sse(sent, event));
        match data.map(|data| self.decoder.body(data)) {
            Some(Ok(piece)) => self.receive(piece.terminated(is_terminated), Some(ticket), at),
            Some(Err(Excess(what))) => self.on_limit(Some(ticket), what),
            None => {}
        }
    }

    fn on_body(&mut self, ticket: Ticket, body: Bytes, at: Instant) {
        for pending in self.correlator.pending.values_mut().filter(|pending| pending.carrier == ticket) {
            pending.body = body.clone();
        }
        let Some(Stream { sent, head: Some(head), .. }) = self.streams.get(&ticket).filter(|_| !body.is_empty()) else {
            return;
        };
        let owes_message = head.is_success() && sent.is_request();
        match self.decoder.body(body) {
            // Other bodies may hold anything, such as a framework's own error page.
            Ok(piece)
                if owes_message
                    || piece.value.is_array() && head.is_success()
                    || piece.value.get("jsonrpc").is_some() =>
            {
                self.receive(piece, Some(ticket), at);
            }
            Ok(_) => {}
            Err(Excess(what)) => self.on_limit(Some(ticket), what),
        }
    }

    fn on_end(&mut self, ticket: Ticket, error: Option<String>) {
        let Some(stream) = self.streams.remove(&ticket) else { return };
        self.emit(Event::StreamEnded(Arc::clone(&stream.sent), error.clone().map_or(Ending::Server, Ending::Broken)));
        let origin = stream.origin.ticket;
        if ticket != origin {
            self.correlator.retire(ticket);
        }
        let open: Vec<_> = self.correlator.carried_by(origin).map(|pending| Arc::clone(&pending.sent)).collect();
        let was_stream = stream.head.as_ref().is_some_and(|head| head.is_event_stream());
        let awaits_answer = open.iter().any(|sent| sent.is_request() && sent.cancelled().is_none());
        if let Some(id) =
            stream.last_event_id.as_ref().filter(|_| awaits_answer && was_stream && !self.revision.is_modern())
        {
            let get = self.http_frame(Method::GET).with_header(headers::LAST_EVENT_ID, id);
            let resumed = self.dispatch(get, Manner { is_unawaited: true, delay: stream.retry, ..Manner::default() });
            if let Some(next) = self.streams.get_mut(&resumed) {
                *next = Stream { sent: Arc::clone(&next.sent), head: None, ..stream };
            }
            return;
        }
        for sent in open {
            let outcome = match (&stream.head, &error) {
                (Some(head), _) if !head.is_success() => Outcome::Failed(Failure::Status(head.status)),
                (Some(_), _) if !sent.is_request() || sent.cancelled().is_some() => Outcome::Silent,
                (_, Some(error)) => Outcome::Failed(Failure::Disconnected(error.clone())),
                (_, None) => Outcome::Failed(Failure::Garbage),
            };
            self.settle(sent.ticket, outcome, None);
        }
    }

    fn on_undelivered(&mut self, carrier: Ticket, refusal: Result<Document, String>) {
        let tickets: Vec<_> = self.correlator.carried_by(carrier).map(|pending| pending.sent.ticket).collect();
        for ticket in tickets {
            if let (Ok(answer), Some(pending)) = (&refusal, self.correlator.pending.get_mut(&ticket)) {
                (pending.head, pending.body) = (Some(Arc::clone(&answer.head)), answer.body.clone());
            }
            let failure =
                refusal.clone().map_or_else(Failure::Disconnected, |answer| Failure::Status(answer.head.status));
            self.settle(ticket, Outcome::Failed(failure), None);
        }
    }

    /// On stdio there is no telling whose answer was lost, so the session ends.
    fn on_limit(&mut self, ticket: Option<Ticket>, what: String) {
        self.driver.note_limit(format!("the server sent {what}"));
        let Some(ticket) = ticket else { return self.give_up(Failure::Limit(what), Exit::default()) };
        if let Some(origin) = self.streams.get(&ticket).map(|stream| stream.origin.ticket) {
            self.drop_stream(origin);
            self.settle(origin, Outcome::Failed(Failure::Limit(what)), None);
        }
    }

    fn receive(&mut self, Piece { bytes, value, flaw }: Piece, ticket: Option<Ticket>, at: Instant) {
        let stream = ticket.and_then(|ticket| self.streams.get(&ticket));
        let origin = stream.map(|stream| Arc::clone(&stream.origin));
        let stream = stream.and_then(|stream| Some((Arc::clone(&stream.sent), stream.head.clone()?)));
        let (messages, is_batch) = match value {
            Value::Array(members) if members.iter().any(|member| Kind::of(member) != Kind::Other) => (members, true),
            single => (vec![single], false),
        };
        for (index, message) in messages.into_iter().enumerate() {
            let kind = Kind::of(&message);
            let answers = match (kind, &origin) {
                (Kind::Response, Some(origin)) => self.correlator.on_stream(&message, origin),
                (Kind::Response, None) => self.correlator.on_line(&message),
                _ => None,
            };
            let (bytes, flaw, stream) = (bytes.clone(), flaw.clone(), stream.clone());
            let received =
                Received { bytes, message, kind, flaw, batch_index: is_batch.then_some(index), stream, answers, at };
            if kind == Kind::Response && origin.is_none() {
                if let Some(orphan) = self.correlator.disown() {
                    self.deliver(orphan);
                }
                if received.answers.is_none() {
                    self.correlator.hold(received);
                    continue;
                }
            }
            self.deliver(received);
        }
    }

    fn deliver(&mut self, received: Received) {
        let received = Arc::new(received);
        self.emit(Event::Received(Arc::clone(&received)));
        match (received.kind, &received.answers) {
            (Kind::Response, Some((sent, Link::Answer | Link::OtherId))) => {
                let _ = sent.answered.set(received.at);
                if sent.method() == "tools/list" {
                    self.driver.policy().learn(&received.message["result"]);
                }
                self.settle(sent.ticket, Reply::of(&received.message).into(), Some(Arc::clone(&received)));
                if self.streams.len() > LINGERING_STREAMS + self.correlator.pending.len() {
                    let lingering = self.streams.values().filter(|stream| stream.origin.answered().is_some());
                    lingering
                        .map(|stream| stream.origin.ticket)
                        .min()
                        .into_iter()
                        .for_each(|oldest| self.drop_stream(oldest));
                }
            }
            (Kind::Request, _) => {
                self.answer(&received);
                self.inbox.push(received);
            }
            (Kind::Notification, _) => self.inbox.push(received),
            (Kind::Response | Kind::Other, _) => {}
        }
    }

    fn answer(&mut self, request: &Received) {
        self.answered_in_a_row += 1;
        if self.answered_in_a_row > ANSWERS_IN_A_ROW {
            return;
        }
        let Some(response) = response_to(&request.message, &self.responder) else { return };
        self.dispatch(self.message(response), Manner { is_unawaited: true, ..Manner::default() });
    }
}

impl Piece {
    fn terminated(self, is_terminated: bool) -> Self {
        Self { flaw: self.flaw.or((!is_terminated).then_some(Flaw::Unterminated)), ..self }
    }
}
