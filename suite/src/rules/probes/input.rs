//! Tools that ask for input, met by a client that cannot, will not, or does not answer as they hope.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{
    Lab,
    calls::{Asking, Call},
    tools,
};
use crate::{
    driver::{Answer, Capabilities, Exchange, Outcome, default_answer},
    protocol::{code, json},
    rules::Finding,
};

const ELICIT: &str = "elicitation/create";
/// Asking tools that are called again in each way.
const RECALLED: usize = 32;

pub async fn run(lab: &mut Lab) {
    if lab.is_modern() {
        for capabilities in [Capabilities::none(), Capabilities::Basic] {
            lab.session.declare(capabilities);
            call_askers(lab).await;
        }
        lab.session.declare(Capabilities::Full);
    }
    let eliciting = lab.seen.asking.iter().filter(|asking| asking.methods.iter().any(|method| method == ELICIT));
    for asking in eliciting.take(RECALLED).cloned().collect::<Vec<_>>() {
        refuse(lab, &asking.call).await;
        if asking.sends_to_url {
            accept_url(lab, &asking.call).await;
        } else if asking.has_fields {
            misfill(lab, &asking).await;
        }
    }
    if let Some(call) = lab.hinted("elicitation/required-error-use", &lab.hints.needs_url_elicitation) {
        let answer = lab.call(&call).await;
        let holds = answer.code().is_none_or(|code| code == code::URL_ELICITATION_REQUIRED);
        lab.expect("elicitation/required-error-use", &answer, holds, "a needed URL elicitation is -32042");
    }
    keep_waiting(lab).await;
    roots(lab).await;
}

/// Calls the asking tools again, under what the session declares now. The monitors judge what they ask for.
pub async fn call_askers(lab: &mut Lab) {
    const MISSING: &str = "meta/missing-capability-error";
    for asking in lab.seen.asking.iter().take(RECALLED).cloned().collect::<Vec<_>>() {
        let answer = lab.call(&asking.call).await;
        // A server may do without the input, or fail as a tool. Only a protocol error has to be this one.
        if answer.outcome == Outcome::ProtocolError && answer.sent.params().get("inputResponses").is_none() {
            lab.expect_code(MISSING, &answer, code::MISSING_CAPABILITY);
        }
    }
}

/// Makes a call in which the client answers `method` in a way of its own.
async fn call_answering(
    lab: &mut Lab,
    call: &Call,
    method: &'static str,
    answer: impl Fn(&Value) -> Answer + Send + Sync + 'static,
) -> Exchange {
    let responder =
        move |asked: &str, params: &Value| if asked == method { answer(params) } else { default_answer(asked, params) };
    lab.session.respond_with(Arc::new(responder));
    let exchange = lab.call(call).await;
    lab.session.respond_with(Arc::new(default_answer));
    exchange
}

async fn refuse(lab: &mut Lab, call: &Call) {
    const RULE: &str = "elicitation/refusal-handled";
    if !lab.book.applies(RULE) {
        return;
    }
    for action in ["decline", "cancel"] {
        let answer = call_answering(lab, call, ELICIT, move |_| Answer::Result(json!({"action": action}))).await;
        let expected = format!("the user's answer was {action}, which is no fault of the server");
        lab.expect_of_each(RULE, &answer, answer.code() != Some(code::INTERNAL_ERROR), &expected);
    }
    if !lab.is_modern() {
        call_answering(lab, call, ELICIT, |_| {
            Answer::Error(json!({"code": code::INTERNAL_ERROR, "message": "No user"}))
        })
        .await;
    }
}

