//! The JSON form: writing it, and reading it back.

use serde::{Deserialize, Serialize};

use crate::escape::{is_hidden, opens_command, prose};
use crate::{FORMAT, Report, Verdict};

/// What one command of mcp-assay found.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "mcp-assay report"))]
struct Document<'a> {
    #[serde(flatten)]
    report: &'a Report,
    /// The verdict that follows from the rest. It is ignored when a report is read.
    verdict: Verdict,
}

pub(crate) fn render(report: &Report) -> String {
    pretty(&Document { report, verdict: report.verdict() })
}

/// Indented JSON that is safe to print: what a terminal or CI runner would act on is written as `\u` escapes.
pub(crate) fn pretty(value: &impl Serialize) -> String {
    let json = serde_json::to_string_pretty(value).expect("the model has only string keys");
    let mut safe = String::with_capacity(json.len() + 1);
    for (at, c) in json.char_indices() {
        if c != '\n' && is_hidden(c) || opens_command(&json, at) {
            safe.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            safe.push(c);
        }
    }
    safe + "\n"
}

/// Why a saved report could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// It is not JSON, or not a report.
    #[error("not a JSON report of mcp-assay: {}", prose(&.0.to_string()))]
    Invalid(serde_json::Error),
    /// A later release wrote it.
    #[error("the report has format {0}, and this release reads up to format {FORMAT}; upgrade mcp-assay")]
    Newer(u32),
}

impl Report {
    /// Reads a saved report. A byte order mark and unknown keys are ignored.
    pub fn from_json(text: &str) -> Result<Self, ReadError> {
        /// Read first, since a newer format may differ in everything else.
        #[derive(Deserialize)]
        #[serde(expecting = "an object with the keys `format`, `command` and `results`")]
        struct Head {
            format: u32,
        }

        let text = text.trim_start_matches('\u{feff}');
        match serde_json::from_str(text).map_err(ReadError::Invalid)? {
            Head { format } if format > FORMAT => Err(ReadError::Newer(format)),
            Head { .. } => serde_json::from_str(text).map_err(ReadError::Invalid),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_schema_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/report.schema.json");
        let schema = schemars::schema_for!(Document);
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, pretty(&schema)).unwrap();
        }
        let published: serde_json::Value = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
        assert!(published == schema.to_value(), "run `UPDATE_DOCS=1 cargo test -p mcp-assay-reports`");
    }
}
