//! Gets each prompt, with right and with wrong arguments.

use serde_json::{Map, Value, json};

use super::{Lab, resources::text_for};
use crate::{
    driver::Outcome,
    protocol::{List, code, json},
};

const GET: &str = "prompts/get";
/// A name that no prompt has.
pub const ABSENT_PROMPT: &str = "mcp_assay_no_such_prompt";
/// Prompts that also get wrong arguments.
const MISUSED: usize = 20;

pub async fn run(lab: &mut Lab) {
    if lab.listing(List::PROMPTS).is_none() {
        return;
    }
    let mut misused = 0;
    let failing = lab.hints.failing_prompt.clone();
    if let Some(name) = &failing {
        let listed = lab.listing(List::PROMPTS).and_then(|listing| listing.named().find(|(listed, _)| listed == name));
        let all = listed.map(|(_, prompt)| arguments(lab, name, prompt, |_| true)).unwrap_or_default();
        let frame = lab.frame(GET, params(name, &all));
        lab.probe_code("prompts/internal-error-code", frame, code::INTERNAL_ERROR).await;
    }
    for (name, prompt) in lab.sample(List::PROMPTS, |name| failing.as_deref() != Some(name)) {
        if lab.gives_up_on(List::PROMPTS) {
            break;
        }
        let required = arguments(lab, &name, &prompt, |argument| argument["required"] == true);
        let all = arguments(lab, &name, &prompt, |_| true);
        let is_served = get(lab, &name, &required).await;
        if all.len() > required.len() {
            get(lab, &name, &all).await;
        }
        if is_served && !all.is_empty() && misused < MISUSED {
            misused += 1;
            misuse(lab, &name, &required, &all).await;
        }
    }
    let frame = lab.frame(GET, json!({"name": ABSENT_PROMPT})).mistaken("a request for an unknown prompt");
    lab.probe_code("prompts/unknown-prompt-code", frame, code::INVALID_PARAMS).await;
}

fn arguments(lab: &Lab, name: &str, prompt: &Value, is_wanted: impl Fn(&Value) -> bool) -> Map<String, Value> {
    let wanted = json::elements(&prompt["arguments"]).iter().filter(|argument| is_wanted(argument));
    let keys = wanted.filter_map(|argument| argument["name"].as_str());
    keys.map(|key| (key.to_owned(), text_for(lab, name, key).into())).collect()
}

fn params(name: &str, arguments: &Map<String, Value>) -> Value {
    json!({"name": name, "arguments": arguments})
}

async fn get(lab: &mut Lab, name: &str, arguments: &Map<String, Value>) -> bool {
    let answer = lab.fetch(GET, params(name, arguments)).await;
    if answer.is_served() {
        lab.seen.note_addressed(GET, params(name, arguments));
    }
    // A made-up value may well be refused, but not by an internal error.
    let is_made_up = !arguments.is_empty() && !lab.arguments.contains_key(name);
    if answer.is_served() || !is_made_up || matches!(answer.code(), Some(code::INTERNAL_ERROR | code::METHOD_NOT_FOUND))
    {
        let expected = "it has every required argument, and a wrong value is -32602";
        lab.expect_of_each("prompts/valid-input-accepted", &answer, answer.is_served(), expected);
    }
    answer.outcome == Outcome::Success
}

async fn misuse(lab: &mut Lab, name: &str, required: &Map<String, Value>, all: &Map<String, Value>) {
    if let Some(key) = required.keys().next() {
        let frame = lab.frame(GET, params(name, required)).without("/params/arguments", key);
        let frame = frame.mistaken(format!("the prompt {name} without its required argument {key}"));
        lab.probe_code("prompts/missing-argument-code", frame, code::INVALID_PARAMS).await;
    }
    if let Some(key) = all.keys().next().filter(|_| lab.driver.may_endanger()) {
        let frame =
            lab.frame(GET, params(name, all)).edit(|request| request["params"]["arguments"][key] = json!({"a": 1}));
        let frame = frame.mistaken(format!("the prompt {name} with an object as its argument {key}"));
        lab.probe("prompts/arguments-validated", frame, "arguments are strings", |answer| {
            answer.outcome != Outcome::Success
        })
        .await;
    }
}
