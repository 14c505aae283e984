//! A broken rule, with the traffic that proves it.

use std::{fmt::Write, ops::Range, sync::Arc};

use bytes::Bytes;
use mcp_assay_reports::{Evidence, Source};
use reqwest::header::HeaderMap;

use super::Concern;
use crate::{
    driver::{Exchange, Head, Received, Secrets, Sent, Ticket},
    protocol::json,
};

/// Bytes of a frame that are kept on each side of the marked part, and of that part itself.
const CONTEXT_BYTES: usize = 300;
/// Further bytes that are searched for secrets, so that none is cut in two and missed.
const SECRET_MARGIN: usize = 8 << 10;

/// One failure of one rule.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The rule's id.
    pub rule: &'static str,
    /// What was seen.
    pub message: String,
    /// What failed. A rule is reported once per subject.
    pub subject: Option<String>,
    /// The traffic that proves it, in order.
    pub traces: Vec<Trace>,
    /// The frame whose outcome is the failure. Of all findings about one outcome, only the heaviest is reported.
    pub outcome_of: Option<Ticket>,
    /// Whether it is the cause of all other findings about that outcome, however heavy they are.
    pub is_root_cause: bool,
    /// The hosts that mind.
    pub concern: Concern,
    /// Where the demand is stated, if not in the specification.
    pub link: Option<&'static str>,
}

/// A piece of traffic that is turned into [`Evidence`] only if it is reported.
#[derive(Clone, Debug)]
pub enum Trace {
    /// A frame that we sent.
    Sent(Arc<Sent>),
    /// The head of an HTTP response.
    Head(Arc<Head>),
    /// Bytes from the server, with the JSON pointer of the offending part.
    Json(Bytes, String),
    /// Bytes from the server, with the offending range.
    Bytes(Bytes, Option<Range<usize>>),
    /// The server's stderr.
    Stderr(Vec<String>),
}

impl Finding {
    /// A failure of `rule`, without evidence so far.
    pub fn new(rule: &'static str, message: impl Into<String>) -> Self {
        Self {
            rule,
            message: message.into(),
            subject: None,
            traces: Vec::new(),
            outcome_of: None,
            is_root_cause: false,
            concern: Concern::default(),
            link: None,
        }
    }

    /// A failure that is the outcome of `exchange`: "X got Y", followed by `expected`.
    pub fn outcome(rule: &'static str, exchange: &Exchange, expected: &str) -> Self {
        Self::new(rule, format!("{} got {exchange}; {expected}", exchange.sent.describe())).judging(exchange)
    }

    /// Names what failed.
    pub fn on(self, subject: impl Into<String>) -> Self {
        Self { subject: Some(subject.into()), ..self }
    }

    /// Adds a piece of traffic.
    pub fn trace(mut self, trace: Trace) -> Self {
        self.traces.push(trace);
        self
    }

    /// Adds a frame that we sent.
    pub fn after(self, sent: &Arc<Sent>) -> Self {
        self.trace(Trace::Sent(Arc::clone(sent)))
    }

    /// Adds a message of the server, marked at `pointer`, after the frame that it answers.
    pub fn at(mut self, received: &Received, pointer: &str) -> Self {
        if let Some((sent, _)) = &received.answers {
            self = self.after(sent);
        }
        let index = received.batch_index.map(|index| format!("/{index}")).unwrap_or_default();
        self.trace(Trace::Json(received.bytes.clone(), index + pointer))
    }

    /// Adds an exchange, with its response marked at `pointer`.
    pub fn showing(mut self, exchange: &Exchange, pointer: &str) -> Self {
        self = self.after(&exchange.sent);
        self.traces.extend(exchange.head.clone().map(Trace::Head));
        match &exchange.reply {
            Some(reply) => self.trace(Trace::Json(reply.bytes.clone(), pointer.to_owned())),
            None if exchange.body.is_empty() => self,
            None => self.trace(Trace::Bytes(exchange.body.clone(), None)),
        }
    }

    /// Adds an exchange whose outcome is the failure.
    pub fn judging(self, exchange: &Exchange) -> Self {
        let pointer = match exchange.result().get("isError") {
            _ if !exchange.error().is_null() => "/error/code",
            Some(_) => "/result/isError",
            None => "",
        };
        self.showing(exchange, pointer).about(&exchange.sent)
    }

    /// Says that other findings about the same outcome are only its symptoms.
    pub fn root_cause(self) -> Self {
        Self { is_root_cause: true, ..self }
    }

