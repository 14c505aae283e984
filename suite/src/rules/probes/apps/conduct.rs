//! What a widget may say and load at any time, on any host.

use mcp_assay_reports::Outcome;
use serde_json::{Value, json};

use super::{Lab, mismatch};
use crate::{
    apps::{self, Happening, MODES, View, Widget},
    protocol::{Kind, json},
    rules::{Finding, Trace},
};

/// Gives verdicts on the widget at `uri`.
pub struct Referee<'a> {
    pub uri: &'a str,
    pub widget: &'a Widget,
    pub tools: &'a [Value],
    /// The uncaught errors that have been held against a rule.
    pub known_errors: Vec<String>,
}

impl Referee<'_> {
    pub fn finding(&self, rule: &'static str, problem: impl Into<String>) -> Finding {
        Finding::new(rule, problem).on(self.uri)
    }

    /// Judges `rule` by a `message` of the widget.
    pub fn require(&self, lab: &Lab, rule: &'static str, message: &Value, pointer: &str, problem: Option<String>) {
        let Some(problem) = problem else { return lab.book.pass(rule) };
        lab.book.fail(self.finding(rule, problem).trace(Trace::Json(message.to_string().into(), pointer.to_owned())));
    }

    /// Fails `rule` over a `problem`, unless the widget lacked something that we kept from it.
    pub fn blame(&self, lab: &Lab, view: &View, rule: &'static str, problem: Option<String>) {
        match (problem, view.hindrance()) {
            (None, _) => lab.book.pass(rule),
            (Some(_), Some(hindrance)) => lab.book.remark(rule, Outcome::Inconclusive, hindrance),
            (Some(problem), None) => lab.book.fail(self.finding(rule, problem)),
        }
    }

    /// The first error from this place in the log on that has not been met before, told as having come `when`.
    pub fn new_error(&mut self, view: &View, since: usize, when: &str) -> Option<String> {
        let first = view.errors(since).find(|error| !self.known_errors.iter().any(|known| known == error));
        let problem = first.map(|error| format!("{when}, the widget threw {error}"));
        self.known_errors.extend(view.errors(since).take(100).map(str::to_owned));
        problem
    }

    /// Judges all that a widget did in one showing.
    pub fn judge_conduct(&self, lab: &Lab, view: &View) {
        // Zod and others try `eval` and do without. Where a widget cannot, it throws.
        let blocked = view.log.iter().find_map(|happening| match happening {
            Happening::Blocked { directive, address } if !address.ends_with("eval") => Some((directive, address)),
            _ => None,
        });
        match blocked {
            Some((directive, address)) => {
                let address = if address.contains(':') { address.clone() } else { format!("a {address}: URL") };
                lab.book
                    .fail(self.finding("apps/view-within-csp", format!("{directive} kept the widget from {address}")));
            }
            None => lab.book.pass("apps/view-within-csp"),
        }
        let mut distinct = std::collections::HashSet::new();
        for message in
            view.said(0).filter(|said| distinct.insert((said["method"].to_string(), said["params"].to_string())))
        {
            self.judge_shape(lab, message);
            self.judge_meaning(lab, view, message);
        }
        let sampling = view.first("sampling/createMessage");
        let problem = sampling.map(|_| "the widget asked for sampling, which this host does not offer".to_owned());
        self.require(lab, "apps/view-sampling-gated", sampling.unwrap_or(&Value::Null), "/method", problem);
    }

    fn judge_shape(&self, lab: &Lab, message: &Value) {
        const RULE: &str = "apps/view-message-shape";
        if message.as_str().is_some_and(|text| text.contains("\"jsonrpc\"")) {
            return self.require(lab, RULE, message, "", Some("the widget posted JSON text, not an object".to_owned()));
        }
        // Libraries post messages of their own, which hosts ignore.
        let method = message["method"].as_str().unwrap_or_default();
        let Some(schema) = message_schema(method).or_else(|| message.get("jsonrpc").map(|_| envelope())) else {
            return;
        };
        let problem = mismatch(&schema, message);
        let pointer = problem.as_ref().map(|problem| problem.pointer.clone()).unwrap_or_default();
        let place = format!("{method} {pointer}");
        self.require(
            lab,
            RULE,
            message,
            &pointer,
            problem.map(|problem| format!("{}: {}", place.trim(), problem.message)),
        );
    }

    fn judge_meaning(&self, lab: &Lab, view: &View, message: &Value) {
        let params = &message["params"];
        match message["method"].as_str().filter(|_| Kind::of(message) == Kind::Request).unwrap_or_default() {
            "ui/initialize" => {
                let lack =
                    (!params["appCapabilities"].is_object()).then(|| "ui/initialize has no appCapabilities".to_owned());
                self.require(lab, "apps/view-capabilities", message, "/params", lack);
                let lack = ["/appInfo/name", "/appInfo/version", "/protocolVersion"]
                    .into_iter()
                    .find(|member| !params.pointer(member).is_some_and(Value::is_string));
                let lack = lack.map(|member| format!("ui/initialize has no string at /params{member}"));
                self.require(lab, "apps/view-introduces-itself", message, "/params", lack);
            }
            "ui/request-display-mode" if MODES[1..].iter().any(|mode| params["mode"] == *mode) => {
                let greeting = view.first("ui/initialize").unwrap_or(&Value::Null);
                let lists = [&greeting["params"]["appCapabilities"], &self.widget.ui];
                let is_declared =
                    lists.iter().any(|list| json::elements(&list["availableDisplayModes"]).contains(&params["mode"]));
                let problem = format!("the widget asked for {}, which its availableDisplayModes lack", params["mode"]);
                self.require(
                    lab,
                    "apps/view-declares-modes",
                    message,
                    "/params/mode",
                    (!is_declared).then_some(problem),
                );
            }
            "tools/call" if params["name"].is_string() => {
                let problem = match self.tools.iter().find(|tool| tool["name"] == params["name"]) {
                    Some(tool) if apps::is_visible_to(tool, "app") => None,
                    Some(_) => Some("whose visibility lacks \"app\""),
                    None => Some("which the server does not list"),
                };
                let problem = problem.map(|why| format!("the widget called {}, {why}", json::brief(&params["name"])));
                self.require(lab, "apps/view-calls-app-tools", message, "/params/name", problem);
            }
            _ => {}
        }
    }
}

