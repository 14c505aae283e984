//! The blocks of a section, drawn with characters.

use unicode_width::UnicodeWidthStr;

use super::page::{MUTED, PLAIN, Page, padded, style};
use crate::escape::{clipped, prose};
use crate::section::figure;
use crate::{Block, Cell, Histogram, Plot, Series, Table, Tone};

const INDENT: &str = "  ";
/// The columns of the longest bar and of a sparkline.
const CHART_WIDTH: usize = 40;
/// The widest that a column is padded to, so that one long value does not stretch every row.
const MAX_PADDING: usize = 48;

pub(super) fn block(page: &mut Page, block: &Block) {
    match block {
        Block::Paragraph(text) => page.put(PLAIN, INDENT).line(PLAIN, &prose(text)),
        Block::Facts(pairs) => facts(page, pairs),
        Block::Table(rows) => table(page, rows),
        Block::Plot(lines) => plot(page, lines),
        Block::Histogram(bars) => histogram(page, bars),
        Block::Image(image) => page.put(PLAIN, INDENT).line(PLAIN, &prose(&image.description())),
    }
}

pub(super) fn facts(page: &mut Page, facts: &[(String, String)]) {
    let rows: Vec<_> = facts.iter().map(|(label, value)| vec![Cell::new(label, Tone::Muted), value.into()]).collect();
    grid(page, rows.iter());
}

fn table(page: &mut Page, table: &Table) {
    let head = table.columns.iter().map(|column| Cell::new(column, Tone::Muted)).collect();
    grid(page, [&head].into_iter().chain(&table.rows));
}

fn histogram(page: &mut Page, histogram: &Histogram) {
    page.put(PLAIN, INDENT).line(MUTED, &prose(&histogram.title));
    let bar = |share: f64| Cell::new("█".repeat((share * CHART_WIDTH as f64).ceil() as usize), Tone::Info);
    let rows = histogram.shares().map(|(label, count, share)| vec![label.into(), count.to_string().into(), bar(share)]);
    grid(page, rows.collect::<Vec<_>>().iter());
}

fn plot(page: &mut Page, plot: &Plot) {
    page.put(PLAIN, INDENT).line(MUTED, &prose(&format!("{} by {}", plot.title, plot.x_label)));
    grid(page, plot.series.iter().filter(|series| !series.points.is_empty()).map(sparkline).collect::<Vec<_>>().iter());
}

/// A series as one row. Each character shows the peak of the points that it covers.
fn sparkline(series: &Series) -> Vec<Cell> {
    const STEPS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let peak = |points: &[(f64, f64)]| points.iter().map(|(_, y)| *y).fold(0.0, f64::max);
    let top = peak(&series.points);
    let chunks = series.points.chunks(series.points.len().div_ceil(CHART_WIDTH));
    let line: String = chunks.map(|chunk| STEPS[((peak(chunk) / top * 7.0).round() as usize).min(7)]).collect();
    vec![series.name.as_str().into(), Cell::new(line, Tone::Info), format!("peak {}", figure(top)).into()]
}

/// Writes rows with their columns aligned.
fn grid<'a>(page: &mut Page, rows: impl Iterator<Item = &'a Vec<Cell>> + Clone) {
    let text = |cell: &'a Cell| clipped(&cell.text, 400);
    let mut widths = Vec::new();
    for row in rows.clone() {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = text(cell).width().min(MAX_PADDING).max(*width);
        }
    }
    for row in rows {
        for (column, cell) in row.iter().enumerate() {
            let width = if column + 1 == row.len() { 0 } else { widths[column] };
            page.put(PLAIN, INDENT).put(style(cell.tone), &padded(&text(cell), width));
        }
        page.end_line();
    }
}
