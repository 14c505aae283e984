//! Sets log levels, so that the monitors have messages to hold against them.

use serde_json::json;

use super::Lab;
use crate::{
    driver::Outgoing,
    protocol::{code, meta},
};

/// Tools that are called again at the highest level.
const RECALLED: usize = 3;

fn set_level(lab: &mut Lab, level: &str) -> Outgoing {
    lab.frame("logging/setLevel", json!({"level": level}))
}

pub async fn lower_level(lab: &mut Lab) {
    if !lab.server.declares("logging") {
        return lab.skip(&["logging/capability-declared"], "the server does not log");
    }
    let frame =
        if lab.is_modern() { lab.plain().with_meta(meta::LOG_LEVEL, "loud".into()) } else { set_level(lab, "loud") };
    if lab.book.applies("logging/invalid-level-code") && lab.driver.may_endanger() {
        let answer = lab.ask(frame.mistaken("a request with an unknown log level")).await;
        lab.barrier_after(&answer.sent).await;
        // A server that lacks the method has the other finding.
        if answer.code() != Some(code::METHOD_NOT_FOUND) {
            lab.expect_code("logging/invalid-level-code", &answer, code::INVALID_PARAMS);
        }
    }
    let frame = set_level(lab, "debug");
    lab.probe("logging/set-level-answered", frame, "the server declares logging", |answer| answer.is_served()).await;
}

pub async fn raise_level(lab: &mut Lab) {
    const RULE: &str = "logging/level-respected";
    const HIGHEST: &str = "emergency";
    let calls: Vec<_> = lab.seen.logging.iter().take(RECALLED).cloned().collect();
    if calls.is_empty() || !lab.server.declares("logging") || !lab.book.applies(RULE) {
        return;
    }
    if !lab.is_modern() {
        let frame = set_level(lab, HIGHEST);
        let set = lab.ask(frame).await;
        lab.barrier_after(&set.sent).await;
        if !set.is_served() {
            return;
        }
    }
    for call in calls {
        let frame = lab.call_frame(&call);
        let frame = if lab.is_modern() { frame.with_meta(meta::LOG_LEVEL, HIGHEST.into()) } else { frame };
        if lab.ask(frame).await.is_served() {
            lab.book.pass(RULE);
        }
    }
}
