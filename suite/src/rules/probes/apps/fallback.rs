//! What is left of a tool for the model, and for a client that shows no widgets.

use std::collections::HashSet;

use serde_json::Value;

use super::{Lab, Part, Ran};
use crate::{
    apps,
    driver::{Capabilities, Exchange, ListEnd, Outcome},
    protocol::{List, code, json},
    rules::Finding,
};

const AS_TEXT: &str = "apps/text-fallback";
const OR_REJECT: &str = "apps/fallback-or-reject";

fn has_content(answer: &Exchange) -> bool {
    let says_something =
        |block: &Value| block["type"] != "text" || block["text"].as_str().is_some_and(|text| !text.trim().is_empty());
    json::elements(&answer.result()["content"]).iter().any(says_something)
}

pub fn judge_content(lab: &Lab, tool: &Value, ran: &Ran) {
    // A result without `content` at all is the table of shapes' to report.
    let answer = ran.exchange.as_ref().filter(|answer| answer.result()["content"].is_array());
    if let Some(answer) = answer.filter(|_| apps::is_visible_to(tool, "model")) {
        lab.book.judge("apps/meaningful-content", has_content(answer), |rule| {
            let finding = Finding::new(rule, "the content is empty, so the model learns nothing from the call");
            finding.on(&ran.call.tool).showing(answer, "/result/content").about(&answer.sent)
        });
    }
}

/// Lists and calls the tools that have a widget, on a session that does not declare the extension.
pub async fn without_extension(lab: &mut Lab) {
    if lab.apps.tools.is_empty()
        || ![AS_TEXT, OR_REJECT, "apps/check-capability"].iter().any(|rule| lab.book.applies(rule))
    {
        return;
    }
    let listing = lab.list(List::TOOLS).await;
    judge_refusal(lab, listing.last()).await;
    if listing.end != ListEnd::Complete {
        return;
    }
    match Part::items(&listing).find(|tool| apps::resource_uri(tool.value()).is_some()) {
        Some(tool) => tool.require(lab, "apps/check-capability", false, "/_meta", || {
            format!("a client that did not declare {} is offered a widget", apps::EXTENSION)
        }),
        None => lab.book.pass("apps/check-capability"),
    }
    let offered: HashSet<_> = listing.named().map(|(name, tool)| (name, tool["inputSchema"].to_string())).collect();
    for (tool, ran) in lab.apps.tools.clone() {
        // Such a client may be given other tools, or another variant of this one.
        let is_offered = |ran: &Ran| offered.contains(&(ran.call.tool.as_str(), tool["inputSchema"].to_string()));
        let had_content = |ran: &Ran| ran.exchange.as_ref().is_some_and(has_content);
        let Some(ran) = ran.filter(|ran| is_offered(ran) && had_content(ran) && apps::is_visible_to(&tool, "model"))
        else {
            continue;
        };
        let answer = lab.call(&ran.call).await;
        judge_refusal(lab, &answer).await;
        // A call that may not be repeated, such as one that creates something, fails for that reason.
        let is_repeatable = ["readOnlyHint", "idempotentHint"].iter().any(|hint| tool["annotations"][hint] == true);
        let holds = answer.outcome == Outcome::Success && has_content(&answer);
        if (holds || is_repeatable || answer.outcome == Outcome::Success) && !is_breakdown(&answer, lab) {
            lab.expect_of_each(AS_TEXT, &answer, holds, "expected content, as a client that shows widgets gets");
        }
    }
}

fn is_breakdown(answer: &Exchange, lab: &Lab) -> bool {
    lab.is_modern() && (answer.code() == Some(code::INTERNAL_ERROR) || answer.status() == Some(500))
}

/// An internal error is neither the core behaviour nor a refusal. It counts if the extension makes it go away.
async fn judge_refusal(lab: &mut Lab, answer: &Exchange) {
    if !is_breakdown(answer, lab) {
        return lab.expect(OR_REJECT, answer, true, "");
    }
    let mut params = answer.sent.params().clone();
    params.as_object_mut().map(|params| params.shift_remove("_meta"));
    let plain = lab.session.declare(Capabilities::Full);
    let again = lab.fetch(answer.sent.method(), params).await;
    lab.session.declare(plain);
    if again.is_served() {
        lab.expect_of_each(OR_REJECT, answer, false, "a client that declares the extension is served");
    }
}
