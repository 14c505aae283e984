//! Sampling requests: the options that need a capability, and the pairing of tool uses with their results.

use std::collections::HashMap;

use serde_json::Value;

use super::{Scope, input::Ask};
use crate::protocol::json;

pub fn judge(scope: &Scope, ask: &Ask) {
    let (params, options) = (ask.params, &ask.declared["sampling"]);
    let tool_member = ["tools", "toolChoice"].into_iter().find(|member| params.get(member).is_some());
    let holds = tool_member.is_none() || options.get("tools").is_some();
    let pointer = format!("/{}", tool_member.unwrap_or_default());
    ask.require(scope, "sampling/tools-need-capability", holds, &pointer, "the client did not declare sampling.tools");
    let wants_context = matches!(params["includeContext"].as_str(), Some("thisServer" | "allServers"));
    let (rule, problem) = match options.get("context") {
        Some(_) => ("sampling/include-context-avoided", "the request asks for context, which is deprecated"),
        None => ("sampling/include-context-needs-capability", "the client did not declare sampling.context"),
    };
    ask.require(scope, rule, !wants_context, "/includeContext", problem);
    judge_tool_loop(scope, ask);
}

fn blocks<'a>(message: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    let content = &message["content"];
    content
        .as_array()
        .map_or(std::slice::from_ref(content), Vec::as_slice)
        .iter()
        .filter(move |block| block["type"] == kind)
}

fn judge_tool_loop(scope: &Scope, ask: &Ask) {
    let messages = json::elements(&ask.params["messages"]);
    let mut tool_of_use = HashMap::new();
    for (index, message) in messages.iter().enumerate() {
        let require = |rule, holds, problem| ask.require(scope, rule, holds, &format!("/messages/{index}"), problem);
        for result in blocks(message, "tool_result") {
            let is_unmixed = blocks(message, "tool_result").count() >= json::elements(&message["content"]).len();
            require("sampling/tool-results-unmixed", is_unmixed, "a message mixes tool results with other content");
            let tool = tool_of_use.get(&result["toolUseId"].as_str());
            require("sampling/tool-result-id-known", tool.is_some(), "a tool result names no earlier tool use");
            let defined = json::elements(&ask.params["tools"]).iter().find(|defined| Some(&&defined["name"]) == tool);
            let schema = defined.and_then(|defined| scope.schemas.compile(defined.get("outputSchema")?).ok());
            if let (Some(schema), Some(content)) = (schema, result.get("structuredContent")) {
                require(
                    "sampling/tool-result-conforms",
                    schema.is_valid(content),
                    "a tool result breaks its tool's outputSchema",
                );
            }
        }
        for used in blocks(message, "tool_use") {
            tool_of_use.insert(used["id"].as_str(), &used["name"]);
            let next = messages.get(index + 1).filter(|next| next["role"] == "user");
            let is_answered =
                next.is_some_and(|next| blocks(next, "tool_result").any(|result| result["toolUseId"] == used["id"]));
            require("sampling/tool-use-balanced", is_answered, "the next message has no result for this tool use");
        }
    }
}
