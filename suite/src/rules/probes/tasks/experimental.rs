//! The experimental tasks of 2025-11-25.

use std::{sync::Arc, time::Instant};

use serde_json::json;

use super::{ABSENT_TASK, Candidate, FOLLOWED, is_running};
use crate::{
    driver::{Answer, Exchange, Outcome, Received, default_answer, response_to},
    protocol::{Kind, List, Revision, code, task},
    rules::{
        Finding,
        probes::{Lab, calls::Call, lab::AMPLE},
    },
};

const RELATED: &str = "tasks/related-task-meta";
const INPUT_STATUS: &str = "tasks/input-required-status";
const CANCEL_SETS: &str = "tasks/cancel-sets-status";
const CANCEL_ENDED: &str = "tasks/cancel-terminal-code";
const TASKS: List = List { method: "tasks/list", member: "tasks", key: "taskId", capability: "tasks.list" };

pub async fn run(lab: &mut Lab) {
    if lab.revision != Revision::V2025_11_25 {
        return;
    }
    if lab.session.has_tool_tasks() {
        probe_without_task(lab).await;
    }
    let mut makers = Vec::new();
    for Candidate { call, .. } in std::mem::take(&mut lab.seen.task_candidates).into_iter().take(FOLLOWED) {
        let Some(id) = follow(lab, &call).await else { continue };
        if makers.is_empty() {
            probe_ended(lab, &id).await;
        }
        makers.push(call);
    }
    for call in &makers {
        if !lab.server.declares("tasks.cancel") || probe_cancel(lab, call).await {
            break;
        }
    }
}

/// What needs no task of ours.
async fn probe_without_task(lab: &mut Lab) {
    const UNKNOWN: &str = "tasks/unknown-id-code";
    let cancel = lab.server.declares("tasks.cancel").then_some("tasks/cancel");
    for method in ["tasks/get", "tasks/result"].into_iter().chain(cancel) {
        lab.probe_absent(UNKNOWN, method, code::INVALID_PARAMS).await;
    }
    if lab.server.declares(TASKS.capability) {
        let frame = lab.frame(TASKS.method, json!({"cursor": "not-a-cursor"}));
        let frame = frame.mistaken("tasks/list with a made-up cursor");
        lab.probe_code("tasks/list-invalid-cursor", frame, code::INVALID_PARAMS).await;
    }
    let frame = lab.plain();
    let frame = lab.session.as_task(frame).unusual(format!("{} with a `task` parameter", lab.plain_method));
    lab.probe("tasks/undeclared-ignored", frame, "expected its usual result", |answer| {
        answer.is_served() && answer.result().get("task").is_none()
    })
    .await;
    let is_plain = |call: &Call| lab.tool(&call.tool).is_some_and(|tool| !super::is_supported_by(tool));
    if let Some(call) = lab.repeatable().into_iter().map(|ran| ran.call).find(is_plain) {
        let frame = lab.call_frame(&call);
        let frame = lab.session.as_task(frame).mistaken(format!("a call of {} as a task", call.tool));
        lab.probe_code("tasks/forbidden-tool-code", frame, code::METHOD_NOT_FOUND).await;
    }
    if let Some(call) = lab.seen.task_candidates.iter().find(|one| one.needs_task).map(|one| one.call.clone()) {
        let frame = lab.call_frame(&call).mistaken(format!("a plain call of {}, which needs a task", call.tool));
        // The specification names each code in one place.
        lab.probe("tasks/required-tool-code", frame, "expected protocol error -32601", |answer| {
            matches!(answer.code(), Some(code::METHOD_NOT_FOUND | code::INVALID_REQUEST))
        })
        .await;
    }
}

/// Runs a call as a task, and gives the task's id. One that does not end in time is cancelled.
async fn follow(lab: &mut Lab, call: &Call) -> Option<String> {
    let created = lab.start_task(call).await;
    let Some(id) = lab.session.task_of(&created) else {
        if created.outcome == Outcome::Success && created.result().get("task").is_none() && lab.session.has_tool_tasks()
        {
            lab.expect_of_each("tasks/create-result", &created, false, "the call asked for a task");
        }
        return None;
    };
    lab.book.pass("tasks/create-result");
    let first = lab.ask_task("tasks/get", id).await;
    let has_waited = created.elapsed >= AMPLE && task::has_ended(first.result());
    lab.expect_of_each("tasks/create-prompt", &created, !has_waited, "that came only when the work was done");
    let Some(result) = await_result(lab, id).await else {
        lab.session.cancel_task(id).await;
        lab.note_unfinished(call);
        return Some(id.to_owned());
    };
    let last = lab.ask_task("tasks/get", id).await;
    judge_end(lab, id, &result, &last);
    Some(id.to_owned())
}

