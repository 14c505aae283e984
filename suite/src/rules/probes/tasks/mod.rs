//! Tasks. A server that declares none is sent nothing.

mod experimental;
mod extension;

use std::{sync::Arc, time::Duration};

use mcp_assay_reports::Outcome as Verdict;
use serde_json::Value;

use super::{Lab, calls::Call};
use crate::{
    driver::{Exchange, Outcome, ServerInfo},
    protocol::task,
    rules::catalogue,
};

/// An id that no task has, in the form that most have.
const ABSENT_TASK: &str = "00000000-0000-4000-8000-000000000000";
/// The tasks that are followed to their end.
const FOLLOWED: usize = 8;

/// A tool that may run as a task.
#[derive(Clone)]
pub struct Candidate {
    pub call: Call,
    /// Whether it is listed as one that runs in no other way.
    pub needs_task: bool,
    /// What a call that invited no task got, if one was made.
    pub plain: Option<Exchange>,
}

pub async fn run(lab: &mut Lab) {
    let is_modern = lab.is_modern();
    if is_modern && task::has_extension(lab.server.capabilities()) {
        extension::run(lab).await;
    } else if !is_modern && (lab.server.declares("tasks") || !lab.seen.task_candidates.is_empty()) {
        experimental::run(lab).await;
    } else {
        let rules = catalogue::all().iter().filter(|rule| rule.area() == "tasks");
        rules.for_each(|rule| lab.book.remark(&rule.id, Verdict::Skip, "the server does not declare tasks"));
    }
    if is_modern && (lab.server.declares("tasks") || task::has_extension(lab.server.capabilities())) {
        lab.book.judge("tasks/no-legacy-capability", !lab.server.declares("tasks"), |rule| {
            let finding = crate::rules::Finding::new(rule, "the server declares the `tasks` capability of 2025-11-25");
            finding.showing(&lab.opening, "/result/capabilities/tasks")
        });
    }
}

/// Whether a tool is listed as one that runs as a task in 2025-11-25.
pub fn is_supported_by(tool: &Value) -> bool {
    matches!(tool["execution"]["taskSupport"].as_str(), Some("optional" | "required"))
}

impl Lab {
    /// Makes `call` so that it may become a task, through the rounds of input before that.
    async fn start_task(&mut self, call: &Call) -> Exchange {
        let frame = self.call_frame(call);
        let first = self.session.exchange(self.session.as_task(frame)).await;
        let created = self.session.follow_rounds(first).await;
        self.recover(&created).await;
        created
    }

    async fn ask_task(&mut self, method: &str, id: &str) -> Exchange {
        let frame = self.session.task_frame(method, id);
        self.ask(frame).await
    }

    /// Sends `method` about a task that does not exist, and expects the error `code`.
    async fn probe_absent(&mut self, rule: &'static str, method: &str, code: i64) {
        let frame = self.session.task_frame(method, ABSENT_TASK);
        let frame = if method == "tasks/update" { with_responses(frame, serde_json::json!({})) } else { frame };
        self.probe_code(rule, frame.mistaken(format!("{method} of an unknown task")), code).await;
    }

    /// The wait for the end of a task. Once one has outlasted it, the others get a moment.
    fn task_patience(&self) -> Duration {
        if self.seen.has_long_task { self.ample() / 4 } else { self.tool_patience() }
    }

    fn note_unfinished(&mut self, call: &Call) {
        (self.seen.has_call_running, self.seen.has_long_task) = (true, true);
        self.notes.push(format!("the task of {} did not end in time; a longer --timeout would follow it", call.tool));
    }

    /// Expects the second user of the hints to be refused the task `id`, which its owner can still get.
    async fn probe_other_user(&mut self, rule: &'static str, id: &str) {
        let Some(headers) = self.other_user().filter(|_| self.book.applies(rule)) else { return };
        let Some(mut other) = self.visitor(headers).await else { return };
        if !self.is_modern() {
            // Only a session that knows no server yet takes the id that it is given.
            other.assume(self.revision, Arc::new(ServerInfo { opening: Value::Null }));
            if !other.initialize(self.revision.as_str()).await.is_served() {
                other.close().await;
                return;
            }
            other.initialized().await;
        }
        let frame = other.task_frame("tasks/get", id).mistaken("tasks/get of another user's task");
        let answer = other.exchange(frame).await;
        other.close().await;
        if answer.outcome == Outcome::Success {
            self.expect(rule, &answer, false, "expected a refusal");
        } else if answer.is_refused() && self.ask_task("tasks/get", id).await.is_served() {
            self.book.pass(rule);
        }
    }
}

fn with_responses(frame: crate::driver::Outgoing, responses: Value) -> crate::driver::Outgoing {
    frame.edit(|message| message["params"]["inputResponses"] = responses)
}

/// Whether `poll` shows a task that is still running.
fn is_running(poll: &Exchange) -> bool {
    matches!(poll.result()["status"].as_str(), Some("working" | "input_required"))
}
