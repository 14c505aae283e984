//! `mcp-assay check`.

use std::{path::PathBuf, time::Duration};

use indicatif::ProgressBar;
use mcp_assay_reports::{Baseline, Outcome, Report};

use super::{
    Exit, Usage,
    browser::BrowserArgs,
    output::OutputArgs,
    rules::no_such_rule,
    supervise::{for_each_server, supervise},
    target::{Setup, TargetArgs},
};
use crate::{
    files,
    rules::{Check, Host, Selection, Settings},
};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcp-assay check -- python server.py
  mcp-assay check --spec all --allow-tool 'get_*' -- node server.js
  mcp-assay check http://127.0.0.1:8000/mcp --start 'npm start' --report report.html
  mcp-assay check --host claude --host chatgpt -- ./server
  mcp-assay check --baseline known.toml --update -- ./server")]
pub struct Args {
    /// Report only these rules, such as `tools/*`
    #[arg(long, value_name = "GLOB")]
    rule: Vec<String>,
    /// Neither probe nor report these rules
    #[arg(long, value_name = "GLOB")]
    skip: Vec<String>,
    /// Fail on what this host documents, and print its checklist: claude, chatgpt, cursor, vscode, gemini,
    /// anthropic-api or openai-api
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    host: Vec<&'static Host>,
    /// A file of known failures, which do not fail the run
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Write the failures of this run to the baseline
    #[arg(long, requires = "baseline")]
    update: bool,
    /// Show each widget (MCP Apps) in headless Chromium, and judge what it does
    #[arg(long)]
    browser: bool,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    widgets: BrowserArgs,
}

pub async fn run(args: Args) -> Exit {
    let mut setups = args.target.resolve_all()?;
    for setup in &mut setups {
        validate(&args.selection(setup))?;
        // No probe may disturb the next through a connection that the server is about to close.
        setup.options.fresh_connections = setup.target.is_local();
    }
    let baseline = args.read_baseline()?;
    let mut report = args.output.with_threshold(for_each_server(&setups, async |setup| args.check(setup).await).await);
    args.widgets.save_screenshots(&mut report);
    if let Some((path, mut baseline)) = args.baseline.as_ref().zip(baseline) {
        if args.update && report.stopped.is_none() {
            baseline.update(&report);
            files::write_atomically(path, baseline.to_text())?;
            report.notes.push(format!("{} now lists {} known failures", path.display(), baseline.len()));
        }
        baseline.apply(&mut report);
    }
    args.output.finish(report)
}

impl Args {
    async fn check(&self, setup: &Setup) -> Report {
        let settings = Settings {
            spec: setup.spec,
            selection: self.selection(setup),
            hosts: Host::all().iter().filter(|host| self.host.iter().any(|named| named.name == host.name)).collect(),
            hints: setup.config.hints.clone(),
            arguments: setup.config.arguments.clone(),
            browser: (self.browser || self.widgets.is_given()).then(|| self.widgets.settings()),
        };
        let spinner = ProgressBar::new_spinner();
        spinner.enable_steady_tick(Duration::from_millis(100));
        let shown = spinner.clone();
        let on_stage = move |revision, stage: &str| shown.set_message(format!("{revision}: {stage}"));
        let report = supervise("check", setup, async |driver, report| {
            let check = Check::new(driver, settings).on_stage(on_stage);
            Running { check, report, label: setup.label.as_deref() }.check.run().await
        });
        let report = report.await;
        spinner.finish_and_clear();
        report
    }

    fn selection(&self, setup: &Setup) -> Selection {
        let by_flag = self.skip.iter().map(|glob| (glob.clone(), "by --skip".to_owned()));
        Selection { only: self.rule.clone(), skipped: by_flag.chain(setup.config.skip.clone()).collect() }
    }

    fn read_baseline(&self) -> Result<Option<Baseline>, Usage> {
        let Some(path) = &self.baseline else { return Ok(None) };
        match (path.exists(), self.update) {
            (false, true) => Ok(Some(Baseline::default())),
            (false, false) => Err(Usage(format!("there is no baseline {}; --update would write it", path.display()))),
            (true, _) => Baseline::parse(&files::read_text(path)?)
                .map(Some)
                .map_err(|error| Usage(format!("{}: {error}", path.display()))),
        }
    }
}

fn validate(selection: &Selection) -> Result<(), Usage> {
    if let Some(glob) = selection.unmatched() {
        return Err(no_such_rule(glob));
    }
    if selection.is_empty() { Err(Usage("every rule that is asked for is also skipped".to_owned())) } else { Ok(()) }
}

/// A check that writes to the report however it ends, also when it is interrupted.
struct Running<'a> {
    check: Check,
    report: &'a mut Report,
    label: Option<&'a str>,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.check.write_to(self.report);
        let mut same_target =
            target_arguments(std::env::args_os().skip(2).map(|word| word.to_string_lossy().into_owned()));
        same_target.extend(self.label.into_iter().flat_map(|label| ["--server".to_owned(), label.to_owned()]));
        for entry in self.report.results.iter_mut().filter(|entry| entry.outcome == Outcome::Fail) {
            let spec = entry.revision.iter().flat_map(|revision| ["--spec", revision]);
            let words = ["mcp-assay", "check", "--rule", &entry.rule].into_iter().chain(spec);
            entry.rerun = shlex::try_join(words.chain(same_target.iter().map(String::as_str))).ok();
        }
    }
}

/// The arguments without those that choose rules, servers and outputs. The value of a header is left out.
pub fn target_arguments(mut words: impl Iterator<Item = String>) -> Vec<String> {
    const DROPPED: [&str; 18] = [
        "--seed",
        "--cases",
        "--time",
        "--max-findings",
        "--out",
        "--layer",
        "--scenario",
        "--filter",
        "--name",
        "--shard",
        "--rule",
        "--skip",
        "--spec",
        "--server",
        "--baseline",
        "--report",
        "--format",
        "--fail-on",
    ];
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        match word.split_once('=') {
            _ if word == "--" => kept.extend(std::iter::once(word).chain(words.by_ref())),
            _ if word == "--update" => {}
            _ if DROPPED.contains(&word.as_str()) => drop(words.next()),
            Some((flag, _)) if DROPPED.contains(&flag) => {}
            // A proxy's URL may hold a password.
            _ if word == "--proxy" || word.starts_with("--proxy=") => {
                words.by_ref().take(usize::from(word == "--proxy")).for_each(drop);
                kept.extend(["--proxy".to_owned(), "URL".to_owned()]);
            }
            _ if word == "--header" || word.starts_with("-H") || word.starts_with("--header=") => {
                let joined = word.strip_prefix("--header=").or(word.strip_prefix("-H")).filter(|rest| !rest.is_empty());
                let header = joined.map(str::to_owned).or_else(|| words.next()).unwrap_or_default();
                let name = header.trim_start_matches('=').split([':', '=']).next().unwrap_or_default();
                let is_file = name.starts_with('@');
                kept.extend(["--header".to_owned(), if is_file { header.clone() } else { format!("{name}: VALUE") }]);
            }
            _ => kept.push(word),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rerun_keeps_the_target_and_no_header_value() {
        let words = "--rule a --report=r.xml -H X:s3 --header=Y=s3 -HZ:s3 --update --timeout 1s -- node --rule s.js";
        let kept = target_arguments(words.split(' ').map(str::to_owned)).join(" ");
        assert_eq!(kept, "--header X: VALUE --header Y: VALUE --header Z: VALUE --timeout 1s -- node --rule s.js");
    }
}
