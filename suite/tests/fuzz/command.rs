//! The command line, and whole runs on the reference server.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use tempfile::TempDir;

use crate::{ASSAY, assay, findings, fuzz, reference};

/// These wait for milliseconds, which adds up.
const QUICK: &str = "--allow-tool * --deny-tool test_* --deny-tool slow --deny-tool give_up_waiting";

#[test]
fn a_correct_server_has_no_finding_on_either_transport() {
    for (is_http, cases) in [(false, 5000), (true, 1000)] {
        let folder = TempDir::new().unwrap();
        let (code, report) =
            fuzz(&folder, &format!("--seed 1 --cases {cases} {QUICK} {}", reference("--mode workshop", is_http)));
        assert!(code == 0 && findings(&report).is_empty(), "{:#?}", findings(&report));
        assert_eq!(report.servers[0].revisions, ["2026-07-28", "2025-11-25"]);
        assert_eq!(report.fuzz.unwrap().cases, cases);
        assert!(!folder.path().join("fuzz-findings").exists());
    }
}

#[test]
fn a_shallow_crash_is_reported_once_and_does_not_hide_another() {
    let folder = TempDir::new().unwrap();
    let faults = reference("--fault robustness/survives-bad-input --fault deep/unasked-error", false);
    let (code, report) =
        fuzz(&folder, &format!("--seed 1 --cases 3000 --layer bytes,envelope --spec 2025-11-25 {faults}"));
    let subjects: Vec<_> = findings(&report).iter().map(|finding| finding.subject.as_deref().unwrap()).collect();
    assert_eq!((code, &subjects[..]), (1, &["text that is not JSON", "a response that nobody asked for"][..]));
    assert_eq!(report.fuzz.unwrap().cases, 3000);
}

#[test]
fn a_server_that_cannot_be_restarted_still_gets_its_finding() {
    let serve = ["serve", "--http", "127.0.0.1:0", "--fault", "deep/inherited-method"];
    let mut server = Command::new(ASSAY).args(serve).stderr(Stdio::piped()).spawn().unwrap();
    let mut stderr = BufReader::new(server.stderr.take().unwrap()).lines();
    let url = stderr.next().unwrap().unwrap().replace("listening on ", "");
    let folder = TempDir::new().unwrap();
    let (code, report) = fuzz(&folder, &format!("--seed 1 --cases 2000 --layer envelope --spec 2025-11-25 {url}"));
    let _ = server.kill();
    server.wait().unwrap();
    let [finding] = findings(&report)[..] else { panic!("{report:#?}") };
    assert!(code == 1 && report.stopped.is_some());
    let again = format!(
        "run --scenario {} {}",
        finding.repro.as_ref().unwrap(),
        reference("--fault deep/inherited-method", true)
    );
    assert_eq!(assay(&folder, &again).status.code(), Some(1));
}

#[test]
fn bad_usage_is_refused_before_anything_is_sent() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("file"), "").unwrap();
    let lines = [
        ("http://example.invalid/mcp", "--allow-remote"),
        ("--demo --out file", "not a folder"),
        ("--demo --time 0s", "longer than zero"),
        ("--demo --shard 3/2", "I/N"),
    ];
    for (line, reason) in lines {
        let output = assay(&folder, &format!("fuzz {line}"));
        assert_eq!(output.status.code(), Some(2), "{line}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(reason), "{line}");
    }
}

#[test]
fn a_server_that_does_not_start_gets_no_verdict() {
    let (code, report) = fuzz(&TempDir::new().unwrap(), "-- {assay} serve --fault no/such-fault");
    assert_eq!((code, report.fuzz.unwrap().cases), (3, 0));
}
