//! Calls each tool that may be called, with valid and with invalid arguments.

use std::sync::{Arc, LazyLock};

use mcp_assay_reports::Outcome as Verdict;
use regex::Regex;
use serde_json::{Value, json};

use super::{
    Lab,
    calls::{Asking, Call, Ran, SLOW, with_text_token},
    tasks::{self, Candidate},
};
use crate::{
    driver::{Exchange, Intent, Outcome, Received},
    generate::{Fill, Schema, Unusable},
    protocol::{Kind, List, Revision, code, json, meta, task},
    rules::{Finding, HintedCall},
};

/// A name that no tool has.
pub const ABSENT_TOOL: &str = "mcp_assay_no_such_tool";
const VALIDATED: &str = "tools/input-validated";
const ACCEPTED: &str = "tools/valid-input-accepted";
const FAILURE: &str = "tools/failure-is-error-result";

/// How validators, not tools, turn a call away.
static SCHEMA_COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"invalid (arguments|params|parameters|_type)|validation (error|failed)|is required|(field|property) required|required (field|property|argument|parameter)|missing (required|field|argument)|unknown tool|tool \S+ not found",
    )
});
/// How a tool says in words that it did not do its job.
static REJECTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"error\b|invalid|declin|reject|sorry|usage:|\bneeds?\b|missing|required|must |fail|cannot|can't|could not|unable|expected|not (a |an )?(valid|found|allowed)|please (provide|specify)|no \w+ (provided|given|specified)|"(ok|success)": ?false"#,
        "|manqu|manca|falta|błąd|brak |ontbre|eksik|saknas|erreur|fehl|ungültig|inválid|erro |ошибка|lỗi|thiếu|không hợp lệ|错误|无效|缺少|錯誤|エラー|無効|必須|오류",
    ))
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

fn says(words: &Regex, exchange: &Exchange) -> bool {
    words.is_match(&json::shorten(exchange.text(), 2000).to_lowercase())
}

/// Whether the text of a result says that the tool did not do its job.
pub fn is_rejection(exchange: &Exchange) -> bool {
    says(&REJECTION, exchange)
}

pub async fn call_each(lab: &mut Lab) {
    let policy = lab.driver.clone();
    let special: Vec<_> = lab.hints.ends_subscriptions.iter().map(|hint| hint.tool.clone()).collect();
    let tools = lab
        .sample(List::TOOLS, |name| policy.policy().permits(name).is_ok() && !special.iter().any(|tool| tool == name));
    note_uncalled(lab);
    for (name, tool) in tools {
        if lab.gives_up_on(List::TOOLS) {
            break;
        }
        if lab.lost.is_some() {
            continue;
        }
        let schema = match lab.book.schemas.compile(&tool["inputSchema"]) {
            Ok(schema) => Some(schema),
            Err(Unusable::Invalid(_)) => None,
            Err(limit) => {
                lab.notes.push(format!("the arguments of {name} were not tested, as {limit}"));
                None
            }
        };
        let example = |fill| schema.as_ref().map_or(Ok(json!({})), |schema| schema.example(fill));
        match lab.given_arguments(&name).map_or_else(|| example(Fill::Required), Ok) {
            Ok(arguments) => {
                let (call, full) = (Call { tool: name, arguments }, example(Fill::All).ok());
                // A plain call of a tool that runs only as a task is a mistake.
                let needs_task =
                    lab.revision == Revision::V2025_11_25 && tool["execution"]["taskSupport"] == "required";
                let plain = if needs_task { None } else { exercise(lab, &call, schema.as_ref(), full).await };
                let may_be_task = if lab.is_modern() {
                    task::has_extension(lab.server.capabilities())
                } else {
                    tasks::is_supported_by(&tool)
                };
                if may_be_task {
                    lab.seen.task_candidates.push(Candidate { call, needs_task, plain });
                }
            }
            Err(beyond) => {
                lab.notes.push(format!("{name} was not called, as {beyond}; give it [arguments] in mcp-assay.toml"))
            }
        }
    }
}

