//! What a run is to do.

use std::time::{Duration, SystemTime};

use mcp_assay_reports::bench::Bench;

use super::{Gates, pace::Phase};
use crate::driver::{Options, Target};

/// The shape of a run.
pub struct Plan {
    /// The most calls in flight.
    pub concurrency: usize,
    /// Calls per second on a fixed schedule. Without it, each call follows the answer to an earlier one.
    pub rate: Option<f64>,
    /// The length of the measurement, or of each step of a sweep.
    pub time: Duration,
    /// The most calls to measure.
    pub calls: Option<u64>,
    /// The length of the load before the measurement.
    pub warmup: Duration,
    /// When the measurement begins, if not right after the warm-up.
    pub start_at: Option<SystemTime>,
    /// The threads that send over HTTP.
    pub threads: usize,
    /// The handshake-era HTTP sessions that the connections share.
    pub sessions: usize,
    /// Whether each call opens and closes a session of its own.
    pub churn: bool,
    /// How often the server is started afresh after the load, to time that.
    pub cold_starts: u32,
    /// Whether the forms of tools that are not read-only are filled in and accepted.
    pub accept_forms: bool,
    /// Decides the order of a mix, and generated arguments.
    pub seed: u64,
    /// What is to be found out.
    pub goal: Goal,
    /// What fails the run.
    pub gates: Gates,
}

/// What a run is to find out.
pub enum Goal {
    /// The figures of one load.
    Measure,
    /// The highest rate that passes the gates.
    Sweep,
    /// Whether the figures are worse than those of a saved run.
    CompareWithSaved(Box<Bench>),
    /// Whether they are worse than those of another server, in this many rounds each.
    CompareWithTarget(Box<(Target, Options)>, u32),
}

impl Plan {
    /// The measurement. Calls that fall behind a schedule get as long again to go out, but no more than `timeout`.
    pub(super) fn phase(&self, timeout: Duration) -> Phase {
        Phase { time: self.time, rate: self.rate, calls: self.calls, grace: self.time.min(timeout) }
    }
}
