//! Correct frames for the session's era and transport.

use reqwest::{
    Method,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use serde_json::{Map, Value, json};

use super::Session;
use crate::{
    driver::{Body, Outgoing},
    protocol::{Revision, addressee, headers, meta, task},
};

pub(super) fn client_info() -> Value {
    json!({"name": "mcp-assay", "version": env!("CARGO_PKG_VERSION")})
}

impl Session {
    /// A request with a fresh id. Null `params` are left out where the era allows that.
    pub fn frame(&mut self, method: &str, mut params: Value) -> Outgoing {
        if self.revision.is_modern() && (params.is_null() || params.is_object()) {
            let required = [
                (meta::PROTOCOL_VERSION, self.revision.as_str().into()),
                (meta::CLIENT_CAPABILITIES, self.declared()),
                (meta::CLIENT_INFO, client_info()),
            ];
            if params["_meta"].is_null() {
                params["_meta"] = Map::with_capacity(required.len()).into();
            }
            if let Some(given) = params["_meta"].as_object_mut() {
                for (key, value) in required {
                    given.entry(key).or_insert(value);
                }
            }
        }
        let id = self.next_id;
        self.next_id += 1;
        self.message(envelope(Some(id), method, params))
    }

    /// A notification.
    pub fn notification(&self, method: &str, params: Value) -> Outgoing {
        self.message(envelope(None, method, params))
    }

    /// Any JSON value as it is, with the headers that its content calls for.
    pub fn message(&self, message: Value) -> Outgoing {
        let mut outgoing = Outgoing::new(Body::Empty, self.headers());
        if self.is_http() {
            outgoing.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            if self.revision.is_modern() {
                outgoing = self.mirror(&message, outgoing);
            }
        }
        Outgoing { body: Body::Json(message), ..outgoing }
    }

    /// An HTTP request without a body.
    pub fn http_frame(&self, http_method: Method) -> Outgoing {
        let mut outgoing = Outgoing::new(Body::Empty, self.headers());
        if http_method == Method::GET {
            outgoing.headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        }
        Outgoing { http_method, ..outgoing }
    }

    fn headers(&self) -> HeaderMap {
        let mut map = HeaderMap::new();
        if self.is_http() {
            map.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
            if self.revision >= Revision::V2025_06_18 {
                map.insert(headers::PROTOCOL_VERSION, HeaderValue::from_static(self.revision.as_str()));
            }
            if let Some(id) = &self.session_id {
                map.insert(headers::SESSION_ID, id.clone());
            }
        }
        map
    }

    fn mirror(&self, message: &Value, mut outgoing: Outgoing) -> Outgoing {
        let (Some(method), params) = (message["method"].as_str(), &message["params"]) else { return outgoing };
        outgoing = outgoing.with_header(headers::METHOD, method);
        let Some(name) = addressee(method, params).or(task::addressed(method, params)) else { return outgoing };
        outgoing = outgoing.with_header(headers::NAME, &*headers::encode(name));
        if method == "tools/call" {
            for argument in self.driver.policy().mirrored(name) {
                if let Some(text) = argument.text(&params["arguments"]) {
                    outgoing = outgoing.with_header(&argument.header, &*headers::encode(&text));
                }
            }
        }
        outgoing
    }
}

fn envelope(id: Option<u64>, method: &str, params: Value) -> Value {
    let mut message = Map::with_capacity(4);
    message.insert("jsonrpc".into(), "2.0".into());
    message.extend(id.map(|id| ("id".into(), id.into())));
    message.insert("method".into(), method.into());
    if !params.is_null() {
        message.insert("params".into(), params);
    }
    message.into()
}
