//! A whole run: warm-up, measurement, cold starts and verdicts.

use std::{
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    time::{Duration, Instant, SystemTime},
};

use mcp_assay_reports::{
    Entry, Outcome, Report, Stopped,
    bench::{Bench, Distribution, SweepStep, Timeline, Timings, number_text},
};
use tokio::sync::watch;

use super::{
    Goal, Live, Plan, Workload, compare,
    gates::{self, verdict},
    pace::Phase,
    record::{Harvest, Stopwatch},
    rig::{Halt, Rig},
    stdio::Strays,
    sweep::{Search, falls_behind},
    trial,
};
use crate::{
    driver::{Client, Driver, OpenError, Secrets, Session},
    rules::Trace,
};

/// The causes of failure that are shown with evidence.
const SHOWN_CAUSES: usize = 3;
/// How much of a step of a sweep its late calls get on top.
const SWEEP_GRACE: f64 = 0.25;

/// What a run is doing.
#[derive(Clone, Debug)]
pub struct Status {
    /// The phase, in words.
    pub what: String,
    /// When it began.
    pub since: Instant,
    /// How long it is to last, if that is known.
    pub length: Option<Duration>,
}

/// One run, which can be watched and stopped while it executes.
pub struct Run {
    pub(super) plan: Plan,
    pub(super) live: Arc<Live>,
    pub(super) stop: watch::Sender<bool>,
    status: Mutex<Option<Status>>,
}

impl Run {
    /// A run that has not begun.
    pub fn new(plan: Plan) -> Self {
        Self { plan, live: Arc::default(), stop: watch::Sender::new(false), status: Mutex::default() }
    }

    /// The current phase, and its figures so far.
    pub fn progress(&self) -> Option<(Status, &Live)> {
        Some((self.status.lock().expect("no holder panics").clone()?, &self.live))
    }

    /// Makes [`Run::execute`] finish at once, with what it has measured.
    pub fn stop(&self) {
        self.stop.send_replace(true);
    }

    /// Puts `workload` on the server of `session`, and writes the figures and verdicts to `report`.
    pub async fn execute(&self, session: Session, workload: &Workload, report: &mut Report) -> Result<(), OpenError> {
        let mut rig = match Rig::new(session, workload, self).await {
            Ok(rig) => rig,
            Err(Halt::Open(error)) => return Err(error),
            Err(Halt::Trial(entry)) => {
                report.results.push(*entry);
                return Ok(());
            }
        };
        report.results.push(verdict(trial::RULE, true, "a trial of each operation succeeded".to_owned()));
        let measured = self.measure(&mut rig, workload, report).await;
        let (driver, client, has_ended) = (rig.driver.clone(), rig.client.clone(), rig.has_ended());
        // The figures come first: closing may take longer than an interrupted run is given.
        if let Ok(harvest) = &measured {
            self.conclude(harvest, &rig, report);
        }
        let (stderr, strays) = rig.close().await;
        report.results.extend(stray_lines(strays, driver.secrets()));
        if has_ended {
            report.stopped = Some(Stopped { message: "the server took no more calls".to_owned(), stderr });
        } else if let (Ok(_), Some(bench)) = (&measured, &mut report.bench) {
            bench.cold_start.add(&self.cold_starts(&driver, &client).await?);
        }
        measured.map(drop)
    }

    fn is_stopped(&self) -> bool {
        *self.stop.borrow()
    }

    fn is_over(&self, rig: &Rig) -> bool {
        self.is_stopped() || rig.has_ended()
    }

    fn announce(&self, what: String, length: Option<Duration>) {
        [&self.live.ok, &self.live.failed, &self.live.p99].into_iter().for_each(|figure| figure.store(0, Relaxed));
        *self.status.lock().expect("no holder panics") = Some(Status { what, since: Instant::now(), length });
    }

    async fn phase(&self, rig: &mut Rig<'_>, what: String, phase: Phase) -> Harvest {
        self.announce(what, phase.length());
        rig.run(phase).await
    }

    async fn wait_until(&self, moment: SystemTime) {
        let time = moment.duration_since(SystemTime::now()).unwrap_or_default();
        self.announce("waiting for --start-at".to_owned(), Some(time));
        let _ = tokio::time::timeout(time, self.stop.subscribe().wait_for(|stop| *stop)).await;
    }

    async fn warm_up(&self, rig: &mut Rig<'_>) -> Harvest {
        if self.plan.warmup.is_zero() {
            return Harvest::default();
        }
        let phase = Phase { time: self.plan.warmup, rate: self.plan.rate, calls: None, grace: Duration::ZERO };
        self.phase(rig, "warming up".to_owned(), phase).await
    }