async fn misfill(lab: &mut Lab, Asking { call, text, .. }: &Asking) {
    const RULE: &str = "elicitation/answer-validated";
    if !lab.book.applies(RULE) || !lab.driver.may_endanger() {
        return;
    }
    let misfilled = |params: &Value| {
        let fields = params["requestedSchema"]["properties"].as_object().into_iter().flatten();
        let wrong =
            |field: &Value| if field["type"] == "string" { json!(["wrong", "type"]) } else { json!("wrong type") };
        let content: serde_json::Map<_, _> = fields.map(|(name, field)| (name.clone(), wrong(field))).collect();
        Answer::Result(json!({"action": "accept", "content": content}))
    };
    let answer = call_answering(lab, call, ELICIT, misfilled).await;
    let is_refused = answer.outcome != Outcome::Success || tools::is_rejection(&answer);
    // A tool that answers as before may not have used the form at all.
    if is_refused || text.as_ref().is_some_and(|text| *text != json::shorten(answer.text(), 2000)) {
        lab.expect_of_each(RULE, &answer, is_refused, "the form was filled in with values of the wrong types");
    }
}

/// Agrees to a URL, and opens none. A server may wait for the visit, so the call is not waited for.
async fn accept_url(lab: &mut Lab, call: &Call) {
    const WAIT: Duration = Duration::from_millis(300);
    if !lab.book.applies("elicitation/complete-id") {
        return;
    }
    let mut bystander = if lab.session.is_http() { lab.another(Capabilities::Full).await.ok() } else { None };
    if let Some(session) = &mut bystander {
        session.open_get_stream(WAIT).await;
    }
    let accept = |method: &str, params: &Value| match params["mode"].as_str() {
        Some("url") => Answer::Result(json!({"action": "accept"})),
        _ => default_answer(method, params),
    };
    lab.session.respond_with(Arc::new(accept));
    let frame = lab.call_frame(call);
    let ticket = lab.session.send(frame);
    if lab.session.poll(ticket, WAIT).await.is_none() {
        lab.session.cancel(ticket);
        lab.session.abandon(ticket);
    }
    lab.session.respond_with(Arc::new(default_answer));
    if let Some(mut session) = bystander {
        session.barrier().await;
        session.close().await;
    }
}

async fn keep_waiting(lab: &mut Lab) {
    const RULE: &str = "lifecycle/timeout-sends-cancel";
    let Some(call) = lab.hinted(RULE, &lab.hints.gives_up_waiting) else { return };
    lab.take_inbox();
    lab.session.respond_with(Arc::new(|_: &str, _: &Value| Answer::Never));
    let answer = lab.call(&call).await;
    lab.session.respond_with(Arc::new(default_answer));
    let request = lab.session.inbox().find(|message| message.kind == crate::protocol::Kind::Request).cloned();
    if let Some(request) = request.filter(|_| lab.tells(RULE, &answer)) {
        let notice = lab.session.expect(lab.ample(), |message| message.method() == "notifications/cancelled").await;
        lab.book.judge(RULE, notice.is_some(), |rule| {
            let problem = format!("the server stopped waiting for {}, and did not cancel it", request.method());
            Finding::new(rule, problem).at(&request, "/id").showing(&answer, "")
        });
    }
}

async fn roots(lab: &mut Lab) {
    const INSIDE: &str = "roots/boundaries-respected";
    const GONE: &str = "roots/unavailable-handled";
    let notice = |lab: &Lab| lab.session.notification("notifications/roots/list_changed", Value::Null);
    lab.probe_no_effect("roots/list-changed-handled", notice(lab)).await;
    let Some(call) = lab.hinted(INSIDE, &lab.hints.reads_outside_roots) else { return };
    for roots in [json!([{"uri": "file://roots.invalid/project"}]), json!([])] {
        let has_root = roots != json!([]);
        if !lab.is_modern() {
            let ticket = lab.session.send(notice(lab));
            let sent = lab.session.wait(ticket).await.sent;
            lab.barrier_after(&sent).await;
        }
        let answer = call_answering(lab, &call, "roots/list", move |_| Answer::Result(json!({"roots": roots}))).await;
        if has_root {
            lab.expect(
                INSIDE,
                &answer,
                answer.outcome != Outcome::Success,
                "a hint says that it reaches outside the roots",
            );
        } else {
            lab.expect(
                GONE,
                &answer,
                answer.code() != Some(code::INTERNAL_ERROR),
                "its root has gone, which is no fault of the server",
            );
            lab.expect_unharmed(GONE, &answer).await;
        }
    }
}
