//! Calls that run as tasks: inviting one, and following it to its end.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::Session;
use crate::{
    driver::{Capabilities, Exchange, Failure, Outcome, Outgoing, Received, next_round},
    protocol::{Revision, code, json, meta, task},
};

/// The pauses between polls double from this up to the server's own interval, so that a quick task ends quickly.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const USUAL_INTERVAL: Duration = Duration::from_secs(1);

impl Session {
    /// Lets a `tools/call` run as a task: in 2026-07-28 if the server has the extension, and in 2025-11-25 if the
    /// tool runs in no other way. Any other frame, and one with capabilities of the user's choice, stays as it is.
    pub fn invite_task(&self, frame: Outgoing) -> Outgoing {
        let (message, server) = (frame.message(), &self.server);
        let Some(tool) = message["params"]["name"].as_str().filter(|_| message["method"] == "tools/call") else {
            return frame;
        };
        let is_due = if self.revision.is_modern() {
            task::has_extension(server.capabilities()) && !matches!(self.capabilities, Capabilities::Given(_))
        } else {
            self.has_tool_tasks() && self.driver.policy().needs_task(tool)
        };
        if is_due { self.as_task(frame) } else { frame }
    }

    /// Whether the server declares the experimental tasks of 2025-11-25 for its tools.
    pub fn has_tool_tasks(&self) -> bool {
        self.revision == Revision::V2025_11_25 && self.server.declares(task::TOOL_CAPABILITY)
    }

    /// Makes any request declare the extension or, in the handshake era, ask for a task.
    pub fn as_task(&self, frame: Outgoing) -> Outgoing {
        let is_open = |value: &Value| value.is_null() || value.is_object();
        frame.edit(|message| {
            let pointer = format!("/params/_meta/{}", json::pointer_step(meta::CLIENT_CAPABILITIES));
            if !self.revision.is_modern() {
                if is_open(&message["params"]) && message["params"].get("task").is_none() {
                    message["params"]["task"] = json!({});
                }
            } else if let Some(all) = message.pointer_mut(&pointer).filter(|all| all.is_object())
                && is_open(&all["extensions"])
            {
                all["extensions"][task::EXTENSION] = json!({});
            }
        })
    }

    /// A request about the task `id`.
    pub fn task_frame(&mut self, method: &str, id: &str) -> Outgoing {
        let frame = self.frame(method, json!({"taskId": id}));
        if self.revision.is_modern() { self.as_task(frame) } else { frame }
    }