    async fn measure(&self, rig: &mut Rig<'_>, workload: &Workload, report: &mut Report) -> Result<Harvest, OpenError> {
        const SLACK: Duration = Duration::from_millis(250);
        let plan = &self.plan;
        if let Some(moment) = plan.start_at {
            self.wait_until(moment - plan.warmup - SLACK).await;
        }
        let warm_up = self.warm_up(rig).await;
        if let Some(moment) = plan.start_at {
            self.wait_until(moment).await;
            if let Some(late) = moment.elapsed().ok().filter(|late| *late > SLACK) {
                report.notes.push(format!("the measurement began {late:.1?} after --start-at"));
            }
        }
        if self.is_over(rig) {
            report
                .notes
                .extend((warm_up.bench.requests > 0).then(|| "these are the figures of the warm-up".to_owned()));
            return Ok(warm_up);
        }
        if let errors @ 1.. = warm_up.bench.errors() {
            report
                .notes
                .push(format!("{} calls failed in the warm-up, which is not counted", number_text(errors as f64)));
        }
        let phase = plan.phase(rig.driver.options().limits.timeout);
        Ok(match &plan.goal {
            Goal::Measure => self.phase(rig, "measuring".to_owned(), phase).await,
            Goal::Sweep => self.sweep(rig, phase, report).await,
            Goal::CompareWithSaved(saved) => {
                let mut harvest = self.phase(rig, "measuring".to_owned(), phase).await;
                harvest.bench.comparison = compare::separate(saved, &harvest.bench, plan.gates.tolerance);
                if !saved.operations.keys().eq(harvest.bench.operations.keys()) {
                    report.notes.push("the saved run sent other operations than this one".to_owned());
                }
                harvest
            }
            Goal::CompareWithTarget(other, rounds) => {
                let driver = Driver::start(other.0.clone(), other.1.clone()).await?;
                let harvest = self.duel(rig, (&driver, workload), (phase, *rounds), report).await;
                driver.shutdown().await;
                harvest?
            }
        })
    }

    /// The highest step that held; if none did, the last.
    async fn sweep(&self, rig: &mut Rig<'_>, phase: Phase, report: &mut Report) -> Harvest {
        let mut search = Search::from(phase.rate.expect("a sweep has a first rate"));
        let (mut steps, mut best, mut last) = (Vec::new(), None, Harvest::default());
        while let Some(rate) = search.rate().filter(|_| !self.is_over(rig)) {
            let step = Phase { rate: Some(rate), grace: phase.time.mul_f64(SWEEP_GRACE), ..phase };
            last = self.phase(rig, format!("trying {} calls/s", number_text(rate)), step).await;
            if self.is_stopped() {
                break;
            }
            let bench = &last.bench;
            let holds = bench.unsent == 0
                && !falls_behind(bench)
                && self.plan.gates.of_service(bench).iter().all(|entry| entry.outcome == Outcome::Pass);
            steps.push(SweepStep { rate, latency_ms: bench.latency_ms, errors: bench.errors() + bench.unsent, holds });
            search.learn(holds);
            if holds {
                best = Some(std::mem::take(&mut last));
            } else if let Some(note) = gates::bottleneck(bench).filter(|_| search.rate().is_none()) {
                report.notes.push(format!("at {} calls/s, {note}", number_text(rate)));
            }
        }
        let message = match best.as_ref().and_then(|best| best.bench.rate) {
            Some(rate) => {
                format!("the highest rate that held is {} calls/s; the figures are of that step", number_text(rate))
            }
            None => "no rate held; the figures are of the last step".to_owned(),
        };
        report.notes.push(message);
        let mut harvest = best.unwrap_or(last);
        harvest.bench.sweep = steps;
        harvest
    }

