//! Lanes that each have an HTTP connection of their own.

mod lane;
mod library;
mod route;
mod socket;

use std::{
    io,
    time::{Duration, Instant},
};

pub use lane::HttpLane;
pub use route::{Dial, Route, SessionHeaders};

use crate::driver::Head;

/// Below the keep-alive time of common servers, so that we never write to a connection that is being closed.
pub const IDLE_CONNECTION: Duration = Duration::from_millis(1500);

/// An HTTP/1.1 request as bytes, in two parts so that a long body need not be copied.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The whole head, and any part of the body.
    start: &'a [u8],
    rest: &'a [u8],
}

/// What matters of the head of a response.
pub struct Opening {
    status: u16,
    is_event_stream: bool,
    location: Option<String>,
    /// All of it, if that was asked for.
    head: Option<Box<Head>>,
}

impl Opening {
    fn new(status: u16) -> Self {
        Self { status, is_event_stream: false, location: None, head: None }
    }

    fn note(&mut self, name: &str, value: &[u8]) {
        const STREAM: &[u8] = b"text/event-stream";
        if name.eq_ignore_ascii_case("content-type") {
            self.is_event_stream = value.get(..STREAM.len()).is_some_and(|start| start.eq_ignore_ascii_case(STREAM));
        } else if matches!(self.status, 307 | 308) && name.eq_ignore_ascii_case("location") {
            self.location = Some(String::from_utf8_lossy(value).into_owned());
        }
    }

    fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

/// Some bytes of a body.
pub struct Piece<'a> {
    bytes: &'a [u8],
    /// When they were read.
    at: Instant,
    /// Whether it is known that no more follow.
    is_last: bool,
}

/// A connection that carries one request at a time.
pub trait Wire {
    /// Sends a request, and reads the head of its response.
    async fn send(&mut self, request: Request<'_>, keeps_head: bool) -> io::Result<Opening>;

    /// The next bytes of the body, until it ends.
    async fn piece(&mut self) -> io::Result<Option<Piece<'_>>>;

    /// Whether the body has been read to its end.
    fn is_finished(&self) -> bool;

    /// Whether it can take another request `now`.
    fn is_reusable(&mut self, now: Instant) -> bool;
}
