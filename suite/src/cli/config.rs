//! `mcp-assay.toml`.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Usage;
use crate::{files, rules::Hints};

/// The name of the file, which is looked for in the current folder.
pub const FILE: &str = "mcp-assay.toml";

/// The settings of one project.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub command: Option<Words>,
    pub url: Option<String>,
    pub start: Option<String>,
    pub env: BTreeMap<String, String>,
    pub timeout: Option<String>,
    pub allow_tools: Vec<String>,
    pub deny_tools: Vec<String>,
    pub arguments: BTreeMap<String, Map<String, Value>>,
    /// Globs of rules, each with the reason for skipping it.
    pub skip: BTreeMap<String, String>,
    pub hints: Hints,
}

/// A command, as a list of words or as one line.
#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "a command, as a string or a list of strings")]
pub enum Words {
    Split(Vec<String>),
    Line(String),
}

impl Words {
    pub fn split(&self) -> Result<Vec<String>, Usage> {
        match self {
            Self::Split(words) => Ok(words.clone()),
            Self::Line(line) => {
                shlex::split(line).ok_or_else(|| Usage(format!("{FILE}: `command` has an unclosed quote")))
            }
        }
    }
}

impl Config {
    /// The file of the current folder, if there is one.
    pub fn find() -> Result<Option<Self>, Usage> {
        let path = Path::new(FILE);
        path.exists().then(|| Self::parse(&files::read_text(path)?)).transpose()
    }

    pub fn parse(text: &str) -> Result<Self, Usage> {
        let config: Self = toml::from_str(text).map_err(|error| Usage(format!("{FILE}: {error}")))?;
        match (&config.command, &config.url, &config.start) {
            (Some(_), Some(_), _) => Err(Usage(format!("{FILE} has both `command` and `url`; keep one"))),
            (_, None, Some(_)) => Err(Usage(format!("{FILE} has `start` without the `url` to wait for"))),
            _ => Ok(config),
        }
    }
}
