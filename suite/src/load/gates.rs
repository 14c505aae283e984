//! The thresholds that fail a run.

use std::{fmt, time::Duration};

use mcp_assay_reports::{
    Entry, Level, Outcome,
    bench::{Bench, number_text, time_text},
};

/// The thresholds of a run.
#[derive(Clone, Debug)]
pub struct Gates {
    /// Bounds on percentiles.
    pub latency: Vec<LatencyBound>,
    /// The fewest successful calls per second.
    pub min_rate: Option<f64>,
    /// The calls that may fail.
    pub errors: Allowance,
    /// The most bytes by which the server may grow per call.
    pub max_growth: Option<f64>,
    /// The share by which a figure may be worse than the one that it is compared with.
    pub tolerance: f64,
}

/// The most that a percentile may be.
#[derive(Clone, Copy, Debug)]
pub struct LatencyBound {
    /// The percentile; 100 is the maximum.
    pub percent: f64,
    /// The bound.
    pub time: Duration,
}

/// How many calls may fail.
#[derive(Clone, Copy, Debug)]
pub enum Allowance {
    /// This many.
    Calls(u64),
    /// This share of all, in percent.
    Percent(f64),
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Calls(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

pub(super) const ERRORS: &str = "bench/errors";

/// The entry of a gate.
pub(super) fn verdict(rule: &str, holds: bool, message: String) -> Entry {
    let outcome = if holds { Outcome::Pass } else { Outcome::Fail };
    Entry { rule: rule.to_owned(), level: Level::Must, outcome, message, ..Entry::default() }
}

impl Gates {
    /// The verdicts on errors and latency, which are what a sweep keeps within.
    pub(super) fn of_service(&self, bench: &Bench) -> Vec<Entry> {
        let allowed = match self.errors {
            Allowance::Calls(count) => count as f64,
            Allowance::Percent(percent) => bench.requests as f64 * percent / 100.0,
        };
        let [failed, all] = [bench.errors(), bench.requests].map(|count| number_text(count as f64));
        let message = format!("{failed} of {all} calls failed; --max-errors allows {}", self.errors);
        let timings = bench.timings();
        let latency = self.latency.iter().map(|&LatencyBound { percent, time }| {
            let name = if percent == 100.0 { "max".to_owned() } else { format!("p{percent}") };
            let (seen, bound) = (timings.percentile(percent), time.as_secs_f64() * 1e3);
            let said = seen.map_or_else(|| "unknown, as no call succeeded".to_owned(), time_text);
            let message = format!("{name} is {said}; --max-latency allows {}", time_text(bound));
            Entry { subject: Some(name), ..verdict("bench/latency", seen.is_some_and(|seen| seen <= bound), message) }
        });
        [verdict(ERRORS, bench.errors() as f64 <= allowed, message)].into_iter().chain(latency).collect()
    }

    /// The verdict of each gate.
    pub(super) fn judge(&self, bench: &Bench) -> Vec<Entry> {
        let mut entries = self.of_service(bench);
        if let Some(least) = self.min_rate {
            let [seen, asked] = [bench.ok_per_second, least].map(number_text);
            let message = format!("{seen} calls a second succeeded; --min-rate asks for {asked}");
            entries.push(verdict("bench/throughput", bench.ok_per_second >= least, message));
        }
        if bench.unsent > 0 {
            let unsent = number_text(bench.unsent as f64);
            let message = format!("the rate was not kept: {unsent} calls were still waiting for their turn at the end");
            let fix = Some("Lower --rate, or raise --concurrency if the server has room for more.".to_owned());
            entries.push(Entry { level: Level::Should, fix, ..verdict("bench/rate-kept", false, message) });
        }
        entries.extend(self.max_growth.map(|most| growth(bench, most)));
        entries
    }
}

fn growth(bench: &Bench, most: f64) -> Entry {
    const RULE: &str = "bench/memory-growth";
    let Some(growth) = bench.server.as_ref().and_then(|server| server.growth_bytes_per_call) else {
        let message = "the growth of memory shows only in one stretch of at least two seconds".to_owned();
        return Entry { outcome: Outcome::Inconclusive, ..verdict(RULE, false, message) };
    };
    let [seen, allowed] = [growth.max(0.0), most].map(number_text);
    verdict(RULE, growth <= most, format!("the server grows by {seen} bytes a call; --max-growth allows {allowed}"))
}

/// A sentence for the report, if the figures say more about us than about the server.
pub(super) fn bottleneck(bench: &Bench) -> Option<String> {
    const SATURATED: f64 = 0.9;
    /// CPU time is counted in ticks, which are too coarse for a shorter run.
    const SHORTEST_SECONDS: f64 = 0.3;
    let busy = bench.generator.cpu_seconds / (bench.seconds * bench.generator.threads as f64);
    if busy >= SATURATED && bench.seconds >= SHORTEST_SECONDS {
        return Some(format!(
            "the generator was the bottleneck ({:.0}% busy), so the server may be faster; add --threads or machines",
            busy * 100.0
        ));
    }
    let late = bench.generator.lateness.percentile(99.0)?;
    (late > 1.0 && late > 0.1 * bench.latency_ms.p99?).then(|| {
        let late = time_text(late);
        format!(
            "the generator was a bottleneck: it sent one call in a hundred {late} late or more; is this machine busy?"
        )
    })
}
