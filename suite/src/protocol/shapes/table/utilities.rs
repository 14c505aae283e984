//! Completion, logging, progress, cancellation, subscriptions and tasks.

use super::{
    SINCE_2025_03, SINCE_2025_06,
    base::{LOG_LEVEL, NAMED, NOTIFICATION, PAGE, REQUEST, RESULT, SUBSCRIPTION_RESULT},
};
use crate::protocol::shapes::{Constraint, shape::*};

const REFERENCE: Shape = tagged(&by(
    "type",
    &[
        variant("ref/prompt", object(&[NAMED])),
        variant("ref/resource", object(&[&[required("uri", STRING.with(&[check(Constraint::UriTemplate)]))]])),
    ],
));

pub(super) const COMPLETE: Shape = object(&[
    REQUEST,
    &[
        required("ref", REFERENCE),
        required("argument", object(&[&[required("name", STRING), required("value", STRING)]])),
        optional("context", object(&[&[optional("arguments", map(&STRING))]])).during(SINCE_2025_06),
    ],
]);

const SUGGESTIONS: Shape = object(&[&[
    required("values", STRINGS.with(&[check(Constraint::MaxItems(100)).rule("completion/max-values")])),
    optional("total", NUMBER),
    optional("hasMore", BOOLEAN),
]]);

pub(super) const COMPLETION: Shape =
    object(&[RESULT, &[required("completion", SUGGESTIONS)]]).rule("completion/result-shape");

pub(super) const SET_LEVEL: Shape = object(&[REQUEST, &[required("level", LOG_LEVEL)]]);

pub(super) const LOG_MESSAGE: Shape =
    object(&[NOTIFICATION, &[required("level", LOG_LEVEL), optional("logger", STRING), required("data", ANY)]])
        .rule("logging/message-shape");

pub(super) const PROGRESS: Shape = object(&[
    NOTIFICATION,
    &[
        required("progressToken", ID),
        required("progress", NUMBER),
        optional("total", NUMBER),
        optional("message", STRING).during(SINCE_2025_03),
    ],
])
.rule("progress/notification-shape");

const REASON: Member = optional("reason", STRING);
pub(super) const CLIENT_CANCELLED: Shape = object(&[NOTIFICATION, &[required("requestId", ID), REASON]]);
/// Whether a server names a request, and the right one, is for the cancellation rules to say.
pub(super) const SERVER_CANCELLED: Shape = object(&[NOTIFICATION, &[optional("requestId", ID), REASON]]);

const FILTER: Member = required(
    "notifications",
    object(&[&[
        optional("toolsListChanged", BOOLEAN),
        optional("promptsListChanged", BOOLEAN),
        optional("resourcesListChanged", BOOLEAN),
        optional("resourceSubscriptions", STRINGS),
    ]]),
);

pub(super) const LISTEN: Shape = object(&[REQUEST, &[FILTER]]);
pub(super) const LISTEN_RESULT: Shape = object(&[SUBSCRIPTION_RESULT]);
pub(super) const ACKNOWLEDGED: Shape = object(&[NOTIFICATION, &[FILTER]]).rule("subscriptions/ack-shape");

pub(super) const TASK_SHAPE: &str = "tasks/task-shape";
pub(super) const TASK_STATUSES: &[&str] = &["working", "input_required", "completed", "failed", "cancelled"];
pub(super) const TIMESTAMP: Shape = STRING.with(&[check(Constraint::Timestamp)]);
const TASK_MEMBERS: &[Member] = &[
    required("taskId", STRING),
    required("status", choice(TASK_STATUSES)),
    optional("statusMessage", STRING),
    required("createdAt", TIMESTAMP),
    required("lastUpdatedAt", TIMESTAMP),
    required("ttl", Shape::of(Kind::NumberOrNull)),
    optional("pollInterval", NUMBER),
];
const TASK: Shape = object(&[TASK_MEMBERS]).rule(TASK_SHAPE);

pub(super) const TASK_REQUEST: Shape = object(&[REQUEST, &[required("taskId", STRING)]]);
pub(crate) const TASK_CREATED: Shape = object(&[RESULT, &[required("task", TASK)]]);
pub(super) const TASK_RESULT: Shape = object(&[RESULT, TASK_MEMBERS]).rule(TASK_SHAPE);
pub(super) const TASK_LIST: Shape = object(&[RESULT, PAGE, &[required("tasks", array(&TASK))]]);
pub(super) const TASK_STATUS: Shape = object(&[NOTIFICATION, TASK_MEMBERS]).rule("tasks/status-notification-shape");
