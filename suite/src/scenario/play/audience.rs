//! Who gets to see each part of a conversation: the model, the widget, or both.

use mcp_assay_reports::{Cell, Table, Tone};
use serde_json::Value;

use crate::{
    apps::leaves,
    protocol::json,
    scenario::{
        ModelWanted,
        judge::{Judged, Miss},
    },
};

const STRUCTURED: &str = "structuredContent";
const RESULT_PARTS: [&str; 6] = ["content", STRUCTURED, "contents", "messages", "message", "_meta"];

#[derive(Clone, Copy, PartialEq)]
pub struct Readers {
    pub model: bool,
    pub widget: bool,
}

struct Part {
    name: String,
    value: Value,
    readers: Readers,
    /// Whether only some hosts give it to the model.
    is_disputed: bool,
}

#[derive(Default)]
pub struct Audience {
    parts: Vec<Part>,
    /// How many of them have been in a table.
    tabled: usize,
}

impl Audience {
    pub fn note(&mut self, name: String, value: &Value, readers: Readers) {
        if !leaves(value).is_empty() {
            self.parts.push(Part { name, value: value.clone(), readers, is_disputed: false });
        }
    }

    /// Notes a result or an error. No host gives its `_meta` to the model.
    pub fn note_answer(&mut self, source: &str, answer: &Value, readers: Readers) {
        for member in RESULT_PARTS.into_iter().filter(|member| !answer[member].is_null()) {
            let readers = Readers { model: readers.model && member != "_meta", ..readers };
            let (name, mut value) = (format!("{member} of {source}"), answer[member].clone());
            if let ("_meta", Some(members)) = (member, value.as_object_mut()) {
                members.retain(|key, _| !key.starts_with("io.modelcontextprotocol/"));
                if members.is_empty() {
                    continue;
                }
            }
            self.parts.push(Part { name, value, readers, is_disputed: member == STRUCTURED });
        }
    }

    pub fn judge(&self, wanted: &ModelWanted) -> Judged {
        let mut seen = self.parts.iter().filter(|part| part.reaches_model(wanted));
        if let Some(text) = wanted.sees.iter().find(|text| !seen.clone().any(|part| part.holds(text))) {
            return Err(Miss::new(&["expect", "model", "sees"], format!("the model has not seen {text:?}")));
        }
        let leak = seen.find_map(|part| Some((part, wanted.never_sees.iter().find(|text| part.holds(text))?)));
        let Some((part, text)) = leak else { return Ok(()) };
        let miss = Miss::new(&["expect", "model", "never_sees"], format!("the model sees {text:?} in {}", part.name));
        let fix = "keep it in the result's `_meta`, or in the result of a tool that only the widget calls".to_owned();
        Err(Box::new(Miss { fix: Some(fix), ..*miss }))
    }

    /// Who saw each part since the last table.
    pub fn table(&mut self, wanted: &ModelWanted) -> Table {
        let rows = self.parts[self.tabled..].iter().map(|part| {
            let is_secret = wanted.never_sees.iter().any(|text| part.holds(text));
            let model = match part.reaches_model(wanted) {
                true if is_secret => Cell::new("yes, leaked", Tone::Bad),
                true => "yes".into(),
                false => Cell::new("no", if is_secret { Tone::Good } else { Tone::Muted }),
            };
            let widget = if part.readers.widget { "yes".into() } else { Cell::new("no", Tone::Muted) };
            vec![part.name.as_str().into(), model, widget, json::shorten(&part.gist(), 300).into()]
        });
        let table = Table {
            columns: ["part", "model sees", "widget has", "value"].map(str::to_owned).into(),
            rows: rows.collect(),
        };
        self.tabled = self.parts.len();
        table
    }
}

impl Part {
    fn reaches_model(&self, wanted: &ModelWanted) -> bool {
        self.readers.model && !(self.is_disputed && wanted.structured_content == Some(false))
    }

    fn holds(&self, text: &str) -> bool {
        let plain = |text: &str| text.to_lowercase().replace(|c: char| c.is_whitespace() || c == '-', "");
        let wanted = plain(text);
        // As JSON it has its keys too; its single strings are free of escapes.
        leaves(&self.value).into_iter().chain([self.value.to_string()]).any(|part| plain(&part).contains(&wanted))
    }

    /// The text of content blocks, or else the JSON.
    fn gist(&self) -> String {
        let texts: Option<Vec<_>> =
            self.value.as_array().and_then(|all| all.iter().map(|one| one["text"].as_str()).collect());
        texts.map_or_else(|| self.value.to_string(), |texts| texts.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn leak(answer: Value, structured_content: Option<bool>) -> Option<String> {
        let mut audience = Audience::default();
        audience.note_answer("pay", &answer, Readers { model: true, widget: true });
        let never_sees = ["4242 4242".to_owned()].into_iter().collect();
        audience
            .judge(&ModelWanted { never_sees, structured_content, ..ModelWanted::default() })
            .err()
            .map(|miss| miss.message)
    }

    #[test]
    fn a_text_is_found_however_it_is_spaced_and_wherever_the_model_looks() {
        assert!(leak(json!({"content": [{"text": "card 4242-4242."}]}), None).unwrap().ends_with("in content of pay"));
        assert!(leak(json!({"structuredContent": {"card": 42424242}}), None).is_some());
        assert!(leak(json!({"structuredContent": {"42424242": true}}), None).is_some());
        assert_eq!(leak(json!({"structuredContent": {"card": 42424242}}), Some(false)), None);
        assert_eq!(leak(json!({"_meta": {"card": "4242 4242"}}), None), None);
    }
}
