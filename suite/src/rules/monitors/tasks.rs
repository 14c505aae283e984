//! Tasks, from the result that creates one to its end.

use std::{collections::HashMap, sync::Arc, time::Instant};

use serde_json::Value;

use super::{Scope, answered_request, shapes, tools};
use crate::{
    driver::{Link, Received, Sent},
    protocol::{Kind, Revision, code, json, task},
};

/// Tasks that are remembered. Beyond that the monitor starts afresh.
const REMEMBERED: usize = 4096;
/// An id with fewer characters than this can be found by trying.
const SHORTEST_ID: usize = 8;

#[derive(Default)]
pub struct Tasks {
    known: HashMap<String, Task>,
    latest_id: String,
}

struct Task {
    call: Arc<Sent>,
    /// The status that it ended in, and when we learnt that.
    end: Option<(Value, Instant)>,
    /// What it has asked for by key; null once that was no longer open.
    asks: HashMap<String, Value>,
}

impl Tasks {
    pub fn judge(&mut self, scope: &Scope, received: &Received) {
        if scope.revision < Revision::V2025_11_25 {
            return;
        }
        let Some(request) = answered_request(received) else { return judge_unprompted(scope, received) };
        let result = &received.message["result"];
        match request.method() {
            "tools/call" => match task::created(scope.revision, result) {
                Some(state) if task::is_invited(scope.revision, request.params()) => {
                    self.judge_creation(scope, received, request, state);
                }
                _ => judge_refusal(scope, received),
            },
            method if method.starts_with("tasks/") && result.is_object() => {
                if scope.revision.is_modern() {
                    judge_extension(scope, received, method);
                } else if method != "tasks/result" {
                    judge_experimental(scope, received, method);
                }
                let id = task::addressed(method, request.params());
                if let Some(known) = id.and_then(|id| self.known.get_mut(id)) {
                    known.judge(scope, received, request);
                }
            }
            method if task::is_invited(scope.revision, request.params()) && result.is_object() => {
                let at = (received, "/result/resultType");
                scope.require("tasks/tools-call-only", result["resultType"] != "task", at, || {
                    format!("{method} was answered with a task")
                });
            }
            _ => {}
        }
    }

    fn judge_creation(&mut self, scope: &Scope, received: &Received, call: &Arc<Sent>, state: &Value) {
        let is_modern = scope.revision.is_modern();
        let require = |rule, holds, member: &str, problem: &str| {
            let pointer = format!("/result{}/{member}", if is_modern { "" } else { "/task" });
            scope.require(rule, holds, (received, &pointer), || problem.to_owned());
        };
        require(
            "tasks/result-type",
            state["resultType"] == "task",
            "resultType",
            "a task's `resultType` is not \"task\"",
        );
        let is_declared = scope.server.declares(task::TOOL_CAPABILITY);
        require(
            "tasks/capability-declared",
            is_declared,
            "taskId",
            "a call became a task, which the server does not declare",
        );
        // A quick task may have ended by the time that it is first seen.
        require(
            "tasks/starts-working",
            state["status"] != "input_required",
            "status",
            "a task began as input_required",
        );
        let Some(id) = state["taskId"].as_str() else { return };
        let is_guessable = id.chars().count() < SHORTEST_ID || counts_on(&self.latest_id, id);
        require("tasks/unguessable-id", !is_guessable, "taskId", "the id of a task is short, or counts up");
        if self.known.len() >= REMEMBERED {
            self.known.clear();
        }
        let end = task::has_ended(state).then(|| (state["status"].clone(), received.at));
        let earlier = self.known.insert(id.to_owned(), Task { call: Arc::clone(call), end, asks: HashMap::new() });
        require("tasks/id-unique", earlier.is_none(), "taskId", "two tasks got the same id");
        id.clone_into(&mut self.latest_id);
    }
}

/// Whether `next` is `id` with its closing number raised by one.
fn counts_on(id: &str, next: &str) -> bool {
    let stem = id.trim_end_matches(|c: char| c.is_ascii_digit());
    let number = |text: &str| text.strip_prefix(stem)?.parse::<u64>().ok();
    number(id).zip(number(next)).is_some_and(|(number, next)| next.checked_sub(number) == Some(1))
}

impl Task {
    fn judge(&mut self, scope: &Scope, received: &Received, request: &Sent) {
        let state = &received.message["result"];
        if let Some(end) = received.end_of_task(scope.revision).filter(|end| end.message.get("result").is_some()) {
            let end = Received { answers: Some((Arc::clone(&self.call), Link::Answer)), ..end };
            // A probe reports what `tasks/result` gives in place of the tool's result.
            if scope.revision.is_modern() || !task::is_bare_status(state) {
                shapes::judge(scope, &end);
                tools::judge(scope, &end, &self.call);
            }
        }
        if request.method() == "tasks/result" || state["taskId"] != request.params()["taskId"] {
            return;
        }
        match &self.end {
            // A request that was under way at the end may still get the status from before.
            Some((status, at)) if request.at >= *at => {
                let rule = if scope.revision.is_modern() { "tasks/terminal-is-final" } else { "tasks/transitions" };
                // A task may be marked as failed once its time is up.
                let ttl = state["ttlMs"].as_u64().map_or(u128::MAX, u128::from);
                let has_expired = state["status"] == "failed" && self.call.at.elapsed().as_millis() >= ttl;
                scope.require(rule, state["status"] == *status || has_expired, (received, "/result/status"), || {
                    format!("a task went from {status} to {}", json::brief(&state["status"]))
                });
            }
            None if task::has_ended(state) => self.end = Some((state["status"].clone(), received.at)),
            _ => {}
        }
        if scope.revision.is_modern() && request.method() == "tasks/get" {
            self.judge_keys(scope, received, &state["inputRequests"]);
        }
    }

