//! The parts of a legal `inputSchema` that hosts refuse.

use serde_json::{Map, Value};

use super::{Lint, tool};
use crate::{
    generate::{Unusable, misfits},
    protocol::json,
};

const ROOT: &str = "/inputSchema";
const AT_ROOT: [&str; 6] = ["anyOf", "oneOf", "allOf", "not", "if", "enum"];
const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];
const BRANCHES: [&str; 3] = ["anyOf", "oneOf", "allOf"];

/// What a schema stands for.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// An argument, or a part of one.
    Value,
    /// More about a value whose type is given elsewhere, or that need have none.
    Refinement,
}

pub fn judge(lint: &mut Lint, schema: &Value) {
    // The specification's own rules report a schema that is not legal.
    let Some(root) = schema.as_object().filter(|_| schema["type"] == "object") else { return };
    let misfits = misfits(schema);
    if !misfits.is_empty() && matches!(lint.lab.book.schemas.compile(schema), Err(Unusable::Invalid(_))) {
        return;
    }
    let mut invalid = Vec::new();
    for (dialect, problem) in misfits {
        let pointer = format!("{ROOT}{}", problem.pointer);
        lint.see("hosts/schema-dialect", &pointer, dialect, || format!("in {dialect}, {}", problem.message));
        invalid.push(pointer);
    }
    let combinators: Vec<_> = AT_ROOT.into_iter().filter(|keyword| root.contains_key(*keyword)).collect();
    for keyword in &combinators {
        let problem = || format!("the root has {keyword}");
        lint.see("hosts/root-combinator", &format!("{ROOT}/{keyword}"), *keyword, problem);
    }
    if combinators.is_empty() && !root.contains_key("properties") && !root.contains_key("$ref") {
        lint.see("hosts/root-properties", ROOT, "", || "it has no properties".to_owned());
    }
    for name in schema["properties"].as_object().into_iter().flat_map(Map::keys) {
        let pointer = format!("{ROOT}/properties/{}", json::pointer_step(name));
        let problem = || format!("hosts refuse this name, but take {}", tool::portable(name));
        lint.see("hosts/property-name", &pointer, name.as_str(), problem);
    }
    Walk { lint, pointer: ROOT.to_owned(), invalid }.schema(schema, Role::Value);
}

struct Walk<'w, 'a> {
    lint: &'w mut Lint<'a>,
    pointer: String,
    /// The places that some dialect rules out.
    invalid: Vec<String>,
}

impl Walk<'_, '_> {
    fn see(&mut self, rule: &'static str, word: &str, problem: &str) {
        self.lint.see(rule, &self.pointer, word, || problem.to_owned());
    }

    fn at(&mut self, step: &str, visit: impl FnOnce(&mut Self)) {
        let length = self.pointer.len();
        self.pointer.extend(["/", &json::pointer_step(step)]);
        visit(self);
        self.pointer.truncate(length);
    }

    fn schema(&mut self, schema: &Value, role: Role) {
        if schema.is_boolean() && role == Role::Value {
            self.see("hosts/single-type", "boolean", "the schema is a boolean");
        }
        let Some(members) = schema.as_object() else { return };
        let is_root = self.pointer.len() == ROOT.len();
        self.judge_type(schema, role);
        let inner = if members.contains_key("type") { Role::Refinement } else { role };
        for (keyword, value) in members {
            // Each of these is the cause of another finding.
            let is_reported = DEFINITIONS.contains(&keyword.as_str())
                || keyword == "$ref"
                || is_root && AT_ROOT.contains(&keyword.as_str());
            self.at(keyword, |walk| {
                if !is_reported && !walk.invalid.contains(&walk.pointer) {
                    walk.see("hosts/schema-keywords", keyword, "the keyword is unknown there");
                }
                walk.keyword(keyword, value, role, inner);
            });
        }
    }

