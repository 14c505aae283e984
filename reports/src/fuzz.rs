//! What a run of the fuzzer covered.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Block, Report, Section, Table, digest::counted};

/// The outcomes of a request, by their names in JSON, with their headings.
const OUTCOMES: [(&str, &str); 6] = [
    ("success", "success"),
    ("tool_error", "tool error"),
    ("protocol_error", "protocol error"),
    ("input_required", "input required"),
    ("silent", "no answer owed"),
    ("transport_error", "transport error"),
];
/// The longest table that the terminal shows.
const UNFOLDED_ROWS: usize = 40;

/// What a run of the fuzzer covered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Fuzz {
    /// The seed of the random cases.
    pub seed: u64,
    /// The cases that were played, without replays for confirming and shrinking. A sequence is one case.
    pub cases: u64,
    /// Wall-clock time, from the start of the server on.
    pub seconds: f64,
    /// The cases of each layer.
    #[serde(default)]
    pub layers: BTreeMap<String, u64>,
    /// For each method, tool, prompt and resource: how many of its frames had each outcome.
    #[serde(default)]
    pub outcomes: BTreeMap<String, BTreeMap<String, u64>>,
    /// The tools that were not called, each with the reason.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub left_alone: BTreeMap<String, String>,
}

impl Fuzz {
    /// Both as shards of one run.
    pub(crate) fn join(mut self, other: Self) -> Self {
        let add = |sums: &mut BTreeMap<String, u64>, counts: BTreeMap<String, u64>| {
            for (name, count) in counts {
                let sum = sums.entry(name).or_default();
                *sum = sum.saturating_add(count);
            }
        };
        (self.cases, self.seconds) = (self.cases.saturating_add(other.cases), self.seconds.max(other.seconds));
        add(&mut self.layers, other.layers);
        other.outcomes.into_iter().for_each(|(name, counts)| add(self.outcomes.entry(name).or_default(), counts));
        self.left_alone.extend(other.left_alone);
        self
    }
}

pub(crate) fn sections(report: &Report) -> Vec<Section> {
    let Some(fuzz) = report.fuzz.as_ref().filter(|fuzz| fuzz.cases > 0) else { return Vec::new() };
    let rate = fuzz.cases as f64 / fuzz.seconds.max(1e-3);
    let mut facts = vec![
        ("seed".to_owned(), fuzz.seed.to_string()),
        ("cases".to_owned(), format!("{} in {:.1} s, {rate:.0} a second", fuzz.cases, fuzz.seconds)),
    ];
    facts.extend(fuzz.layers.iter().map(|(layer, cases)| (layer.clone(), cases.to_string())));
    let mut sections = vec![Section { title: "Fuzzing".to_owned(), blocks: vec![Block::Facts(facts)], folded: false }];

    let seen = OUTCOMES.into_iter().filter(|(name, _)| fuzz.outcomes.values().any(|counts| counts.contains_key(*name)));
    let seen: Vec<_> = seen.collect();
    let rows = fuzz.outcomes.iter().map(|(subject, counts)| {
        let cells = seen.iter().map(|(name, _)| counts.get(*name).unwrap_or(&0).to_string());
        [subject.clone()].into_iter().chain(cells).collect()
    });
    let columns = ["subject"].into_iter().chain(seen.iter().map(|(_, heading)| *heading));
    sections.push(table("Outcomes".to_owned(), columns, rows));
    if !fuzz.left_alone.is_empty() {
        let rows = fuzz.left_alone.iter().map(|(tool, reason)| vec![tool.clone(), reason.clone()]);
        sections.push(table(counted(fuzz.left_alone.len(), "tool") + " left alone", ["tool", "reason"], rows));
    }
    sections
}

fn table<'a>(
    title: String,
    columns: impl IntoIterator<Item = &'a str>,
    rows: impl Iterator<Item = Vec<String>>,
) -> Section {
    let rows: Vec<_> = rows.map(|row| row.into_iter().map(Into::into).collect()).collect();
    let folded = rows.len() > UNFOLDED_ROWS;
    let table = Table { columns: columns.into_iter().map(str::to_owned).collect(), rows };
    Section { title, blocks: vec![Block::Table(table)], folded }
}
