//! The figures, tables and plots of a load run.

use super::{Block, Cell, Histogram, Plot, Section, Series, Table, Tone};
use crate::Report;
use crate::bench::{Bench, Distribution, Footprint, Latency, Timings, number_text, time_text};
use crate::digest::counted;

const MAX_BARS: usize = 12;
/// The fewest intervals that make a plot.
const MIN_POINTS: usize = 4;

pub(super) fn sections(report: &Report) -> Vec<Section> {
    let Some(bench) = &report.bench else { return Vec::new() };
    let sections = [
        ("Load", load(bench)),
        ("Latency", latency(bench)),
        ("Over time", over_time(bench)),
        ("Sweep", sweep(bench)),
        ("Comparison", comparison(bench)),
    ];
    let filled = sections.into_iter().filter(|(_, blocks)| !blocks.is_empty());
    filled.map(|(title, blocks)| Section { title: title.to_owned(), blocks, folded: false }).collect()
}

fn count(value: u64) -> String {
    number_text(value as f64)
}

fn table(columns: &[&str], rows: impl Iterator<Item = Vec<Cell>>) -> Option<Block> {
    let table = Table { columns: columns.iter().map(|&column| column.to_owned()).collect(), rows: rows.collect() };
    (!table.rows.is_empty()).then_some(Block::Table(table))
}

fn plot(title: &str, x_label: &str, series: Vec<Series>) -> Option<Block> {
    let series: Vec<_> = series.into_iter().filter(|series| series.points.iter().any(|(_, y)| *y > 0.0)).collect();
    let is_telling = series.iter().any(|series| series.points.len() >= MIN_POINTS);
    is_telling.then(|| Block::Plot(Plot { title: title.to_owned(), x_label: x_label.to_owned(), series }))
}

fn series(name: &str, points: impl Iterator<Item = (f64, f64)>) -> Series {
    Series { name: name.to_owned(), points: points.collect() }
}

fn load(bench: &Bench) -> Vec<Block> {
    if bench.requests == 0 {
        return Vec::new();
    }
    let pace = match bench.rate {
        Some(rate) => format!("{} calls/s, at most {} in flight", number_text(rate), count(bench.concurrency)),
        None => format!("{} in flight", count(bench.concurrency)),
    };
    let outcomes = [
        (bench.ok, "succeeded"),
        (bench.tool_errors, "with a tool error"),
        (bench.protocol_errors, "with a protocol error"),
        (bench.transport_errors, "with a transport error"),
        (bench.unsent, "never sent"),
    ];
    let outcomes = outcomes.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{} {what}", count(*n)));
    let mut throughput = format!("{} successful calls/s", number_text(bench.ok_per_second));
    if bench.errors() > 0 {
        throughput += &format!(", {} errors/s", number_text(bench.errors_per_second));
    }
    let threads = counted(bench.generator.threads as usize, "thread");
    let mut facts = vec![
        ("Pace", format!("{pace}, for {:.2} s", bench.seconds)),
        ("Calls", outcomes.collect::<Vec<_>>().join(", ")),
        ("Throughput", throughput),
        ("Generator CPU", format!("{}, on {threads}", cpu(bench.generator.cpu_seconds, bench))),
    ];
    if let Some(server) = &bench.server {
        facts.extend([("Server CPU", cpu(server.cpu_seconds, bench)), ("Server memory", memory(server))]);
    }
    let facts = Block::Facts(facts.into_iter().map(|(label, value)| (label.to_owned(), value)).collect());
    let causes = bench.causes.iter().map(|(cause, n)| vec![Cell::new(count(*n), Tone::Bad), cause.into()]);
    [Some(facts), table(&["failed", "cause"], causes)].into_iter().flatten().collect()
}

fn cpu(seconds: f64, bench: &Bench) -> String {
    let per_call = time_text(seconds * 1e3 / bench.requests as f64);
    format!("{:.0}% of a core, {per_call} a call", seconds / bench.seconds * 100.0)
}

fn memory(server: &Footprint) -> String {
    let peak = format!("{} MB at its peak", number_text(server.peak_bytes as f64 / 1e6));
    match server.growth_bytes_per_call.map(f64::round) {
        Some(growth) if growth > 0.0 => format!("{peak}, growing by {} bytes a call", number_text(growth)),
        Some(_) => format!("{peak}, not growing"),
        None => peak,
    }
}

fn time(milliseconds: Option<f64>) -> Cell {
    milliseconds.map_or_else(|| "-".to_owned(), time_text).into()
}

fn latency_row(name: &str, calls: u64, latency: Latency) -> Vec<Cell> {
    let Latency { p50, p90, p95, p99, p999, max } = latency;
    [name.into(), count(calls).into()].into_iter().chain([p50, p90, p95, p99, p999, max].map(time)).collect()
}

