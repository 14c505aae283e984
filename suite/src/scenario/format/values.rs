//! Small values with a spelling of their own.

use std::{fmt, ops::Deref, time::Duration};

use serde::{Deserialize, Serialize};

use crate::protocol::{Revision, Revisions};

/// A length of time, such as `500ms` or `2s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub struct Time(pub Duration);

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const LONGEST: Duration = Duration::from_secs(24 * 3600);
        match humantime::parse_duration(&text) {
            Ok(time) if time <= LONGEST => Ok(Self(time)),
            Ok(_) => Err("that is more than a day".to_owned()),
            Err(_) => Err(format!("`{text}` is no length of time; write it like 500ms or 2s")),
        }
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        humantime::format_duration(time.0).to_string()
    }
}

/// A revision, or a range of them with `..` between its ends. An end may be left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub struct RevisionRange(pub Revisions);

impl RevisionRange {
    /// Whether `revision` is in the range.
    pub fn contains(self, revision: Revision) -> bool {
        self.0.contains(revision)
    }
}

impl TryFrom<String> for RevisionRange {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let end = |text: &str, open| if text.trim().is_empty() { Ok(open) } else { text.trim().parse() };
        let (first, last) = text.split_once("..").unwrap_or((&text, &text));
        let (first, last) = (end(first, Revisions::ALL.first)?, end(last, Revisions::ALL.last)?);
        if first > last {
            return Err(format!("the range is empty; write it as {last}..{first}"));
        }
        Ok(Self(Revisions::between(first, last)))
    }
}

impl fmt::Display for RevisionRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Revisions { first, last } = self.0;
        if first == last { first.fmt(f) } else { write!(f, "{first}..{last}") }
    }
}

impl From<RevisionRange> for String {
    fn from(range: RevisionRange) -> Self {
        range.to_string()
    }
}

/// One value, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected one value or a list of them")]
pub enum OneOrMany<T> {
    /// A list.
    Many(Vec<T>),
    /// One value.
    One(T),
}

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl<T> Deref for OneOrMany<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Many(values) => values,
            Self::One(value) => std::slice::from_ref(value),
        }
    }
}

impl<T> FromIterator<T> for OneOrMany<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        match <[T; 1]>::try_from(Vec::from_iter(values)) {
            Ok([value]) => Self::One(value),
            Err(values) => Self::Many(values),
        }
    }
}
