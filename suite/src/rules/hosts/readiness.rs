//! The checklist of one host: how each of its demands fared, and what is left for a person.

use mcp_assay_reports::{Block, Cell, Entry, Outcome, Section, Table, Tone};

use super::{Basis, Demand, Host};

/// What `host` will make of the server with these `entries`: the checklist, and its sources.
pub fn checklist(host: &Host, server: &str, entries: &[Entry]) -> [Section; 2] {
    let demands: Vec<_> = Demand::all().iter().filter(|demand| demand.hosts.contains(&host.name)).collect();
    let mut rows = Vec::new();
    for same_rule in demands.chunk_by(|a, b| a.rule == b.rule) {
        let rule = &same_rule[0].rule;
        let says: Vec<_> = same_rule.iter().map(|demand| demand.says.as_str()).collect();
        rows.push(vec![state(host, rule, entries), rule.into(), says.join("; ").into()]);
    }
    let by_hand = host.by_hand.iter().map(|item| ("[ ]".to_owned(), item.check.clone()));
    let blocks = vec![
        table(["state", "rule", "demand"], rows),
        Block::Paragraph("Only a person can judge these:".to_owned()),
        Block::Facts(by_hand.collect()),
    ];
    let measured = demands.iter().map(|demand| [&demand.says, basis(demand), &demand.source]);
    let others = host.by_hand.iter().map(|item| [&item.check, "documentation", &item.source]);
    let sources = measured.chain(others).map(|row: [&str; 3]| row.map(Cell::from).into()).collect();
    [
        Section { title: format!("Readiness of {server} for {}", host.title), blocks, folded: false },
        Section {
            title: format!("Sources for {}", host.title),
            blocks: vec![table(["demand", "known from", "source"], sources)],
            folded: true,
        },
    ]
}

pub(super) fn table(columns: [&str; 3], rows: Vec<Vec<Cell>>) -> Block {
    Block::Table(Table { columns: columns.map(str::to_owned).into(), rows })
}

fn basis(demand: &Demand) -> &'static str {
    match demand.basis {
        Basis::Documentation => "documentation",
        Basis::Code => "the vendor's code",
        Basis::Report => "a bug report",
    }
}

fn state(host: &Host, rule: &str, entries: &[Entry]) -> Cell {
    let any = |holds: &dyn Fn(&Entry) -> bool| entries.iter().any(|entry| entry.rule == rule && holds(entry));
    if any(&|entry| entry.required_by.contains(&host.name)) {
        Cell::new("fails", Tone::Bad)
    } else if any(&|entry| entry.hosts.contains(&host.name)) {
        Cell::new("at risk", Tone::Warning)
    } else if any(&|entry| matches!(entry.outcome, Outcome::Pass | Outcome::Fail)) {
        Cell::new("met", Tone::Good)
    } else if any(&|entry| entry.outcome == Outcome::Skip) && !any(&|entry| entry.outcome != Outcome::Skip) {
        Cell::new("skipped", Tone::Muted)
    } else {
        Cell::new("untested", Tone::Muted)
    }
}
