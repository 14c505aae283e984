//! Moves bytes. A transport parses no JSON and judges nothing.

pub mod access;
pub mod connection;
pub mod endpoint;
pub mod http;
pub mod sse;
pub mod stream;
pub mod websocket;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use reqwest::{Method, header::HeaderMap};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
};

use super::{Credentials, Document, Failure, Flaw, Head, Ticket};
use crate::protocol::sse::SseEvent;

/// Bytes that may wait for the session before a transport stops reading.
const BACKLOG_BYTES: usize = 4 << 20;
/// How long a message may lack its terminator before it is taken as it is.
const TERMINATOR_WAIT: Duration = Duration::from_secs(1);
/// The same, for a server that has left one out before.
const TERMINATOR_WAIT_AGAIN: Duration = Duration::from_millis(20);

/// A frame on its way out.
pub struct Packet {
    pub ticket: Ticket,
    pub bytes: Bytes,
    pub http_method: Method,
    pub headers: HeaderMap,
    pub credentials: Credentials,
    pub lowercase_headers: bool,
    pub split_at: Option<usize>,
    pub delay: Duration,
}

/// The sending half of a transport. What arrives goes to the [`Sink`] that it was made with.
pub trait Wire: Send + Sync {
    /// Queues a frame.
    fn send(&mut self, packet: Packet);
    /// Drops the HTTP response to a frame.
    fn abort(&mut self, _ticket: Ticket) {}
    /// Ends the server's input.
    fn end_input(&mut self) {}
    /// Stops reading and writing a byte stream, and gives it up.
    fn detach(&mut self) -> Option<BoxFuture<'static, Pipes>> {
        None
    }
}

/// The two directions of a byte stream, named as the server sees them.
pub struct Pipes {
    pub output: Box<dyn AsyncRead + Unpin + Send>,
    pub input: Box<dyn AsyncWrite + Unpin + Send>,
}

/// Something that a transport read.
pub enum Arrival {
    /// A line, and whether a newline ended it.
    Line(Bytes, bool),
    /// What an event of HTTP+SSE or a WebSocket frame holds.
    Message(Bytes, Option<Flaw>),
    /// On HTTP+SSE, the refusal of a POST, or the error that broke it.
    Undelivered(Ticket, Result<Document, String>),
    Head(Ticket, Head),
    /// A block of an event stream, and whether a blank line ended it.
    Event(Ticket, SseEvent, bool),
    Body(Ticket, Bytes),
    /// The end of an HTTP response, with the error that broke it.
    End(Ticket, Option<String>),
    /// A message past the size limit. Nothing follows it on its stream.
    TooLarge(Option<Ticket>),
    /// A rate limit holds our frames back until then.
    Postponed(Instant),
    /// A rate limit has outlasted our patience.
    RateLimited,
    /// There is no connection, though the server may be well: it was refused, or closed in good order.
    Unconnected(Failure),
    /// The end of the byte stream.
    Closed,
}

/// An [`Arrival`] with its time, and its share of the backlog.
pub struct Stamped {
    pub arrival: Arrival,
    pub at: Instant,
    _share: OwnedSemaphorePermit,
}

/// A queue to the session that is bounded in bytes, so that a flooding server is made to wait.
#[derive(Clone)]
pub struct Sink {
    queue: mpsc::UnboundedSender<Stamped>,
    room: Arc<Semaphore>,
}

impl Sink {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Stamped>) {
        let (queue, arrivals) = mpsc::unbounded_channel();
        (Self { queue, room: Arc::new(Semaphore::new(BACKLOG_BYTES)) }, arrivals)
    }

    pub async fn push(&self, arrival: Arrival) {
        const OVERHEAD: usize = 1024;
        let at = Instant::now();
        let size = match &arrival {
            Arrival::Line(bytes, _) | Arrival::Message(bytes, _) | Arrival::Body(_, bytes) => bytes.len(),
            Arrival::Event(_, event, _) => event.data.as_ref().map_or(0, Bytes::len),
            _ => 0,
        };
        let share = (size + OVERHEAD).min(BACKLOG_BYTES) as u32;
        if let Ok(_share) = Arc::clone(&self.room).acquire_many_owned(share).await {
            let _ = self.queue.send(Stamped { arrival, at, _share });
        }
    }
}

/// Whether `bytes` are one whole JSON object, which lacks only its terminator.
fn is_whole_object(bytes: &[u8]) -> bool {
    bytes.trim_ascii_end().ends_with(b"}") && serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_ok()
}
