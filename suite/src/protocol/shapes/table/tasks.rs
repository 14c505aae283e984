//! The Tasks extension. Its methods are in no revision's core, so they stand apart from the others.

use super::{
    MODERN, Method,
    base::{EMPTY_RESULT, NOTIFICATION, RESULT},
    input::INPUT_REQUEST,
    notification, request,
    utilities::{TASK_REQUEST, TASK_SHAPE, TASK_STATUSES, TIMESTAMP},
};
use crate::protocol::shapes::shape::*;

const TASK: &[Member] = &[
    required("taskId", STRING),
    required("status", choice(TASK_STATUSES).rule("tasks/status-values")),
    optional("statusMessage", STRING),
    required("createdAt", TIMESTAMP),
    required("lastUpdatedAt", TIMESTAMP),
    required("ttlMs", Shape::of(Kind::NumberOrNull)),
    optional("pollIntervalMs", Shape::of(Kind::Integer)),
];
const ASKS: &[Member] = &[optional("inputRequests", map(&INPUT_REQUEST))];

pub(crate) const TASK_HANDLE: Shape = object(&[RESULT, TASK]).rule(TASK_SHAPE);

pub(crate) static TASK_METHODS: &[Method] = &[
    request("tasks/get", MODERN, TASK_REQUEST, object(&[RESULT, TASK, ASKS]).rule(TASK_SHAPE)),
    request("tasks/update", MODERN, TASK_REQUEST, EMPTY_RESULT),
    request("tasks/cancel", MODERN, TASK_REQUEST, EMPTY_RESULT),
    notification("notifications/tasks", MODERN, object(&[NOTIFICATION, TASK, ASKS]).rule("tasks/notification-shape")),
];
