//! The Tasks extension of 2026-07-28. The monitor of tasks judges each poll.

use serde_json::json;

use super::{ABSENT_TASK, Candidate, FOLLOWED, is_running, with_responses};
use crate::{
    driver::{Exchange, Failure, Outcome, Outgoing, Received},
    protocol::{code, json, task},
    rules::probes::{Lab, calls::Call},
};

/// Only a call shows whether a tool makes a task. This many are tried.
const TRIED: usize = 50;
const UNDECLARED: &str = "tasks/methods-need-capability";

pub async fn run(lab: &mut Lab) {
    lab.book.pass("tasks/advertised");
    lab.probe_absent("tasks/get-unknown-id", "tasks/get", code::INVALID_PARAMS).await;
    for method in ["tasks/update", "tasks/cancel"] {
        lab.probe_absent("tasks/write-unknown-id", method, code::INVALID_PARAMS).await;
    }
    lab.probe_absent("tasks/result-method-gone", "tasks/result", code::METHOD_NOT_FOUND).await;
    let frame = lab.plain();
    lab.ask(lab.session.as_task(frame)).await;

    let mut candidates = std::mem::take(&mut lab.seen.task_candidates);
    // A hinted tool is known to be for something else.
    let is_refused = |one: &Candidate| one.plain.as_ref().is_some_and(|plain| plain.outcome != Outcome::Success);
    candidates.retain(|one| lab.hints.calls().all(|hint| hint.tool != one.call.tool));
    candidates.sort_by_key(|one| !is_refused(one));
    let (mut makers, mut last_id) = (Vec::new(), None);
    for candidate in candidates.iter().take(TRIED) {
        if makers.len() < FOLLOWED
            && let Some(id) = follow(lab, candidate).await
        {
            makers.push(&candidate.call);
            last_id = Some(id);
        }
    }
    let (Some(id), Some(first)) = (last_id, makers.first()) else { return };
    // Only a task that exists shows that the refusal is for the missing declaration.
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        let frame = lab.frame(method, json!({"taskId": id}));
        let frame = if method == "tasks/update" { with_responses(frame, json!({})) } else { frame };
        let frame = frame.mistaken(format!("{method} without the extension declared"));
        lab.probe_code(UNDECLARED, frame, code::MISSING_CAPABILITY).await;
    }
    lab.probe_other_user("tasks/auth-each-request", &id).await;
    probe_old_parameter(lab, first).await;
    for call in makers {
        if probe_running(lab, call).await {
            break;
        }
    }
}

/// Calls a tool with the extension declared. If that makes a task, follows it and gives its id.
async fn follow(lab: &mut Lab, Candidate { call, plain, .. }: &Candidate) -> Option<String> {
    let created = lab.start_task(call).await;
    let id = lab.session.task_of(&created)?.to_owned();
    let first = lab.ask_task("tasks/get", &id).await;
    if first.is_served() || first.code() == Some(code::INVALID_PARAMS) {
        lab.expect("tasks/durable-on-create", &first, first.is_served(), "the task had just been created");
    }
    let end = lab.session.follow_task(created, lab.task_patience()).await;
    lab.recover(&end).await;
    if matches!(end.failure(), Some(Failure::Unfinished(_))) && end.elapsed >= lab.task_patience() {
        lab.note_unfinished(call);
    }
    // Shows whether the end is final.
    lab.ask_task("tasks/get", &id).await;
    if let Some(plain) = plain.as_ref().filter(|plain| plain.outcome != Outcome::Success) {
        judge_required(lab, plain, &end);
    }
    Some(id)
}

fn judge_required(lab: &Lab, plain: &Exchange, as_task: &Exchange) {
    const RULE: &str = "tasks/required-error";
    let names_extension = task::has_extension(&plain.error()["data"]["requiredCapabilities"]);
    if plain.code() == Some(code::MISSING_CAPABILITY) {
        lab.expect(RULE, plain, names_extension, "the error does not name the Tasks extension");
    } else if as_task.outcome == Outcome::Success && plain.text().to_lowercase().contains("task") {
        // Any other failure may be the tool's own.
        lab.expect(RULE, plain, false, "as a task it succeeds, so expected protocol error -32021");
    }
}

async fn probe_old_parameter(lab: &mut Lab, call: &Call) {
    let frame = lab.call_frame(call).edit(|message| message["params"]["task"] = json!({"ttl": 60_000}));
    let frame = frame.unusual("a call with the `task` parameter of 2025-11-25");
    lab.probe("tasks/task-param-ignored", frame, "that parameter invites no task", |answer| {
        answer.result().get("taskId").or(answer.result().get("task")).is_none()
    })
    .await;
}

/// Listens to a new task, gives it an answer that it did not ask for, and cancels it. Tells whether it ran that long.
async fn probe_running(lab: &mut Lab, call: &Call) -> bool {
    let created = lab.start_task(call).await;
    let Some(id) = lab.session.task_of(&created) else { return false };
    probe_listening(lab, id).await;
    let frame = with_responses(lab.session.task_frame("tasks/update", id), json!({ABSENT_TASK: {"action": "decline"}}));
    let update = lab.ask(frame.unusual("tasks/update with a key that is not open")).await;
    let poll = lab.ask_task("tasks/get", id).await;
    if !is_running(&poll) {
        return false;
    }
    lab.expect("tasks/update-ignores-stale", &update, update.is_served(), "such a key is to be ignored");
    let cancel = lab.ask_task("tasks/cancel", id).await;
    // The task may have ended in the meantime.
    if !cancel.is_served() && is_running(&lab.ask_task("tasks/get", id).await) {
        lab.expect("tasks/cancel-ack", &cancel, false, "the task is running, so expected an empty result");
    }
    true
}

/// Notifications are optional, so a server that leaves the ids out of its acknowledgment breaks no rule.
async fn probe_listening(lab: &mut Lab, id: &str) {
    const RULE: &str = "tasks/listen-needs-capability";
    let params = json!({"notifications": {"taskIds": [id]}});
    let frame = lab.frame("subscriptions/listen", params.clone());
    let (answer, is_granted) = listen(lab, frame.unusual("a subscription to a task without the extension")).await;
    if is_granted {
        let finding = crate::rules::Finding::new(RULE, "a client without the extension was subscribed to a task");
        lab.book.fail(finding.after(&answer.sent));
    } else if answer.code() == Some(code::MISSING_CAPABILITY) {
        lab.book.pass(RULE);
    }
    let frame = lab.frame("subscriptions/listen", params);
    if !listen(lab, lab.session.as_task(frame).unusual("a subscription to a task")).await.1 {
        lab.skip(&[RULE, "tasks/notification-shape"], "the server sends no notifications about tasks");
    }
}

/// Opens a subscription and ends it again. Tells whether the server took on a task.
async fn listen(lab: &mut Lab, frame: Outgoing) -> (Exchange, bool) {
    let is_ack = |message: &Received| message.method() == "notifications/subscriptions/acknowledged";
    lab.take_inbox();
    let ticket = lab.session.send(frame);
    if let Some(answer) = lab.session.poll_until(ticket, lab.ample(), is_ack).await {
        return (answer, false);
    }
    let grants = |message: &Received| !json::elements(&message.params()["notifications"]["taskIds"]).is_empty();
    let is_granted = lab.session.inbox().any(|message| is_ack(message) && grants(message));
    lab.session.barrier().await;
    lab.session.cancel(ticket);
    (lab.session.abandon(ticket), is_granted)
}
