//! What `bench` measured, and how measurements add up.

mod distribution;

use std::collections::BTreeMap;

pub use distribution::{Distribution, Timeline, Timings};
use serde::{Deserialize, Serialize};

/// The measurements of a load run, without its warm-up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Bench {
    /// The calls that were sent: `ok` and the three kinds of error together.
    pub requests: u64,
    /// The length of the measurement.
    pub seconds: f64,
    /// Calls that succeeded.
    pub ok: u64,
    /// Results with `isError: true`.
    pub tool_errors: u64,
    /// JSON-RPC errors.
    pub protocol_errors: u64,
    /// Calls that got no JSON-RPC response of their own.
    pub transport_errors: u64,
    /// Calls that were due at a fixed rate, and still waited for their turn when the run ended.
    pub unsent: u64,
    /// Successful calls per second.
    pub ok_per_second: f64,
    /// Failed calls per second.
    pub errors_per_second: f64,
    /// The latency of all operations together.
    pub latency_ms: Latency,
    /// The most calls in flight.
    pub concurrency: u64,
    /// The fixed rate in calls per second, if there was one.
    pub rate: Option<f64>,
    /// When the measurement began, in seconds since 1970.
    pub started_at: f64,
    /// How many calls failed for each cause.
    pub causes: BTreeMap<String, u64>,
    /// What the load cost us.
    pub generator: Generator,
    /// What it cost a server that we started, with its children.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<Footprint>,
    /// The steps of a search for the highest rate, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sweep: Vec<SweepStep>,
    /// How this run differs from the one that it was compared with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub comparison: Vec<Change>,
    /// The histograms of each operation. Their buckets are at most 0.1% wide.
    pub operations: BTreeMap<String, Timings>,
    /// The time to the first event of an answer that came as a stream.
    pub first_event: Distribution,
    /// The time to open a session on a running server.
    pub session_opening: Distribution,
    /// The time from starting the server to an open session.
    pub cold_start: Distribution,
    /// The calls over time.
    pub timeline: Timeline,
}

/// Percentiles in milliseconds. They are null if no call succeeded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[allow(missing_docs)]
pub struct Latency {
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p95: Option<f64>,
    pub p99: Option<f64>,
    pub p999: Option<f64>,
    pub max: Option<f64>,
}

impl Latency {
    /// The usual percentiles, as `percentile` gives them.
    pub fn from_fn(percentile: impl Fn(f64) -> Option<f64>) -> Self {
        let [p50, p90, p95, p99, p999, max] = [50.0, 90.0, 95.0, 99.0, 99.9, 100.0].map(percentile);
        Self { p50, p90, p95, p99, p999, max }
    }
}

/// The load generator's own cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Generator {
    /// The threads that sent calls.
    pub threads: u64,
    /// Its CPU time during the measurement.
    pub cpu_seconds: f64,
    /// At a fixed rate, how late it sent the calls that nothing else held back.
    pub lateness: Distribution,
}

/// A server's use of its machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Footprint {
    /// Its CPU time during the measurement.
    pub cpu_seconds: f64,
    /// The most resident memory that was seen.
    pub peak_bytes: u64,
    /// How much its least memory grew from the second quarter of the run to the last, per call.
    pub growth_bytes_per_call: Option<f64>,
    /// Its resident memory, as seconds into the run and bytes.
    pub memory: Vec<(f64, u64)>,
}

/// One rate that a sweep tried.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SweepStep {
    /// Calls per second.
    pub rate: f64,
    /// The latency at that rate.
    pub latency_ms: Latency,
    /// The calls that failed or were never sent.
    pub errors: u64,
    /// Whether it kept within the bounds.
    pub holds: bool,
}

/// One figure of a comparison.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Change {
    /// `throughput`, `p50` or `p99`.
    pub figure: String,
    /// Its value in the other run, in calls per second or milliseconds.
    pub before: f64,
    /// Its value in this run.
    pub after: f64,
    /// The 99% confidence interval of `after / before`.
    pub interval: (f64, f64),
    /// Whether the whole interval is worse than the tolerance allows.
    pub is_regression: bool,
}

impl Bench {
    /// The calls that were sent and failed.
    pub fn errors(&self) -> u64 {
        self.tool_errors.saturating_add(self.protocol_errors).saturating_add(self.transport_errors)
    }

    /// The histograms of all operations together.
    pub fn timings(&self) -> Timings {
        Timings::sum(self.operations.values())
    }

