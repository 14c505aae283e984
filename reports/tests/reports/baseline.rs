//! Known failures.

use mcp_assay_reports::Outcome::{Fail, Inconclusive, Pass, Skip, Untested};
use mcp_assay_reports::*;

use crate::samples::*;

const KNOWN: &str = "version = 1\n[[known]]\nrule = 'a/b'\nsubject = 'x'\nreason = 'upstream'\n";

fn applied(command: &str, results: &[(Outcome, Option<&str>)]) -> Report {
    let mut report =
        report(command, results.iter().map(|(outcome, subject)| entry("a/b", *outcome, NEW, *subject)).collect());
    Baseline::parse(KNOWN).unwrap().apply(&mut report);
    report
}

#[test]
fn an_updated_baseline_makes_the_run_pass() {
    let (mut report, mut baseline) = (failing(), Baseline::default());
    baseline.update(&report);
    insta::assert_snapshot!("file", baseline.to_text());
    baseline.apply(&mut report);
    assert_eq!(report.verdict(), Verdict::Passed);
}

#[test]
fn a_known_failure_stays_a_failure_with_its_reason() {
    let report = applied("check", &[(Fail, Some("x"))]);
    assert_eq!(report.verdict(), Verdict::Passed);
    assert_eq!(report.results[0].outcome, Fail);
    assert_eq!(report.results[0].known, Some(Known { reason: Some("upstream".into()) }));
}

#[test]
fn a_new_subject_fails_the_run() {
    assert_eq!(applied("check", &[(Fail, Some("x")), (Fail, Some("y"))]).verdict(), Verdict::Failed);
}

#[test]
fn a_fixed_failure_fails_the_run() {
    for report in [applied("check", &[(Pass, None)]), applied("run", &[(Pass, Some("x"))])] {
        assert_eq!(report.verdict(), Verdict::Failed);
        assert_eq!(report.results[1].rule, "baseline/stale");
    }
}

#[test]
fn a_failure_that_was_not_reached_is_not_fixed() {
    for report in [
        applied("check", &[]),
        applied("check", &[(Skip, None)]),
        applied("check", &[(Untested, None)]),
        applied("check", &[(Pass, None), (Inconclusive, Some("x"))]),
        applied("run", &[(Pass, Some("another step"))]),
    ] {
        assert_eq!((report.verdict(), report.notes.len()), (Verdict::Passed, 1));
    }
}

#[test]
fn a_set_up_error_is_never_excused() {
    let mut report = Report { results: vec![entry("a/b", Pass, NEW, None)], ..stopped() };
    let mut baseline = Baseline::parse(KNOWN).unwrap();
    baseline.update(&report);
    baseline.apply(&mut report);
    assert_eq!((report.verdict(), baseline.len()), (Verdict::None, 1));
}

#[test]
fn a_failure_known_in_one_revision_is_new_in_another() {
    let run = |old| report("check", vec![entry("a/b", old, OLD, None), entry("a/b", Fail, NEW, None)]);
    let mut baseline = Baseline::default();
    baseline.update(&run(Pass));
    let mut spread = run(Fail);
    baseline.apply(&mut spread);
    assert_eq!(spread.results.iter().map(|entry| entry.known.is_some()).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn an_update_keeps_reasons_and_drops_only_what_is_fixed() {
    let mut baseline =
        Baseline::parse(&format!("{KNOWN}[[known]]\nrule='fixed/now'\n[[known]]\nrule='not/run'")).unwrap();
    baseline.update(&report("check", vec![entry("a/b", Fail, NEW, Some("x")), entry("fixed/now", Pass, NEW, None)]));
    assert_eq!(baseline, Baseline::parse(&format!("{KNOWN}[[known]]\nrule='not/run'")).unwrap());
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}# ours\r\n\r\n{}", KNOWN.replace('\n', "\r\n"));
    assert_eq!(Baseline::parse(&saved).unwrap(), Baseline::parse(KNOWN).unwrap());
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    for (text, cause) in [
        (KNOWN.replace("subject", "subjet").as_str(), "unknown field `subjet`"),
        ("version = 2\nother = 1", "upgrade mcp-assay"),
        ("[[known]]\nrule = 'a'", "missing field `version`"),
        ("{}", "line 1"),
    ] {
        let error = Baseline::parse(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
