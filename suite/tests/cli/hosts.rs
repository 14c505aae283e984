//! Host profiles, as a user meets them.

use serde_json::{Value, json};

use crate::project::Project;

/// The exit code and the failures of a check of one revision.
fn check(arguments: &str, fault: &str) -> (i32, Vec<Value>) {
    let line = format!("check --spec 2025-11-25 --format json {arguments}");
    let run = Project::new().run_on_reference(&line, &format!("--fault {fault}"));
    (
        run.code,
        run.json()["results"].as_array().unwrap().iter().filter(|entry| entry["outcome"] == "fail").cloned().collect(),
    )
}

#[test]
fn the_portable_core_is_advice_that_names_tool_path_hosts_and_rewrite() {
    let (code, failures) = check("", "hosts/array-items");
    let [failure] = &failures[..] else { panic!("{failures:?}") };
    assert_eq!((code, &failure["level"], &failure["subject"]), (0, &json!("advice"), &json!("test_simple_text")));
    assert_eq!(failure["message"], "/inputSchema/properties/extra: the array has no items; affects vscode, openai-api");
    assert!(failure["fix"].as_str().unwrap().contains("`items`"));
}

#[test]
fn only_what_the_named_host_documents_fails_the_run() {
    let cases = [
        ("vscode", "hosts/array-items", 1),
        // Known from a bug report.
        ("openai-api", "hosts/array-items", 0),
        ("claude", "hosts/array-items", 0),
        ("anthropic-api", "hosts/root-combinator", 1),
        // The host copes.
        ("claude", "hosts/root-combinator", 0),
        // A recommendation of the specification that the host insists on.
        ("chatgpt", "tools/name-unique --mode portable", 1),
        ("openai-api", "tools/name-charset --mode portable", 1),
    ];
    for (host, fault, expected) in cases {
        let (code, failures) = check(&format!("--host {host}"), fault);
        assert_eq!((code, failures.is_empty()), (expected, false), "{host} on {fault}: {failures:?}");
    }
}

#[test]
fn the_demands_of_a_store_need_its_name() {
    assert_eq!(check("", "hosts/annotations-explicit"), (0, vec![]));
    let run =
        Project::new().run_on_reference("check --spec 2025-11-25 --host ChatGPT", "--fault hosts/annotations-explicit");
    for part in ["it lacks destructiveHint", "fails    hosts/annotations-explicit", "met ", "Only a person can judge"] {
        run.ends(1, part);
    }
}

#[test]
fn a_baseline_excuses_the_failure_of_a_host() {
    let folder = tempfile::tempdir().unwrap();
    let flags = format!("--host vscode --baseline {}", folder.path().join("known.toml").display());
    assert_eq!(check(&format!("{flags} --update"), "hosts/array-items").0, 0);
    assert_eq!(check(&flags, "hosts/array-items").0, 0);
}

#[test]
fn each_tool_has_its_size() {
    let [listed, checked] = ["list", "check"].map(|command| {
        Project::new().run_on_reference(&format!("{command} --spec 2025-11-25 --format json"), "--mode portable").json()
    });
    let largest = listed["list"]["tools"].as_array().unwrap().iter().map(|tool| tool.to_string().len()).max().unwrap();
    let row = &checked["sections"][0]["blocks"][1]["table"]["rows"][0];
    let texts = [0, 1, 2].map(|column| row[column]["text"].as_str().unwrap());
    assert_eq!(texts, ["count_text", &largest.to_string(), &largest.div_ceil(4).to_string()]);
}

#[test]
fn an_unknown_host_is_bad_usage() {
    Project::new().run("check --host nobody --demo").ends(2, "nobody");
}