fn note_uncalled(lab: &mut Lab) {
    let Some(listing) = lab.listing(List::TOOLS) else { return };
    let names = listing.named().map(|(name, _)| name);
    let left: Vec<_> =
        names.filter(|name| lab.driver.policy().permits(name).is_err() && !lab.driver.options().denies(name)).collect();
    if !left.is_empty() {
        let shown = json::shorten(&left[..left.len().min(20)].join(", "), 160);
        lab.notes
            .push(format!("not called, as they are not marked readOnlyHint (--allow-tool would call them): {shown}"));
    }
}

/// Gives what the first call got, if it was waited for.
async fn exercise(lab: &mut Lab, call: &Call, schema: Option<&Schema>, full: Option<Value>) -> Option<Exchange> {
    lab.take_inbox();
    let frame = lab.call_frame(call);
    let Some(first) = lab.watch(frame).await else {
        lab.notes.push(format!("{} would have outlasted the timeout, and was cancelled", call.tool));
        // A server that had to be started again for it would have to be every time.
        lab.seen.slow.extend(lab.seen.has_call_running.then(|| Ran { call: call.clone(), exchange: None }));
        return None;
    };
    let (last, has_asked) = finish(lab, call, first).await;
    if !has_asked && schema.is_some() {
        judge_valid(lab, call, &last);
    }
    if last.reply.is_none() || last.code() == Some(code::MISSING_CAPABILITY) {
        return Some(last);
    }
    let last = if has_asked { last } else { quicker_of_two(lab, call, last).await };
    let is_slow = last.elapsed >= SLOW;
    if last.outcome == Outcome::Success && !has_asked {
        let is_hinted = lab.hints.calls().any(|hint| hint.tool == call.tool);
        lab.seen.note_success(call, &last, is_hinted);
    } else if let Some(limit) = lab.session.limit_behind(&last).filter(|_| last.is_served()) {
        lab.notes.push(format!("{} was left unfinished: {limit}", call.tool));
    }
    if last.is_served() && !is_slow {
        lab.seen.note_addressed("tools/call", call.params());
    }
    // The second call has the optional arguments and asks for logs, but not for progress.
    let full =
        full.filter(|full| full.as_object().map(|all| all.len()) > call.arguments.as_object().map(|some| some.len()));
    let has_progress = lab.seen.reports_progress.as_ref() == Some(call);
    if !is_slow && (full.is_some() || lab.is_modern() || has_progress) {
        let mut arguments = full.unwrap_or_else(|| json!({}));
        for (name, value) in call.arguments.as_object().into_iter().flatten() {
            arguments[name] = value.clone();
        }
        let arguments = Some(arguments).filter(|merged| schema.is_some_and(|schema| schema.is_valid(merged)));
        let call = arguments.map_or_else(|| call.clone(), |arguments| call.with(arguments));
        let frame = lab.call_frame(&call);
        let frame = if lab.is_modern() { frame.with_meta(meta::LOG_LEVEL, "debug".into()) } else { frame };
        let first = lab.ask(frame).await;
        if lab.is_modern() && !lab.session.is_http() {
            // A log message that trails this call is not to be laid to the next.
            lab.barrier_after(&first.sent).await;
        }
        if let (last, false) = finish(lab, &call, first).await
            && schema.is_some()
        {
            judge_valid(lab, &call, &last);
        }
    }
    if has_progress {
        let frame = with_text_token(lab.call_frame(call));
        lab.ask(frame).await;
    }
    if let Some(schema) = schema {
        probe_invalid(lab, call, schema, &last).await;
        if !is_slow && !has_asked {
            probe_edges(lab, call, schema).await;
        }
    }
    Some(last)
}

