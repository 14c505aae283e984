//! Histograms of durations, in a form that merges without loss.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The most intervals in a timeline. A longer run gets longer intervals.
const MAX_INTERVALS: u64 = 120;

/// How often each duration was seen, by nanoseconds. A duration is the middle of its bucket of an HDR histogram.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Distribution(pub BTreeMap<u64, u64>);

impl Distribution {
    /// How many durations it holds.
    pub fn count(&self) -> u64 {
        self.0.values().fold(0, |sum, count| sum.saturating_add(*count))
    }

    /// Adds the durations of `other`.
    pub fn add(&mut self, other: &Self) {
        for (nanoseconds, count) in &other.0 {
            super::increase(self.0.entry(*nanoseconds).or_default(), *count);
        }
    }

    /// The milliseconds that `percent` of the durations do not exceed.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        // The margin keeps 99.9% of 1,000 from being rounded up to the thousandth.
        let mut rank = ((percent / 100.0 * self.count() as f64 - 1e-9).ceil() as u64).max(1);
        let reached = self.0.iter().find(|(_, count)| {
            rank = rank.saturating_sub(**count);
            rank == 0
        });
        reached.map(|(nanoseconds, _)| *nanoseconds as f64 / 1e6)
    }
}

/// How long some calls took.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Timings {
    /// The calls that succeeded.
    pub ok: Distribution,
    /// The calls that failed, and the wait of those that were never sent.
    pub failed: Distribution,
}

impl Timings {
    /// All of `parts` together.
    pub fn sum<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        parts.into_iter().for_each(|part| sum.add(part));
        sum
    }

    /// Adds the calls of `other`.
    pub fn add(&mut self, other: &Self) {
        self.ok.add(&other.ok);
        self.failed.add(&other.failed);
    }

    /// A percentile in milliseconds, if any call succeeded. A slow failure can raise it; a quick one cannot lower it.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        let of_successes = self.ok.percentile(percent)?;
        if self.failed.0.is_empty() {
            return Some(of_successes);
        }
        let mut all = self.failed.clone();
        all.add(&self.ok);
        all.percentile(percent).map(|of_all| of_all.max(of_successes))
    }
}

/// The calls of a run, by when they ended. Its buckets are about 5% wide.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Timeline {
    /// The length of each interval.
    pub interval_ms: u64,
    /// The intervals, from the start of the run.
    pub intervals: Vec<Timings>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { interval_ms: Self::SHORTEST_INTERVAL_MS, intervals: Vec::new() }
    }
}

impl Timeline {
    /// The length of the intervals of a short run.
    pub const SHORTEST_INTERVAL_MS: u64 = 250;

    /// Adds calls that ended `at_ms` into the run.
    pub fn add(&mut self, at_ms: u64, timings: &Timings) {
        while at_ms.checked_div(self.interval_ms).is_none_or(|index| index >= MAX_INTERVALS) {
            self.coarsen();
        }
        let index = (at_ms / self.interval_ms) as usize;
        self.intervals.resize_with(self.intervals.len().max(index + 1), Timings::default);
        self.intervals[index].add(timings);
    }

    /// Adds a timeline that began `offset_ms` later.
    pub(super) fn overlay(&mut self, other: &Self, offset_ms: u64) {
        while self.interval_ms < other.interval_ms {
            self.coarsen();
        }
        for (index, timings) in (0u64..).zip(&other.intervals) {
            let middle = index.saturating_mul(other.interval_ms).saturating_add(other.interval_ms / 2);
            self.add(middle.saturating_add(offset_ms), timings);
        }
    }

    /// The length of each interval in seconds.
    pub fn interval(&self) -> f64 {
        self.interval_ms.max(1) as f64 / 1e3
    }

    fn coarsen(&mut self) {
        self.interval_ms = self.interval_ms.saturating_mul(2).max(1);
        self.intervals = self.intervals.chunks(2).map(Timings::sum).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(milliseconds: &[(u64, u64)]) -> Distribution {
        Distribution(milliseconds.iter().map(|(time, count)| (time * 1_000_000, *count)).collect())
    }

    #[test]
    fn percentiles_are_by_rank() {
        let times = of(&[(1, 500), (2, 499), (9, 1)]);
        let found = [0.0, 50.0, 50.1, 99.9, 100.0].map(|percent| times.percentile(percent).unwrap());
        assert_eq!(found, [1.0, 1.0, 2.0, 2.0, 9.0]);
    }

    #[test]
    fn failures_never_lower_a_percentile() {
        let timings = |failed| Timings { ok: of(&[(10, 90)]), failed: of(&[failed]) };
        assert_eq!(timings((1, 1000)).percentile(50.0), Some(10.0));
        assert_eq!(timings((500, 10)).percentile(99.0), Some(500.0));
        assert_eq!(Timings { ok: of(&[]), failed: of(&[(1, 5)]) }.percentile(50.0), None);
    }

    #[test]
    fn a_long_timeline_keeps_every_call_in_bounded_space() {
        let mut timeline = Timeline::default();
        (0..10_000).for_each(|step| timeline.add(step * 250, &Timings { ok: of(&[(1, 2)]), failed: of(&[]) }));
        assert!(timeline.intervals.len() as u64 <= MAX_INTERVALS);
        assert_eq!(Timings::sum(&timeline.intervals).ok.count(), 20_000);
    }
}
