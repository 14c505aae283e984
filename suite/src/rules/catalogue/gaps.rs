//! The requirements that have no rule, each with its reason.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;

use super::parse;
use crate::protocol::Revisions;

/// Why a row of `docs/requirements.tsv` has no rule.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gap {
    /// The revisions that have the requirement.
    pub revisions: Revisions,
    /// The reason, in one line.
    pub reason: String,
}

/// The requirements that no client can see kept or broken, by id.
pub fn unobservable() -> &'static BTreeMap<String, Gap> {
    static GAPS: LazyLock<BTreeMap<String, Gap>> =
        LazyLock::new(|| parse("unobservable", include_str!("unobservable.toml")));
    &GAPS
}

/// The requirements that a client could observe but no rule checks, by id.
pub fn unchecked() -> &'static BTreeMap<String, Gap> {
    static GAPS: LazyLock<BTreeMap<String, Gap>> = LazyLock::new(|| parse("unchecked", include_str!("unchecked.toml")));
    &GAPS
}
