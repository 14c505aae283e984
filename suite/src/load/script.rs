//! The requests of a run, encoded once, and the order in which they are sent.

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::{driver::Outgoing, protocol::headers};

/// What precedes the id in every request.
const OPENING: &[u8] = br#"{"jsonrpc":"2.0","id":"#;

/// A request that lacks only its id.
#[derive(Debug)]
pub struct Encoded {
    /// Its HTTP header lines, apart from those of the connection and the session.
    pub headers: Box<[u8]>,
    /// What follows the id.
    pub tail: Box<[u8]>,
}

impl Encoded {
    pub fn new(frame: &Outgoing) -> Self {
        let mut own = frame.headers.clone();
        own.remove(headers::SESSION_ID);
        Self { headers: header_lines(&own).into(), tail: tail_of(frame.message()) }
    }

    /// The same request with other params.
    pub fn with_params(&self, change: impl FnOnce(&Value) -> Value) -> Self {
        let mut message = self.message();
        message["params"] = change(&message["params"]);
        Self { headers: self.headers.clone(), tail: tail_of(&message) }
    }

    /// The parts of its body, in order.
    pub fn body<'a>(&'a self, id: &'a str) -> [&'a [u8]; 3] {
        [OPENING, id.as_bytes(), &self.tail]
    }

    /// Its body as it goes out with `id`.
    pub fn bytes(&self, id: u64) -> Vec<u8> {
        self.body(&id.to_string()).concat()
    }

    /// Its message, with any id.
    pub fn message(&self) -> Value {
        serde_json::from_slice(&self.bytes(0)).unwrap_or_default()
    }
}

fn tail_of(message: &Value) -> Box<[u8]> {
    let params = message.get("params").map(|params| format!(r#","params":{params}"#)).unwrap_or_default();
    format!(r#","method":{}{params}}}"#, message["method"]).into_bytes().into()
}

/// `headers` as lines of an HTTP/1.1 head, with the names in title case as the driver sends them.
pub fn header_lines(headers: &HeaderMap) -> Vec<u8> {
    let mut lines = Vec::new();
    for (name, value) in headers {
        let mut starts_word = true;
        for byte in name.as_str().bytes() {
            lines.push(if starts_word { byte.to_ascii_uppercase() } else { byte });
            starts_word = byte == b'-';
        }
        lines.extend([b": ", value.as_bytes(), b"\r\n"].concat());
    }
    lines
}

/// Chooses operations by their weights, and takes the variants of each in turn.
pub struct Picker {
    random: fastrand::Rng,
    /// The running sum of the weights.
    bounds: Vec<f64>,
    turns: Vec<usize>,
    stride: usize,
}

impl Picker {
    /// The picker of worker number `index` of `workers`. Together they take every variant in turn.
    pub fn new(weights: &[f64], seed: u64, index: usize, workers: usize) -> Self {
        let sums = weights.iter().scan(0.0, |sum, weight| {
            *sum += weight;
            Some(*sum)
        });
        let random = fastrand::Rng::with_seed(seed.wrapping_add(index as u64));
        Self { random, bounds: sums.collect(), turns: vec![index; weights.len()], stride: workers }
    }

    /// The next operation, and a number that picks its variant.
    pub fn next(&mut self) -> (usize, usize) {
        let operation = match &self.bounds[..] {
            [] | [_] => 0,
            [earlier @ .., total] => {
                let point = self.random.f64() * total;
                earlier.partition_point(|bound| *bound <= point)
            }
        };
        let turn = self.turns[operation];
        self.turns[operation] = turn.wrapping_add(self.stride);
        (operation, turn)
    }
}
