//! Both eras on both transports, with all that a correct server may do in a call.

use mcp_assay_reports::Outcome;

use super::*;

const ERAS: [&str; 2] = ["2025-11-25", "2026-07-28"];

#[test]
fn calls_succeed_in_both_eras_on_both_transports() {
    let (json, streams) = (reference(&[]), reference(&["sse-multi-line", "sse-crlf"]));
    let mix = r#"{"call": "route_parcel", "arguments": {"region": "Hà Nội", "weight": 3}}
        {"call": "test_sampling", "arguments": {"prompt": "hello"}}
        {"call": "test_tool_with_logging"}
        {"call": "test_reconnection"}
        {"read": "test://static-text"}
        {"prompt": "test_simple_prompt"}
        {"method": "prompts/list"}"#;
    let (_folder, mix) = file("mix.jsonl", mix);
    for target in ["--demo", &json, &streams] {
        for era in ERAS {
            let run = bench(&format!("--mix {mix} --calls 140 --threads 2 --spec {era} {target}"));
            assert_eq!((run.passed().ok, run.bench().operations.len()), (140, 7), "{era} {target}");
            assert!(run.report.results.iter().all(|entry| entry.outcome == Outcome::Pass), "{:?}", run.report.results);
            assert_eq!(run.bench().first_event.count() > 0, target != "--demo");
        }
    }
}

#[test]
fn streams_that_the_server_drops_are_resumed() {
    let run = bench(&format!("--tool echo --arg text=a --calls 16 --spec 2025-11-25 {}", reference(&["early-close"])));
    assert_eq!(run.passed().ok, 16);
}

#[test]
fn large_messages_pass_and_one_past_the_limit_fails() {
    let (_folder, lines) = file("a.jsonl", &format!("{{\"text\":\"\"}}\n{{\"text\":\"{}\"}}", "é".repeat(150_000)));
    for target in ["--demo", &reference(&[]), &reference(&["sse-answers"])] {
        let run = |limit| bench(&format!("--tool echo --args-file {lines} --calls 6 --max-message {limit} {target}"));
        assert_eq!(run(400_000).passed().ok, 6);
        let refused = run(200_000);
        assert!(refused.code == 1 && refused.bench().causes.keys().all(|cause| cause.contains("--max-message")));
    }
}

#[test]
fn sessions_and_starts_are_timed() {
    let url = reference(&[]);
    let shared = bench(&format!("--method ping --calls 20 --sessions 4 --spec 2025-11-25 {url}"));
    assert_eq!(shared.passed().session_opening.count(), 3);
    assert_eq!(bench(&format!("--churn --calls 20 --spec 2025-11-25 {url}")).passed().session_opening.count(), 20);
    assert_eq!(
        bench("--tool echo --arg text=a --churn --calls 2 --cold-starts 3 --demo").passed().cold_start.count(),
        5
    );
}

#[cfg(unix)]
#[test]
fn a_stdio_server_that_dies_ends_the_run_with_its_last_words() {
    let dying = scripted(r#"[ $n = 21 ] && echo "out of cheese" >&2 && sleep 1 && exit 1; reply '"content":[]'"#);
    let run = bench(&format!("--tool work --time 1h --warmup 0 -c 4 {dying}"));
    assert_eq!((run.code, run.bench().ok, run.bench().transport_errors), (1, 20, 4));
    assert_eq!(run.report.stopped.unwrap().stderr, ["out of cheese"]);
}

#[cfg(unix)]
#[test]
fn lost_doubled_and_stray_lines_on_stdio_are_noticed() {
    let losing = scripted(r#"[ $n = 5 ] || reply '"content":[]'"#);
    let run = bench(&format!("--tool work --calls 20 --timeout 1s {losing}"));
    assert_eq!((run.bench().ok, run.failed()), (19, vec!["bench/errors"]));
    for extra in ["echo debug", r#"reply '"content":[]'"#] {
        let chatty = scripted(&format!(r#"[ $n = 5 ] && {extra}; reply '"content":[]'"#));
        assert_eq!(bench(&format!("--tool work --calls 20 {chatty}")).failed(), ["bench/stray-lines"]);
    }
}
