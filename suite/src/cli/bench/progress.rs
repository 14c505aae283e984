//! One line on a terminal that shows a run as it goes.

use std::{pin::pin, sync::atomic::Ordering::Relaxed, time::Duration};

use indicatif::{ProgressBar, ProgressStyle};
use mcp_assay_reports::bench::{number_text, time_text};

use crate::load::Run;

const TICK: Duration = Duration::from_millis(250);
const STEPS: u64 = 1000;

/// Awaits `work`, with the progress of `run` on stderr if that is a terminal.
pub async fn showing<T>(run: &Run, work: impl Future<Output = T>) -> T {
    let style = ProgressStyle::with_template("{prefix:.bold} {bar:20.cyan} {wide_msg}").expect("the template is valid");
    let bar = ProgressBar::new(STEPS).with_style(style);
    let mut work = pin!(work);
    loop {
        if let Ok(outcome) = tokio::time::timeout(TICK, &mut work).await {
            bar.finish_and_clear();
            return outcome;
        }
        let Some((status, live)) = run.progress().filter(|_| !bar.is_hidden()) else { continue };
        let elapsed = status.since.elapsed();
        let [ok, failed, p99] = [&live.ok, &live.failed, &live.p99].map(|figure| figure.load(Relaxed) as f64);
        let mut line = format!("{} s", elapsed.as_secs());
        if ok + failed > 0.0 {
            // The counts are of whole ticks.
            let counted = TICK.mul_f64(elapsed.div_duration_f64(TICK).floor().max(1.0)).as_secs_f64();
            let [rate, failed] = [ok / counted, failed].map(number_text);
            line += &format!("  {rate} calls/s  p99 {}  {failed} failed", time_text(p99 / 1e6));
        }
        bar.set_prefix(status.what);
        bar.set_message(line);
        bar.set_position(status.length.map_or(0.0, |length| elapsed.div_duration_f64(length) * STEPS as f64) as u64);
    }
}
