//! Runs a command's work so that, however it ends, the server is let go and the report is safe to show.

use std::{sync::Arc, time::Instant};

use mcp_assay_reports::{Report, Server, Stopped, merge};
use serde_json::Value;

use super::target::Setup;
use crate::driver::{Driver, OpenError, Secrets};

/// Members of a report whose values are our own words. A secret that happens to be part of one leaves it alone.
const OUR_WORDS: [&str; 12] = [
    "command",
    "rule",
    "level",
    "outcome",
    "revision",
    "revisions",
    "not_spoken",
    "transport",
    "source",
    "fail_on",
    "fix",
    "link",
];

/// Why a run stopped, if the user ended it.
pub const INTERRUPTED: &str = "interrupted";

/// Runs `one` for each server in turn, and joins the reports. A server without a verdict does not hold up the next.
pub async fn for_each_server(setups: &[Setup], mut one: impl AsyncFnMut(&Setup) -> Report) -> Report {
    let mut reports = Vec::new();
    for setup in setups {
        let report = one(setup).await;
        let is_interrupted = report.stopped.as_ref().is_some_and(|stopped| stopped.message == INTERRUPTED);
        reports.push(report);
        if is_interrupted {
            break;
        }
    }
    let seconds = reports.iter().map(|report| report.seconds).sum();
    Report { seconds, ..merge(reports).expect("there is a server, and one threshold") }
}

/// Starts the target, runs `work` until it ends or the user interrupts it, and cleans up.
///
/// `work` fills in the report as it goes, so that an interrupted run keeps what it has found.
pub async fn supervise(
    command: &str,
    setup: &Setup,
    work: impl AsyncFnOnce(&Driver, &mut Report) -> Result<(), OpenError>,
) -> Report {
    supervise_with_notice(command, setup, async || {}, work).await
}

/// Like [`supervise`]. After an interruption, `work` goes on for as long as `notice` takes.
pub async fn supervise_with_notice(
    command: &str,
    setup: &Setup,
    notice: impl AsyncFnOnce(),
    work: impl AsyncFnOnce(&Driver, &mut Report) -> Result<(), OpenError>,
) -> Report {
    let began = Instant::now();
    let mut report = Report { notes: setup.notes.clone(), ..Report::new(command) };
    let mut started = None;
    let run = async {
        let driver = started.insert(Driver::start(setup.target.clone(), setup.options.clone()).await?);
        work(driver, &mut report).await
    };
    let mut interrupted = None;
    let ending = async {
        interruption().await;
        interrupted = Some(Stopped { message: INTERRUPTED.to_owned(), stderr: Vec::new() });
        notice().await;
    };
    let failure = tokio::select! {
        biased;
        () = ending => None,
        outcome = run => outcome.err().map(Stopped::from),
    };
    let stopped = interrupted.or(failure);
    let limit = started
        .as_ref()
        .and_then(Driver::limit_hit)
        .map(|limit| Stopped { message: limit.to_owned(), stderr: Vec::new() });
    report.stopped = limit.or(stopped).or(report.stopped);
    if let Some(driver) = &started {
        driver.shutdown().await;
    }
    if setup.label.is_some() && report.servers.is_empty() {
        let transport = setup.target.transport().name().to_owned();
        report.servers.push(Server { target: setup.target.to_string(), transport, ..Server::default() });
    }
    report.servers.iter_mut().for_each(|server| server.label.clone_from(&setup.label));
    report.seconds = began.elapsed().as_secs_f64();
    let secrets = started
        .map_or_else(|| Arc::new(Secrets::of(&setup.target, &setup.options)), |driver| Arc::clone(driver.secrets()));
    without_secrets(report, &secrets)
}

/// Resolves on Ctrl-C, and on Unix when we are asked to end or lose our terminal.
pub async fn interruption() {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        let mut signals: Vec<_> = kinds.into_iter().filter_map(|kind| signal(kind).ok()).collect();
        futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
    #[cfg(not(unix))]
    let _ = tokio::signal::ctrl_c().await;
}

/// The last line of defence: masks secrets in all text of a report, whichever command put it there.
pub fn without_secrets(report: Report, secrets: &Secrets) -> Report {
    fn mask(value: &mut Value, secrets: &Secrets) {
        match value {
            Value::String(text) => *text = secrets.mask(text).into_owned(),
            Value::Array(items) => items.iter_mut().for_each(|item| mask(item, secrets)),
            Value::Object(members) => {
                members
                    .iter_mut()
                    .filter(|(key, _)| !OUR_WORDS.contains(&key.as_str()))
                    .for_each(|(_, member)| mask(member, secrets));
            }
            _ => {}
        }
    }
    let text = serde_json::to_string(&report).expect("a report serialises");
    if secrets.mask(&text) == text {
        return report;
    }
    let mut value = serde_json::to_value(&report).expect("a report serialises");
    mask(&mut value, secrets);
    serde_json::from_value(value).expect("masking changes only free text")
}
