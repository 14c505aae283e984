//! The pinned servers start and answer.

use std::{process::Stdio, time::Duration};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
    time::timeout,
};

const START: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/servers/start");

async fn stdio_servers() -> Vec<String> {
    let listing = Command::new(START).arg("--list").output().await.unwrap();
    String::from_utf8(listing.stdout)
        .unwrap()
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(|(_, transports)| transports.contains("stdio"))
        .map(|(name, _)| name.to_owned())
        .collect()
}

async fn first_answer(name: &str, request: &Value) -> Option<Value> {
    let mut server = Command::new(START)
        .args([name, "stdio"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .ok()?;
    server.stdin.as_mut()?.write_all(format!("{request}\n").as_bytes()).await.ok()?;
    let mut lines = BufReader::new(server.stdout.take()?).lines();
    let line = timeout(Duration::from_secs(60), lines.next_line()).await.ok()?.ok()??;
    serde_json::from_str(&line).ok()
}

#[tokio::test]
#[ignore = "needs fixtures/servers/install"]
async fn each_stdio_server_answers_initialize() {
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
        "protocolVersion": "2025-03-26",
        "capabilities": {},
        "clientInfo": {"name": "interop", "version": "1"},
    }});
    let names = stdio_servers().await;
    assert!(!names.is_empty(), "start --list names no stdio server");
    for name in names {
        let answer = first_answer(&name, &request).await.unwrap_or_else(|| panic!("{name} did not answer"));
        assert_eq!(answer["result"]["protocolVersion"], "2025-03-26", "{name} answered {answer}");
    }
}
