//! Every call is counted once, as what it was, and no latency is flattered.

use std::{sync::Mutex, thread::sleep, time::Duration};

use mcp_assay_reports::{Format, Outcome, bench::Timings, merge, render};

use super::*;

#[test]
fn each_kind_of_failure_is_counted_apart() {
    let server = stub(|number| match number % 10 {
        1 | 2 => Canned::ToolError,
        3 => Canned::ProtocolError,
        4 => Canned::WrongId,
        5 => Canned::Status(503, String::new()),
        6 => Canned::Hangup,
        _ => fine(),
    });
    let run = bench(&format!("--tool work --calls 100 --threads 3 {}", server.url()));
    let Bench { requests, ok, tool_errors, protocol_errors, transport_errors, causes, .. } = run.bench();
    assert_eq!([requests, ok, tool_errors, protocol_errors, transport_errors], [&100, &40, &20, &10, &30]);
    assert_eq!((causes.len(), causes["tools/call work got HTTP 503"], server.calls()), (5, 10, 101));
    assert!(run.code == 1 && run.failed().contains(&"bench/errors"));
}

#[test]
fn a_failed_trial_sends_no_load() {
    let server = stub(|_| Canned::ToolError);
    let run = bench(&format!("--tool work {}", server.url()));
    assert_eq!((run.code, run.failed(), server.calls(), run.bench().requests), (1, vec!["bench/trial"], 1, 0));
}

#[test]
fn quick_failures_do_not_lower_the_latency_and_timeouts_raise_it() {
    let server = stub(|number| {
        let (milliseconds, answer) = match number {
            5 => (5000, fine()),
            _ if number % 4 == 0 => (30, fine()),
            _ => (0, Canned::ToolError),
        };
        sleep(Duration::from_millis(milliseconds));
        answer
    });
    let run = bench(&format!("--tool work --calls 40 --timeout 1s {}", server.url()));
    let latency = run.bench().latency_ms;
    assert!(latency.p50 > Some(29.9) && latency.p99 > Some(999.0), "{latency:?}");
    assert_eq!(run.bench().causes["tools/call work got no answer within 1s"], 1);
}

#[test]
fn a_stall_at_a_fixed_rate_shows_in_the_calls_that_it_held_up() {
    let turn = Mutex::new(());
    let server = stub(move |number| {
        let _only_one = turn.lock();
        sleep(Duration::from_secs((number == 10).into()));
        fine()
    });
    let run = bench(&format!("--tool work --rate 100 --calls 200 --concurrency 1 {}", server.url()));
    let figures = run.passed();
    assert!(figures.ok == 200 && figures.latency_ms.p90 > Some(750.0), "{:?}", figures.latency_ms);
}

#[test]
fn calls_that_never_get_their_turn_are_reported() {
    let server = stub(|_| (sleep(Duration::from_millis(100)), fine()).1);
    let run = bench(&format!("--tool work --rate 1000 --time 300ms --warmup 0 --concurrency 1 {}", server.url()));
    let figures = run.bench();
    assert!(figures.requests + figures.unsent == 300 && figures.unsent > 280, "{figures:?}");
    assert!(figures.latency_ms.p50 > Some(400.0) && run.has("bench/rate-kept", Outcome::Fail));
}

#[test]
fn the_monitors_see_replies_that_come_only_under_load() {
    let server = stub(|number| if number == 0 { fine() } else { Canned::Misshapen });
    let run = bench(&format!("--tool work --calls 50 {}", server.url()));
    assert_eq!((run.code, run.bench().ok), (1, 50));
    assert!(run.failed().iter().all(|rule| !rule.starts_with("bench/")), "{:?}", run.failed());
}

#[test]
fn reports_merge_without_loss() {
    let server = stub(|number| if number % 10 == 9 { Canned::ToolError } else { fine() });
    let part = |calls| bench(&format!("--tool work --calls {calls} --max-errors 50% {}", server.url())).report;
    let mut parts = vec![part(99), part(300)];
    let [first, second] = [0, 1].map(|index| parts[index].bench.clone().unwrap());
    let in_turn = merge(parts.clone()).unwrap().bench.unwrap();
    assert_eq!((in_turn.concurrency, in_turn.seconds), (8, first.seconds + second.seconds));

    parts[1].bench.as_mut().unwrap().started_at = first.started_at;
    let whole = merge(parts).unwrap();
    assert_eq!(Report::from_json(&render(&whole, Format::Json)).unwrap(), whole);
    let together = whole.bench.unwrap();
    assert_eq!((together.concurrency, together.seconds), (16, first.seconds.max(second.seconds)));
    for merged in [in_turn, together] {
        assert_eq!((merged.requests, merged.tool_errors), (399, 40));
        assert_eq!(merged.timings(), Timings::sum([&first.timings(), &second.timings()]));
        assert_eq!(Timings::sum(&merged.timeline.intervals).ok.count(), 359);
        assert_eq!(merged.latency_ms.p99, merged.timings().percentile(99.0));
    }
}

#[test]
fn the_measurement_waits_for_its_start() {
    let moment = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() + 2.0;
    let run = bench(&format!("--method tools/list --calls 1 --start-at {moment} --demo"));
    assert!(run.passed().started_at >= moment - 0.001);
}

#[cfg(unix)]
#[test]
fn an_interrupted_run_prints_and_saves_what_it_has() {
    let (server, (folder, path)) = (stub(|_| fine()), file("saved.json", ""));
    let mut command = command(&format!("--tool work --time 1h --warmup 0 --report {path} {}", server.url()));
    let child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    (0..3000).take_while(|_| server.calls() < 100).for_each(|_| sleep(Duration::from_millis(10)));
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    let run = ran(child.wait_with_output().unwrap());
    assert!(run.code == 3 && run.bench().ok >= 90 && run.bench().errors() == 0 && run.bench().seconds < 60.0);
    assert_eq!(
        Report::from_json(&std::fs::read_to_string(folder.path().join("saved.json")).unwrap()).unwrap(),
        run.report
    );
}
