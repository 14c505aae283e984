//! The table: each method, with the shapes of its params and its result.

mod base;
mod content;
mod features;
mod input;
mod lifecycle;
mod tasks;
mod utilities;

use self::base::{BARE_NOTIFICATION, BARE_REQUEST, PAGE_REQUEST};
pub(super) use self::{
    base::EMPTY_RESULT,
    input::INPUT_REQUIRED,
    tasks::{TASK_HANDLE, TASK_METHODS},
    utilities::TASK_CREATED,
};
use super::shape::{ANY, Shape};
use crate::protocol::{Revision, Revisions};

/// The rule for whatever no other rule governs.
pub(super) const MESSAGE_TYPES: &str = "schema/message-types";

/// The revisions that have tasks in their core.
pub(super) const TASKS: Revisions = ONLY_2025_11;

/// The methods that may be answered with `input_required`.
pub(super) const MULTI_ROUND_METHODS: [&str; 3] = ["tools/call", "prompts/get", "resources/read"];

const ALL: Revisions = Revisions::ALL;
const LEGACY: Revisions = Revisions::LEGACY;
const MODERN: Revisions = Revisions::MODERN;
const SINCE_2025_03: Revisions = Revisions::since(Revision::V2025_03_26);
const SINCE_2025_06: Revisions = Revisions::since(Revision::V2025_06_18);
const SINCE_2025_11: Revisions = Revisions::since(Revision::V2025_11_25);
const UNTIL_2025_06: Revisions = Revisions::between(Revision::V2024_11_05, Revision::V2025_06_18);
const ONLY_2025_11: Revisions = Revisions::between(Revision::V2025_11_25, Revision::V2025_11_25);
const LEGACY_SINCE_2025_06: Revisions = Revisions::between(Revision::V2025_06_18, Revision::LATEST_LEGACY);

pub(crate) struct Method {
    pub(super) name: &'static str,
    pub(super) revisions: Revisions,
    pub(super) params: Shape,
    /// A notification has none.
    pub(super) result: Option<Shape>,
}

impl Method {
    pub(super) fn find(methods: &'static [Self], revision: Revision, name: &str) -> Option<&'static Self> {
        methods.iter().find(|method| method.name == name && method.revisions.contains(revision))
    }
}

const fn request(name: &'static str, revisions: Revisions, params: Shape, result: Shape) -> Method {
    Method { name, revisions, params, result: Some(result) }
}

/// What a client answers is not judged.
const fn server_request(name: &'static str, revisions: Revisions, params: Shape) -> Method {
    request(name, revisions, params, ANY)
}

const fn notification(name: &'static str, revisions: Revisions, params: Shape) -> Method {
    Method { name, revisions, params, result: None }
}

pub(super) static CLIENT_METHODS: &[Method] = &[
    request("tools/call", ALL, features::CALL_TOOL, features::TOOL_RESULT),
    request("tools/list", ALL, PAGE_REQUEST, features::TOOL_LIST),
    request("resources/list", ALL, PAGE_REQUEST, features::RESOURCE_LIST),
    request("resources/templates/list", ALL, PAGE_REQUEST, features::TEMPLATE_LIST),
    request("resources/read", ALL, features::READ_RESOURCE, features::READ_RESULT),
    request("resources/subscribe", LEGACY, features::SUBSCRIBE, EMPTY_RESULT),
    request("resources/unsubscribe", LEGACY, features::SUBSCRIBE, EMPTY_RESULT),
    request("prompts/list", ALL, PAGE_REQUEST, features::PROMPT_LIST),
    request("prompts/get", ALL, features::GET_PROMPT, features::PROMPT_RESULT),
    request("completion/complete", ALL, utilities::COMPLETE, utilities::COMPLETION),
    request("initialize", LEGACY, lifecycle::INITIALIZE, lifecycle::INITIALIZE_RESULT),
    request("server/discover", MODERN, BARE_REQUEST, lifecycle::DISCOVER_RESULT),
    request("ping", LEGACY, BARE_REQUEST, EMPTY_RESULT),
    request("logging/setLevel", LEGACY, utilities::SET_LEVEL, EMPTY_RESULT),
    request("subscriptions/listen", MODERN, utilities::LISTEN, utilities::LISTEN_RESULT),
    request("tasks/get", TASKS, utilities::TASK_REQUEST, utilities::TASK_RESULT),
    request("tasks/result", TASKS, utilities::TASK_REQUEST, EMPTY_RESULT),
    request("tasks/cancel", TASKS, utilities::TASK_REQUEST, utilities::TASK_RESULT),
    request("tasks/list", TASKS, PAGE_REQUEST, utilities::TASK_LIST),
    notification("notifications/initialized", LEGACY, BARE_NOTIFICATION),
    notification("notifications/cancelled", ALL, utilities::CLIENT_CANCELLED),
    notification("notifications/progress", LEGACY, utilities::PROGRESS),
    notification("notifications/roots/list_changed", LEGACY, BARE_NOTIFICATION),
    notification("notifications/tasks/status", TASKS, utilities::TASK_STATUS),
];

pub(super) static SERVER_METHODS: &[Method] = &[
    notification("notifications/progress", ALL, utilities::PROGRESS),
    notification("notifications/message", ALL, utilities::LOG_MESSAGE),
    notification("notifications/cancelled", ALL, utilities::SERVER_CANCELLED),
    notification("notifications/tools/list_changed", ALL, BARE_NOTIFICATION),
    notification("notifications/prompts/list_changed", ALL, BARE_NOTIFICATION),
    notification("notifications/resources/list_changed", ALL, BARE_NOTIFICATION),
    notification("notifications/resources/updated", ALL, features::RESOURCE_UPDATED),
    notification("notifications/subscriptions/acknowledged", MODERN, utilities::ACKNOWLEDGED),
    notification("notifications/elicitation/complete", ONLY_2025_11, input::ELICITATION_COMPLETE),
    notification("notifications/tasks/status", TASKS, utilities::TASK_STATUS),
    server_request("ping", LEGACY, BARE_REQUEST),
    server_request("roots/list", LEGACY, BARE_REQUEST),
    server_request("sampling/createMessage", LEGACY, input::SAMPLING),
    server_request("elicitation/create", LEGACY_SINCE_2025_06, input::ELICITATION),
    server_request("tasks/get", TASKS, utilities::TASK_REQUEST),
    server_request("tasks/result", TASKS, utilities::TASK_REQUEST),
    server_request("tasks/cancel", TASKS, utilities::TASK_REQUEST),
    server_request("tasks/list", TASKS, PAGE_REQUEST),
];

/// An error code that prescribes its `data`.
pub(super) struct TypedError {
    pub(super) code: i32,
    pub(super) revisions: Revisions,
    pub(super) shape: Shape,
}

pub(super) static ERRORS: &[TypedError] = &[
    TypedError { code: -32021, revisions: MODERN, shape: lifecycle::MISSING_CAPABILITY },
    TypedError { code: -32022, revisions: MODERN, shape: lifecycle::UNSUPPORTED_VERSION },
    TypedError { code: -32042, revisions: ONLY_2025_11, shape: input::ELICITATION_REQUIRED },
];
