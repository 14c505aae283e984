//! An answer without what differs between runs, transports and eras. Snapshots hold this form, so it must not change.

use std::sync::{Arc, LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::Regex;
use serde_json::{Value, json};
use serde_json_path::JsonPath;
use sha2::{Digest, Sha256};

use super::{compiled::Compiled, variables::rewrite_text};
use crate::{driver::Secrets, protocol::meta, suggest::did_you_mean};

/// Longer base64 members, and longer strings of any kind, are stored as size and hash.
const LONGEST_BLOB: usize = 256;
const LONGEST_TEXT: usize = 32 << 10;
/// JSON text that nests deeper stays text.
const TEXT_DEPTH: usize = 32;
const MASKED: &str = "[masked]";

pub const UUID: &str = "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}";
const TIMESTAMP: &str = concat!(
    "[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?:[Zz]|[+-][0-9]{2}:?[0-9]{2})?",
    "|[A-Z][a-z]{2}, [0-9]{2} [A-Z][a-z]{2} [0-9]{4} [0-9]{2}:[0-9]{2}:[0-9]{2} GMT",
    r"|(?-u:\b)[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?(?:\s[AP]M)?",
    r"|(?-u:\b)[12][0-9]{9}(?:[0-9]{3})?(?:\.[0-9]+)?(?-u:\b)",
);
/// The kinds of volatile value, in the order in which they are masked.
pub const KINDS: [(&str, &str); 2] = [("uuid", UUID), ("timestamp", TIMESTAMP)];

/// Volatile values.
pub enum Mask {
    Path(Arc<JsonPath>),
    /// Matches within strings, and whole numbers, with what stands in for them.
    Text(Arc<Regex>, String),
}

impl Mask {
    pub fn parse(text: &str, compiled: &Compiled) -> Result<Self, String> {
        if let Some((kind, pattern)) = KINDS.iter().find(|(kind, _)| kind.eq_ignore_ascii_case(text)) {
            Ok(Self::Text(compiled.regex(pattern)?, format!("[{kind}]")))
        } else if let Some(pattern) = text.strip_prefix('/').and_then(|text| text.strip_suffix('/')) {
            Ok(Self::Text(compiled.regex(pattern)?, MASKED.to_owned()))
        } else if text.starts_with('$') {
            compiled.path(text).map(Self::Path)
        } else {
            let hint = did_you_mean(text, KINDS.map(|(kind, _)| kind));
            Err(format!("a mask is `timestamp`, `uuid`, a JSONPath or a `/regex/`{hint}"))
        }
    }

    fn apply(&self, value: &mut Value) {
        match self {
            Self::Path(path) => {
                let found = path.query_located(value);
                let pointers: Vec<_> = found.locations().map(|place| place.to_json_pointer()).collect();
                for pointer in pointers {
                    value.pointer_mut(&pointer).into_iter().for_each(|place| *place = MASKED.into());
                }
            }
            Self::Text(regex, stand_in) => {
                rewrite_text(value, &mut |text| regex.replace_all(text, stand_in.as_str()).into_owned());
                each_value(value, &mut |value| {
                    let is_whole = |text: String| regex.find(&text).is_some_and(|found| found.len() == text.len());
                    if value.is_number() && is_whole(value.to_string()) {
                        *value = stand_in.as_str().into();
                    }
                });
            }
        }
    }
}

/// A result or an error object in its stable form. Doing this twice changes nothing more.
pub fn normalised(mut value: Value, masks: &[Mask], secrets: &Secrets) -> Value {
    remove_envelope(&mut value);
    secrets.redact_json(&mut value);
    for list in ["content", "contents"] {
        let blocks = value.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        blocks.filter_map(|block| block.get_mut("text")).for_each(unfold);
    }
    // A tool repeats its structured content as text, so a mask of the one is meant for the other too.
    let is_repeated = value
        .get("structuredContent")
        .is_some_and(|structured| value.pointer("/content/0/text/json").is_some_and(|repeated| repeated == structured));
    masks.iter().for_each(|mask| mask.apply(&mut value));
    if let Some(structured) = value.get("structuredContent").filter(|_| is_repeated).cloned()
        && let Some(repeated) = value.pointer_mut("/content/0/text/json")
    {
        *repeated = structured;
    }
    each_value(&mut value, &mut condense);
    canonical(value)
}

/// `value` with sorted keys, and whole numbers written as integers.
pub fn canonical(mut value: Value) -> Value {
    const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;
    each_value(&mut value, &mut |value| {
        if let Some(float) = value.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < EXACT_INTEGERS) {
            *value = (float as i64).into();
        }
    });
    value.sort_all_objects();
    value
}

