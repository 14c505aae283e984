//! Known failures, which do not fail a run.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::escape::terminal_safe;
use crate::{Entry, Known, Level, Outcome, Report};

const VERSION: u32 = 1;
/// The rule of the failure that an outdated entry causes.
const STALE: &str = "baseline/stale";
const HEADER: &str = "# Known failures of mcp-assay. --update rewrites this file, and keeps each entry's `reason`.\n";

/// A list of known failures, kept as TOML.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Baseline {
    /// Each failure and the user's reason for it.
    known: BTreeMap<Key, Option<String>>,
}

/// What identifies a failure. Without a revision or a server, it stands for any.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    rule: String,
    subject: Option<String>,
    server: Option<String>,
    revision: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    known: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Row {
    rule: String,
    subject: Option<String>,
    server: Option<String>,
    revision: Option<String>,
    reason: Option<String>,
}

/// Why a baseline could not be read.
#[derive(Debug, thiserror::Error)]
pub enum BaselineError {
    /// It is not TOML, or not a baseline. The text shows the place.
    #[error("not a baseline of mcp-assay: {0}")]
    Invalid(String),
    /// A later release wrote it.
    #[error("the baseline has version {0}, and this release reads up to version {VERSION}; upgrade mcp-assay")]
    Newer(u32),
}

impl From<toml::de::Error> for BaselineError {
    fn from(error: toml::de::Error) -> Self {
        Self::Invalid(error.to_string().lines().map(terminal_safe).collect::<Vec<_>>().join("\n"))
    }
}

impl Baseline {
    /// Reads a baseline. A blank text is an empty one.
    pub fn parse(text: &str) -> Result<Self, BaselineError> {
        /// Read first, since a newer version may differ in everything else.
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }

        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let Head { version } = toml::from_str(text)?;
        if version > VERSION {
            return Err(BaselineError::Newer(version));
        }
        let rows = toml::from_str::<File>(text)?.known.into_iter();
        let known = rows
            .map(|Row { rule, subject, server, revision, reason }| (Key { rule, subject, server, revision }, reason));
        Ok(Self { known: known.collect() })
    }

    /// The file's text, with its entries sorted.
    pub fn to_text(&self) -> String {
        let rows = self.known.clone().into_iter();
        let known = rows.map(|(Key { rule, subject, server, revision }, reason)| Row {
            rule,
            subject,
            server,
            revision,
            reason,
        });
        let file = File { version: VERSION, known: known.collect() };
        HEADER.to_owned() + &toml::to_string(&file).expect("tables of strings are valid TOML")
    }

    /// How many failures it lists.
    pub fn len(&self) -> usize {
        self.known.len()
    }

    /// Whether it lists no failure.
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// Adds what fails `report` and drops what it shows to be fixed. Reasons stay, as does what the run did not reach.
    pub fn update(&mut self, report: &Report) {
        let run = Run::new(report);
        let mut added: BTreeMap<Key, BTreeSet<Option<&str>>> = BTreeMap::new();
        for entry in failures(report).filter(|entry| report.is_grave(entry) && self.excuse(entry).is_none()) {
            added.entry(Key { revision: None, ..Key::of(entry) }).or_default().insert(entry.revision.as_deref());
        }
        for (key, revisions) in added {
            let in_all = run.revisions.get(&key.server).is_none_or(|all| all.is_subset(&revisions));
            let named = if in_all { BTreeSet::from([None]) } else { revisions };
            // A failure that has spread to another revision has the same reason there.
            let mut siblings = self.known.range(&key..).take_while(|(other, _)| other.is_revision_of(&key));
            let reason = siblings.find_map(|(_, reason)| reason.clone());
            for revision in named {
                self.known.insert(Key { revision: revision.map(str::to_owned), ..key.clone() }, reason.clone());
            }
        }
        self.known.retain(|key, _| run.status(key) != Status::Fixed);
    }

    /// Marks the known failures of `report`, and adds a failure for each entry that no longer fails.
    ///
    /// A run that stopped stays without a verdict, and proves no entry fixed.
    pub fn apply(&self, report: &mut Report) {
        report.results.retain(|entry| entry.rule != STALE);
        let run = Run::new(report);
        let with = |status| self.known.keys().filter(|key| run.status(key) == status).collect::<Vec<_>>();
        let (fixed, unreached) = (with(Status::Fixed), with(Status::Unreached).len());
        for entry in report.results.iter_mut().filter(|entry| entry.outcome == Outcome::Fail) {
            entry.known = self.excuse(entry);
        }
        report.results.extend(fixed.into_iter().map(Key::stale));
        if unreached > 0 {
            report.notes.push(format!("this run did not reach {unreached} of the baseline's known failures"));
        }
    }

    fn excuse(&self, entry: &Entry) -> Option<Known> {
        let reason = Key::of(entry).widenings().find_map(|key| self.known.get(&key))?;
        Some(Known { reason: reason.clone() })
    }
}

