//! Joins the reports of shards, of servers or of commands into one.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use crate::bench::Bench;
use crate::{Entry, Level, Outcome, Report, Server, Stopped};

/// Why reports could not be whole.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum MergeError {
    /// None was given.
    #[error("there is no report to merge")]
    Empty,
    /// One threshold for both would change the verdict of one.
    #[error("one report was made with --fail-on {0} and another with --fail-on {1}; rerun them with the same level")]
    FailOn(Level, Level),
}

/// Joins `reports`, in order. The whole fails if any part does, and has no verdict if a part has none.
///
/// Parts that tested the same server count as shards of one run. Where there are several servers, each gets a label
/// that its entries carry. The time is that of the longest part.
pub fn merge(mut reports: Vec<Report>) -> Result<Report, MergeError> {
    let fail_on = reports.first().ok_or(MergeError::Empty)?.fail_on;
    if let Some(other) = reports.iter().find(|report| report.fail_on != fail_on) {
        return Err(MergeError::FailOn(fail_on, other.fail_on));
    }
    if reports.len() == 1 {
        return Ok(reports.remove(0));
    }
    let commands: IndexSet<&str> = reports.iter().flat_map(|report| report.command.split('+')).collect();
    let mut whole = Report { fail_on, ..Report::new(&Vec::from_iter(commands).join("+")) };
    whole.servers = join_servers(&mut reports);

    let mut parts = Vec::new();
    let mut loads = Vec::new();
    for report in reports {
        // No `..` here, so that a new member cannot be forgotten.
        let Report {
            format: _,
            command: _,
            fail_on: _,
            servers: _,
            seconds,
            results,
            stopped,
            notes,
            migration,
            sections,
            fuzz,
            list,
            call,
            bench,
        } = report;
        whole.fuzz = whole.fuzz.into_iter().chain(fuzz).reduce(crate::Fuzz::join);
        whole.list = whole.list.or(list);
        whole.call = whole.call.or(call);
        whole.seconds = whole.seconds.max(seconds);
        whole.stopped = join_stops(whole.stopped, stopped);
        whole.notes.extend(notes);
        whole.migration.extend(migration);
        whole.sections.extend(sections);
        loads.extend(bench);
        parts.push(results);
    }
    whole.bench = Bench::join(loads);
    whole.results = join_results(parts);
    dedup(&mut whole.notes);
    dedup(&mut whole.migration);
    Ok(whole)
}

/// Lists each server once. If there are several, it labels them and what the parts say of them.
fn join_servers(reports: &mut [Report]) -> Vec<Server> {
    let identity = |server: &Server| (server.target.clone(), server.transport.clone(), server.label.clone());
    let mut servers: IndexMap<_, Server> = IndexMap::new();
    for server in reports.iter().flat_map(|report| &report.servers) {
        let joined = servers.entry(identity(server)).or_insert_with(|| server.clone());
        absorb(joined, server);
    }
    if servers.len() > 1 {
        let mut taken = HashSet::new();
        for server in servers.values_mut() {
            let name = server.label.as_ref().or(server.name.as_ref()).unwrap_or(&server.target).clone();
            let numbered = (2..=u32::MAX).map(|number| format!("{name} #{number}"));
            server.label = [name.clone()].into_iter().chain(numbered).find(|label| taken.insert(label.clone()));
        }
        for report in reports {
            let labels = report.servers.iter().map(|server| (server.label.clone(), &servers[&identity(server)].label));
            relabel(report, &labels.collect());
        }
    }
    servers.into_values().collect()
}

fn absorb(joined: &mut Server, other: &Server) {
    joined.name = joined.name.take().or_else(|| other.name.clone());
    joined.version = joined.version.take().or_else(|| other.version.clone());
    for (mine, theirs) in [(&mut joined.revisions, &other.revisions), (&mut joined.not_spoken, &other.not_spoken)] {
        mine.extend_from_slice(theirs);
        dedup(mine);
    }
    let lists = [&mut joined.tools, &mut joined.resources, &mut joined.templates, &mut joined.prompts];
    for (mine, (_, theirs)) in lists.into_iter().zip(other.offers()) {
        if mine.len() < theirs.len() {
            *mine = theirs.to_vec();
        }
    }
}

/// Moves a part from its own labels to those of the whole.
fn relabel(report: &mut Report, labels: &HashMap<Option<String>, &Option<String>>) {
    let only = labels.values().next().filter(|_| labels.len() == 1);
    for entry in &mut report.results {
        if let Some(label) = only.or_else(|| labels.get(&entry.server)) {
            entry.server.clone_from(label);
        }
    }
    if let Some(Some(label)) = only {
        let stop = report.stopped.iter_mut().map(|stopped| &mut stopped.message);
        let titles = report.sections.iter_mut().map(|section| &mut section.title);
        for text in stop.chain(titles).chain(&mut report.notes).chain(&mut report.migration) {
            *text = format!("{label}: {text}");
        }
        if let Some(Bench { operations, .. }) = &mut report.bench {
            let own = std::mem::take(operations).into_iter();
            operations.extend(own.map(|(name, timings)| (format!("{label}: {name}"), timings)));
        }
    }
}

fn join_stops(first: Option<Stopped>, second: Option<Stopped>) -> Option<Stopped> {
    match (first, second) {
        (Some(mut first), Some(second)) if first != second => {
            first.message = format!("{}\n{}", first.message, second.message);
            first.stderr.extend(second.stderr);
            Some(first)
        }
        (first, second) => first.or(second),
    }
}

/// Drops what an earlier part said already, and what another part knows better: a rule that failed in one shard has
/// not passed, and one that passed in one shard is not untested.
fn join_results(parts: Vec<Vec<Entry>>) -> Vec<Entry> {
    let rule = |entry: &Entry| (entry.server.clone(), entry.rule.clone(), entry.revision.clone());
    let mut worst: HashMap<_, Outcome> = HashMap::new();
    for entry in parts.iter().flatten() {
        worst.entry(rule(entry)).and_modify(|outcome| *outcome = entry.outcome.min(*outcome)).or_insert(entry.outcome);
    }
    let mut first_part = HashMap::new();
    let mut results = Vec::new();
    for (part, entries) in parts.into_iter().enumerate() {
        results.extend(entries.into_iter().filter(|entry| {
            let outdone = entry.subject.is_none() && entry.outcome > worst[&rule(entry)];
            // Shards come upon one cause with different inputs, and save it under one name.
            let cause =
                entry.repro.as_deref().and_then(|path| path.rsplit(['/', '\\']).next()).unwrap_or(&entry.message);
            let failure = (entry.outcome == Outcome::Fail).then(|| (cause.to_owned(), entry.known.is_some()));
            let place = entry.location.as_ref().map(|at| (at.file.clone(), at.line));
            let key = (rule(entry), entry.subject.clone(), place, entry.level, entry.outcome, failure);
            !outdone && *first_part.entry(key).or_insert(part) == part
        }));
    }
    results
}

fn dedup(items: &mut Vec<String>) {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
}
