//! Thresholds, sweeps and comparisons.

use std::{thread::sleep, time::Duration};

use super::*;

fn taking(milliseconds: u64) -> Stub {
    stub(move |_| (sleep(Duration::from_millis(milliseconds)), fine()).1)
}

#[test]
fn each_threshold_can_pass_and_fail() {
    let server =
        stub(|number| (sleep(Duration::from_millis(5)), if number % 11 == 5 { Canned::ToolError } else { fine() }).1);
    let failed = |gates: &str| bench(&format!("--tool work --calls 10 {gates} {}", server.url())).failed().join(" ");
    assert_eq!(failed("--max-errors 10% --max-latency p50=1m,max=1m --min-rate 0.01"), "");
    assert_eq!(failed("--max-errors 9%"), "bench/errors");
    assert_eq!(failed("--max-errors 1 --max-latency p50=4ms --min-rate 2000"), "bench/latency bench/throughput");
}

#[test]
fn a_sweep_ends_at_the_highest_rate_that_holds() {
    // Steps of 100 ms make 10, 20 and 40 calls, and the third step is the first to fail.
    let server = stub(|number| if number <= 30 { fine() } else { Canned::ToolError });
    let run = bench(&format!("--tool work --sweep --max-latency p99=1m --time 100ms --warmup 0 {}", server.url()));
    let held = run.bench().sweep.iter().filter(|step| step.holds).map(|step| step.rate).reduce(f64::max);
    assert!(held.is_some() && held <= Some(200.0) && held == run.passed().rate, "{:?}", run.bench().sweep);
}

#[test]
fn a_much_slower_target_is_a_regression_and_a_faster_one_is_not() {
    let (quick, slow) = (taking(1), taking(100));
    let compare = |target: &Stub, other: &Stub| {
        bench(&format!("--tool work --calls 80 --against {} {}", other.url(), target.url()))
    };
    assert!(compare(&slow, &quick).failed().contains(&"bench/regression"));
    assert_eq!(compare(&quick, &slow).passed().comparison.len(), 3);
}

#[test]
fn a_saved_run_is_compared_with_an_equal_load_only() {
    let (quick, slow, (_folder, saved)) = (taking(1), taking(100), file("saved.json", ""));
    bench(&format!("--tool work --time 2s --warmup 0 --report {saved} {}", quick.url())).passed();
    let compare = |load: &str| bench(&format!("--tool work {load} --warmup 0 --compare {saved} {}", slow.url()));
    assert!(compare("--time 2s").failed().contains(&"bench/regression"));
    assert_eq!(compare("--calls 1").code, 3, "too short a run must not pass");
    let unequal = compare("--concurrency 3");
    assert!(unequal.code == 2 && unequal.stderr.contains("--concurrency 8"), "{}", unequal.stderr);
}

#[cfg(unix)]
#[test]
fn a_leak_in_a_server_fails_its_gate() {
    let leaking = scripted(r#"eval "kept$n=\$(printf %020000d 0)"; reply '"content":[]'"#);
    let run = bench(&format!("--tool work --rate 50 --time 3s --warmup 0 --max-growth 5000 {leaking}"));
    assert_eq!(run.failed(), ["bench/memory-growth"], "{:?}", run.bench().server);
}