/// A quick tool can seem slow once, when it is cold or the machine is busy.
async fn quicker_of_two(lab: &mut Lab, call: &Call, first: Exchange) -> Exchange {
    let is_hinted = lab.hints.slow.as_ref().is_some_and(|hint| hint.tool == call.tool);
    if is_hinted || first.outcome != Outcome::Success || !(SLOW..4 * SLOW).contains(&first.elapsed) {
        return first;
    }
    let again = lab.call(call).await;
    if again.outcome == Outcome::Success && again.elapsed < first.elapsed { again } else { first }
}

/// Follows a call to its end, and notes what the server sent for it. Tells whether it asked for input.
async fn finish(lab: &mut Lab, call: &Call, first: Exchange) -> (Exchange, bool) {
    let inputs = first.result()["inputRequests"].as_object().cloned().unwrap_or_default();
    let is_round = first.outcome == Outcome::InputRequired;
    let last = if is_round { lab.session.follow(first).await } else { first };
    if is_round {
        lab.recover(&last).await;
    }
    let messages = lab.take_inbox();
    let has = |method: &str| messages.iter().any(|message| message.method() == method);
    if has("notifications/message") && !lab.seen.logging.iter().any(|known| known.tool == call.tool) {
        lab.seen.logging.push(call.clone());
    }
    if has("notifications/progress") && last.elapsed < SLOW {
        lab.seen.reports_progress = Some(call.clone());
    }
    let is_ask = |message: &&Arc<Received>| message.kind == Kind::Request && message.method() != "ping";
    let asks: Vec<_> = messages.iter().filter(is_ask).map(|message| &message.message).chain(inputs.values()).collect();
    let needs_url = last.code() == Some(code::URL_ELICITATION_REQUIRED);
    if !asks.is_empty() && !lab.seen.asking.iter().any(|known| known.call.tool == call.tool) {
        lab.seen.asking.push(Asking {
            call: call.clone(),
            methods: asks.iter().filter_map(|ask| Some(json::shorten(ask["method"].as_str()?, 40))).take(8).collect(),
            has_fields: asks.iter().any(|ask| {
                ask["params"]["requestedSchema"]["properties"].as_object().is_some_and(|fields| !fields.is_empty())
            }),
            text: (last.outcome == Outcome::Success).then(|| json::shorten(last.text(), 2000)),
            sends_to_url: asks.iter().any(|ask| ask["params"]["mode"] == "url"),
        });
    }
    (last, is_round || needs_url || !asks.is_empty())
}

/// Tells a tool's own failure, which may be due to our made-up values, from a refusal of what its schema allows.
fn judge_valid(lab: &Lab, call: &Call, exchange: &Exchange) {
    let is = |hint: &Option<HintedCall>| hint.as_ref().is_some_and(|hint| hint.tool == call.tool);
    let must_fail = is(&lab.hints.fails);
    let refused = || lab.expect_of_each(ACCEPTED, exchange, false, "the arguments fit its inputSchema");
    match (&exchange.outcome, exchange.code()) {
        _ if is(&lab.hints.needs_url_elicitation) => {}
        (Outcome::Success, _) if must_fail => lab.expect_of_each(FAILURE, exchange, false, "a hint says that it fails"),
        (Outcome::Success, _) => lab.book.pass(ACCEPTED),
        (Outcome::ToolError, _) | (_, Some(code::INVALID_PARAMS))
            if !must_fail && says(&SCHEMA_COMPLAINT, exchange) =>
        {
            refused()
        }
        (Outcome::ToolError, _) => lab.book.pass(FAILURE),
        (_, Some(code::METHOD_NOT_FOUND | code::INVALID_REQUEST)) => refused(),
        (_, Some(code::INVALID_PARAMS)) if !must_fail => {}
        (_, Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY) | None) => {}
        (_, Some(_)) => {
            lab.expect_of_each(FAILURE, exchange, false, "a model sees a failure only as a result with isError")
        }
    }
}

