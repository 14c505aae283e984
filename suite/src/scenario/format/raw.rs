//! Frames that are written out in full: any bytes, and changes to the HTTP request.

use std::collections::BTreeMap;

use reqwest::{Method, header::HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{OneOrMany, Step, Time};
use crate::{
    driver::{Body, Outgoing, Session},
    protocol::json,
};

/// The most bytes in one raw frame.
const LARGEST_FRAME: usize = 256 << 20;
/// JSON beyond this size or nesting is written as raw parts.
const READABLE_BYTES: usize = 1000;
const READABLE_DEPTH: usize = 16;
/// Repetition is written as such from this many bytes on, for units up to the given length.
const SHORTEST_RUN: usize = 64;
const LONGEST_UNIT: usize = 32;

/// Bytes: a text, or a list of parts that are joined.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Raw(pub OneOrMany<Part>);

/// A part of a raw frame.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum Part {
    /// Text, sent as UTF-8.
    Text(String),
    /// Text or bytes, any number of times.
    Repeated(Repeated),
}

mapping! {
    /// `text` or `hex`, any number of times.
    pub struct Repeated {
        /// Text, sent as UTF-8.
        pub text: String,
        /// Bytes, as pairs of hexadecimal digits.
        pub hex: String,
        /// How often it is sent. Without it, once.
        pub times: Option<usize>,
    }
}

mapping! {
    /// Changes to an HTTP request. Other transports ignore them.
    pub struct HttpChanges {
        /// The HTTP method, in place of POST.
        pub method: Option<String>,
        /// Headers to set. Null removes one.
        pub headers: BTreeMap<String, Option<String>>,
        /// Whether header names go out in lower case.
        pub lowercase: bool,
    }
}

impl Raw {
    /// `bytes` in few readable parts.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let (mut parts, mut written, mut at) = (Vec::new(), 0, 0);
        while at < bytes.len() {
            let Some((unit, times)) = run_at(&bytes[at..]) else {
                at += 1;
                continue;
            };
            parts.extend(plain_parts(&bytes[written..at]));
            parts.push(Part::Repeated(Repeated { times: Some(times), ..Repeated::of(unit) }));
            at += unit.len() * times;
            written = at;
        }
        parts.extend(plain_parts(&bytes[written..]));
        Self(parts.into_iter().collect())
    }

    /// The bytes, or what is wrong with the parts.
    pub fn to_bytes(&self) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        for part in self.0.iter() {
            let (unit, times) = match part {
                Part::Text(text) => (text.clone().into_bytes(), 1),
                Part::Repeated(part) => (part.unit()?, part.times.unwrap_or(1)),
            };
            if unit.len().saturating_mul(times) > LARGEST_FRAME - bytes.len() {
                return Err(format!("a raw frame may have {} MiB at most", LARGEST_FRAME >> 20));
            }
            bytes.extend(unit.repeat(times));
        }
        Ok(bytes)
    }
}

impl Repeated {
    fn of(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) => Self { text: text.to_owned(), ..Self::default() },
            Err(_) => Self { hex: hex::encode(bytes), ..Self::default() },
        }
    }

    fn unit(&self) -> Result<Vec<u8>, String> {
        match (self.text.as_str(), self.hex.replace(' ', "").as_str()) {
            (text, "") => Ok(text.into()),
            ("", digits) => hex::decode(digits).map_err(|_| "`hex` takes pairs of hexadecimal digits".to_owned()),
            _ => Err("a part has either `text` or `hex`".to_owned()),
        }
    }
}

/// The unit that `bytes` begin by repeating, and how often.
fn run_at(bytes: &[u8]) -> Option<(&[u8], usize)> {
    (1..=LONGEST_UNIT.min(bytes.len())).find_map(|length| {
        let unit = &bytes[..length];
        let times = bytes.chunks_exact(length).take_while(|next| *next == unit).count();
        (times > 3 && times * length >= SHORTEST_RUN).then_some((unit, times))
    })
}

