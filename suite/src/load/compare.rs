//! Whether one run is worse than another by more than noise explains.
//!
//! Figures are compared as logarithms of ratios, with Student's t over rounds or over stretches of a run.

use mcp_assay_reports::{
    Entry, Outcome,
    bench::{Bench, Change, Timings},
};

use super::gates::verdict;

const FIGURES: [&str; 3] = ["throughput", "p50", "p99"];
/// The stretches that a single run is cut into, to see how much it varies.
const STRETCHES: usize = 10;
const FEWEST_OBSERVATIONS: usize = 3;

/// The values of [`FIGURES`].
pub type Figures = [f64; 3];

/// The figures of a run or round, if any call in it succeeded.
pub fn figures(bench: &Bench) -> Option<Figures> {
    Some([bench.ok_per_second, bench.latency_ms.p50?, bench.latency_ms.p99?])
}

/// The two-sided 99% quantile of Student's t, erring on the wide side between the rows of its table.
fn t_quantile(observations: usize) -> f64 {
    const BY_DEGREES: [f64; 10] = [63.657, 9.925, 5.841, 4.604, 4.032, 3.707, 3.499, 3.355, 3.250, 3.169];
    match observations - 1 {
        degrees @ 0..=10 => BY_DEGREES[degrees - 1],
        11..15 => 3.106,
        15..30 => 2.947,
        _ => 2.750,
    }
}

/// The mean of the logarithms of `values`, and the variance of that mean.
fn log_mean(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let logs: Vec<_> = values.map(f64::ln).collect();
    let count = logs.len() as f64;
    let mean = logs.iter().sum::<f64>() / count;
    (mean, logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0) / count)
}

fn change(index: usize, (before, after): (f64, f64), variance: f64, observations: usize, tolerance: f64) -> Change {
    let (ratio, margin) = (after / before, (t_quantile(observations) * variance.sqrt()).exp());
    let interval = (ratio / margin, ratio * margin);
    let is_regression = if index == 0 { interval.1 < 1.0 - tolerance } else { interval.0 > 1.0 + tolerance };
    Change { figure: FIGURES[index].to_owned(), before, after, interval, is_regression }
}

/// Compares rounds that ran in pairs, so that whatever slowed both cancels out. Too few rounds give nothing.
pub fn paired(rounds: &[(Figures, Figures)], tolerance: f64) -> Vec<Change> {
    let compare = |index: usize| {
        let (before, _) = log_mean(rounds.iter().map(|(before, _)| before[index]));
        let (step, variance) = log_mean(rounds.iter().map(|(before, after)| after[index] / before[index]));
        change(index, (before.exp(), (before + step).exp()), variance, rounds.len(), tolerance)
    };
    if rounds.len() < FEWEST_OBSERVATIONS { Vec::new() } else { (0..FIGURES.len()).map(compare).collect() }
}

/// Compares two separate runs. Runs that are too short give nothing.
pub fn separate(before: &Bench, after: &Bench, tolerance: f64) -> Vec<Change> {
    let parts = [before, after].map(stretches);
    let observations = parts[0].len().min(parts[1].len());
    let Some((before, after)) = figures(before).zip(figures(after)).filter(|_| observations >= FEWEST_OBSERVATIONS)
    else {
        return Vec::new();
    };
    let compare = |index: usize| {
        let variance = parts.iter().map(|run| log_mean(run.iter().map(|stretch| stretch[index])).1).sum();
        change(index, (before[index], after[index]), variance, observations, tolerance)
    };
    (0..FIGURES.len()).map(compare).collect()
}

/// The figures of equal stretches of a run. Only their spread is used, so a count stands for the throughput.
fn stretches(bench: &Bench) -> Vec<Figures> {
    let whole = ((bench.seconds / bench.timeline.interval()) as usize).min(bench.timeline.intervals.len());
    let sums = bench.timeline.intervals[..whole].chunks_exact((whole / STRETCHES).max(1)).map(Timings::sum);
    sums.filter_map(|sum| Some([sum.ok.count() as f64, sum.percentile(50.0)?, sum.percentile(99.0)?])).collect()
}

/// A verdict on each change.
pub fn judge(changes: &[Change], tolerance: f64) -> Vec<Entry> {
    const RULE: &str = "bench/regression";
    if changes.is_empty() {
        let message = "there are too few successful calls to compare; raise --time".to_owned();
        return vec![Entry { outcome: Outcome::Inconclusive, ..verdict(RULE, false, message) }];
    }
    let judge_one = |Change { figure, before, after, interval, is_regression }: &Change| {
        let [middle, low, high] = [after / before, interval.0, interval.1].map(|ratio| (ratio - 1.0) * 100.0);
        let allowed = tolerance * 100.0;
        let message =
            format!("{figure} changed by {middle:+.1}% ({low:+.1}% to {high:+.1}%); --tolerance is {allowed:.1}%");
        Entry { subject: Some(figure.clone()), ..verdict(RULE, !is_regression, message) }
    };
    changes.iter().map(judge_one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 500 comparisons fail when the machine drifts, rounds vary by 20%, and we are `slowdown` as slow.
    fn failures(slowdown: f64) -> usize {
        let mut random = fastrand::Rng::with_seed(7);
        let mut comparison = || {
            let mut round = || {
                let drift = 1.0 + random.f64();
                let mut run = |slowness: f64| {
                    let mut time = || drift * slowness * (0.8 + 0.4 * random.f64());
                    [1.0 / time(), time(), time()]
                };
                (run(1.0), run(slowdown))
            };
            paired(&Vec::from_iter((0..10).map(|_| round())), 0.1)
        };
        (0..500).filter(|_| comparison().iter().any(|change| change.is_regression)).count()
    }

    #[test]
    fn noise_passes_and_a_real_slowdown_fails() {
        assert_eq!([0.5, 1.0, 1.6].map(failures), [0, 0, 500]);
    }
}