    /// Says that the failure is the outcome of `sent`.
    pub fn about(self, sent: &Sent) -> Self {
        Self { outcome_of: Some(sent.ticket), ..self }
    }
}

impl Trace {
    /// The trace as short text without secrets; nothing if it is empty stderr.
    pub fn evidence(&self, secrets: &Secrets) -> Option<Evidence> {
        let whole = |source, text: &str| Evidence { source, text: secrets.mask(text).into_owned(), mark: None };
        Some(match self {
            Self::Sent(sent) => {
                let body = excerpt(Source::Sent, &sent.bytes, None, secrets);
                let Some((method, headers)) = &sent.http else { return Some(body) };
                whole(Source::Sent, format!("{method}{}\n{}", telling_headers(headers), body.text).trim_end())
            }
            Self::Head(head) => {
                whole(Source::Received, &format!("HTTP {}{}", head.status, telling_headers(&head.headers)))
            }
            Self::Json(bytes, pointer) => {
                let mark = json::locate(bytes, pointer).filter(|mark| mark.len() < bytes.trim_ascii().len());
                excerpt(Source::Received, bytes, mark, secrets)
            }
            Self::Bytes(bytes, mark) => excerpt(Source::Received, bytes, mark.clone(), secrets),
            Self::Stderr(lines) if lines.is_empty() => return None,
            Self::Stderr(lines) => whole(Source::Stderr, &lines.join("\n")),
        })
    }
}

/// The headers that rules are about, on one line. A session id is a credential, so only its start is shown.
fn telling_headers(headers: &HeaderMap) -> String {
    const OTHERS: [&str; 6] =
        ["content-type", "origin", "last-event-id", "location", "www-authenticate", "content-encoding"];
    let mut line = String::new();
    for (name, value) in
        headers.iter().filter(|(name, _)| name.as_str().starts_with("mcp-") || OTHERS.contains(&name.as_str()))
    {
        let limit = if name == crate::protocol::headers::SESSION_ID { 8 } else { 120 };
        let _ = write!(line, "  {name}: {}", json::shorten(&escaped(value.as_bytes()), limit));
    }
    line
}

fn excerpt(source: Source, bytes: &[u8], mark: Option<Range<usize>>, secrets: &Secrets) -> Evidence {
    let Range { start, end } = mark.clone().unwrap_or(0..0);
    let end = end.min(start + CONTEXT_BYTES);
    let window =
        start.saturating_sub(CONTEXT_BYTES + SECRET_MARGIN)..bytes.len().min(end + 2 * CONTEXT_BYTES + SECRET_MARGIN);
    let text = secrets.mask(&escaped(&bytes[window.clone()])).into_owned();
    let offset = |at: usize| text.floor_char_boundary(escaped(&bytes[window.start..at]).len());
    let (start, end) = (offset(start), offset(end));
    let from = text.floor_char_boundary(start.saturating_sub(CONTEXT_BYTES));
    let to = text.floor_char_boundary(end + if mark.is_some() { CONTEXT_BYTES } else { 2 * CONTEXT_BYTES });
    let lead = if from > 0 { "…" } else { "" };
    let tail = if to < text.len() { "…" } else { "" };
    let shift = |at: usize| at - from + lead.len();
    Evidence {
        source,
        text: format!("{lead}{}{tail}", &text[from..to]),
        mark: mark.map(|_| (shift(start), shift(end))),
    }
}

/// `bytes` as text, with those that are not UTF-8 written as `\xNN`.
fn escaped(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_frame_is_cut_around_the_mark_and_no_cut_exposes_a_secret() {
        let secrets = Secrets::default();
        secrets.add(&"s3cret".repeat(100));
        let frame =
            format!(r#"{{"a":"{}{}","b":null,"c":"{}"}}"#, "é".repeat(9000), "s3cret".repeat(100), "y".repeat(9000));
        let evidence = Trace::Json(frame.into(), "/b".into()).evidence(&secrets).unwrap();
        let (start, end) = evidence.mark.unwrap();
        assert_eq!(&evidence.text[start..end], "null");
        assert!(evidence.text.len() < 700 && !evidence.text.contains("s3"), "{}", evidence.text);
    }

    #[test]
    fn invalid_bytes_are_shown_and_marked() {
        let evidence = Trace::Bytes(Bytes::from_static(b"a\xffb"), Some(1..2)).evidence(&Secrets::default()).unwrap();
        assert_eq!((evidence.text.as_str(), evidence.mark), ("a\\xffb", Some((1, 5))));
    }
}
