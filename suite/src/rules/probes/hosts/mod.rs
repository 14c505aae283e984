//! Holds what the server lists and answers to the demands of hosts. Nothing is sent.

mod lint;
mod schema;
mod tool;

use std::collections::{HashMap, HashSet};

use lint::Lint;
use mcp_assay_reports::Outcome;
use serde_json::Value;

use super::Lab;
use crate::{
    driver::ListEnd,
    protocol::{List, json},
    rules::{
        catalogue,
        hosts::{Demand, Trait},
    },
};

const COUNT: &str = "hosts/tool-count";
const DISTINCT: &str = "hosts/name-distinct";
const RESULT_SIZE: &str = "hosts/result-size";
const OUTPUT_SCHEMA: &str = "hosts/output-schema-declared";

pub async fn listed(lab: &mut Lab) {
    let mut lint = Lint::new(lab);
    if let Some(text) = lab.server.opening["instructions"].as_str() {
        tool::judge_length(&mut lint, "server", "/instructions", text);
        lint.close("the server", &lab.opening, "/result");
    }
    let listing = lab.listing(List::TOOLS);
    let (mut names, mut stems) = (HashSet::new(), HashMap::new());
    for page in listing.iter().flat_map(|listing| &listing.pages) {
        for (index, listed) in json::elements(&page.result()["tools"]).iter().enumerate() {
            let Some(name) = listed["name"].as_str().filter(|name| names.insert(*name)) else { continue };
            judge_distinct(&mut lint, name, &mut stems);
            tool::judge(&mut lint, name, listed);
            schema::judge(&mut lint, &listed["inputSchema"]);
            lint.close(name, page, &format!("/result/tools/{index}"));
        }
    }
    if let Some(whole) = listing.filter(|listing| listing.end == ListEnd::Complete) {
        lint.see(COUNT, "", names.len(), || format!("the server has {} tools", names.len()));
        lint.close(List::TOOLS.method, &whole.pages[0], "/result");
        lab.book.pass(COUNT);
    }
    for rule in catalogue::all().iter().filter(|rule| rule.area() == "hosts").map(|rule| rule.id.as_str()) {
        if !lint.seeks(rule) {
            lab.book.remark(rule, Outcome::Skip, "only under --host, for a host that asks for it");
        } else if !names.is_empty() && ![COUNT, RESULT_SIZE, OUTPUT_SCHEMA].contains(&rule) {
            lab.book.pass(rule);
        }
    }
    lint.report();
}

fn judge_distinct<'a>(lint: &mut Lint, name: &'a str, stems: &mut HashMap<String, &'a str>) {
    let kept = lint.demands(DISTINCT).iter().filter_map(|demand: &&Demand| demand.limit).min().unwrap_or(usize::MAX);
    let stem = name.chars().take(kept).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
    if let Some(other) = stems.insert(stem, name) {
        lint.see(DISTINCT, "/name", Trait::from(usize::MAX), || format!("it becomes one name with {other}"));
    }
}

/// Judges the results of the calls that have been made.
pub async fn answered(lab: &mut Lab) {
    let mut lint = Lint::new(lab);
    let wants_schemas = lint.seeks(OUTPUT_SCHEMA);
    let tools = lab.listing(List::TOOLS).filter(|_| wants_schemas).into_iter().flat_map(|listing| listing.named());
    let typed: HashSet<_> = tools.filter(|(_, tool)| !tool["outputSchema"].is_null()).map(|(name, _)| name).collect();
    for ran in lab.seen.quick.iter().chain(&lab.seen.slow) {
        let Some(exchange) = &ran.exchange else { continue };
        let result = exchange.result();
        let text_of = |block: &Value| block["text"].as_str().or(block["resource"]["text"].as_str()).map(length);
        let in_blocks: usize = json::elements(&result["content"]).iter().filter_map(text_of).sum();
        let structured = result.get("structuredContent");
        // A host shows the model one of the two, as a rule.
        let size = in_blocks.max(structured.map_or(0, |value| length(&value.to_string())));
        lint.see(RESULT_SIZE, "", size, || format!("a result has {size} characters"));
        lab.book.pass(RESULT_SIZE);
        if wants_schemas {
            lab.book.pass(OUTPUT_SCHEMA);
            if structured.is_some() && !typed.contains(ran.call.tool.as_str()) {
                lint.see(OUTPUT_SCHEMA, "/structuredContent", "", || "the tool has no outputSchema".to_owned());
            }
        }
        lint.close(&ran.call.tool, exchange, "/result");
    }
    lint.report();
}

fn length(text: &str) -> usize {
    text.chars().count()
}
