//! HTTP: headers, methods, sessions, and requests that break off.

use fastrand::Rng;
use reqwest::Method;

use super::any_carrier;
use crate::{
    fuzz::{
        bend::Bend,
        case::{Act, Case, Layer, Move},
        surface::Surface,
    },
    protocol::{headers, json},
};

pub const SESSION_END: &str = "the end of the session";
const VERB: &str = "another HTTP method";
const BROKEN: &str = "a broken HTTP request";
const LONG_HEADER: usize = 6000;
/// Values that any header is tried with, besides its absence.
const ODD: [&str; 7] = ["", "text", "0", "é", ",;=", "\"", "%"];
const HEADERS: [(&str, &[&str]); 11] = [
    (
        "accept",
        &["*/*", "application/json", "text/event-stream", "text/html", "application/json;q=x, text/event-stream;q"],
    ),
    (
        "content-type",
        &["text/plain", "APPLICATION/JSON", "application/json; charset=utf-16", "application/json; charset"],
    ),
    ("content-encoding", &["gzip", "identity"]),
    ("origin", &["null", "http://other.invalid", "http://[", "http://other.invalid:port"]),
    ("host", &["other.invalid", "[", "other.invalid:port"]),
    ("cookie", &["a=%; b"]),
    (headers::SESSION_ID, &["3f2b8c1e-5a4d-4e6f-9b7a-1c2d3e4f5a6b", "__proto__", "constructor", "a b"]),
    (headers::PROTOCOL_VERSION, &["1900-01-01", "9999-99-99", "2025-03-26", "2025-11-25, 2025-11-25"]),
    (headers::METHOD, &["tools/list", "=?base64?!?="]),
    (headers::NAME, &["=?base64?!?=", "=?base64??=", "=?base64?/w==?="]),
    (headers::LAST_EVENT_ID, &["-1", "1_1", "99999999999999999999"]),
];

pub fn boundary(surface: &Surface) -> Vec<Case> {
    let carriers = surface.carriers();
    let mut cases = Vec::new();
    for carrier in &carriers {
        for (name, values) in HEADERS {
            let values = values.iter().chain(&ODD).map(|&value| value.to_owned()).chain(["a".repeat(LONG_HEADER)]);
            cases.extend(values.map(Some).chain([None]).map(|value| vec![with_header(carrier.clone(), name, value)]));
        }
        cases.extend(
            [40, -5].map(|more| vec![carrier.clone().bent(Bend::Length(more), BROKEN, "a body of the wrong length")]),
        );
    }
    let bare = || Move::plain(&surface.barrier);
    let verb = |method: Method, header: Option<(&'static str, &'static str)>| {
        let with = header.map(|(name, value)| format!(" with {name}: {value:?}")).unwrap_or_default();
        bare().bent(Bend::Verb(method.clone(), header), VERB, format!("{method}{with}")).acting(Act::Start)
    };
    let gathered = |one: Move| vec![one, bare(), bare().acting(Act::Gather)];
    cases.extend(
        [Method::GET, Method::PUT, Method::PATCH, Method::HEAD, Method::OPTIONS]
            .map(|method| gathered(verb(method, None))),
    );
    for (name, values) in HEADERS {
        cases.extend(values.iter().chain(&ODD[..2]).map(|value| gathered(verb(Method::GET, Some((name, value))))));
    }
    cases.extend(ODD.map(|id| gathered(verb(Method::DELETE, Some((headers::SESSION_ID, id))))));
    cases.push([vec![verb(Method::GET, None), bare()], gathered(verb(Method::GET, None))].concat());
    cases.extend(surface.tools().map(|tool| vec![Move::plain(tool).with(Bend::Abandon), bare()]));
    if !surface.revision.is_modern() {
        let end = || bare().bent(Bend::Verb(Method::DELETE, None), SESSION_END, "DELETE");
        let late = |one: Move| one.bent(Bend::Around(b"", b""), SESSION_END, "a request at the end of its session");
        cases.extend([vec![end(), end()], vec![end(), late(bare())], vec![verb(Method::GET, None), bare(), end()]]);
        cases.extend(
            surface.tools().take(8).map(|tool| vec![late(Move::plain(tool)).acting(Act::Start), bare(), end()]),
        );
    }
    cases.into_iter().map(|moves| Case::new(Layer::Sequences, moves).careful()).collect()
}

pub fn random(surface: &Surface, rng: &mut Rng) -> Option<Case> {
    let (name, values) = rng.choice(HEADERS)?;
    let (first, second) = (rng.choice(values)?, rng.choice(ODD)?);
    let value = [None, Some((*first).to_owned()), Some(format!("{first}{second}"))];
    let value = rng.choice(value).filter(|_| !matches!(name, "origin" | "host"))?;
    Some(Case::new(Layer::Sequences, vec![with_header(any_carrier(surface, rng), name, value)]))
}

fn with_header(carrier: Move, name: &'static str, value: Option<String>) -> Move {
    let header = value
        .as_ref()
        .map_or_else(|| format!("without {name}"), |value| format!("with {name}: {:?}", json::shorten(value, 50)));
    let about = format!("{} {header}", carrier.topic.method);
    carrier.bent(Bend::Header(name, value), name, about)
}
