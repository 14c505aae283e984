//! A tool's name, texts and annotations.

use serde_json::Value;

use super::{Lint, length};
use crate::rules::hosts::Trait;

const HINTS: [&str; 3] = ["readOnlyHint", "destructiveHint", "openWorldHint"];

pub fn judge(lint: &mut Lint, name: &str, tool: &Value) {
    judge_name(lint, name);
    judge_description(lint, tool["description"].as_str().unwrap_or_default());
    let is_given = |title: &Value| title.as_str().is_some_and(|title| !title.trim().is_empty());
    if !is_given(&tool["title"]) && !is_given(&tool["annotations"]["title"]) {
        lint.see("hosts/title-present", "", "", || "the tool has no title".to_owned());
    }
    judge_annotations(lint, &tool["annotations"]);
}

fn judge_name(lint: &mut Lint, name: &str) {
    let size = length(name);
    lint.see("hosts/name-characters", "/name", name, || format!("hosts refuse it, but take {}", portable(name)));
    lint.see("hosts/name-length", "/name", size, || format!("it has {size} characters"));
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
        lint.defer("hosts/name-characters", "tools/name-charset");
    }
    if !(1..=128).contains(&size) {
        lint.defer("hosts/name-characters", "tools/name-length");
        lint.defer("hosts/name-length", "tools/name-length");
    }
}

/// A name like `name` that every host takes, for a tool or an argument.
pub fn portable(name: &str) -> String {
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let lead = if words.first().is_some_and(|word| word.starts_with(char::is_alphabetic)) { "" } else { "_" };
    lead.chars().chain(words.join("_").chars()).take(50).collect()
}

fn judge_description(lint: &mut Lint, text: &str) {
    if text.trim().is_empty() {
        lint.see("hosts/description-present", "", "", || "the tool has no description".to_owned());
    }
    judge_length(lint, "tool", "/description", text);
    // Joiners and marks of direction are left out, as scripts and emoji need them. So are the tags of a flag.
    let is_tag = |c: char| ('\u{e0000}'..='\u{e007f}').contains(&c);
    let mut outside_flags = text.split('\u{1f3f4}').enumerate().flat_map(|(index, part)| {
        let flag_tags = if index == 0 { 0 } else { part.chars().take(7).take_while(|&c| is_tag(c)).count() };
        part.chars().skip(flag_tags)
    });
    if let Some(hidden) =
        outside_flags.find(|&c| is_tag(c) || matches!(c, '\u{202d}' | '\u{202e}' | '\u{2061}'..='\u{2064}'))
    {
        lint.see("hosts/description-visible", "/description", "", || format!("it holds U+{:04X}", u32::from(hidden)));
    }
}

/// `owner` is `server`, `tool` or `schema`.
pub fn judge_length(lint: &mut Lint, owner: &str, pointer: &str, text: &str) {
    let size = length(text);
    lint.see("hosts/description-length", pointer, Trait { word: owner, size }, || format!("it has {size} characters"));
}

fn judge_annotations(lint: &mut Lint, annotations: &Value) {
    const RULE: &str = "hosts/annotations-explicit";
    let [read_only, destructive, _] = HINTS.map(|hint| annotations[hint].as_bool());
    let missing: Vec<_> = HINTS.into_iter().filter(|hint| !annotations[hint].is_boolean()).collect();
    let lacking = || format!("it lacks {}", missing.join(", "));
    if read_only != Some(true) && destructive.is_none() {
        lint.see(RULE, "/annotations", "unclassified", lacking);
    } else if !missing.is_empty() {
        lint.see(RULE, "/annotations", "incomplete", lacking);
    } else if read_only == Some(true) && destructive == Some(true) {
        lint.see(RULE, "/annotations", "contradictory", || "it has both readOnlyHint and destructiveHint".to_owned());
    }
}
