//! Streamable HTTP: one request per frame, each answered with a body or an event stream.

use std::{
    collections::{HashMap, HashSet},
    error::Error,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::BytesMut;
use futures_util::{StreamExt, stream};
use reqwest::{
    Client, Method, Response, StatusCode, Url,
    header::{HeaderMap, HeaderValue},
    redirect,
};
use tokio::{
    task::{AbortHandle, JoinSet},
    time::{sleep, timeout},
};

use super::{Arrival, Packet, Sink, TERMINATOR_WAIT, TERMINATOR_WAIT_AGAIN, Wire, is_whole_object};
use crate::{
    driver::{Head, OpenError, Options, Ticket, target::is_loopback},
    protocol::{headers, sse::SseDecoder},
};

const MAX_REDIRECTS: usize = 5;
/// Well below the keep-alive time of common servers, so that we never write to a connection that is being closed.
const IDLE_CONNECTION: Duration = Duration::from_secs(1);
const SESSION_END_WAIT: Duration = Duration::from_secs(2);

/// An endpoint, shared by all sessions of a run.
pub struct Endpoint {
    url: Url,
    client: Client,
    lowercase_client: Client,
    user_headers: HeaderMap,
    max_message: usize,
    /// Every session id that the server issued and that we have not ended.
    open_sessions: Mutex<HashSet<HeaderValue>>,
    omits_terminators: AtomicBool,
}

impl Endpoint {
    pub fn new(url: Url, options: &Options) -> Result<Self, OpenError> {
        let builder = || {
            let mut builder = Client::builder()
                .user_agent(concat!("mcp-assay/", env!("CARGO_PKG_VERSION")))
                .redirect(same_origin_redirects())
                .referer(false)
                .retry(reqwest::retry::never())
                .pool_idle_timeout(IDLE_CONNECTION);
            if is_loopback(&url) {
                builder = builder.no_proxy();
            }
            if url.scheme() == "http" {
                // Loading the system's certificates takes longer than a whole check.
                builder = builder.tls_certs_only([]);
            }
            if options.fresh_connections { builder.pool_max_idle_per_host(0) } else { builder }
        };
        let failed =
            |error: reqwest::Error| OpenError::unreachable(format!("cannot set up HTTP: {}", root_cause(&error)));
        Ok(Self {
            client: builder().http1_title_case_headers().build().map_err(failed)?,
            lowercase_client: builder().build().map_err(failed)?,
            url,
            user_headers: options.headers.clone(),
            max_message: options.limits.max_message,
            open_sessions: Mutex::default(),
            omits_terminators: AtomicBool::new(false),
        })
    }

    /// Ends the sessions that probes opened, and those that an interrupted run left.
    pub async fn end_sessions(&self) {
        let sessions = std::mem::take(&mut *self.open_sessions());
        let ends = stream::iter(sessions).for_each_concurrent(4, |session| async {
            let request = self.client.delete(self.url.clone()).headers(self.user_headers.clone());
            let _ = request.header(headers::SESSION_ID, session).send().await;
        });
        let _ = timeout(SESSION_END_WAIT, ends).await;
    }

    async fn exchange(&self, packet: Packet, sink: &Sink) -> reqwest::Result<()> {
        let Packet { ticket, http_method, .. } = packet;
        if !packet.delay.is_zero() {
            sleep(packet.delay).await;
        }
        let ended = packet.headers.get(headers::SESSION_ID).filter(|_| http_method == Method::DELETE).cloned();
        let client = if packet.lowercase_headers { &self.lowercase_client } else { &self.client };
        let has_body = http_method == Method::POST || !packet.bytes.is_empty();
        let opens_session = !packet.headers.contains_key(headers::SESSION_ID);
        let request =
            client.request(http_method, self.url.clone()).headers(self.user_headers.clone()).headers(packet.headers);
        let mut response = if has_body { request.body(packet.bytes) } else { request }.send().await?;
        let head = Head { status: response.status().as_u16(), headers: std::mem::take(response.headers_mut()) };
        if let Some(session) = ended {
            self.open_sessions().remove(&session);
        } else if let Some(session) = head.headers.get(headers::SESSION_ID).filter(|_| opens_session) {
            self.open_sessions().insert(session.clone());
        }
        let is_event_stream = head.is_event_stream();
        sink.push(Arrival::Head(ticket, head)).await;
        if is_event_stream {
            self.read_events(response, ticket, sink).await
        } else {
            self.read_body(response, ticket, sink).await
        }
    }

    async fn read_body(&self, mut response: Response, ticket: Ticket, sink: &Sink) -> reqwest::Result<()> {
        let mut body = BytesMut::new();
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > self.max_message {
                sink.push(Arrival::TooLarge(Some(ticket))).await;
                return Ok(());
            }
            body.extend_from_slice(&chunk);
        }
        sink.push(Arrival::Body(ticket, body.freeze())).await;
        Ok(())
    }

    async fn read_events(&self, mut response: Response, ticket: Ticket, sink: &Sink) -> reqwest::Result<()> {
        let mut decoder = SseDecoder::new(self.max_message);
        loop {
            let wait =
                if self.omits_terminators.load(Ordering::Relaxed) { TERMINATOR_WAIT_AGAIN } else { TERMINATOR_WAIT };
            let chunk = match timeout(wait, response.chunk()).await {
                Ok(chunk) => Some(chunk?),
                Err(_) => None,
            };
            if let Some(Some(chunk)) = &chunk {
                let Ok(events) = decoder.push(chunk) else {
                    sink.push(Arrival::TooLarge(Some(ticket))).await;
                    return Ok(());
                };
                for event in events {
                    sink.push(Arrival::Event(ticket, event, true)).await;
                }
                continue;
            }
            if decoder.holds_data() {
                let mut rest = decoder.clone();
                if let Some(event) =
                    rest.take_unfinished().filter(|event| event.message().is_some_and(|data| is_whole_object(data)))
                {
                    decoder = rest;
                    self.omits_terminators.store(true, Ordering::Relaxed);
                    sink.push(Arrival::Event(ticket, event, false)).await;
                }
            }
            if chunk.is_some() {
                return Ok(());
            }
        }
    }

    fn open_sessions(&self) -> MutexGuard<'_, HashSet<HeaderValue>> {
        self.open_sessions.lock().expect("no holder panics")
    }
}

