//! The geometry of a line plot, in percent of its frame, so that its labels keep their size on any screen.

use crate::Plot;
use crate::section::figure;

/// The most points drawn of one line.
const MAX_POINTS: usize = 600;
/// The steps between the labels of an axis.
const STEPS: u8 = 4;

/// A plot, ready for the template.
pub(super) struct Chart {
    /// The `points` attribute of each line.
    pub lines: Vec<String>,
    /// The labels of the vertical axis, from the top.
    pub y_labels: Vec<String>,
    pub x_labels: Vec<String>,
}

impl Chart {
    pub fn new(plot: &Plot) -> Self {
        let points = || plot.series.iter().flat_map(|series| &series.points);
        let left = points().map(|(x, _)| *x).reduce(f64::min).unwrap_or(0.0);
        let width = points().map(|(x, _)| x - left).reduce(f64::max).filter(|width| *width > 0.0).unwrap_or(1.0);
        let top = round_up(points().map(|(_, y)| *y).fold(0.0, f64::max) / f64::from(STEPS)) * f64::from(STEPS);

        let lines = plot.series.iter().map(|series| {
            // Keeping the peak of each stretch keeps a stall visible.
            let stretches = series.points.chunks(series.points.len().div_ceil(MAX_POINTS).max(1));
            let peaks = stretches.filter_map(|stretch| stretch.iter().max_by(|a, b| a.1.total_cmp(&b.1)));
            let placed =
                peaks.map(|(x, y)| format!("{:.2},{:.2}", (x - left) / width * 100.0, 100.0 - y / top * 100.0));
            // A line of one point is drawn as a dot only if the point is repeated.
            match placed.collect::<Vec<_>>().as_slice() {
                [only] => format!("{only} {only}"),
                several => several.join(" "),
            }
        });
        let shares = (0..=STEPS).map(|step| f64::from(step) / f64::from(STEPS));
        Self {
            lines: lines.collect(),
            y_labels: shares.clone().rev().map(|share| figure(top * share)).collect(),
            x_labels: shares.map(|share| figure(left + width * share)).collect(),
        }
    }
}

/// The next round number at or above `value`.
fn round_up(value: f64) -> f64 {
    let magnitude = 10f64.powf(value.log10().floor());
    let mut rounds = [1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 7.5, 10.0].into_iter().map(|factor| factor * magnitude);
    rounds.find(|round| *round >= value && *round > 0.0).unwrap_or(1.0)
}