fn plain_parts(bytes: &[u8]) -> Vec<Part> {
    let mut parts = Vec::new();
    for chunk in bytes.utf8_chunks() {
        if !chunk.valid().is_empty() {
            parts.push(Part::Text(chunk.valid().to_owned()));
        }
        match parts.last_mut() {
            _ if chunk.invalid().is_empty() => {}
            Some(Part::Repeated(last)) => last.hex += &hex::encode(chunk.invalid()),
            _ => parts.push(Part::Repeated(Repeated::of(chunk.invalid()))),
        }
    }
    parts
}

impl HttpChanges {
    /// The HTTP method, or what is wrong with it or with a header.
    pub(in crate::scenario) fn checked_method(&self) -> Result<Method, String> {
        for (name, value) in &self.headers {
            reqwest::header::HeaderName::try_from(name).map_err(|_| format!("`{name}` is no header name"))?;
            HeaderValue::from_bytes(value.as_deref().unwrap_or_default().as_bytes())
                .map_err(|_| format!("HTTP cannot carry the value of `{name}`"))?;
        }
        let method = self.method.as_deref().unwrap_or("POST");
        method.to_uppercase().parse().map_err(|_| format!("`{method}` is no HTTP method"))
    }

    pub(in crate::scenario) fn apply(&self, mut frame: Outgoing) -> Result<Outgoing, String> {
        (frame.http_method, frame.lowercase_headers) = (self.checked_method()?, self.lowercase);
        Ok(self.headers.iter().fold(frame, |frame, (name, value)| match value {
            Some(value) => frame.with_header(name, value),
            None => frame.without_header(name),
        }))
    }

    fn between(usual: &Outgoing, bent: &Outgoing) -> Self {
        let changed = bent.headers.iter().filter(|(name, value)| usual.headers.get(*name) != Some(value));
        let changed = changed.map(|(name, value)| (name, Some(String::from_utf8_lossy(value.as_bytes()).into_owned())));
        let removed = usual.headers.keys().filter(|name| !bent.headers.contains_key(*name)).map(|name| (name, None));
        Self {
            method: (bent.http_method != Method::POST).then(|| bent.http_method.to_string()),
            headers: changed.chain(removed).map(|(name, value)| (name.to_string(), value)).collect(),
            lowercase: bent.lowercase_headers,
        }
    }
}

impl Step {
    /// The step that sends `frame` again, on any session like the one that built it.
    ///
    /// It expects nothing but that the server lives. Its scenario should be `literal` and name its `revision`.
    pub fn sending(frame: &Outgoing, session: &Session) -> Self {
        let bytes = frame.body.to_bytes();
        let is_readable = bytes.len() <= READABLE_BYTES
            && str::from_utf8(&bytes).is_ok_and(|text| json::parse(text, READABLE_DEPTH).is_ok());
        let mut step = match &frame.body {
            Body::Json(message) if is_readable => Self { message: Some(message.clone()), ..Self::default() },
            _ => Self { raw: Some(Raw::from_bytes(&bytes)), ..Self::default() },
        };
        if session.is_http() {
            let changes = HttpChanges::between(&verbatim(session, &bytes, frame.http_method.clone()), frame);
            step.http = (changes != HttpChanges::default()).then(|| Box::new(changes));
        }
        Self {
            intent: Some(frame.intent),
            about: frame.about.as_deref().map(str::to_owned),
            split_at: frame.split_at,
            timeout: frame.patience.map(Time),
            ..step
        }
    }
}

/// A frame of exactly `bytes`, with the headers that they call for as far as they can be read.
pub fn verbatim(session: &Session, bytes: &[u8], http_method: Method) -> Outgoing {
    if bytes.is_empty() && http_method != Method::POST {
        return session.http_frame(http_method);
    }
    session.message(serde_json::from_slice(bytes).unwrap_or(Value::Null)).with_bytes(bytes.to_vec())
}
