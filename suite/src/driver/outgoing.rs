//! A frame before it is sent, open to any change that a probe or the fuzzer wants.

use std::{borrow::Cow, time::Duration};

use bytes::Bytes;
use reqwest::{
    Method,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use serde_json::Value;

/// What a frame holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    /// A JSON value.
    Json(Value),
    /// Any bytes. On stdio a newline follows them.
    Raw(Bytes),
    /// Nothing: an HTTP GET or DELETE.
    Empty,
}

impl Body {
    /// The bytes that go on the wire.
    pub fn to_bytes(&self) -> Bytes {
        match self {
            Self::Json(value) => serde_json::to_vec(value).expect("a JSON value serialises").into(),
            Self::Raw(bytes) => bytes.clone(),
            Self::Empty => Bytes::new(),
        }
    }
}

/// What the sender knows about a frame. It decides what the server owes in return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Intent {
    /// Legal. A request must be answered.
    Valid,
    /// Legal, and the sender itself judges whether it was answered.
    Unusual,
    /// Well-formed JSON-RPC with a client's mistake in it. A request must be answered or refused over HTTP.
    Mistaken,
    /// Not well-formed. The server may answer or ignore it.
    Malformed,
}

impl Intent {
    /// Whether a correct client could send the frame.
    pub fn is_legal(self) -> bool {
        matches!(self, Self::Valid | Self::Unusual)
    }
}

/// What becomes of the user's `Authorization` header. A frame's own such header always wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Credentials {
    /// It is sent.
    #[default]
    Given,
    /// It is left out.
    Withheld,
    /// Its bearer token goes in the query string instead.
    InQuery,
}

/// One frame to send. [`Session`](super::Session) builds correct ones; the methods here bend them.
#[derive(Clone, Debug)]
pub struct Outgoing {
    /// What it holds.
    pub body: Body,
    /// What the server owes in return.
    pub intent: Intent,
    /// What is special about it, as a noun phrase for findings: "a line that is not JSON".
    pub about: Option<Cow<'static, str>>,
    /// The HTTP method.
    pub http_method: Method,
    /// The HTTP headers, apart from the user's own. They do not follow later changes to the body.
    pub headers: HeaderMap,
    /// Whether the user's `Authorization` header goes with it.
    pub credentials: Credentials,
    /// Whether header names go out in lower case instead of title case.
    pub lowercase_headers: bool,
    /// On stdio, an offset at which the write pauses, so that the server reads the frame in two parts.
    pub split_at: Option<usize>,
    /// How long to wait for the answer, if not the session's timeout.
    pub patience: Option<Duration>,
}

impl Outgoing {
    pub(super) fn new(body: Body, headers: HeaderMap) -> Self {
        Self {
            body,
            intent: Intent::Valid,
            about: None,
            http_method: Method::POST,
            headers,
            credentials: Credentials::Given,
            lowercase_headers: false,
            split_at: None,
            patience: None,
        }
    }

    /// The JSON that it holds; null if it holds none.
    pub fn message(&self) -> &Value {
        match &self.body {
            Body::Json(message) => message,
            Body::Raw(_) | Body::Empty => &Value::Null,
        }
    }

    /// Changes the JSON that it holds.
    pub fn edit(mut self, change: impl FnOnce(&mut Value)) -> Self {
        if let Body::Json(message) = &mut self.body {
            change(message);
        }
        self
    }

    /// Removes the member `key` from the object at a JSON pointer.
    pub fn without(self, pointer: &str, key: &str) -> Self {
        self.edit(|message| {
            message.pointer_mut(pointer).and_then(Value::as_object_mut).map(|object| object.shift_remove(key));
        })
    }

    /// Sets the request id.
    pub fn with_id(self, id: Value) -> Self {
        self.edit(|message| message["id"] = id)
    }

    /// Sets one key of `params._meta`.
    pub fn with_meta(self, key: &str, value: Value) -> Self {
        self.edit(|message| message["params"]["_meta"][key] = value)
    }

    /// Replaces the body and keeps the headers.
    pub fn with_bytes(self, bytes: impl Into<Bytes>) -> Self {
        Self { body: Body::Raw(bytes.into()), ..self }
    }

    /// Sets a header. A name or value that HTTP cannot carry is left out.
    pub fn with_header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::from_bytes(value.as_ref())) {
            self.headers.insert(name, value);
        }
        self
    }

    /// Removes a header.
    pub fn without_header(mut self, name: &str) -> Self {
        self.headers.remove(name);
        self
    }

    /// Says what becomes of the user's `Authorization` header.
    pub fn with_credentials(self, credentials: Credentials) -> Self {
        Self { credentials, ..self }
    }

    /// Sets how long to wait for the answer.
    pub fn within(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    /// Says what is special about the frame, and what the server owes in return.
    pub fn known_as(self, intent: Intent, about: impl Into<Cow<'static, str>>) -> Self {
        Self { intent, about: Some(about.into()), ..self }
    }

    /// Marks it as [`Intent::Unusual`].
    pub fn unusual(self, about: impl Into<Cow<'static, str>>) -> Self {
        self.known_as(Intent::Unusual, about)
    }

    /// Marks it as [`Intent::Mistaken`].
    pub fn mistaken(self, about: impl Into<Cow<'static, str>>) -> Self {
        self.known_as(Intent::Mistaken, about)
    }

    /// Marks it as [`Intent::Malformed`].
    pub fn malformed(self, about: impl Into<Cow<'static, str>>) -> Self {
        self.known_as(Intent::Malformed, about)
    }
}
