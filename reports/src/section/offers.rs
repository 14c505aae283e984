//! What each server offers.

use super::{Block, Section, Table};
use crate::Report;

/// A table for each kind of thing that each server offers. They are folded unless listing them was the command.
pub(super) fn sections(report: &Report) -> Vec<Section> {
    let mut sections = Vec::new();
    for server in &report.servers {
        let owner = server.label.as_ref().map(|label| format!(" of {label}")).unwrap_or_default();
        for (noun, offers) in server.offers().into_iter().filter(|(_, offers)| !offers.is_empty()) {
            let rows = offers.iter().map(|offer| {
                let words: Vec<&str> = offer.description.iter().flat_map(|text| text.split_whitespace()).collect();
                vec![offer.name.as_str().into(), words.join(" ").into()]
            });
            let table = Table { columns: vec![noun.to_owned(), "description".to_owned()], rows: rows.collect() };
            sections.push(Section {
                title: crate::digest::counted(offers.len(), noun) + &owner,
                blocks: vec![Block::Table(table)],
                folded: report.command != "list",
            });
        }
    }
    sections
}
