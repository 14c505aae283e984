//! Each deep fault is found, reported once, and saved as a short scenario that fails only while the fault is there.

use tempfile::TempDir;

use crate::{assay, findings, fuzz, reference};

const DIES: &str = "robustness/survives-valid-input";
const DIES_OF_MISTAKE: &str = "robustness/survives-bad-input";
const UNANSWERED: &str = "jsonrpc/request-answered";

/// A fault, its layer, its tools, the rule that it breaks, and the most steps that show it.
type Sought = (&'static str, &'static str, &'static str, &'static str, usize);

/// A debug build is slow, so each fault is sought in its own layer, among the tools that it needs.
/// `benches/compare fuzz-deep` seeks them without that help.
const FAULTS: &[Sought] = &[
    ("lone-surrogate", "bytes", "echo", DIES_OF_MISTAKE, 1),
    ("nesting", "bytes", "echo", DIES_OF_MISTAKE, 1),
    ("doubled-method", "bytes", "echo", DIES_OF_MISTAKE, 1),
    ("negative-id", "envelope", "echo", "jsonrpc/response-id", 1),
    ("unasked-error", "envelope", "echo", DIES_OF_MISTAKE, 1),
    ("inherited-method", "envelope", "echo", DIES_OF_MISTAKE, 1),
    ("negative-cursor", "params", "echo", UNANSWERED, 1),
    ("empty-completion", "params", "echo", DIES, 1),
    ("null-progress-token", "params", "echo", DIES_OF_MISTAKE, 1),
    ("template-spin", "arguments", "echo", DIES, 1),
    ("equal-bounds", "arguments", "slice_text", DIES, 1),
    ("empty-average", "arguments", "average", "tools/structured-content-conforms", 1),
    ("optional-pair", "arguments", "search_shelf", DIES, 1),
    ("exact-length", "arguments", "search_shelf", DIES, 1),
    ("magic-limit", "arguments", "search_shelf", DIES, 1),
    ("repeated-tags", "arguments", "search_shelf", UNANSWERED, 1),
    ("inside-out-ring", "arguments", "name_shape", "tools/failure-is-error-result", 1),
    ("unchecked-filter", "arguments", "search_shelf", "tools/input-validated", 1),
    ("astral-print", "arguments", "echo", "stdio/stdout-only-messages", 1),
    ("read-after-close", "sequences", "open_draft close_draft read_draft", DIES, 3),
    ("unsubscribe-twice", "sequences", "echo", DIES, 3),
    ("read-in-handshake", "sequences", "echo", DIES_OF_MISTAKE, 2),
    ("late-cancel", "sequences", "count_text", DIES, 3),
    ("leak", "sequences", "convert_length", DIES, 25),
    ("http-bare-charset", "sequences", "echo", "robustness/no-http-500", 1),
];

/// The flags that leave only `tools` to be called.
fn only(folder: &TempDir, tools: &str) -> String {
    let list = assay(folder, "list --format json -- {assay} serve --mode workshop").stdout;
    let list = mcp_assay::reports::Report::from_json(&String::from_utf8_lossy(&list)).unwrap();
    let flag = |name: &str| if tools.split(' ').any(|tool| tool == name) { "--allow-tool" } else { "--deny-tool" };
    list.servers[0].tools.iter().map(|tool| format!("{} {} ", flag(&tool.name), tool.name)).collect()
}

/// Side by side, since most of the time goes to waiting for answers that never come.
fn seek(layer: &str) {
    std::thread::scope(|scope| {
        for &fault in FAULTS.iter().filter(|fault| fault.1 == layer) {
            scope.spawn(move || seek_one(fault));
        }
    });
}

fn seek_one((name, layer, tools, rule, most_steps): Sought) {
    let folder = TempDir::new().unwrap();
    let fault = mcp_assay_fixtures::faults().find(|fault| fault.name == format!("deep/{name}")).unwrap();
    let (revision, is_http) = (fault.revisions().last().unwrap(), !fault.on_stdio());
    let (broken, fixed) = (format!("--fault {}", fault.name), "--mode workshop");
    let common = "--timeout 2s --fail-on should";
    let limits = format!("--seed 1 --cases 200000 --max-findings 1 --layer {layer} --spec {revision} {common}");
    let (code, report) = fuzz(&folder, &format!("{limits} {} {}", only(&folder, tools), reference(&broken, is_http)));
    let [finding] = findings(&report)[..] else { panic!("{name}: {:#?}", findings(&report)) };
    assert_eq!((code, finding.rule.as_str()), (1, rule), "{name}: {finding:#?}");

    let path = finding.repro.as_ref().unwrap();
    let text = std::fs::read_to_string(folder.path().join(path)).unwrap();
    let steps = text.lines().filter(|line| line.starts_with("  - ")).count();
    assert!((1..=most_steps).contains(&steps) && text.len() < 700 * most_steps.min(5), "{name}:\n{text}");
    for (behaviour, code) in [(broken.as_str(), 1), (fixed, 0)] {
        let run = assay(&folder, &format!("run --scenario {path} {common} {}", reference(behaviour, is_http)));
        let said = String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into_owned();
        assert_eq!(run.status.code(), Some(code), "{name} with {behaviour}:\n{text}\n{said}");
    }
}

#[test]
fn every_deep_fault_is_sought() {
    let deep = mcp_assay_fixtures::faults().filter_map(|fault| fault.name.strip_prefix("deep/"));
    assert_eq!(deep.collect::<Vec<_>>(), FAULTS.iter().map(|fault| fault.0).collect::<Vec<_>>());
}

#[test]
fn bytes() {
    seek("bytes");
}

#[test]
fn envelope() {
    seek("envelope");
}

#[test]
fn params() {
    seek("params");
}

#[test]
fn arguments() {
    seek("arguments");
}

#[test]
fn sequences() {
    seek("sequences");
}