fn failures(report: &Report) -> impl Iterator<Item = &Entry> {
    report.results.iter().filter(|entry| entry.outcome == Outcome::Fail && entry.rule != STALE)
}

impl Key {
    fn of(entry: &Entry) -> Self {
        let Entry { rule, subject, server, revision, .. } = entry;
        Self { rule: rule.clone(), subject: subject.clone(), server: server.clone(), revision: revision.clone() }
    }

    /// The keys that stand for this one, the most exact first.
    fn widenings(self) -> impl Iterator<Item = Self> {
        [(true, true), (true, false), (false, true), (false, false)].into_iter().map(move |(server, revision)| Self {
            server: self.server.clone().filter(|_| server),
            revision: self.revision.clone().filter(|_| revision),
            ..self.clone()
        })
    }

    fn is_revision_of(&self, other: &Self) -> bool {
        (&self.rule, &self.subject, &self.server) == (&other.rule, &other.subject, &other.server)
    }

    fn stale(&self) -> Entry {
        let name = self.subject.as_ref().map_or(self.rule.clone(), |subject| format!("{} on {subject}", self.rule));
        Entry {
            rule: STALE.to_owned(),
            level: Level::Must,
            outcome: Outcome::Fail,
            message: "the baseline lists a failure that no longer happens".to_owned(),
            subject: Some(name),
            server: self.server.clone(),
            revision: self.revision.clone(),
            fix: Some("remove the entry, or rerun with --update".to_owned()),
            ..Entry::default()
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Failing,
    Fixed,
    Unreached,
}

/// A report, indexed by every key that could stand for one of its entries.
struct Run<'a> {
    report: &'a Report,
    outcomes: HashSet<(Key, Outcome)>,
    /// The same without subjects.
    rule_outcomes: HashSet<(Key, Outcome)>,
    /// The revisions tested on each server.
    revisions: HashMap<Option<String>, BTreeSet<Option<&'a str>>>,
}

impl<'a> Run<'a> {
    fn new(report: &'a Report) -> Self {
        let mut run =
            Self { report, outcomes: HashSet::new(), rule_outcomes: HashSet::new(), revisions: HashMap::new() };
        for entry in &report.results {
            for key in Key::of(entry).widenings() {
                run.rule_outcomes.insert((Key { subject: None, ..key.clone() }, entry.outcome));
                run.outcomes.insert((key, entry.outcome));
            }
            if entry.revision.is_some() {
                run.revisions.entry(entry.server.clone()).or_default().insert(entry.revision.as_deref());
            }
        }
        run
    }

    fn status(&self, key: &Key) -> Status {
        let has = |outcome| self.outcomes.contains(&(key.clone(), outcome));
        let rule_has = |outcome| self.rule_outcomes.contains(&(Key { subject: None, ..key.clone() }, outcome));
        // `check` judges a rule on all its subjects. Other commands see only those that their steps or cases touch.
        let judged = match self.report.command.as_str() {
            "check" => {
                (rule_has(Outcome::Pass) || rule_has(Outcome::Fail))
                    && !(rule_has(Outcome::Untested) || rule_has(Outcome::Inconclusive))
            }
            _ => has(Outcome::Pass) && !(has(Outcome::Untested) || has(Outcome::Inconclusive)),
        };
        if has(Outcome::Fail) {
            Status::Failing
        } else if judged && self.report.stopped.is_none() {
            Status::Fixed
        } else {
            Status::Unreached
        }
    }
}
