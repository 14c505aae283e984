//! `bench` against the Inspector's load mode, on the reference server over stdio.

use crate::{Lab, Result, Row, lab::middle};

const ROUNDS: usize = 3;

pub fn run(lab: &Lab) -> Result<Vec<Row>> {
    let load = ["--concurrency", "128", "--time", "5s", "--warmup", "0", "--format", "json"];
    let ours = [&[&lab.assay, "bench", "--tool", "echo", "--arg", "text=hello", "--demo"][..], &load].concat();
    let call = ["--method", "tools/call", "--tool-name", "echo", "--tool-arg", "text=hello"];
    let load = ["--load", "--load-concurrency", "128", "--load-duration", "5", "--format", "json"];
    let theirs = [&["mcp-inspector", "--cli", &lab.assay, "serve"][..], &call, &load].concat();
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let (ours, theirs) = (lab.run(&ours)?, lab.run(&theirs)?);
        rounds.push([
            [ours.figure("/bench/ok_per_second")?, theirs.figure("/result/okThroughput")?],
            [ours.cpu_seconds / super::successes(&ours)?, theirs.cpu_seconds / theirs.figure("/result/ok")?]
                .map(|seconds| seconds * 1e6),
            [ours.megabytes, theirs.megabytes],
        ]);
    }
    let row = |(at, what): (usize, &str)| {
        let [ours, theirs] = [0, 1].map(|whose| middle(rounds.iter().map(|round| round[at][whose])));
        Row::new(format!("{what}, 128 in flight"), ours).against("Inspector", theirs)
    };
    Ok(["calls per second", "µs of CPU per call", "peak MB"].into_iter().enumerate().map(row).collect())
}

/// Whether memory depends on the length of a run.
pub fn long(lab: &Lab) -> Result<Vec<Row>> {
    let row = |time: &str| {
        let call = [&lab.assay, "bench", "--tool", "echo", "--arg", "text=hello", "--demo"];
        let usage = lab.run(&[&call[..], &["--concurrency", "128", "--time", time, "--format", "json"]].concat())?;
        let millions = super::successes(&usage)? / 1e6;
        Ok(Row::new(format!("peak MB after {time} ({millions:.0} million calls)"), usage.megabytes))
    };
    ["5s", "60s"].into_iter().map(row).collect()
}
