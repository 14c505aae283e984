//! What is refused, and what never shows.

use std::sync::{Arc, Mutex};

use super::*;

#[test]
fn a_denied_tool_gets_no_call_however_it_is_named() {
    let (server, (_folder, mix)) = (stub(|_| fine()), file("mix.jsonl", r#"{"call": "work"}"#));
    let (_other, lines) = file("lines.jsonl", r#"{"name": "work"}"#);
    let by_method = r#"--method tools/call --args '{"name":"work"}'"#;
    for request in
        ["--tool work", by_method, &format!("--mix {mix}"), &format!("--method tools/call --args-file {lines}")]
    {
        assert_ne!(bench(&format!("{request} --deny-tool 'w*' --calls 1 {}", server.url())).code, 0, "{request}");
    }
    assert_eq!(server.calls(), 0);
}

#[test]
fn a_remote_url_is_refused_before_anything_is_sent() {
    // The proxy would get any traffic, and the name is never looked up.
    let proxy = stub(|_| fine());
    let through = format!("--proxy {} http://server.invalid/mcp", proxy.url().trim_end_matches("/mcp"));
    for target in [through.clone(), format!("--against '{through}' --demo")] {
        let run = bench(&format!("--tool work --calls 1 {target}"));
        assert!(run.code == 2 && run.stderr.contains("--allow-remote"), "{}", run.stderr);
    }
    assert_eq!(proxy.calls(), 0);
    assert_eq!(bench(&format!("--tool work --calls 20 --allow-remote {through}")).passed().ok, 20);
    assert_eq!(proxy.calls(), 21);
}

#[test]
fn credentials_reach_the_target_alone_and_no_report() {
    let heads = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&heads);
    let other = Stub::start(move |_, head, _| (log.lock().unwrap().push(head.to_owned()), fine()).1).unwrap();
    let elsewhere = other.url();
    let target = Stub::start(move |number, head, _| match (number, head.contains("X-Key: hunter2hunter2")) {
        (_, false) => Canned::ProtocolError,
        (1, _) => Canned::Status(307, elsewhere.clone()),
        (2, _) => Canned::Status(307, "/moved".to_owned()),
        _ => Canned::Text(head.to_owned()),
    });
    let url = target.unwrap();
    let run = bench(&format!(
        "--tool work --calls 30 -c 1 -H 'X-Key: hunter2hunter2' --against {} {}",
        other.url(),
        url.url()
    ));
    assert_eq!(Vec::from_iter(&run.bench().causes), [(&"tools/call work got HTTP 307".to_owned(), &1)]);
    assert!(!format!("{:?}{:?}", run.report, heads.lock().unwrap()).contains("hunter2"));
    assert_eq!(other.calls(), 31);
}

#[test]
fn bad_values_are_usage_errors() {
    let options = [
        "--rate 0",
        "--rate nan",
        "--time 0",
        "-c 0",
        "--max-latency p99=50",
        "--max-errors 101%",
        "--start-at 5",
        "--sweep",
    ];
    for option in options {
        assert_eq!(bench(&format!("--tool echo {option} --demo")).code, 2, "{option}");
    }
}