async fn probe_invalid(lab: &mut Lab, call: &Call, schema: &Schema, valid: &Exchange) {
    const OF_VALUE: &str = "tools/invalid-value-is-error-result";
    const CHANNEL: &str = "a model can correct itself only on a result with isError";
    let plain = if lab.book.applies(VALIDATED) { schema.plainly_invalid() } else { Vec::new() };
    let out_of_range = schema.out_of_range().filter(|_| lab.book.applies(OF_VALUE) && valid.elapsed < SLOW);
    let mut accepted = Vec::new();
    for invalid in plain.into_iter().chain(out_of_range) {
        let frame = lab.call_frame(&call.with(invalid.value));
        let frame = frame.mistaken(format!("an invalid call of {} ({})", call.tool, invalid.what));
        let Some(answer) = lab.watch(frame).await else { continue };
        let is_tool_error = answer.outcome == Outcome::ToolError;
        match answer.outcome {
            // An `isError` of the wrong type is a finding of its own.
            Outcome::Success if !invalid.kind.is_plain() || answer.result()["isError"].is_string() => {}
            Outcome::Success => accepted.push((invalid.pointer, answer)),
            Outcome::InputRequired => {}
            _ if answer.code() == Some(code::HEADER_MISMATCH) => {}
            _ if invalid.kind.is_plain() => {
                lab.expect(VALIDATED, &answer, true, "");
                lab.expect("tools/invalid-input-is-error-result", &answer, is_tool_error, CHANNEL);
            }
            _ => lab.expect(OF_VALUE, &answer, is_tool_error, CHANNEL),
        }
        if accepted.len() > usize::from(valid.elapsed < SLOW) * 3 {
            break;
        }
    }
    let is_said = |(pointer, answer): &&(String, Exchange)| is_rejection_of(pointer, answer, valid, &accepted);
    let (rule, (_, answer), expected) = match (accepted.iter().find(|case| !is_said(case)), accepted.first()) {
        (Some(case), _) => (VALIDATED, case, "its inputSchema rules that out"),
        (None, Some(case)) => (FAILURE, case, "it says so in words, but without isError"),
        (None, None) => return,
    };
    lab.book.fail(Finding::outcome(rule, answer, expected).on(valid.sent.subject()));
}

/// In any language, a rejection is a sentence unlike the usual answer that names the argument, or that is the same
/// for different mistakes.
fn is_rejection_of(pointer: &str, answer: &Exchange, valid: &Exchange, all: &[(String, Exchange)]) -> bool {
    let (text, usual) = (answer.text(), valid.text());
    let is_sentence = text.split_whitespace().filter(|word| word.chars().any(char::is_alphabetic)).count() >= 2
        && text.split_whitespace().next() != usual.split_whitespace().next();
    let name = pointer.rsplit('/').next().unwrap_or_default();
    let has_name = |text: &str| text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
    let is_stock_phrase = all.len() > 1 && all.iter().all(|(_, other)| other.text() == text);
    text != usual && (is_rejection(answer) || is_sentence && (is_stock_phrase || has_name(text) && !has_name(usual)))
}

