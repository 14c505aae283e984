//! What the fuzzer sends, seen by a server that keeps every line.

use std::sync::{Arc, Mutex};

use mcp_assay::{
    driver::{Driver, Options, Target},
    fuzz::{self, Settings},
    protocol::Revision,
    reports::{Report, merge},
    rules::Spec,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

use crate::findings;

type Lines = Arc<Mutex<Vec<String>>>;

fn tools() -> Value {
    let tool = |name: &str, properties: Value, read_only: bool, open_world: bool| {
        let required = Vec::from_iter(properties.as_object().unwrap().keys().cloned());
        json!({"name": name, "inputSchema": {"type": "object", "properties": properties, "required": required},
               "annotations": {"readOnlyHint": read_only, "openWorldHint": open_world}})
    };
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    json!([
        tool("look", json!({"path": text, "url": text, "count": number}), true, false),
        tool("nap", json!({"seconds": number}), true, false),
        tool("browse", json!({"query": text}), true, true),
        tool("wipe_disk", json!({"path": text}), false, false),
    ])
}

/// Refuses every call. It never ends a nap of a second or more, and dies when it is to look 256 times, if `is_frail`.
async fn serve(stream: DuplexStream, lines: Lines, is_frail: bool) {
    let mut stream = BufReader::new(stream);
    loop {
        let mut line = Vec::new();
        let Ok(1..) = stream.read_until(b'\n', &mut line).await else { return };
        lines.lock().unwrap().push(String::from_utf8_lossy(&line[..line.len().min(2000)]).into_owned());
        let request: Value = serde_json::from_slice(&line).unwrap_or_default();
        let arguments = &request["params"]["arguments"];
        let info = json!({"name": "recorder", "version": "1"});
        let result = match request["method"].as_str() {
            _ if !request["id"].is_string() && !request["id"].is_i64() => continue,
            _ if arguments["seconds"].as_f64() >= Some(1.0) => continue,
            _ if is_frail && arguments["count"] == 256 => return,
            Some("initialize") => {
                json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info})
            }
            Some("tools/list") => json!({"tools": tools()}),
            Some("tools/call") => json!({"content": [], "isError": true}),
            _ => json!({}),
        };
        let answer = format!("{}\n", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
        let Ok(()) = stream.write_all(answer.as_bytes()).await else { return };
    }
}

async fn record(settings: Settings, denied: &str, is_frail: bool) -> (Report, Vec<String>) {
    let (lines, folder) = (Lines::default(), TempDir::new().unwrap());
    let shared = Arc::clone(&lines);
    let target = Target::in_process(move |stream| serve(stream, Arc::clone(&shared), is_frail));
    let driver =
        Driver::start(target, Options { deny_tools: vec![denied.into()], ..Options::default() }).await.unwrap();
    let settings = Settings { out: folder.path().into(), spec: Spec::Only(Revision::V2025_11_25), ..settings };
    let mut report = Report::new("fuzz");
    fuzz::run(&driver, &settings, &mut report, &mut |_| {}).await.unwrap();
    (report, std::mem::take(&mut *lines.lock().unwrap()))
}

fn counted(seed: u64, cases: u64) -> Settings {
    Settings { seed, cases: Some(cases), ..Settings::default() }
}

fn arguments_only(seed: u64, cases: u64) -> Settings {
    Settings { layers: vec![fuzz::Layer::Arguments], ..counted(seed, cases) }
}

#[tokio::test]
async fn no_frame_breaks_the_rules_of_safety() {
    let (report, lines) = record(counted(1, 7000), "nap", true).await;
    assert_eq!(findings(&report).len(), 1, "shrinking is to be seen too: {:#?}", findings(&report));
    let count = |part: &str| lines.iter().filter(|line| line.contains(part)).count();
    assert_eq!((count("wipe_disk"), count("\"nap\""), count("..")), (0, 0, 0));
    assert!((1..=50).contains(&count("\"browse\"")));
    let calls = lines.iter().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    for arguments in calls.map(|call| call["params"]["arguments"].clone()) {
        assert!(arguments["path"].as_str().is_none_or(|path| !path.starts_with(['/', '~'])), "{arguments}");
        assert!(
            arguments["url"].as_str().is_none_or(|url| url.is_empty() || url.to_lowercase().contains(".invalid")),
            "{arguments}"
        );
    }
    let fuzz = report.fuzz.unwrap();
    assert_eq!(Vec::from_iter(fuzz.left_alone.keys()), ["nap", "wipe_disk"]);
    assert_eq!((fuzz.cases, fuzz.layers.len()), (7000, 5));
}

#[tokio::test]
async fn a_seed_decides_the_cases() {
    let (_, first) = record(arguments_only(1, 2000), "nap", false).await;
    assert!(first == record(arguments_only(1, 2000), "nap", false).await.1);
    assert!(first != record(arguments_only(2, 2000), "nap", false).await.1);
}

#[tokio::test]
async fn a_tool_that_was_asked_to_wait_is_not_accused() {
    let (report, lines) = record(arguments_only(1, 2000), "browse", false).await;
    assert!(lines.iter().any(|line| line.contains(r#""seconds":1}"#)));
    assert_eq!(findings(&report), [] as [&mcp_assay::reports::Entry; 0]);
}

#[tokio::test]
async fn every_small_length_and_number_is_tried() {
    let (_, lines) = record(arguments_only(1, 2500), "nap", false).await;
    let is_sent = |part: String| lines.iter().any(|line| line.contains(&part));
    assert!((-100..=300).all(|count| is_sent(format!(r#""count":{count}}}"#))));
    assert!((1..=70).all(|length| is_sent(format!(r#""path":"{}""#, "a".repeat(length)))));
}

#[tokio::test]
async fn shards_and_merge_equal_one_run() {
    let (whole, _) = record(arguments_only(1, 3001), "nap", true).await;
    let mut shards = Vec::new();
    for shard in ["1/3", "2/3", "3/3"] {
        shards.push(record(Settings { shard: shard.parse().unwrap(), ..arguments_only(1, 3001) }, "nap", true).await.0);
    }
    let merged = merge(shards).unwrap();
    let summary = |report: &Report| {
        let mut results: Vec<_> =
            report.results.iter().map(|entry| (entry.rule.clone(), entry.outcome, entry.subject.clone())).collect();
        results.sort();
        let fuzz = report.fuzz.clone().unwrap();
        (results, fuzz.seed, fuzz.cases, fuzz.layers, fuzz.left_alone, report.verdict())
    };
    assert_eq!(findings(&whole).len(), 1);
    assert_eq!(summary(&merged), summary(&whole));
}

#[tokio::test]
async fn shards_divide_the_boundary_cases_among_them() {
    let calls = |lines: Vec<String>| {
        let frames = lines.into_iter().filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        frames.filter(|frame| frame["method"] == "tools/call").map(|call| call["params"]["arguments"].to_string())
    };
    let mut whole: Vec<_> = calls(record(arguments_only(1, 200), "nap", false).await.1).collect();
    let mut shared = Vec::new();
    for shard in ["1/2", "2/2"] {
        shared.extend(calls(
            record(Settings { shard: shard.parse().unwrap(), ..arguments_only(1, 200) }, "nap", false).await.1,
        ));
    }
    whole.sort();
    shared.sort();
    assert!(whole.len() > 150 && whole == shared);
}
