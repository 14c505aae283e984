//! `bench` against wrk, each on one core, with the reference server on another and the same request from both.

use serde_json::json;

use crate::{Lab, Result, Row, lab::middle, usage::Usage};

const ROUNDS: usize = 3;
const TIME: &str = "5s";

pub fn json(lab: &Lab) -> Result<Vec<Row>> {
    compare(lab, "32 connections", &[], "32", 5)
}

pub fn streams(lab: &Lab) -> Result<Vec<Row>> {
    compare(lab, "SSE answers", &["--mode", "sse-answers"], "32", 5)
}

pub fn large(lab: &Lab) -> Result<Vec<Row>> {
    compare(lab, "1 MB each way, 8 connections", &[], "8", 1_000_000)
}

pub fn crowd(lab: &Lab) -> Result<Vec<Row>> {
    compare(lab, "1,000 connections", &[], "1000", 5)
}

fn compare(lab: &Lab, what: &str, modes: &[&str], connections: &str, text_bytes: usize) -> Result<Vec<Row>> {
    let serve = ["taskset", "-c", "0", &lab.assay, "serve", "--http", "127.0.0.1:{port}"];
    let server = lab.serve(&[&serve, modes].concat())?;
    let arguments = json!({"text": "x".repeat(text_bytes)});
    lab.write("arguments.jsonl", &arguments.to_string())?;
    lab.write("post.lua", &wrk_script(&arguments))?;
    let load = ["--threads", "1", "--concurrency", connections, "--time", TIME, "--warmup", "0", "--format", "json"];
    let request = ["taskset", "-c", "1", &lab.assay, "bench", "--tool", "echo", "--args-file", "arguments.jsonl"];
    let ours = [&request[..], &load, &[&server.url]].concat();
    let theirs = ["taskset", "-c", "1", "wrk", "-t1", "-c", connections, "-d", TIME, "-s", "post.lua", &server.url];
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let (ours, theirs) = (lab.run(&ours)?, lab.run(&theirs)?);
        let rates = [super::successes(&ours)? / ours.cpu_seconds, wrk_requests(&theirs)? / theirs.cpu_seconds];
        rounds.push([rates[0], rates[1], ours.megabytes, theirs.megabytes]);
    }
    let [rate, their_rate, memory, their_memory] = [0, 1, 2, 3].map(|at| middle(rounds.iter().map(|round| round[at])));
    Ok(vec![
        Row::new(format!("calls per CPU-second, {what}"), rate).against("wrk", their_rate),
        Row::new(format!("peak MB, {what}"), memory).against("wrk", their_memory),
    ])
}

fn wrk_script(arguments: &serde_json::Value) -> String {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities":
            {"roots": {}, "sampling": {"tools": {}, "context": {}}, "elicitation": {"form": {}, "url": {}}},
        "io.modelcontextprotocol/clientInfo": {"name": "mcp-assay", "version": "0.1.0"},
    });
    let params = json!({"name": "echo", "arguments": arguments, "_meta": meta});
    let body = json!({"jsonrpc": "2.0", "id": 1_000_000, "method": "tools/call", "params": params});
    let headers = [
        ("User-Agent", "mcp-assay/0.1.0"),
        ("Accept", "application/json, text/event-stream"),
        ("Content-Type", "application/json"),
        ("Mcp-Protocol-Version", "2026-07-28"),
        ("Mcp-Method", "tools/call"),
        ("Mcp-Name", "echo"),
    ];
    let headers = headers.map(|(name, value)| format!("wrk.headers['{name}'] = '{value}'\n")).concat();
    format!("wrk.method = 'POST'\nwrk.body = '{body}'\n{headers}")
}

fn wrk_requests(Usage { stdout, .. }: &Usage) -> Result<f64> {
    let count = stdout.split_once(" requests in").and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok());
    count.filter(|_| !stdout.contains("Non-2xx")).ok_or_else(|| format!("wrk's calls did not succeed: {stdout}").into())
}