fn latency(bench: &Bench) -> Vec<Block> {
    let all = bench.timings();
    let operations = bench.operations.iter().map(|(name, timings)| (name.as_str(), timings));
    let calls = operations.chain((bench.operations.len() > 1).then_some(("all", &all))).map(|(name, timings)| {
        let total = timings.ok.count().saturating_add(timings.failed.count());
        latency_row(name, total, Latency::from_fn(|percent| timings.percentile(percent)))
    });
    let others = [
        ("first event of a stream", &bench.first_event),
        ("opening a session", &bench.session_opening),
        ("cold start", &bench.cold_start),
    ];
    let others = others
        .into_iter()
        .filter(|(_, times)| times.count() > 0)
        .map(|(name, times)| latency_row(name, times.count(), Latency::from_fn(|percent| times.percentile(percent))));
    let columns = ["what", "count", "p50", "p90", "p95", "p99", "p99.9", "max"];
    [table(&columns, calls.chain(others)), histogram(&all.ok)].into_iter().flatten().collect()
}

/// Bars that widen by a constant factor, so that both the bulk and a long tail show.
fn histogram(times: &Distribution) -> Option<Block> {
    let (least, most) = (times.percentile(0.0)?, times.percentile(100.0)?);
    let bars = MAX_BARS.min(times.0.len());
    let spread = (most / least).ln();
    if !spread.is_normal() {
        return None;
    }
    let mut counts = vec![0u64; bars];
    for (nanoseconds, count) in &times.0 {
        let place = (*nanoseconds as f64 / 1e6 / least).ln() / spread * bars as f64;
        let bar = &mut counts[(place as usize).min(bars - 1)];
        *bar = bar.saturating_add(*count);
    }
    let label = |bar: usize| format!("up to {}", time_text(least * (spread * (bar + 1) as f64 / bars as f64).exp()));
    let bars = counts.into_iter().enumerate().map(|(bar, count)| (label(bar), count)).collect();
    Some(Block::Histogram(Histogram { title: "Successful calls by latency".to_owned(), bars }))
}

fn over_time(bench: &Bench) -> Vec<Block> {
    let length = bench.timeline.interval();
    let intervals = || (1u32..).map(|number| f64::from(number) * length).zip(&bench.timeline.intervals);
    let rate = |name, count: fn(&Timings) -> u64| {
        // An interval that the run did not fill would show a drop that never was.
        let whole = intervals().filter(|(end, _)| *end <= bench.seconds);
        series(name, whole.map(|(end, timings)| (end, count(timings) as f64 / length)))
    };
    let percentile = |name, percent| {
        series(name, intervals().filter_map(|(end, timings)| Some((end, timings.percentile(percent)?))))
    };
    let rates = vec![rate("succeeded", |timings| timings.ok.count()), rate("failed", |timings| timings.failed.count())];
    let memory = bench.server.iter().flat_map(|server| &server.memory).map(|(at, bytes)| (*at, *bytes as f64 / 1e6));
    let plots = [
        plot("Throughput (calls/s)", "time (s)", rates),
        plot("Latency (ms)", "time (s)", vec![percentile("p50", 50.0), percentile("p99", 99.0)]),
        plot("Server memory (MB)", "time (s)", vec![series("resident", memory)]),
    ];
    plots.into_iter().flatten().collect()
}

fn sweep(bench: &Bench) -> Vec<Block> {
    let mut steps: Vec<_> = bench.sweep.iter().collect();
    steps.sort_by(|a, b| a.rate.total_cmp(&b.rate));
    let rows = steps.iter().map(|step| {
        let verdict = if step.holds { Cell::new("holds", Tone::Good) } else { Cell::new("too much", Tone::Warning) };
        let Latency { p50, p99, max, .. } = step.latency_ms;
        vec![number_text(step.rate).into(), time(p50), time(p99), time(max), count(step.errors).into(), verdict]
    });
    let line = |name, of: fn(&Latency) -> Option<f64>| {
        series(name, steps.iter().filter_map(|step| Some((step.rate, of(&step.latency_ms)?))))
    };
    let lines = vec![line("p50", |latency| latency.p50), line("p99", |latency| latency.p99)];
    let columns = ["calls/s", "p50", "p99", "max", "failed", "verdict"];
    [table(&columns, rows), plot("Latency (ms)", "rate (calls/s)", lines)].into_iter().flatten().collect()
}

fn comparison(bench: &Bench) -> Vec<Block> {
    let percent = |ratio: f64| format!("{:+.1}%", (ratio - 1.0) * 100.0);
    let rows = bench.comparison.iter().map(|change| {
        let value = |value| match change.figure.as_str() {
            "throughput" => format!("{}/s", number_text(value)),
            _ => time_text(value),
        };
        let (low, high) = change.interval;
        vec![
            change.figure.as_str().into(),
            value(change.before).into(),
            value(change.after).into(),
            Cell::new(
                percent(change.after / change.before),
                if change.is_regression { Tone::Bad } else { Tone::Plain },
            ),
            format!("{} to {}", percent(low), percent(high)).into(),
        ]
    });
    table(&["figure", "other", "this run", "change", "99% interval"], rows).into_iter().collect()
}
