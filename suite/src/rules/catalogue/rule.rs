//! The record of one rule.

use std::{collections::BTreeMap, fmt};

use mcp_assay_reports::Level;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::{
    driver,
    protocol::{Revision, Revisions},
};

/// One thing that a server is held to.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The stable name, `AREA/NAME`.
    pub id: String,
    #[serde(deserialize_with = "by_revision")]
    levels: BTreeMap<Revision, Level>,
    /// The transport that the rule applies on.
    pub transport: Transport,
    /// The page and anchor in each revision of the specification.
    #[serde(rename(serialize = "links"), deserialize_with = "by_revision", serialize_with = "as_links")]
    sections: BTreeMap<Revision, String>,
    /// The server capability without which the rule does not apply, such as `tools` or `tools.listChanged`.
    pub capability: Option<String>,
    /// What would exercise the rule, for a run in which nothing did. Rules with one cause share the wording.
    pub needs: Option<String>,
    /// Rules whose failure brings about a failure of this one, which is then not reported.
    #[serde(default, skip_serializing)]
    pub symptom_of: Vec<String>,
    /// What must hold, in one sentence.
    pub summary: String,
    /// What goes wrong for users when it does not.
    pub why: String,
    /// What to change, in one line.
    pub fix: String,
    /// A message or exchange that breaks the rule. In an exchange, `->` leads to the server's answer.
    pub wrong: String,
    /// A message or exchange that keeps the rule.
    pub right: String,
    #[serde(skip)]
    index: usize,
}

/// The transport that a rule applies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    /// Every transport.
    Any,
    /// Standard input and output.
    Stdio,
    /// Streamable HTTP.
    Http,
    /// The HTTP+SSE transport of 2024-11-05.
    Sse,
}

impl Rule {
    /// The rule's position in [`all`](super::all).
    pub fn index(&self) -> usize {
        self.index
    }

    /// The part of the id before the slash.
    pub fn area(&self) -> &str {
        self.id.split_once('/').map_or(&self.id, |(area, _)| area)
    }

    /// How much a failure weighs in `revision`, or `None` where the rule does not apply.
    pub fn level(&self, revision: Revision) -> Option<Level> {
        self.levels.get(&revision).copied()
    }

    /// Whether the rule holds in `revision` on `transport`.
    pub fn applies(&self, revision: Revision, transport: driver::Transport) -> bool {
        let is_on_transport = matches!(
            (self.transport, transport),
            (Transport::Any, _)
                | (Transport::Stdio, driver::Transport::Stdio)
                | (Transport::Http, driver::Transport::Http)
                | (Transport::Sse, driver::Transport::Sse)
        );
        is_on_transport && self.levels.contains_key(&revision)
    }

    /// The address of the section of `revision` that the rule rests on, or `None` where the rule does not apply.
    pub fn link(&self, revision: Revision) -> Option<String> {
        self.sections.get(&revision).map(|section| link(revision, section))
    }

    pub(super) fn at(self, index: usize) -> Self {
        Self { index, ..self }
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Any => "any",
            Self::Stdio => "stdio",
            Self::Http => "http",
            Self::Sse => "sse",
        })
    }
}

fn link(revision: Revision, section: &str) -> String {
    if section.starts_with("https://") {
        return section.to_owned();
    }
    format!("https://modelcontextprotocol.io/specification/{revision}/{section}")
}

fn as_links<S: Serializer>(sections: &BTreeMap<Revision, String>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(sections.iter().map(|(&revision, section)| (revision, link(revision, section))))
}

/// Spreads a table keyed by ranges of revisions over the single revisions.
fn by_revision<'de, D, T>(deserializer: D) -> Result<BTreeMap<Revision, T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Clone,
{
    let mut spread = BTreeMap::new();
    for (range, value) in BTreeMap::<String, T>::deserialize(deserializer)? {
        let range = Revisions::try_from(range).map_err(D::Error::custom)?;
        for revision in Revision::ALL.into_iter().filter(|&revision| range.contains(revision)) {
            if spread.insert(revision, value.clone()).is_some() {
                return Err(D::Error::custom(format!("two ranges hold {revision}")));
            }
        }
    }
    Ok(spread)
}
