//! When calls start: as soon as a lane is free, or on a fixed schedule.

use std::{
    cell::Cell,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use tokio::sync::Notify;

/// How early a call may go out. It covers the delay of waking a thread, which would otherwise count as latency.
const LEAD: Duration = Duration::from_micros(250);
/// The least time between two rings, so that a high rate does not spend its CPU on waking up.
const SHORTEST_BEAT: Duration = Duration::from_micros(100);

/// One stretch of load.
#[derive(Clone, Copy, Debug)]
pub struct Phase {
    /// How long calls are started.
    pub time: Duration,
    /// Calls per second, if they keep to a schedule.
    pub rate: Option<f64>,
    /// The most calls.
    pub calls: Option<u64>,
    /// How long after `time` calls that are behind their schedule are still sent.
    pub grace: Duration,
}

impl Phase {
    /// The calls of all workers together.
    fn total(&self) -> u64 {
        let scheduled = self.rate.map(|rate| (rate * self.time.as_secs_f64()).ceil() as u64);
        self.calls.into_iter().chain(scheduled).min().unwrap_or(u64::MAX)
    }

    /// How long it lasts by plan, unless only the server's speed can tell.
    pub fn length(&self) -> Option<Duration> {
        match self.rate {
            Some(rate) => Some(Duration::from_secs_f64(self.total() as f64 / rate)),
            None => self.calls.is_none().then_some(self.time),
        }
    }
}

/// One worker's share of a fixed rate.
#[derive(Clone, Copy)]
struct Schedule {
    first: Instant,
    seconds_apart: f64,
}

impl Schedule {
    fn due(&self, call: u64) -> Instant {
        self.first + Duration::from_secs_f64(self.seconds_apart * call as f64)
    }
}

/// Permission to start a call.
pub struct Turn {
    /// What its latency counts from: its place in the schedule, or now if that is earlier.
    pub start: Instant,
    /// When it is really sent.
    pub now: Instant,
    /// Whether its lane was waiting for it, so that any delay is ours.
    pub was_awaited: bool,
}

/// Hands out the turns of one worker.
pub struct Pace {
    schedule: Option<Schedule>,
    cutoff: Instant,
    quota: u64,
    is_closed: Cell<bool>,
    taken: Cell<u64>,
    /// Wakes the lane that has waited the shortest, so that only as many connections are used as the rate needs.
    bell: Arc<Notify>,
    _metronome: Option<mpsc::Sender<()>>,
}

impl Pace {
    /// The pace of worker number `index` of `workers`, from `begin`.
    pub fn new(phase: Phase, begin: Instant, index: usize, workers: usize) -> Self {
        let quota = phase.total().saturating_sub(index as u64).div_ceil(workers as u64);
        let schedule = phase.rate.map(|rate| Schedule {
            first: begin + Duration::from_secs_f64(index as f64 / rate),
            seconds_apart: workers as f64 / rate,
        });
        let bell = Arc::new(Notify::new());
        Self {
            schedule,
            cutoff: begin + phase.time + schedule.map_or(Duration::ZERO, |_| phase.grace),
            quota,
            is_closed: Cell::new(false),
            taken: Cell::new(0),
            _metronome: schedule.map(|schedule| start_metronome(schedule, quota, Arc::clone(&bell))),
            bell,
        }
    }

    /// Waits for the next turn. There is none once the phase is over.
    pub async fn turn(&self) -> Option<Turn> {
        let mut was_awaited = false;
        loop {
            let (call, now) = (self.taken.get(), Instant::now());
            if call >= self.quota || self.was_closed() || now >= self.cutoff {
                self.bell.notify_waiters();
                return None;
            }
            let due = self.schedule.map_or(now, |schedule| schedule.due(call));
            if due <= now + LEAD {
                self.taken.set(call + 1);
                if self.schedule.is_some_and(|schedule| schedule.due(call + 1) <= now + LEAD) {
                    self.bell.notify_last();
                }
                return Some(Turn { start: due.min(now), now, was_awaited });
            }
            self.bell.notified().await;
            was_awaited = true;
        }
    }

    /// Ends the phase early, with nothing left owing.
    pub fn close(&self) {
        self.is_closed.set(true);
    }

    pub fn was_closed(&self) -> bool {
        self.is_closed.get()
    }

    /// When the calls were due that got no turn, in at most a thousand groups, each with its size.
    pub fn missed(&self) -> impl Iterator<Item = (Instant, u64)> {
        let first = self.taken.get();
        let end = if self.was_closed() { first } else { self.quota };
        let size = (end - first).div_ceil(1000).max(1);
        self.schedule.into_iter().flat_map(move |schedule| {
            (first..end).step_by(size as usize).map(move |call| (schedule.due(call), size.min(end - call)))
        })
    }
}

/// Rings `bell` as calls fall due, until the returned sender is dropped.
///
/// It is a thread because the runtime's timers tick in milliseconds, which would send calls late and in bursts.
fn start_metronome(schedule: Schedule, quota: u64, bell: Arc<Notify>) -> mpsc::Sender<()> {
    let (alive, dropped) = mpsc::channel();
    std::thread::spawn(move || {
        let mut call = 0;
        while call < quota {
            let wait = schedule.due(call).saturating_duration_since(Instant::now() + LEAD);
            if dropped.recv_timeout(wait.max(SHORTEST_BEAT)) != Err(mpsc::RecvTimeoutError::Timeout) {
                return;
            }
            let horizon = Instant::now() + LEAD;
            bell.notify_last();
            while call < quota && schedule.due(call) <= horizon {
                call += 1;
            }
        }
    });
    alive
}
