//! Cuts evidence into safe lines around its marked part.

use std::ops::Range;

use crate::escape::safe_part;
use crate::{Evidence, Source, Tone};

/// The bytes kept of a long line on each side of the mark, and of the mark itself.
const REACH: usize = 240;

/// The pieces of evidence shown for one failure.
const MAX_PIECES: usize = 12;

/// How many pieces to leave out, and those to show: the last ones, which are nearest to the failure.
pub(crate) fn latest(pieces: &[Evidence]) -> (usize, &[Evidence]) {
    let left_out = pieces.len().saturating_sub(MAX_PIECES);
    (left_out, &pieces[left_out..])
}

/// One line of evidence, escaped.
#[derive(Default)]
pub(crate) struct Line {
    pub before: String,
    pub marked: String,
    pub after: String,
    pub tone: Tone,
}

/// The lines of `evidence` that are worth showing: those around the mark, or else the end of stderr and the start of
/// anything else.
pub(crate) fn lines(evidence: &Evidence) -> Vec<Line> {
    let text = evidence.text.as_str();
    let mark = mark_of(evidence);
    let mut spans = Vec::new();
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        spans.push(start..start + line.len());
        start += line.len();
    }
    if spans.is_empty() {
        return vec![Line { before: "(empty)".to_owned(), tone: Tone::Muted, ..Line::default() }];
    }

    let limit = if evidence.source == Source::Diff { 60 } else { 20 };
    let last_start = spans.len().saturating_sub(limit);
    let first = match &mark {
        Some(mark) => spans.partition_point(|span| span.end <= mark.start).saturating_sub(limit / 2).min(last_start),
        None if evidence.source == Source::Stderr => last_start,
        None => 0,
    };
    let shown = spans.iter().skip(first).take(limit).map(|span| line(evidence, span, mark.as_ref()));
    gap(first).into_iter().chain(shown).chain(gap(last_start - first)).collect()
}

/// The mark as a range that is safe to slice with, since a saved report may hold any numbers.
fn mark_of(evidence: &Evidence) -> Option<Range<usize>> {
    let (start, end) = evidence.mark?;
    let text = &evidence.text;
    (start <= end && start <= text.len()).then(|| text.floor_char_boundary(start)..text.ceil_char_boundary(end))
}

fn gap(count: usize) -> Option<Line> {
    let before = format!("… {}", crate::digest::counted(count, "more line"));
    (count > 0).then(|| Line { before, tone: Tone::Muted, ..Line::default() })
}

fn line(evidence: &Evidence, span: &Range<usize>, mark: Option<&Range<usize>>) -> Line {
    let whole = &evidence.text[span.clone()];
    let bare = whole.strip_suffix('\n').map_or(whole, |rest| rest.strip_suffix('\r').unwrap_or(rest));
    let local = |at: usize| at.clamp(span.start, span.end) - span.start;
    let begins_here = mark.is_some_and(|mark| span.contains(&mark.start) || mark.start == span.end && bare == whole);
    let marked = mark.map(|mark| local(mark.start)..local(mark.end)).filter(|part| begins_here || !part.is_empty());

    // A line ending is shown only when the mark starts in it.
    let text = if marked.as_ref().is_some_and(|part| begins_here && part.start >= bare.len()) { whole } else { bare };
    let cut = |part: Range<usize>, reach: usize| {
        let end = text.floor_char_boundary(part.start + reach).min(part.end);
        safe_part(text, part.start..end).into_owned() + if end < part.end { "…" } else { "" }
    };
    let tone = match (evidence.source, text.as_bytes().first()) {
        (Source::Diff, Some(b'+')) => Tone::Good,
        (Source::Diff, Some(b'-')) => Tone::Bad,
        (Source::Diff, Some(b'@')) => Tone::Muted,
        _ => Tone::Plain,
    };
    let Some(Range { start, end }) = marked else {
        return Line { before: cut(0..text.len(), 2 * REACH), tone, ..Line::default() };
    };
    let end = end.min(text.len());
    let from = text.ceil_char_boundary(start.saturating_sub(REACH));
    Line {
        before: format!("{}{}", if from > 0 { "…" } else { "" }, safe_part(text, from..start)),
        // An empty mark points at a place where something is missing.
        marked: if start == end { " ".to_owned() } else { cut(start..end, REACH) },
        after: cut(end..text.len(), REACH),
        tone,
    }
}