    /// Loads `rig` and the server of `driver` in turns.
    async fn duel(
        &self,
        rig: &mut Rig<'_>,
        (driver, workload): (&Driver, &Workload),
        (phase, rounds): (Phase, u32),
        report: &mut Report,
    ) -> Result<Harvest, OpenError> {
        let session = driver.open(&Client::speaking(rig.client.revision.expect("a rig knows its revision"))).await?;
        let mut other = Rig::new(session, workload, self).await.map_err(|halt| match halt {
            Halt::Open(error) => error,
            Halt::Trial(entry) => OpenError::Unreachable {
                message: format!("{}: {}", driver.target(), entry.message),
                stderr: Vec::new(),
            },
        })?;
        self.warm_up(&mut other).await;
        let calls = phase.calls.map(|calls| calls.div_ceil(rounds.into()));
        let phase = Phase { time: phase.time / rounds, grace: phase.grace / rounds, calls, ..phase };
        let (mut whole, mut pairs, mut other_errors) = (None::<Harvest>, Vec::new(), 0);
        // Rounds do not line up with the usual intervals, so each is an interval of its own.
        let mut timeline = Timeline { interval_ms: 0, intervals: Vec::new() };
        for round in 0..rounds {
            let what = |whose: &str| format!("round {} of {rounds}, {whose}", round + 1);
            // Each goes first in every other round, so that a drift of the machine favours neither.
            let early =
                if round % 2 == 0 { Some(self.phase(&mut other, what("the other"), phase).await) } else { None };
            let ours = self.phase(rig, what("the target"), phase).await;
            let theirs = match early {
                Some(harvest) => harvest,
                None => self.phase(&mut other, what("the other"), phase).await,
            };
            other_errors += theirs.bench.errors();
            let is_over = self.is_over(rig) || other.has_ended();
            pairs.extend(compare::figures(&theirs.bench).zip(compare::figures(&ours.bench)).filter(|_| !is_over));
            timeline.intervals.push(Timings::sum(&ours.bench.timeline.intervals));
            match &mut whole {
                Some(whole) => whole.absorb(ours, Bench::append),
                None => whole = Some(ours),
            }
            if is_over {
                break;
            }
        }
        let has_ended = other.has_ended();
        let (stderr, _) = other.close().await;
        report.stopped =
            has_ended.then(|| Stopped { message: format!("{} took no more calls", driver.target()), stderr });
        let errors = number_text(other_errors as f64);
        report.notes.push(format!(
            "compared with {} in {} rounds; {errors} of its calls failed",
            driver.target(),
            pairs.len()
        ));
        let mut whole = whole.unwrap_or_default();
        timeline.interval_ms = (whole.bench.seconds * 1e3) as u64 / timeline.intervals.len() as u64;
        whole.bench.timeline = timeline;
        whole.bench.comparison = compare::paired(&pairs, self.plan.gates.tolerance);
        Ok(whole)
    }

    async fn cold_starts(&self, driver: &Driver, client: &Client) -> Result<Distribution, OpenError> {
        let mut times = Stopwatch::default();
        for number in (1..=self.plan.cold_starts).take_while(|_| !self.is_stopped()) {
            self.announce(format!("cold start {number} of {}", self.plan.cold_starts), None);
            driver.shutdown().await;
            let began = Instant::now();
            driver.restart().await?;
            let session = driver.open(client).await?;
            times.record(began.elapsed(), 1);
            session.close().await;
        }
        Ok(times.take())
    }

    fn conclude(&self, harvest: &Harvest, rig: &Rig, report: &mut Report) {
        let secrets = rig.driver.secrets();
        let mut bench = harvest.bench.clone();
        bench.session_opening.add(&rig.openings);
        let mut entries = if bench.requests > 0 { self.plan.gates.judge(&bench) } else { Vec::new() };
        if matches!(self.plan.goal, Goal::CompareWithSaved(_) | Goal::CompareWithTarget(..)) {
            entries.extend(compare::judge(&bench.comparison, self.plan.gates.tolerance));
        }
        if let Some(errors) =
            entries.iter_mut().find(|entry| entry.rule == gates::ERRORS && entry.outcome == Outcome::Fail)
        {
            let mut causes: Vec<_> = bench.causes.iter().collect();
            causes.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
            let proofs = causes.iter().take(SHOWN_CAUSES).filter_map(|(cause, _)| harvest.examples.get(*cause));
            errors.evidence = proofs.flat_map(|proof| proof.evidence(secrets)).collect();
            // A server that we started and that broke down has usually said why.
            let stderr = Some(Trace::Stderr(rig.stderr())).filter(|_| bench.transport_errors > 0 && !rig.has_ended());
            errors.evidence.extend(stderr.and_then(|stderr| stderr.evidence(secrets)));
        }
        // A gate that was asked for and could not be judged must not let a build pass.
        let unjudged =
            entries.iter().find(|entry| entry.outcome == Outcome::Inconclusive).map(|entry| entry.message.clone());
        let unjudged = unjudged.or_else(|| (bench.requests == 0).then(|| "no call was made; raise --time".to_owned()));
        report.stopped = report.stopped.take().or(unjudged.map(|message| Stopped { message, stderr: Vec::new() }));
        report.results.extend(entries);
        report.notes.extend(gates::bottleneck(&bench));
        report.bench = Some(bench);
    }
}

fn stray_lines(Strays { count, first }: Strays, secrets: &Secrets) -> Option<Entry> {
    let message =
        format!("lines on stdout that are no message, or answer no call in flight: {}", number_text(count as f64));
    let fix = Some("Answer each request once, with its id, and write everything else to stderr.".to_owned());
    Some(Entry {
        evidence: Vec::from_iter(first?.evidence(secrets)),
        fix,
        ..verdict("bench/stray-lines", false, message)
    })
}
