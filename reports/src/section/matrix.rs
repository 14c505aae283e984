//! The matrix of area by revision.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;

use super::{Block, Cell, Section, Table, Tone};
use crate::{Entry, Outcome, Report, Server};

/// The most revisions in a matrix. Far fewer exist, but a saved report may name any number.
const MAX_COLUMNS: usize = 12;

/// A matrix per server. With one or two revisions, all spoken, it says little and is folded.
pub(super) fn sections(report: &Report) -> Vec<Section> {
    let mut by_server: HashMap<Option<&str>, Vec<&Entry>> = HashMap::new();
    for entry in report.results.iter().filter(|entry| entry.revision.is_some()) {
        by_server.entry(entry.server.as_deref()).or_default().push(entry);
    }
    let of = |server: &Server| {
        let label = server.label.as_deref().filter(|_| report.servers.len() > 1);
        let entries = by_server.get(&label)?;
        Some(Section {
            title: label.map_or("Results by revision".to_owned(), |label| format!("Results of {label} by revision")),
            blocks: blocks(report, server, entries),
            folded: server.revisions.len() < 3 && server.not_spoken.is_empty(),
        })
    };
    report.servers.iter().filter(|server| !server.revisions.is_empty()).filter_map(of).collect()
}

fn blocks(report: &Report, server: &Server, entries: &[&Entry]) -> Vec<Block> {
    let revisions: BTreeSet<&String> = server.revisions.iter().chain(&server.not_spoken).take(MAX_COLUMNS).collect();
    // With one revision spoken there is nothing to compare, so only the areas that failed get a row of their own.
    let failed: HashSet<&str> =
        entries.iter().filter(|entry| entry.outcome == Outcome::Fail).map(|entry| entry.area()).collect();
    let has_row = |area: &str| server.revisions.len() > 1 || failed.contains(area);
    let rest = if failed.is_empty() { "all areas" } else { "other areas" };

    let mut areas: IndexMap<&str, Vec<Tally>> = IndexMap::new();
    let mut rules: IndexMap<&str, Vec<Option<Outcome>>> = IndexMap::new();
    for entry in entries.iter().filter(|entry| entry.outcome != Outcome::Skip) {
        let Some(column) = revisions.iter().position(|revision| Some(*revision) == entry.revision.as_ref()) else {
            continue;
        };
        let row = if has_row(entry.area()) { entry.area() } else { rest };
        areas.entry(row).or_insert_with(|| vec![Tally::default(); revisions.len()])[column].add(report, entry);
        let worst = &mut rules.entry(&entry.rule).or_insert_with(|| vec![None; revisions.len()])[column];
        *worst = Some(worst.map_or(entry.outcome, |outcome| outcome.min(entry.outcome)));
    }

    areas.sort_by_key(|area, _| *area == rest);

    let spoken = revisions.iter().map(|revision| match server.revisions.contains(revision) {
        true => Cell::new("yes", Tone::Good),
        false => Cell::new("no", Tone::Warning),
    });
    let mut rows = vec![["spoken".into()].into_iter().chain(spoken).collect()];
    for (area, tallies) in &areas {
        rows.push([(*area).into()].into_iter().chain(tallies.iter().map(Tally::cell)).collect());
    }
    let columns = ["area".to_owned()].into_iter().chain(revisions.into_iter().cloned()).collect();
    let mut blocks = vec![Block::Table(Table { columns, rows })];

    rules.retain(|_, outcomes| outcomes.contains(&Some(Outcome::Fail)) && outcomes.contains(&Some(Outcome::Pass)));
    if !rules.is_empty() {
        let differing = Vec::from_iter(rules.into_keys()).join(", ");
        blocks.push(Block::Paragraph(format!("Failing in one revision and passing in another: {differing}")));
    }
    blocks
}

/// The entries of one area in one revision.
#[derive(Clone, Default)]
struct Tally {
    fatal: usize,
    tolerated: usize,
    known: usize,
    inconclusive: usize,
    passed: usize,
    untested: usize,
}

impl Tally {
    fn add(&mut self, report: &Report, entry: &Entry) {
        match entry.outcome {
            Outcome::Fail if report.is_fatal(entry) => self.fatal += 1,
            Outcome::Fail if entry.known.is_some() => self.known += 1,
            Outcome::Fail => self.tolerated += 1,
            Outcome::Inconclusive => self.inconclusive += 1,
            Outcome::Pass => self.passed += 1,
            Outcome::Untested => self.untested += 1,
            Outcome::Skip => {}
        }
    }

    /// The count of the worst kind of entry.
    fn cell(&self) -> Cell {
        [
            (self.fatal, "FAIL", Tone::Bad),
            (self.tolerated, "warn", Tone::Warning),
            (self.known, "known", Tone::Info),
            (self.inconclusive, "inconclusive", Tone::Warning),
            (self.passed, "pass", Tone::Good),
            (self.untested, "untested", Tone::Muted),
        ]
        .into_iter()
        .find(|(count, ..)| *count > 0)
        .map_or(Cell::new("-", Tone::Muted), |(count, word, tone)| Cell::new(format!("{count} {word}"), tone))
    }
}