    /// Works out `requests`, the rates and `latency_ms` from the rest.
    pub fn summarise(&mut self) {
        let per_second = |count: u64| if self.seconds > 0.0 { count as f64 / self.seconds } else { 0.0 };
        (self.ok_per_second, self.errors_per_second) = (per_second(self.ok), per_second(self.errors()));
        self.requests = self.ok.saturating_add(self.errors());
        let timings = self.timings();
        self.latency_ms = Latency::from_fn(|percent| timings.percentile(percent));
    }

    /// All of `parts` as one run. The loads of parts that overlap in time add up; the others follow one another.
    pub fn join(mut parts: Vec<Self>) -> Option<Self> {
        parts.sort_by(|a, b| a.started_at.total_cmp(&b.started_at));
        let mut stretches: Vec<Self> = Vec::new();
        for part in parts {
            match stretches.last_mut() {
                Some(last) if part.started_at < last.started_at + last.seconds => last.add_beside(part),
                _ => stretches.push(part),
            }
        }
        stretches.into_iter().reduce(|mut whole, next| {
            whole.append(next);
            whole
        })
    }

    /// Adds a part that ran at the same time, and began no earlier.
    pub fn add_beside(&mut self, other: Self) {
        increase(&mut self.concurrency, other.concurrency);
        increase(&mut self.generator.threads, other.generator.threads);
        self.rate = self.rate.zip(other.rate).map(|(mine, theirs)| mine + theirs);
        self.add(other.started_at - self.started_at, other);
    }

    /// Adds a part that ran afterwards, leaving out the pause between the two.
    pub fn append(&mut self, other: Self) {
        self.concurrency = self.concurrency.max(other.concurrency);
        self.generator.threads = self.generator.threads.max(other.generator.threads);
        self.rate = self.rate.filter(|_| self.rate == other.rate);
        self.add(self.seconds, other);
    }

    fn add(&mut self, offset: f64, other: Self) {
        self.seconds = self.seconds.max(offset + other.seconds);
        increase(&mut self.ok, other.ok);
        increase(&mut self.tool_errors, other.tool_errors);
        increase(&mut self.protocol_errors, other.protocol_errors);
        increase(&mut self.transport_errors, other.transport_errors);
        increase(&mut self.unsent, other.unsent);
        for (cause, count) in other.causes {
            increase(self.causes.entry(cause).or_default(), count);
        }
        for (name, timings) in other.operations {
            self.operations.entry(name).or_default().add(&timings);
        }
        self.first_event.add(&other.first_event);
        self.session_opening.add(&other.session_opening);
        self.cold_start.add(&other.cold_start);
        self.timeline.overlay(&other.timeline, (offset * 1e3) as u64);
        self.generator.cpu_seconds += other.generator.cpu_seconds;
        self.generator.lateness.add(&other.generator.lateness);
        self.server = match (self.server.take(), other.server) {
            (Some(mine), Some(theirs)) => Some(Footprint {
                cpu_seconds: mine.cpu_seconds + theirs.cpu_seconds,
                peak_bytes: mine.peak_bytes.max(theirs.peak_bytes),
                // Memory over time says something of one process in one stretch only.
                ..Footprint::default()
            }),
            (mine, theirs) => mine.or(theirs),
        };
        self.sweep.extend(other.sweep);
        self.comparison.extend(other.comparison);
        self.summarise();
    }
}

/// A saved report may hold any number, so sums saturate.
fn increase(count: &mut u64, by: u64) {
    *count = count.saturating_add(by);
}

/// A time for people, given in milliseconds.
pub fn time_text(milliseconds: f64) -> String {
    let (value, unit) = match milliseconds {
        ..1.0 => (milliseconds * 1e3, "µs"),
        ..1e3 => (milliseconds, "ms"),
        _ => (milliseconds / 1e3, "s"),
    };
    format!("{} {unit}", crate::section::figure(value))
}

/// A count or a rate for people: about three significant digits below 1,000, and grouped digits from there.
pub fn number_text(value: f64) -> String {
    if value.abs() < 1e3 {
        return crate::section::figure(value);
    }
    let mut text = format!("{value:.0}");
    let digits = text.trim_start_matches('-').len();
    let places: Vec<_> = (3..digits).step_by(3).map(|from_end| text.len() - from_end).collect();
    places.into_iter().for_each(|place| text.insert(place, ','));
    text
}