    fn judge_type(&mut self, schema: &Value, role: Role) {
        let has = |keyword: &str| schema.get(keyword).is_some();
        let is = |name: &str| schema["type"] == name || json::elements(&schema["type"]).iter().any(|one| one == name);
        let is_composed = has("$ref") || BRANCHES.into_iter().any(has);
        if is("array") && !has("items") {
            self.see("hosts/array-items", "", "the array has no items");
        }
        if schema["type"].is_array() {
            self.see("hosts/single-type", "list", "its type is a list");
        }
        if role == Role::Refinement {
            return;
        }
        if (has("properties") || has("required")) && !is("object") {
            self.see("hosts/object-keywords", "misplaced", "it has properties or required, but not the type object");
        } else if !has("type") && !is_composed {
            self.see("hosts/single-type", "none", "it has no type");
        } else if !is_composed {
            let mut names = json::elements(&schema["required"]).iter().filter_map(Value::as_str);
            if let Some(name) = names.find(|name| schema["properties"].get(name).is_none()) {
                let problem = format!("it requires {:?}, which is none of its properties", json::shorten(name, 80));
                self.see("hosts/object-keywords", "undefined", &problem);
            }
        }
    }

    fn keyword(&mut self, keyword: &str, value: &Value, role: Role, of_branches: Role) {
        match (keyword, value) {
            ("$ref", _) => self.see("hosts/schema-ref", "", "it refers to a definition"),
            ("enum", Value::Array(values)) if !values.iter().all(Value::is_string) => {
                self.see("hosts/enum-strings", "other", "a value is no string");
            }
            ("enum", Value::Array(values)) if values.iter().any(|value| value == "") => {
                self.see("hosts/enum-strings", "empty", "a value is the empty string");
            }
            ("pattern", Value::String(pattern)) => {
                if let Some((kind, what)) = unportable_syntax(pattern) {
                    self.see("hosts/pattern-syntax", kind, what);
                }
            }
            ("description", Value::String(text)) => tool::judge_length(self.lint, "schema", &self.pointer, text),
            ("properties" | "$defs" | "definitions" | "patternProperties", Value::Object(named)) => {
                let role = if keyword == "patternProperties" { Role::Refinement } else { role };
                named.iter().for_each(|(name, child)| self.at(name, |walk| walk.schema(child, role)));
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(all)) => {
                let role = if matches!(keyword, "anyOf" | "oneOf") { of_branches } else { Role::Refinement };
                for (index, child) in all.iter().enumerate() {
                    self.at(&index.to_string(), |walk| walk.schema(child, role));
                }
            }
            // An empty schema is how generators write "any", and it satisfies the hosts that want `items`.
            ("items", Value::Object(members)) if members.is_empty() => {}
            ("items", _) => self.schema(value, role),
            ("additionalProperties" | "propertyNames" | "contains" | "not" | "if" | "then" | "else", _) => {
                self.schema(value, Role::Refinement);
            }
            _ => {}
        }
    }
}

/// The first construct in `pattern` that some regex engines lack.
fn unportable_syntax(pattern: &str) -> Option<(&'static str, &'static str)> {
    let (mut characters, mut is_in_class) = (pattern.chars(), false);
    while let Some(character) = characters.next() {
        let goes_on_with = |starts: &[&str]| starts.iter().any(|start| characters.as_str().starts_with(start));
        match character {
            '\\' if goes_on_with(&["p{", "P{"]) => return Some(("property", "it has a Unicode property escape")),
            '\\' => drop(characters.next()),
            '[' | ']' => is_in_class = character == '[',
            '(' if !is_in_class && goes_on_with(&["?=", "?!", "?<=", "?<!"]) => {
                return Some(("lookaround", "it has a lookaround"));
            }
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_and_bracketed_text_is_no_regex_construct() {
        for pattern in [r"\(?=", r"[(?!]", r"\\p{2}", r"(?<name>a)(?:b)"] {
            assert_eq!(unportable_syntax(pattern), None, "{pattern}");
        }
        for pattern in [r"^(?!\.)a", r"[\p{L}]", r"[a](?<=a)"] {
            assert!(unportable_syntax(pattern).is_some(), "{pattern}");
        }
    }
}