    /// The id of the task that `call` was answered with, if it invited one.
    pub fn task_of<'a>(&self, call: &'a Exchange) -> Option<&'a str> {
        let is_invited = call.sent.method() == "tools/call" && task::is_invited(self.revision, call.sent.params());
        task::created(self.revision, call.result()).filter(|_| is_invited)?["taskId"].as_str()
    }

    /// If `call` was answered with a task, waits for its end, and gives `call` with the task's result or error.
    /// A task that has not ended within `patience` is cancelled.
    pub async fn follow_task(&mut self, call: Exchange, patience: Duration) -> Exchange {
        let Some(id) = self.task_of(&call) else { return call };
        let last = if self.revision.is_modern() {
            self.poll_task(id, Instant::now() + patience).await
        } else {
            let frame = self.task_frame("tasks/result", id).unusual("tasks/result").within(patience);
            Some(self.exchange(frame).await).filter(|last| !matches!(last.failure(), Some(Failure::Timeout(_))))
        };
        let unfinished = |why: String| (Outcome::Failed(Failure::Unfinished(why)), None);
        let (outcome, reply) = match &last {
            None => {
                self.cancel_task(id).await;
                unfinished(format!("had not ended after {} (--timeout)", humantime::format_duration(patience)))
            }
            Some(last) if !last.is_served() => (last.outcome.clone(), last.reply.clone()),
            Some(last) => match last.reply.as_ref().and_then(|reply| reply.end_of_task(self.revision)) {
                Some(end) => (crate::protocol::Reply::of(&end.message).into(), Some(Arc::new(end))),
                None if last.result()["status"] == "cancelled" => unfinished("was cancelled".to_owned()),
                None => unfinished(format!("is {}, without a result or error", json::brief(&last.result()["status"]))),
            },
        };
        let head = last.and_then(|last| last.head);
        Exchange { outcome, reply, head, elapsed: call.sent.at.elapsed(), ..call }
    }

    /// Asks the server to stop a task, if it has a way to.
    pub async fn cancel_task(&mut self, id: &str) -> Option<Exchange> {
        if !self.revision.is_modern() && !self.server.declares("tasks.cancel") {
            return None;
        }
        let frame = self.task_frame("tasks/cancel", id);
        Some(self.exchange(frame).await)
    }

    /// Polls, and answers what the task asks. Gives the request that ended the wait, unless time did.
    async fn poll_task(&mut self, id: &str, deadline: Instant) -> Option<Exchange> {
        let (mut answered, mut pause, mut interval) = (HashSet::new(), FIRST_PAUSE, USUAL_INTERVAL);
        let mut is_early = true;
        loop {
            let frame = self.task_frame("tasks/get", id);
            let poll = self.exchange(frame).await;
            let state = poll.result();
            if poll.is_refused() && poll.code() != Some(code::INVALID_PARAMS) && is_early {
                // A server may turn away polls that come sooner than it asked.
                pause = Duration::MAX;
            } else if !matches!(state["status"].as_str(), Some("working" | "input_required")) {
                return Some(poll);
            }
            interval = state["pollIntervalMs"].as_u64().map_or(interval, Duration::from_millis).max(FIRST_PAUSE);
            let mut asks = state["inputRequests"].as_object().cloned().unwrap_or_default();
            asks.retain(|key, _| answered.insert(key.clone()));
            if !asks.is_empty() {
                let params = next_round(&json!({"taskId": id}), &json!({"inputRequests": asks}), &self.responder);
                let frame = self.frame("tasks/update", params);
                let update = self.exchange(self.as_task(frame)).await;
                if !update.is_served() {
                    return Some(update);
                }
            }
            let left = deadline.checked_duration_since(Instant::now())?;
            is_early = pause < interval;
            self.pause(pause.min(interval).min(left)).await;
            pause = pause.saturating_mul(2);
        }
    }
}

impl Received {
    /// For a response that holds the end of a task, the response that its call would have had without one.
    /// The bytes are those around its `result` or `error`.
    pub fn end_of_task(&self, revision: Revision) -> Option<Self> {
        let (request, _) = self.answers.as_ref()?;
        let state = self.message.get("result").filter(|result| result.is_object())?;
        let (message, bytes) = match (revision.is_modern(), request.method(), state["status"].as_str()) {
            (false, "tasks/result", _) => {
                let mut result = state.as_object()?.clone();
                if let Some(Value::Object(keys)) = result.get_mut("_meta")
                    && keys.shift_remove(task::RELATED).is_some()
                    && keys.is_empty()
                {
                    result.shift_remove("_meta");
                }
                (json!({"result": result}), self.bytes.clone())
            }
            (true, "tasks/get", Some(status @ ("completed" | "failed"))) => {
                let member = if status == "completed" { "result" } else { "error" };
                let mut end = state[member].as_object()?.clone();
                if member == "result" {
                    end.entry("resultType").or_insert("complete".into());
                }
                let around = json::locate(&self.bytes, "/result").unwrap_or(0..self.bytes.len());
                (json!({member: end}), self.bytes.slice(around))
            }
            _ => return None,
        };
        let (stream, answers) = (self.stream.clone(), self.answers.clone());
        Some(Self { bytes, message, kind: self.kind, flaw: None, batch_index: None, stream, answers, at: self.at })
    }
}

impl Exchange {
    /// Whether its outcome is that of a task.
    pub fn ran_as_task(&self) -> bool {
        let answered = self.reply.as_ref().and_then(|reply| reply.answers.as_ref());
        answered.is_some_and(|(request, _)| request.ticket != self.sent.ticket)
    }
}
