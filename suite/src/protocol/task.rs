//! Tasks: the extension of 2026-07-28, and the experimental ones of 2025-11-25.

use serde_json::Value;

use super::{Revision, meta};

/// The id of the extension.
pub const EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// In 2025-11-25, the key of `_meta` that ties a message to a task.
pub const RELATED: &str = "io.modelcontextprotocol/related-task";
/// In 2025-11-25, the capability of a server whose tools may run as tasks.
pub const TOOL_CAPABILITY: &str = "tasks.requests.tools.call";

/// Whether `capabilities`, of a client or a server, have the extension.
pub fn has_extension(capabilities: &Value) -> bool {
    !capabilities["extensions"][EXTENSION].is_null()
}

/// Whether a request with `params` may be answered with a task.
pub fn is_invited(revision: Revision, params: &Value) -> bool {
    match revision {
        Revision::V2025_11_25 => params["task"].is_object(),
        _ => revision.is_modern() && has_extension(&params["_meta"][meta::CLIENT_CAPABILITIES]),
    }
}

/// The task that the `result` of a call stands for, however badly it is formed.
pub fn created(revision: Revision, result: &Value) -> Option<&Value> {
    if revision.is_modern() {
        let has_its_members = result.get("taskId").is_some() && result.get("createdAt").is_some();
        Some(result).filter(|_| result["resultType"] == "task" || has_its_members)
    } else {
        result.get("task").filter(|task| revision == Revision::V2025_11_25 && task.is_object())
    }
}

/// Whether `task` has a status that it cannot leave.
pub fn has_ended(task: &Value) -> bool {
    matches!(task["status"].as_str(), Some("completed" | "failed" | "cancelled"))
}

/// Whether `result` is the state of a task where the result of a tool belongs.
pub fn is_bare_status(result: &Value) -> bool {
    result.get("status").is_some() && result.get("content").is_none()
}

/// The task that a request is about.
pub fn addressed<'a>(method: &str, params: &'a Value) -> Option<&'a str> {
    params["taskId"].as_str().filter(|_| method.starts_with("tasks/"))
}