    fn judge_keys(&mut self, scope: &Scope, received: &Received, open: &Value) {
        for (key, ask) in open.as_object().into_iter().flatten().take(REMEMBERED.saturating_sub(self.asks.len())) {
            let is_same = self.asks.entry(key.clone()).or_insert_with(|| ask.clone()) == ask;
            scope.require("tasks/input-keys-unique", is_same, (received, "/result/inputRequests"), || {
                format!("a task used the key {:?} for a second request", json::shorten(key, 80))
            });
        }
        self.asks.iter_mut().filter(|(key, _)| open.get(key).is_none()).for_each(|(_, ask)| *ask = Value::Null);
    }
}

fn judge_refusal(scope: &Scope, received: &Received) {
    let error = &received.message["error"];
    if error["code"] == code::MISSING_CAPABILITY && task::has_extension(&error["data"]["requiredCapabilities"]) {
        let is_advertised = task::has_extension(scope.server.capabilities());
        scope.require("tasks/advertised", is_advertised, (received, "/error/data"), || {
            "a tool needs the Tasks extension, which server/discover does not show".to_owned()
        });
    }
}

/// What a server of 2025-11-25 sends of its own accord.
fn judge_unprompted(scope: &Scope, received: &Received) {
    if received.method() == "notifications/tasks/status" {
        judge_unrelated(scope, received, "params");
    } else if received.kind == Kind::Request
        && let Some(("sampling" | "elicitation", _)) = received.method().split_once('/')
    {
        let is_declared = scope.declared.pointer(&format!("/tasks/requests/{}", received.method())).is_some();
        let holds = is_declared || received.params().get("task").is_none();
        scope.require("tasks/client-support-checked", holds, (received, "/params/task"), || {
            format!("{} asks for a task, which the client did not declare", received.method())
        });
    }
}

fn judge_unrelated(scope: &Scope, received: &Received, member: &str) {
    let holds = received.message[member]["_meta"].get(task::RELATED).is_none();
    scope.require("tasks/related-task-omitted", holds, (received, &format!("/{member}/_meta")), || {
        "a message that names its task has related-task too".to_owned()
    });
}

fn judge_experimental(scope: &Scope, received: &Received, method: &str) {
    judge_unrelated(scope, received, "result");
    if method == "tasks/get" {
        judge_explained(scope, received, "tasks/failure-message");
        if let Some((_, head)) = &received.stream {
            scope.require("tasks/get-not-streamed", !head.is_event_stream(), (received, ""), || {
                "tasks/get was answered with an event stream".to_owned()
            });
        }
    }
}

fn judge_explained(scope: &Scope, received: &Received, rule: &'static str) {
    let state = &received.message["result"];
    if state["status"] == "failed" {
        let holds = state.get("statusMessage").is_some_and(|message| message != "");
        scope.require(rule, holds, (received, "/result/status"), || "a failed task has no statusMessage".to_owned());
    }
}

fn judge_extension(scope: &Scope, received: &Received, method: &str) {
    let state = &received.message["result"];
    let require = |rule, holds, member: &str, problem: String| {
        scope.require(rule, holds, (received, &format!("/result/{member}")), || problem);
    };
    // Its absence is a finding of its own.
    let is_complete = state.get("resultType").is_none_or(|kind| kind == "complete");
    let mistyped = || format!("the `resultType` of {method} is {}", json::brief(&state["resultType"]));
    let rule = match method {
        "tasks/get" => "tasks/get-complete",
        "tasks/update" => "tasks/update-ack",
        "tasks/cancel" => "tasks/cancel-ack",
        _ => return,
    };
    require(rule, is_complete, "resultType", mistyped());
    if method != "tasks/get" {
        let has_state = state.get("taskId").or(state.get("status")).is_some();
        return require(rule, !has_state, "status", format!("the result of {method} holds the task, and is not empty"));
    }
    let (member, is_there) = match state["status"].as_str() {
        Some("input_required") => ("inputRequests", state["inputRequests"].is_object()),
        Some("completed") => ("result", state["result"].is_object()),
        Some("failed") => ("error", state["error"]["code"].is_number() && state["error"]["message"].is_string()),
        _ => return,
    };
    if state["result"]["isError"] == true || state["error"]["isError"] == true {
        let holds = state["status"] == "completed";
        require("tasks/tool-error-completes", holds, "status", "a result with isError made its task fail".to_owned());
        if !holds {
            return;
        }
    }
    require(
        "tasks/get-payload",
        is_there,
        member,
        format!("a task is {}, but has no proper `{member}`", state["status"]),
    );
    judge_explained(scope, received, "tasks/failed-message");
}

#[cfg(test)]
mod tests {
    use super::counts_on;

    #[test]
    fn only_a_counter_counts_on() {
        assert!(counts_on("task-0009", "task-0010") && counts_on("41", "42"));
        assert!(!counts_on("a1", "b2") && !counts_on("", "1") && !counts_on("task-7", "task-7"));
    }
}
