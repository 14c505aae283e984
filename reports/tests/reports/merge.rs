//! Joining reports.

use mcp_assay_reports::Outcome::{Fail, Pass, Untested};
use mcp_assay_reports::*;

use crate::samples::*;

#[test]
fn shards_add_up_to_one_run() {
    let shard = |results| Report { servers: vec![server()], ..report("run", results) };
    let step = |name| entry("scenario/step", Pass, NEW, Some(name));
    let monitor = |rule, outcome| entry(rule, outcome, NEW, None);
    let first = shard(vec![step("1"), monitor("m/same", Pass), monitor("m/late", Untested), monitor("m/bad", Pass)]);
    let second = shard(vec![step("2"), monitor("m/same", Pass), monitor("m/late", Pass), monitor("m/bad", Fail)]);
    let whole =
        shard(vec![step("1"), monitor("m/same", Pass), step("2"), monitor("m/late", Pass), monitor("m/bad", Fail)]);
    assert_eq!(merge(vec![first, second]), Ok(whole));
}

#[test]
fn a_report_given_twice_counts_once() {
    assert_eq!(merge(vec![failing(), failing()]), Ok(failing()));
}

#[test]
fn servers_stay_apart_however_often_they_are_merged() {
    let on = |target: &str, outcome| Report {
        servers: vec![Server { target: target.into(), ..server() }],
        ..report("check", vec![entry("a/b", outcome, NEW, None)])
    };
    let whole = merge(vec![merge(vec![on("a", Pass), on("b", Fail)]).unwrap(), on("c", Pass)]).unwrap();
    let results: Vec<_> = whole.results.iter().map(|entry| (entry.server.as_deref().unwrap(), entry.outcome)).collect();
    assert_eq!(results, [("library", Pass), ("library #2", Fail), ("library #3", Pass)]);
}

#[test]
fn a_part_that_stopped_leaves_no_verdict() {
    assert_eq!(merge(vec![passing(), stopped()]).unwrap().verdict(), Verdict::None);
}

#[test]
fn what_has_no_single_verdict_is_refused() {
    assert_eq!(merge(Vec::new()), Err(MergeError::Empty));
    let strict = Report { fail_on: Level::Should, ..passing() };
    assert_eq!(merge(vec![passing(), strict]), Err(MergeError::FailOn(Level::Robustness, Level::Should)));
}
