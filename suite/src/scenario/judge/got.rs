//! What came of a step.

use std::{fmt, time::Duration};

use serde_json::{Map, Value};

use crate::{
    driver::{Exchange, Outcome, Secrets},
    protocol::json,
    rules::{Finding, Trace},
    scenario::normal::{Mask, normalised},
};

/// What came of a step.
#[derive(Default)]
pub struct Got {
    /// Its last exchange, if it had any. Without one, it is a success.
    pub exchange: Option<Exchange>,
    /// An answer that we put together, such as all pages of a list.
    pub assembled: Option<Value>,
    pub elapsed: Duration,
}

impl From<Exchange> for Got {
    fn from(exchange: Exchange) -> Self {
        Self { elapsed: exchange.elapsed, exchange: Some(exchange), assembled: None }
    }
}

impl Got {
    pub fn assembled(value: Value) -> Self {
        Self { assembled: Some(value), ..Self::default() }
    }

    pub fn outcome(&self) -> &Outcome {
        self.exchange.as_ref().map_or(&Outcome::Success, |exchange| &exchange.outcome)
    }

    pub fn status(&self) -> Option<u16> {
        self.exchange.as_ref()?.status()
    }

    fn member(&self) -> &'static str {
        if *self.outcome() == Outcome::ProtocolError { "error" } else { "result" }
    }

    /// The result, or the error object.
    pub fn value(&self) -> &Value {
        let reply = || Some(&self.exchange.as_ref()?.reply.as_ref()?.message[self.member()]);
        self.assembled.as_ref().or_else(reply).unwrap_or(&Value::Null)
    }

    /// All text of the answer: of its error, content blocks, contents or messages.
    pub fn text(&self) -> String {
        let value = self.value();
        let messages = json::elements(&value["messages"]).iter().map(|message| &message["content"]);
        let blocks = json::elements(&value["content"]).iter().chain(json::elements(&value["contents"])).chain(messages);
        let texts = blocks.filter_map(|block| block["text"].as_str().or_else(|| block["resource"]["text"].as_str()));
        let error = value["message"].as_str().filter(|_| self.member() == "error");
        error.into_iter().chain(texts).collect::<Vec<_>>().join("\n")
    }

    /// The answer as a snapshot holds it.
    pub fn stable(&self, masks: &[Mask], secrets: &Secrets) -> Map<String, Value> {
        let member = match self.value() {
            Value::Null => ("outcome".to_owned(), self.outcome().name().into()),
            value => (self.member().to_owned(), normalised(value.clone(), masks, secrets)),
        };
        Map::from_iter([member])
    }

    /// The traffic, with the part of the answer at `pointer` marked.
    pub fn traces(&self, pointer: &str) -> Vec<Trace> {
        let is_marked = self.assembled.is_none() && !pointer.is_empty();
        let pointer = if is_marked { format!("/{}{pointer}", self.member()) } else { String::new() };
        self.exchange
            .as_ref()
            .map(|exchange| Finding::new("", "").showing(exchange, &pointer).traces)
            .unwrap_or_default()
    }
}

/// A noun phrase: "a tool error (isError)".
impl fmt::Display for Got {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.exchange {
            Some(exchange) => exchange.fmt(f),
            None => f.write_str("a success"),
        }
    }
}