/// Arguments that are as legal as the example but less bland, then two that are slightly off. The monitors judge.
async fn probe_edges(lab: &mut Lab, call: &Call, schema: &Schema) {
    let Some(members) = call.arguments.as_object().filter(|members| !members.is_empty()) else { return };
    let properties = &schema.json()["properties"];
    let mut cases = Vec::new();
    for (text, number, what) in
        [("é😀 \"a\"\n\\b", -1, "non-ASCII text, a line break and negative numbers"), ("", 0, "empty text and zeros")]
    {
        let mut arguments = call.arguments.clone();
        for (name, value) in members {
            let edge = match (json::elements(&properties[name]["enum"]).last(), value) {
                (Some(last), _) => last.clone(),
                // Anything but a plain word may be an address or a path.
                (_, Value::String(word)) if word.chars().all(char::is_alphabetic) => text.into(),
                (_, Value::Number(_)) => number.into(),
                (_, Value::Bool(flag)) => (!flag).into(),
                _ => continue,
            };
            let before = std::mem::replace(&mut arguments[name], edge);
            if !schema.is_valid(&arguments) {
                arguments[name] = before;
            }
        }
        cases.push((arguments, what));
    }
    let with = |name: &str, value| {
        let mut arguments = call.arguments.clone();
        arguments[name] = value;
        arguments
    };
    cases.push((with("mcp_assay_extra", 1.into()), "an extra argument"));
    cases.extend(members.keys().next().map(|name| (with(name, Value::Null), "null for an argument")));
    cases.dedup_by(|a, b| a.0 == b.0);
    for (arguments, what) in cases.into_iter().filter(|(arguments, _)| *arguments != call.arguments) {
        let intent = if schema.is_valid(&arguments) { Intent::Valid } else { Intent::Mistaken };
        let frame =
            lab.call_frame(&call.with(arguments)).known_as(intent, format!("a call of {} with {what}", call.tool));
        match lab.watch(frame).await {
            Some(answer) if answer.reply.is_some() && answer.elapsed < SLOW => {}
            _ => return,
        }
    }
}

/// Calls that go wrong before any tool runs.
pub async fn errors(lab: &mut Lab) {
    if lab.listing(List::TOOLS).is_none() {
        return;
    }
    if lab.book.applies("tools/unknown-tool-error") {
        let frame = lab.call_frame(&Call { tool: ABSENT_TOOL.to_owned(), arguments: json!({}) });
        let answer = lab.ask(frame.mistaken("a call of an unknown tool")).await;
        lab.expect("tools/unknown-tool-error", &answer, answer.is_refused(), "expected a protocol error");
        if answer.outcome == Outcome::ProtocolError {
            lab.expect_code("tools/unknown-tool-code", &answer, code::INVALID_PARAMS);
        }
    }
    let quick = lab.repeatable();
    let recased = quick.iter().map(|ran| Call { tool: recase(&ran.call.tool), ..ran.call.clone() });
    if let Some(call) = recased.into_iter().find(|call| lab.tool(&call.tool).is_none()) {
        let frame = lab.call_frame(&call).mistaken(format!("a call of {}, in another letter case", call.tool));
        lab.probe("tools/name-case-sensitive", frame, "no tool has that name", |answer| {
            answer.outcome != Outcome::Success
        })
        .await;
    }
    if let Some(Ran { call, .. }) = quick.iter().find(|ran| ran.call.arguments == json!({})) {
        let frame = lab.call_frame(call).without("/params", "arguments");
        let frame = frame.known_as(Intent::Valid, format!("a call of {} without `arguments`", call.tool));
        lab.probe("tools/arguments-optional", frame, "with {} it succeeds", |answer| {
            answer.outcome == Outcome::Success
        })
        .await;
    }
    const DIALECT: &str = "schema/supports-2020-12";
    if let Some(call) = lab.hinted(DIALECT, &lab.hints.invalid_in_2020_12) {
        let is_invalid = lab
            .tool(&call.tool)
            .and_then(|tool| lab.input_schema(tool))
            .is_some_and(|schema| !schema.is_valid(&call.arguments));
        if is_invalid {
            let frame = lab.call_frame(&call).mistaken(format!("a call of {} that 2020-12 rules out", call.tool));
            lab.probe(DIALECT, frame, "expected a refusal", |answer| answer.outcome != Outcome::Success).await;
        } else {
            lab.book.remark(
                DIALECT,
                Verdict::Untested,
                "other arguments in the hint `invalid_in_2020_12`: these are valid",
            );
        }
    }
}

pub fn recase(name: &str) -> String {
    if name.chars().any(|letter| letter.is_ascii_lowercase()) {
        name.to_ascii_uppercase()
    } else {
        name.to_ascii_lowercase()
    }
}
