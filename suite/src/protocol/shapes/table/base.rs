//! What many messages share: `_meta`, names, icons, pages and cache hints.

use super::{
    LEGACY, MESSAGE_TYPES, MODERN, SINCE_2025_06, SINCE_2025_11, TASKS,
    lifecycle::{CLIENT_CAPABILITIES, IMPLEMENTATION},
};
use crate::protocol::shapes::{Constraint, shape::*};

pub(super) const URI: Shape = STRING.with(&[check(Constraint::Uri)]);
pub(super) const LOG_LEVEL: Shape =
    choice(&["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]);

const META_KEY: Check = check(Constraint::MetaKey).rule("meta/key-format").during(SINCE_2025_06);
const TRACE_FORMAT: &str = "meta/trace-context-format";
const TRACE: &[Member] = &[
    optional("traceparent", STRING.with(&[check(Constraint::TraceParent)]).rule(TRACE_FORMAT)).during(MODERN),
    optional("tracestate", STRING.with(&[check(Constraint::TraceState)]).rule(TRACE_FORMAT)).during(MODERN),
    optional("baggage", STRING.with(&[check(Constraint::Baggage)]).rule(TRACE_FORMAT)).during(MODERN),
];

const fn meta(groups: &'static [&'static [Member]]) -> Member {
    optional("_meta", object(groups).keys(&META_KEY).rule("meta/is-object").inside(MESSAGE_TYPES))
}

/// The `_meta` of a tool, a resource, a content block and the like.
pub(super) const ITEM_META: Member = meta(&[TRACE]).during(SINCE_2025_06);

const PROGRESS_TOKEN: Member = optional("progressToken", ID);
const SUBSCRIPTION_ID: Member = optional("io.modelcontextprotocol/subscriptionId", ID).during(MODERN);
const SERVER_INFO: Member =
    optional("io.modelcontextprotocol/serverInfo", IMPLEMENTATION.rule("meta/server-info-shape")).during(MODERN);
const PER_REQUEST: &[Member] = &[
    required("io.modelcontextprotocol/protocolVersion", STRING),
    required("io.modelcontextprotocol/clientCapabilities", CLIENT_CAPABILITIES),
    optional("io.modelcontextprotocol/clientInfo", IMPLEMENTATION),
    optional("io.modelcontextprotocol/logLevel", LOG_LEVEL),
];

pub(super) const LEGACY_REQUEST_META: Member = meta(&[&[PROGRESS_TOKEN]]).during(LEGACY);
pub(super) const REQUEST: &[Member] =
    &[LEGACY_REQUEST_META, Member { required: true, ..meta(&[PER_REQUEST, &[PROGRESS_TOKEN], TRACE]).during(MODERN) }];
pub(super) const NOTIFICATION: &[Member] = &[meta(&[&[SUBSCRIPTION_ID], TRACE])];

const RESULT_TYPE: Member = required("resultType", STRING).demanded_by("jsonrpc/result-type-present").during(MODERN);
pub(super) const RESULT: &[Member] = &[RESULT_TYPE, meta(&[&[SERVER_INFO], TRACE])];
pub(super) const SUBSCRIPTION_RESULT: &[Member] = &[RESULT_TYPE, meta(&[&[SERVER_INFO, SUBSCRIPTION_ID], TRACE])];

pub(super) const BARE_REQUEST: Shape = object(&[REQUEST]);
pub(super) const BARE_NOTIFICATION: Shape = object(&[NOTIFICATION]);
pub(super) const PAGE_REQUEST: Shape = object(&[REQUEST, &[optional("cursor", STRING)]]);
pub(crate) const EMPTY_RESULT: Shape = object(&[RESULT]);

/// Asks the receiver to run a request as a task.
pub(super) const AS_TASK: Member = optional("task", object(&[&[optional("ttl", NUMBER)]])).during(TASKS);

pub(super) const PAGE: &[Member] = &[optional("nextCursor", STRING.rule("pagination/cursor-is-string"))];

const TTL: Shape = Shape::of(Kind::Integer).with(&[check(Constraint::NotNegative)]).rule("caching/ttl-valid");
const SCOPE: Shape = choice(&["public", "private"]).rule("caching/scope-valid");
pub(super) const CACHEABLE: &[Member] = &[
    required("ttlMs", TTL).demanded_by("caching/hints-present").during(MODERN),
    required("cacheScope", SCOPE).demanded_by("caching/hints-present").during(MODERN),
];

pub(super) const TITLE: Member = optional("title", STRING).during(SINCE_2025_06);
pub(super) const NAMED: &[Member] = &[required("name", STRING), TITLE];
pub(super) const DESCRIPTION: Member = optional("description", STRING);

const ICON: Shape = object(&[&[
    required("src", STRING.with(&[check(Constraint::Uri), check(Constraint::IconSource).rule("icons/src-scheme")])),
    optional("mimeType", STRING),
    optional("sizes", array(&STRING.with(&[check(Constraint::IconSize).rule("icons/sizes-format")]))),
    optional("theme", choice(&["light", "dark"])),
]]);
pub(super) const ICONS: Member = optional("icons", array(&ICON).rule("icons/shape")).during(SINCE_2025_11);
