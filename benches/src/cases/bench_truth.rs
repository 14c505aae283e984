//! The percentiles that `bench` reports, against the times that a server knows it took.

use std::{
    sync::{Arc, Mutex},
    thread::sleep,
    time::{Duration, Instant},
};

use mcp_assay_fixtures::{Canned, Stub};

use crate::{Lab, Result, Row, usage::Usage};

fn bench(lab: &Lab, stub: &Stub, load: &[&str]) -> Result<Usage> {
    let call = [&lab.assay, "bench", "--tool", "work", "--warmup", "0", "--format", "json", &stub.url()];
    lab.run(&[&call, load].concat())
}

/// Of every hundred calls, 80 take 10 ms, 17 take 30 ms and 3 take 100 ms.
pub fn delays(lab: &Lab) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (what, load) in [("8 in flight", ["--concurrency", "8"]), ("500 calls/s", ["--rate", "500"])] {
        let taken = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&taken);
        let stub = Stub::start(move |number, _, _| {
            let began = Instant::now();
            sleep(Duration::from_millis([10, 30, 100][[80, 97].partition_point(|bound| *bound <= number * 37 % 100)]));
            log.lock().expect("no holder panics").push(began.elapsed());
            Canned::Text(String::new())
        })?;
        let usage = bench(lab, &stub, &[&load[..], &["--time", "5s"]].concat())?;
        let mut taken = taken.lock().expect("no holder panics");
        taken.sort();
        for percent in [50, 90, 99] {
            let truth = taken[taken.len() * percent / 100].as_secs_f64() * 1e3;
            let seen = usage.figure(&format!("/bench/latency_ms/p{percent}"))?;
            rows.push(Row::new(format!("p{percent} in ms, {what}"), seen).against("the server's clock", truth));
        }
    }
    Ok(rows)
}

/// In ten seconds at a fixed rate, a stall of one holds up a tenth of the calls, and a hundredth by 900 ms or more.
pub fn stall(lab: &Lab) -> Result<Vec<Row>> {
    let turn = Mutex::new(());
    let stub = Stub::start(move |number, _, _| {
        let _only_one = turn.lock();
        sleep(Duration::from_secs((number == 3000).into()));
        Canned::Text(String::new())
    })?;
    let usage = bench(lab, &stub, &["--rate", "1000", "--concurrency", "4", "--time", "10s"])?;
    Ok(vec![
        Row::new("p99 in ms with a stall of 1 s", usage.figure("/bench/latency_ms/p99")?).against("arithmetic", 900.0),
    ])
}