fn remove_envelope(value: &mut Value) {
    let Some(members) = value.as_object_mut() else { return };
    if let Some(meta) = members.get_mut("_meta").and_then(Value::as_object_mut) {
        meta.shift_remove(meta::SERVER_INFO);
    }
    members.retain(|key, member| match key.as_str() {
        "resultType" | "ttlMs" | "cacheScope" => false,
        "isError" => *member != false,
        "_meta" => *member != json!({}),
        _ => true,
    });
    members
        .get_mut("nextCursor")
        .filter(|cursor| cursor.is_string())
        .into_iter()
        .for_each(|cursor| *cursor = "[cursor]".into());
}

/// Turns text that holds a JSON object or array into `{"json": ...}`, so that masks and diffs reach into it.
fn unfold(text: &mut Value) {
    static INEXACT: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9]{19}").expect("the pattern is valid"));
    let is_fit = |text: &&str| {
        text.trim_start().starts_with(['{', '[']) && text.len() <= LONGEST_TEXT && !INEXACT.is_match(text)
    };
    if let Some(Ok(inner)) = text.as_str().filter(is_fit).map(|text| crate::protocol::json::parse(text, TEXT_DEPTH)) {
        *text = json!({"json": inner});
    }
}

fn condense(value: &mut Value) {
    let digest = |bytes: &[u8]| json!({"bytes": bytes.len(), "sha256": hex::encode(Sha256::digest(bytes))});
    match value {
        Value::String(text) if text.len() > LONGEST_TEXT => *value = digest(text.as_bytes()),
        Value::Object(members) => {
            for (_, member) in members.iter_mut().filter(|(key, _)| matches!(key.as_str(), "data" | "blob")) {
                let long = member.as_str().filter(|text| text.len() > LONGEST_BLOB);
                if let Some(Ok(bytes)) = long.map(|text| BASE64_STANDARD.decode(text)) {
                    *member = digest(&bytes);
                }
            }
        }
        _ => {}
    }
}

/// Visits `value`, then all that is within it.
pub fn each_value(value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    visit(value);
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_value(item, visit)),
        Value::Object(members) => members.values_mut().for_each(|member| each_value(member, visit)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(value: Value, masks: &[&str]) -> Value {
        let masks: Vec<_> = masks.iter().map(|mask| Mask::parse(mask, &Compiled::default()).unwrap()).collect();
        let once = normalised(value, &masks, &Secrets::default());
        assert_eq!(normalised(once.clone(), &masks, &Secrets::default()), once);
        once
    }

    #[test]
    fn kinds_are_masked_in_text_and_as_numbers() {
        let text = "123e4567-e89b-12d3-a456-426614174000 at 2027-01-04T10:00:00.5+07:00, or 9:41:07 AM, on 2027-01-04";
        assert_eq!(
            masked(json!({"a": text, "epoch": 1_799_059_200_000_u64, "count": 42}), &["uuid", "timestamp"]),
            json!({"a": "[uuid] at [timestamp], or [timestamp], on 2027-01-04", "epoch": "[timestamp]", "count": 42})
        );
    }

    #[test]
    fn a_mask_of_structured_content_covers_its_copy_in_the_text() {
        let result =
            json!({"content": [{"text": "{\"id\": 7, \"n\": 1.0}"}], "structuredContent": {"id": 7, "n": 1.0}});
        let stable = json!({"id": "[masked]", "n": 1});
        let expected = json!({"content": [{"text": {"json": stable}}], "structuredContent": stable});
        assert_eq!(masked(result, &["$.structuredContent.id"]), expected);
    }

    #[test]
    fn a_large_blob_becomes_its_size_and_hash() {
        let blob = |byte| masked(json!({"blob": BASE64_STANDARD.encode([byte; 3000])}), &[]);
        assert_eq!(blob(0)["blob"]["bytes"], 3000);
        assert_ne!(blob(0), blob(1));
    }
}
