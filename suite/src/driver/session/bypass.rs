//! Lets the load generator send past a session, and still have its traffic admitted and judged.

use std::time::Instant;

use bytes::Bytes;
use serde_json::Value;

use super::Session;
use crate::{
    driver::{
        Head, Outcome, Outgoing, Process, Refusal,
        transport::{Arrival, Packet, Pipes, Wire},
    },
    protocol::{headers, sse::SseDecoder},
};

struct Unplugged;

impl Wire for Unplugged {
    fn send(&mut self, _: Packet) {}
}

impl Session {
    /// Asks the call policy about a frame, whether the session sends it or not.
    pub(crate) fn admit(&self, frame: &Outgoing) -> Result<(), Refusal> {
        let name_header = frame.headers.get(headers::NAME).and_then(|name| name.to_str().ok());
        self.driver.policy().admit(&frame.body, name_header)
    }

    /// Hands over the pipes of a stdio session, and its process. The session can then only be dropped, or witness.
    pub(crate) async fn take_pipes(&mut self) -> Option<(Pipes, Option<Process>)> {
        let pipes = self.wire.detach()?;
        Some((pipes.await, self.process.take()))
    }

    /// Shows the observer a request that was sent past the session, and the line or HTTP response that it got.
    pub(crate) fn witness(&mut self, request: Value, head: Option<Head>, body: Bytes) {
        let wire = std::mem::replace(&mut self.wire, Box::new(Unplugged));
        let ticket = self.tell(self.message(request));
        let arrivals = match head {
            None => vec![Arrival::Line(body, true)],
            Some(head) if head.is_event_stream() => {
                let events = SseDecoder::new(usize::MAX).push(&body).unwrap_or_default();
                let events = events.into_iter().map(|event| Arrival::Event(ticket, event, true));
                [Arrival::Head(ticket, head)].into_iter().chain(events).chain([Arrival::End(ticket, None)]).collect()
            }
            Some(head) => vec![Arrival::Head(ticket, head), Arrival::Body(ticket, body), Arrival::End(ticket, None)],
        };
        arrivals.into_iter().for_each(|arrival| self.on_arrival(arrival, Instant::now()));
        self.drop_stream(ticket);
        self.settle(ticket, Outcome::Silent, None);
        self.wire = wire;
    }
}