/// Follows only redirects that stay within the origin and keep the method and the body.
fn same_origin_redirects() -> redirect::Policy {
    redirect::Policy::custom(|attempt| {
        let keeps_request = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        let stays = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
        if keeps_request && stays && attempt.previous().len() <= MAX_REDIRECTS {
            attempt.follow()
        } else {
            attempt.stop()
        }
    })
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

/// The HTTP requests of one session.
pub struct HttpWire {
    endpoint: Arc<Endpoint>,
    sink: Sink,
    tasks: JoinSet<Ticket>,
    running: HashMap<Ticket, AbortHandle>,
}

impl HttpWire {
    pub fn new(endpoint: Arc<Endpoint>, sink: Sink) -> Self {
        Self { endpoint, sink, tasks: JoinSet::new(), running: HashMap::new() }
    }
}

impl Wire for HttpWire {
    fn send(&mut self, packet: Packet) {
        while let Some(finished) = self.tasks.try_join_next() {
            finished.ok().and_then(|ticket| self.running.remove(&ticket));
        }
        let (endpoint, sink, ticket) = (Arc::clone(&self.endpoint), self.sink.clone(), packet.ticket);
        let task = self.tasks.spawn(async move {
            let error = endpoint.exchange(packet, &sink).await.err();
            sink.push(Arrival::End(ticket, error.map(|error| root_cause(&error)))).await;
            ticket
        });
        self.running.insert(ticket, task);
    }

    fn abort(&mut self, ticket: Ticket) {
        if let Some(task) = self.running.remove(&ticket) {
            task.abort();
        }
    }
}
