//! A conformance run.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{Hints, Selection};
use crate::protocol::Revision;

/// Which revisions a run tests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Spec {
    /// The newest that the server speaks; for `check`, the newest of each era.
    #[default]
    Newest,
    /// This one.
    Only(Revision),
    /// Each that the server speaks.
    All,
}

impl std::str::FromStr for Spec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("all") { Ok(Self::All) } else { text.parse().map(Self::Only) }
    }
}

/// What a [`Check`] is to do.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The revisions to test.
    pub spec: Spec,
    /// The rules to report.
    pub selection: Selection,
    /// What the author knows about the server.
    pub hints: Hints,
    /// Arguments that work, by the name of the tool or prompt, or by the URI template.
    pub arguments: BTreeMap<String, Map<String, Value>>,
}
