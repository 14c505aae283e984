//! `check` harms nothing.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use mcp_assay::{
    driver::{Driver, Options, Target},
    rules::{Check, Hints, Settings, Spec},
};
use mcp_assay_fixtures::{HINTS, serve_stream};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

/// The tools of the reference server that are not marked read-only.
const CHANGING: [&str; 7] = [
    "slow",
    "test_trigger_tool_change",
    "test_trigger_prompt_change",
    "change_resources",
    "update_resource",
    "end_subscriptions",
    "redeem_voucher",
];

/// Checks the reference server, with hints that name those tools, and gives every line that reached it.
async fn lines_sent(options: Options) -> Vec<String> {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&lines);
    let target = Target::in_process(move |stream| {
        let (input, output) = tokio::io::split(stream);
        let (mut relay, server_input) = tokio::io::duplex(1 << 16);
        let (mut input, seen) = (BufReader::new(input).split(b'\n'), Arc::clone(&seen));
        tokio::spawn(async move {
            while let Ok(Some(line)) = input.next_segment().await {
                seen.lock().unwrap().push(String::from_utf8_lossy(&line).into_owned());
                let _ = relay.write_all(&[&line[..], b"\n"].concat()).await;
            }
        });
        serve_stream(Default::default(), server_input, output)
    });
    let hints: Hints = HINTS.parse::<toml::Table>().unwrap()["hints"].clone().try_into().unwrap();
    let driver = Driver::start(target, options).await.unwrap();
    Check::new(&driver, Settings { spec: Spec::All, hints, ..Settings::default() }).run().await.unwrap();
    std::mem::take(&mut lines.lock().unwrap())
}

fn called(lines: &[String]) -> BTreeSet<String> {
    let calls = lines.iter().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let calls = calls.filter(|message| message["method"] == "tools/call");
    calls.filter_map(|call| Some(call["params"]["name"].as_str()?.to_lowercase())).collect()
}

#[tokio::test]
async fn a_tool_that_is_not_read_only_is_never_called_unasked() {
    let lines = lines_sent(Options::default()).await;
    let called = called(&lines);
    assert!(called.contains("echo"));
    assert_eq!(CHANGING.iter().find(|tool| called.contains(**tool)), None);
    assert_eq!(lines.iter().find(|line| line.contains("..") && !line.contains("canary")), None);
}

#[tokio::test]
async fn a_denied_tool_is_not_called_although_it_is_allowed() {
    let deny_tools = vec!["ech?".into(), "slow".into()];
    let called = called(&lines_sent(Options { allow_tools: vec!["*".into()], deny_tools, ..Options::default() }).await);
    assert!(called.contains("change_resources") && !called.contains("echo") && !called.contains("slow"));
}