/// Waits for `tasks/result`. Each question of the task is answered only after a look at its status.
async fn await_result(lab: &mut Lab, id: &str) -> Option<Exchange> {
    let is_question = |method: &str| matches!(method, "elicitation/create" | "sampling/createMessage");
    let is_ask = |message: &Received| message.kind == Kind::Request && is_question(message.method());
    let hesitant = move |method: &str, params: &_| {
        if is_question(method) { Answer::Never } else { default_answer(method, params) }
    };
    let usual = lab.session.respond_with(Arc::new(hesitant));
    lab.take_inbox();
    let deadline = Instant::now() + lab.task_patience();
    let frame = lab.session.task_frame("tasks/result", id).unusual("tasks/result");
    let ticket = lab.session.send(frame);
    let result = loop {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else {
            lab.session.abandon(ticket);
            break None;
        };
        if let Some(result) = lab.session.poll_until(ticket, left, is_ask).await {
            break Some(result);
        }
        for ask in lab.take_inbox().iter().filter(|message| is_ask(message)) {
            judge_related(lab, id, ask, "params");
            let frame = lab.session.task_frame("tasks/get", id);
            let poll = lab.session.exchange(frame).await;
            if is_running(&poll) {
                let holds = poll.result()["status"] == "input_required";
                lab.expect(INPUT_STATUS, &poll, holds, "the task waits for an answer, but its status is working");
            }
            if let Some(response) = response_to(&ask.message, &usual) {
                lab.session.tell(lab.session.message(response));
            }
        }
    };
    lab.session.respond_with(usual);
    if let Some(result) = &result {
        lab.recover(result).await;
    }
    result
}

fn judge_related(lab: &Lab, id: &str, message: &Received, member: &str) {
    lab.book.judge(RELATED, message.message[member]["_meta"][task::RELATED]["taskId"] == id, |rule| {
        let what = if member == "result" { "the result of tasks/result" } else { message.method() };
        Finding::new(rule, format!("{what} does not name its task in `_meta`")).at(message, &format!("/{member}/_meta"))
    });
}

/// Holds the answer to `tasks/result` against the poll that followed it.
fn judge_end(lab: &Lab, id: &str, result: &Exchange, last: &Exchange) {
    if !last.is_served() || result.reply.is_none() {
        return;
    }
    lab.expect("tasks/result-blocks", result, !is_running(last), "the task had not ended yet");
    if is_running(last) {
        return;
    }
    let status = &last.result()["status"];
    if status == "completed" {
        let holds = result.is_served() && !task::is_bare_status(result.result());
        lab.expect("tasks/result-matches", result, holds, "the task is completed, so expected the tool's result");
    }
    if let Some(reply) = result.reply.as_ref().filter(|_| result.is_served()) {
        judge_related(lab, id, reply, "result");
    }
    if result.outcome == Outcome::ToolError || result.outcome == Outcome::ProtocolError && status == "failed" {
        lab.expect("tasks/failure-status", last, status == "failed", "the result has isError, so expected `failed`");
    }
}

/// What needs a task that has ended. As it may be deleted at any time, only one that is still there counts.
async fn probe_ended(lab: &mut Lab, id: &str) {
    let frame = lab.session.task_frame("tasks/get", id).with_meta(task::RELATED, json!({"taskId": ABSENT_TASK}));
    let misled = lab.ask(frame.unusual("tasks/get with related-task naming another task")).await;
    let listing = if lab.server.declares(TASKS.capability) { Some(lab.list(TASKS).await) } else { None };
    let last = lab.ask_task("tasks/get", id).await;
    if !task::has_ended(last.result()) {
        return;
    }
    let holds = misled.result()["taskId"] == id;
    lab.expect_answer("tasks/task-id-param-wins", &misled, holds, "expected the task of `taskId`");
    if let Some(listing) = listing {
        let is_listed = listing.named().any(|(listed, _)| listed == id);
        lab.expect("tasks/list-complete", listing.last(), is_listed, "it lacks a task that tasks/get gives");
    }
    lab.probe_other_user("tasks/bound-to-auth-context", id).await;
    if lab.server.declares("tasks.cancel") {
        let frame = lab.session.task_frame("tasks/cancel", id).mistaken("tasks/cancel of a task that has ended");
        lab.probe_code(CANCEL_ENDED, frame, code::INVALID_PARAMS).await;
    }
}

/// Cancels a new task. Tells whether it was still running.
async fn probe_cancel(lab: &mut Lab, call: &Call) -> bool {
    let created = lab.start_task(call).await;
    let Some(id) = lab.session.task_of(&created) else { return false };
    let cancel = lab.ask_task("tasks/cancel", id).await;
    let poll = lab.ask_task("tasks/get", id).await;
    if !cancel.is_served() && !is_running(&poll) {
        return false;
    }
    // The monitor judges whether the status stays.
    lab.expect(CANCEL_SETS, &cancel, cancel.result()["status"] == "cancelled", "expected the status `cancelled`");
    true
}
