//! The HTTP headers of MCP, and how 2026-07-28 mirrors a request's body into them.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::json;

/// The revision of a request.
pub const PROTOCOL_VERSION: &str = "mcp-protocol-version";
/// The session of a handshake-era request.
pub const SESSION_ID: &str = "mcp-session-id";
/// The last event that a resuming client received.
pub const LAST_EVENT_ID: &str = "last-event-id";
/// The mirror of `method`.
pub const METHOD: &str = "mcp-method";
/// The mirror of the tool, prompt or resource addressed.
pub const NAME: &str = "mcp-name";
/// The schema keyword that asks for an argument to be mirrored.
pub const ANNOTATION: &str = "x-mcp-header";

/// `text` in the base64 form of a mirrored header.
pub fn base64_form(text: &str) -> String {
    format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
}

/// `text` as the value of a mirrored header: as it is where that is safe, else in the base64 form.
pub fn encode(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    if is_plain { text.into() } else { base64_form(text).into() }
}

/// A tool argument that is mirrored into a header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MirroredArgument {
    /// The header's full name.
    pub header: String,
    /// The JSON pointer to the argument within `arguments`.
    pub pointer: String,
}

impl MirroredArgument {
    /// The arguments that `input_schema` annotates along chains of `properties`.
    pub fn of(input_schema: &Value) -> Vec<Self> {
        let mut found = Vec::new();
        let mut open = vec![(String::new(), input_schema)];
        while let Some((parent, schema)) = open.pop() {
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                let pointer = format!("{parent}/{}", json::pointer_step(name));
                if let Some(suffix) = property[ANNOTATION].as_str() {
                    found.push(Self { header: format!("mcp-param-{suffix}"), pointer: pointer.clone() });
                }
                open.push((pointer, property));
            }
        }
        found
    }

    /// The argument as text, if `arguments` give it a value that a header can carry.
    pub fn text(&self, arguments: &Value) -> Option<String> {
        match arguments.pointer(&self.pointer)? {
            Value::String(text) => Some(text.clone()),
            scalar @ (Value::Bool(_) | Value::Number(_)) => Some(scalar.to_string()),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_unsafe_values_are_encoded() {
        assert_eq!(encode("eu west"), "eu west");
        for text in ["sách", " x", "a\nb", "=?base64?x?="] {
            assert_eq!(encode(text), base64_form(text));
        }
    }

    #[test]
    fn nested_arguments_are_mirrored() {
        let schema = json!({"properties": {"a": {"properties": {"b": {"x-mcp-header": "B"}}}}});
        let [argument] = &MirroredArgument::of(&schema)[..] else { panic!("one argument is annotated") };
        assert_eq!(argument.header, "mcp-param-B");
        assert_eq!(argument.text(&json!({"a": {"b": 7}})).as_deref(), Some("7"));
        assert_eq!(argument.text(&json!({"a": {"b": null}})), None);
    }
}
