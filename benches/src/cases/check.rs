//! The default `check` of the TypeScript server: over HTTP against the official suite, and on stdio by itself.

use serde_json::Value;

use crate::{
    Lab, Result, Row,
    lab::{START, middle},
    usage::Usage,
};

const ROUNDS: usize = 5;

/// How many revisions a run of `check` reached a verdict on.
fn revisions(usage: &Usage) -> Result<f64> {
    let report: Value = serde_json::from_str(&usage.stdout)?;
    let tested = report["servers"][0]["revisions"].as_array().filter(|_| report["stopped"].is_null());
    Ok(tested.ok_or_else(|| format!("check had no verdict: {}", report["stopped"]))?.len() as f64)
}

pub fn http(lab: &Lab) -> Result<Vec<Row>> {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        // Each tool gets a server that the other has not warmed up.
        let server = lab.serve(&[START, "ts-server", "http"])?;
        let ours = lab.run(&[&lab.assay, "check", "--format", "json", &server.url])?;
        if revisions(&ours)? != 2.0 {
            return Err("check did not test both eras".into());
        }
        drop(server);
        let server = lab.serve(&[START, "ts-server", "http"])?;
        let suite = |revision| lab.run(&["conformance", "server", "--url", &server.url, "--requirements", revision]);
        let (older, newer) = (suite("2025-11-25")?, suite("2026-07-28")?);
        rounds.push([
            ours.seconds,
            older.seconds + newer.seconds,
            ours.megabytes,
            older.megabytes.max(newer.megabytes),
        ]);
    }
    let [time, their_time, memory, their_memory] = [0, 1, 2, 3].map(|at| middle(rounds.iter().map(|round| round[at])));
    Ok(vec![
        Row::new("seconds for both eras", time).against("official suite", their_time),
        Row::new("peak MB", memory).against("official suite", their_memory),
    ])
}

pub fn stdio(lab: &Lab) -> Result<Vec<Row>> {
    let server = ["--format", "json", "--", "sh", "-c", r#"echo >>starts; exec "$0" ts-server stdio"#, START];
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let tally = lab.write("starts", "")?;
        let check = lab.run(&[&[&lab.assay, "check"][..], &server].concat())?;
        let starts = std::fs::metadata(tally)?.len() as f64;
        let churn = lab.run(&[&[&lab.assay, "bench", "--churn", "--calls", "3"][..], &server].concat())?;
        let rest = check.seconds - starts * churn.figure("/bench/latency_ms/p50")? / 1e3;
        rounds.push([starts / revisions(&check)?, check.seconds, rest, check.cpu_seconds, check.megabytes]);
    }
    let figures = [
        "starts of the server per revision",
        "seconds for both eras",
        "of those, seconds apart from the server's starts",
        "seconds of our CPU",
        "peak MB",
    ];
    let row = |(at, what)| Row::new(what, middle(rounds.iter().map(|round: &[f64; 5]| round[at])));
    Ok(figures.into_iter().enumerate().map(row).collect())
}
