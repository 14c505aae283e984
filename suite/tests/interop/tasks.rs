//! The rules of tasks on the implementations of three SDKs.

use std::collections::BTreeSet;

use mcp_assay_reports::{Outcome, Report};

use crate::{project::Project, servers::target};

fn assay(arguments: &str, server: &str, transport: &str) -> Report {
    let run = Project::new().run(&format!("{arguments} --format json {}", target(server, transport)));
    Report::from_json(&run.stdout).unwrap()
}

/// Expects exactly the `failed` rules of tasks to fail, and the `passed` ones among those that pass.
fn pin(arguments: &str, server: &str, transport: &str, failed: &[&str], passed: &[&str]) {
    let report = assay(&format!("check --rule tasks/* {arguments}"), server, transport);
    let with = |outcome| -> BTreeSet<_> {
        let entries = report.results.iter().filter(|entry| entry.outcome == outcome);
        entries.map(|entry| entry.rule.trim_start_matches("tasks/")).collect()
    };
    assert_eq!(with(Outcome::Fail), failed.iter().copied().collect(), "{server} on {transport}");
    let missing: Vec<_> = passed.iter().filter(|rule| !with(Outcome::Pass).contains(**rule)).collect();
    assert!(missing.is_empty(), "{server} on {transport} did not pass {missing:?}");
}

const OF_ANY_TASK: [&str; 7] = [
    "task-shape",
    "durable-on-create",
    "get-payload",
    "terminal-is-final",
    "update-ack",
    "get-unknown-id",
    "methods-need-capability",
];

#[test]
#[ignore = "needs fixtures/servers/install"]
fn the_extension_of_the_typescript_sdk() {
    let further = ["required-error", "input-keys-unique", "tool-error-completes", "failed-message", "cancel-ack"];
    for transport in ["stdio", "http"] {
        pin("--spec 2026-07-28", "ts-tasks", transport, &[], &[&OF_ANY_TASK[..], &further].concat());
        let report = assay("call --tool confirm --arg text=Sure?", "ts-tasks", transport);
        assert_eq!(report.call.unwrap()["result"]["content"][0]["text"], "Went ahead.");
    }
}

#[test]
#[ignore = "needs fixtures/servers/install"]
fn the_extension_of_rmcp() {
    for transport in ["stdio", "http"] {
        pin("--spec 2026-07-28", "rmcp-tasks", transport, &[], &OF_ANY_TASK);
        let report = assay("call --tool shout --arg text=hi", "rmcp-tasks", transport);
        assert_eq!(report.call.unwrap()["result"]["content"][0]["text"], "HI");
    }
}

#[test]
#[ignore = "needs fixtures/servers/install"]
fn the_experimental_tasks_of_server_everything() {
    let passed =
        ["task-shape", "create-result", "result-blocks", "result-matches", "list-complete", "cancel-sets-status"];
    // Its SDK gives -32602 and a result with isError where -32601 is due, and follows a stray related-task.
    let failed = ["forbidden-tool-code", "required-tool-code", "task-id-param-wins"];
    pin("--spec 2025-11-25 --allow-tool simulate-research-query", "everything", "stdio", &failed, &passed);
}
