//! One self-contained page. Its content security policy allows only its own style sheet, script and pictures.

mod chart;

use askama::Template;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

use crate::digest::{self, Finding, Group, Summary};
use crate::escape::prose;
use crate::{Block, Entry, Image, Outcome, Report, Section, Tone, excerpt, section};

const STYLE: &str = include_str!("../../templates/report.css");
const SCRIPT: &str = include_str!("../../templates/report.js");
/// The failures that are laid out with their evidence, for one rule and in all. The table of results has every one.
const MAX_PER_RULE: usize = 200;
const MAX_LAID_OUT: usize = 1000;
/// The rows of the table of results that the browser lays out at first. The script adds the others on demand.
const FIRST_ROWS: usize = 600;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    summary: Summary,
    sections: Vec<Section>,
    /// Each rule that failed, and the failures of it to lay out.
    cards: Vec<(&'a Group<'a>, &'a [Finding<'a>])>,
    /// How many failures are only in the table of results.
    left_out: usize,
    rows: Vec<&'a Entry>,
}

pub(crate) fn render(report: &Report) -> String {
    let groups = digest::failures(report);
    let share = (MAX_LAID_OUT / groups.len().max(1)).clamp(1, MAX_PER_RULE);
    let cards: Vec<_> = groups
        .iter()
        .take(MAX_LAID_OUT)
        .map(|group| (group, &group.findings[..share.min(group.findings.len())]))
        .collect();
    let left_out = groups.iter().map(|group| group.findings.len()).sum::<usize>()
        - cards.iter().map(|(_, shown)| shown.len()).sum::<usize>();
    let mut rows: Vec<&Entry> = report.results.iter().collect();
    rows.sort_by_key(|entry| (entry.outcome, (entry.outcome == Outcome::Fail).then_some(entry.level)));

    let page =
        Page { report, summary: Summary::new(report, &groups), sections: section::all(report), cards, left_out, rows };
    page.render().expect("the template calls nothing that fails") + "\n"
}

impl Page<'_> {
    fn outcome_tone(&self, entry: &Entry) -> Tone {
        match entry.outcome {
            Outcome::Fail if self.report.is_fatal(entry) => Tone::Bad,
            Outcome::Fail | Outcome::Inconclusive => Tone::Warning,
            Outcome::Pass => Tone::Good,
            Outcome::Untested | Outcome::Skip => Tone::Muted,
        }
    }
}

/// The outcome to show and filter by.
fn status(entry: &Entry) -> String {
    if entry.known.is_some() { "known".to_owned() } else { entry.outcome.to_string() }
}

/// The policy's name for an inline source. A browser hashes it with line feeds only, however it was checked out.
fn source_hash(source: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(Sha256::digest(source.replace("\r\n", "\n"))))
}

fn is_embeddable(image: &Image) -> bool {
    BASE64_STANDARD.decode(&image.png_base64).is_ok_and(|bytes| bytes.starts_with(b"\x89PNG"))
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Warning => "warning",
            Self::Info => "info",
            Self::Muted => "muted",
        }
    }
}
