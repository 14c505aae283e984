//! Steps as the entries of a report.

use mcp_assay_reports::{Entry, Evidence, Level, Outcome, Section, Source};
use serde_json::{Map, Value};

use super::{
    Suite,
    difference::{Difference, Match, differences},
    judge::Miss,
    load::Script,
    play::{Played, Verdict},
};
use crate::{driver::Secrets, protocol::Revision};

/// One scenario, played in one revision.
pub struct Take<'a> {
    pub suite: &'a Suite,
    pub script: &'a Script,
    pub revision: Revision,
    pub steps: Vec<Played>,
}

impl Take<'_> {
    /// An entry of `rule` about a step.
    pub fn entry(&self, rule: &str, played: &Played, outcome: Outcome, message: String) -> Entry {
        let step = &self.script.scenario.steps[played.step];
        let case = self.script.cases[played.case].label.as_ref().map(|label| format!(" [{label}]")).unwrap_or_default();
        Entry {
            rule: rule.to_owned(),
            level: Level::Must,
            outcome,
            message,
            revision: Some(self.revision.to_string()),
            subject: Some(format!("{}{case}, step {}: {}", self.script.name, played.step + 1, step.title())),
            location: Some(self.suite.files[self.script.file].source.location(step.line)),
            ..Entry::default()
        }
    }

    /// A failure of `rule`, which points into the scenario's file.
    pub fn failure(&self, rule: &str, played: &Played, miss: &Miss, secrets: &Secrets) -> Entry {
        let (source, index) = (&self.suite.files[self.script.file].source, played.step.to_string());
        let keys = ["steps", &index].into_iter().chain(miss.keys.iter().map(String::as_str));
        let (line, excerpt) = source.excerpt(source.find(self.script.document, keys));
        let traces = miss.traces.iter().filter_map(|trace| trace.evidence(secrets));
        let diff = miss.diff.clone().map(|text| Evidence { source: Source::Diff, text, mark: None });
        Entry {
            evidence: [excerpt].into_iter().chain(traces).chain(diff).collect(),
            location: Some(source.location(line)),
            fix: miss.fix.clone(),
            ..self.entry(rule, played, Outcome::Fail, secrets.redact(&miss.message).into_owned())
        }
    }

    /// The screenshots and the tables of what the model saw, if there are any.
    pub fn section(&self) -> Option<Section> {
        let blocks: Vec<_> = self.steps.iter().flat_map(|played| played.exhibits.clone()).collect();
        (!blocks.is_empty()).then(|| Section { title: self.script.name.clone(), blocks, folded: false })
    }

    /// The verdict on each step.
    pub fn entries(&self, secrets: &Secrets) -> impl Iterator<Item = Entry> {
        const RULE: &str = "scenario/step";
        self.steps.iter().map(move |played| {
            let (outcome, message) = match &played.verdict {
                Verdict::Failed(miss) => return self.failure(RULE, played, miss, secrets),
                Verdict::Passed(message) => (Outcome::Pass, message.clone()),
                Verdict::Skipped(reason) => (Outcome::Skip, reason.clone()),
                Verdict::NotReached(step) => {
                    (Outcome::Inconclusive, format!("not run, as step {} went wrong", step + 1))
                }
                Verdict::Hindered(reason) => (Outcome::Inconclusive, reason.clone()),
            };
            self.entry(RULE, played, outcome, message)
        })
    }
}

/// Where two answers in their stable form differ. Paths start within the result or error, as those of masks do.
pub fn between(one: &Map<String, Value>, other: &Map<String, Value>) -> Vec<Difference> {
    match (one.iter().next(), other.iter().next()) {
        (Some((kind, one)), Some((other_kind, other))) if kind == other_kind => differences(one, other, Match::Exact),
        _ => {
            let (expected, got) = (Some(one.clone().into()), Some(other.clone().into()));
            vec![Difference { path: "$".to_owned(), pointer: String::new(), expected, got }]
        }
    }
}