fn envelope() -> Value {
    json!({"required": ["jsonrpc"], "properties": {"jsonrpc": {"const": "2.0"}}})
}

/// The schema of a whole message of a method that widgets send.
fn message_schema(method: &str) -> Option<Value> {
    let (text, object) = (json!({"type": "string"}), json!({"type": "object"}));
    let block = json!({"type": "object", "required": ["type"], "if": {"properties": {"type": {"const": "text"}}},
                       "then": {"required": ["text"], "properties": {"text": text}}});
    let blocks = json!({"type": "array", "items": block});
    let (required, members): (&[&str], _) = match method {
        "ui/initialize" | "ui/notifications/initialized" => (&[], json!({})),
        "ui/notifications/size-changed" => (&[], json!({"width": {"type": "number"}, "height": {"type": "number"}})),
        "ui/open-link" => (&["url"], json!({"url": text})),
        // The specification shows one block, and its SDK sends a list.
        "ui/message" => {
            let content = json!({"if": {"type": "array"}, "then": blocks, "else": block});
            (&["role", "content"], json!({"role": {"const": "user"}, "content": content}))
        }
        "ui/update-model-context" => (&[], json!({"content": blocks, "structuredContent": object})),
        "ui/request-display-mode" => (&["mode"], json!({"mode": {"enum": MODES}})),
        "tools/call" => (&["name"], json!({"name": text, "arguments": object})),
        "resources/read" => (&["uri"], json!({"uri": text})),
        "notifications/message" => (&["level"], json!({"level": {"enum": crate::protocol::LOG_LEVELS}})),
        _ => return None,
    };
    let mut schema = envelope();
    schema["properties"]["params"] = json!({"type": "object", "required": required, "properties": members});
    let needed = [("jsonrpc", true), ("id", !method.contains("notifications/")), ("params", !required.is_empty())];
    schema["required"] = needed.into_iter().filter_map(|(member, is_needed)| is_needed.then_some(member)).collect();
    Some(schema)
}
