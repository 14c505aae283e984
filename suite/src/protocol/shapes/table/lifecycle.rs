//! The handshake, discovery, capabilities, and the errors of negotiation.

use super::{
    LEGACY, MODERN, SINCE_2025_03, SINCE_2025_06, SINCE_2025_11, TASKS,
    base::{CACHEABLE, DESCRIPTION, ICONS, NAMED, REQUEST, RESULT, URI},
};
use crate::protocol::shapes::{Constraint, shape::*};

pub(super) const IMPLEMENTATION: Shape = object(&[
    NAMED,
    &[
        required("version", STRING),
        DESCRIPTION.during(SINCE_2025_11),
        optional("websiteUrl", URI).during(SINCE_2025_11),
        ICONS,
    ],
]);

/// A capability that is declared by an object, whatever that holds.
const fn flag(name: &'static str) -> Member {
    optional(name, OBJECT)
}

const LIST_CHANGED: Member = optional("listChanged", BOOLEAN);
const EXPERIMENTAL: Member = optional("experimental", map(&OBJECT));
const TASK_OPERATIONS: &[Member] = &[flag("list"), flag("cancel")];

const CLIENT_TASK_REQUESTS: Shape = object(&[&[
    optional("sampling", object(&[&[flag("createMessage")]])),
    optional("elicitation", object(&[&[flag("create")]])),
]]);

pub(super) const CLIENT_CAPABILITIES: Shape = object(&[&[
    EXPERIMENTAL,
    optional("roots", object(&[&[LIST_CHANGED.during(LEGACY)]])),
    optional("sampling", object(&[&[flag("context").during(SINCE_2025_11), flag("tools").during(SINCE_2025_11)]])),
    optional("elicitation", object(&[&[flag("form").during(SINCE_2025_11), flag("url").during(SINCE_2025_11)]]))
        .during(SINCE_2025_06),
    optional("tasks", object(&[TASK_OPERATIONS, &[optional("requests", CLIENT_TASK_REQUESTS)]])).during(TASKS),
    optional("extensions", map(&OBJECT)).during(MODERN),
]]);

const SERVER_TASK_REQUESTS: Shape = object(&[&[optional("tools", object(&[&[flag("call")]]))]]);
const EXTENSIONS: Shape = map(&OBJECT.rule("version/extension-settings-object"))
    .keys(&check(Constraint::ExtensionId).rule("version/extension-id-format"));

const SERVER_CAPABILITIES: Shape = object(&[&[
    EXPERIMENTAL,
    flag("logging"),
    flag("completions").during(SINCE_2025_03),
    optional("prompts", object(&[&[LIST_CHANGED]])),
    optional("resources", object(&[&[LIST_CHANGED, optional("subscribe", BOOLEAN)]])),
    optional("tools", object(&[&[LIST_CHANGED]])),
    optional("tasks", object(&[TASK_OPERATIONS, &[optional("requests", SERVER_TASK_REQUESTS)]])).during(TASKS),
    optional("extensions", EXTENSIONS).during(MODERN),
]])
.inside("lifecycle/capabilities-shape");

const OFFER: &[Member] = &[required("capabilities", SERVER_CAPABILITIES), optional("instructions", STRING)];

pub(super) const INITIALIZE: Shape = object(&[
    REQUEST,
    &[
        required("protocolVersion", STRING),
        required("capabilities", CLIENT_CAPABILITIES),
        required("clientInfo", IMPLEMENTATION),
    ],
]);

pub(super) const INITIALIZE_RESULT: Shape =
    object(&[RESULT, OFFER, &[required("protocolVersion", STRING), required("serverInfo", IMPLEMENTATION)]])
        .rule("lifecycle/initialize-result");

pub(super) const DISCOVER_RESULT: Shape =
    object(&[RESULT, CACHEABLE, OFFER, &[required("supportedVersions", STRINGS)]]).rule("lifecycle/discover-result");

pub(super) const UNSUPPORTED_VERSION: Shape =
    object(&[&[required("data", object(&[&[required("supported", STRINGS), required("requested", STRING)]]))]])
        .rule("version/unsupported-error-data");

pub(super) const MISSING_CAPABILITY: Shape =
    object(&[&[required("data", object(&[&[required("requiredCapabilities", CLIENT_CAPABILITIES)]]))]])
        .rule("meta/missing-capability-data");
