//! Where requests and their arguments come from.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::*;

#[test]
fn listed_arguments_are_taken_in_turn_however_the_file_was_saved() {
    let seen = Arc::new(Mutex::new(Vec::<Value>::new()));
    let log = Arc::clone(&seen);
    let server = Stub::start(move |_, _, arguments| (log.lock().unwrap().push(arguments.clone()), fine()).1).unwrap();
    let (_folder, lines) = file("a.jsonl", "\u{feff}{\"n\": 1}\r\n\r\n# two\r\n  {\"n\": 2}");
    bench(&format!("--tool work --args-file {lines} --arg all=true --calls 3 -c 1 {}", server.url())).passed();
    assert_eq!(*seen.lock().unwrap(), [1, 1, 2, 1].map(|n| json!({"n": n, "all": true})));
}

#[test]
fn a_bad_line_is_named() {
    for (line, complaint) in
        [("[1]", "no object"), (r#"{"cal": "a"}"#, "`cal`"), (r#"{"call": "a", "weight": 0}"#, "weight")]
    {
        let (_folder, mix) = file("mix.jsonl", &format!("{{\"call\": \"echo\"}}\n{line}"));
        let run = bench(&format!("--mix {mix} --demo"));
        assert!(
            run.code == 2 && run.stderr.contains("mix.jsonl:2: ") && run.stderr.contains(complaint),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn a_mix_follows_its_weights() {
    let (_folder, mix) =
        file("mix.jsonl", "{\"call\": \"test_simple_text\", \"weight\": 9}\n{\"read\": \"test://static-text\"}");
    let run = bench(&format!("--mix {mix} --calls 1000 --demo"));
    let reads = run.passed().operations["resources/read test://static-text"].ok.count();
    assert!((70..130).contains(&reads), "{reads}");
}

#[test]
fn generated_arguments_satisfy_the_server() {
    assert_eq!(bench("--tool quote_table --calls 1 --demo").failed(), ["bench/trial"]);
    for request in ["--tool quote_table", "--prompt test_prompt_with_arguments", "--read test://template/{id}/data"] {
        assert_eq!(bench(&format!("{request} --generate --calls 300 --demo")).passed().ok, 300, "{request}");
    }
}

#[test]
fn a_scenario_is_played_case_by_case_with_its_expectations() {
    let scenario = "
name: echo twice
cases: [{word: one}, {word: one}, {word: two}]
steps:
  - call: echo
    arguments: {text: one}
  - call: echo
    arguments: {text: '${word}'}
    expect: {result: {content: [{text: one}]}}
";
    let (_folder, path) = file("echo.yaml", scenario);
    for target in ["--demo", &reference(&[])] {
        let run = bench(&format!("--scenario {path} --calls 30 {target}"));
        assert_eq!((run.code, run.bench().ok, run.bench().tool_errors), (1, 20, 10));
        assert_eq!(run.bench().causes["echo twice got a failure in step 2"], 10);
    }
}
