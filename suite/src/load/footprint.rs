//! What a phase costs in CPU and memory: our own process, and a server with its children.

use std::{
    collections::HashMap,
    sync::mpsc::{self, RecvTimeoutError},
    thread::JoinHandle,
    time::{Duration, Instant},
};

use mcp_assay_reports::bench::{Bench, Footprint};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

const FIRST_GAP: Duration = Duration::from_millis(250);
const MAX_POINTS: usize = 240;
/// Looking for new children reads every process of the machine, so only one look in this many does.
const LOOKS_PER_SEARCH: usize = 8;
/// The fewest looks from which growth is worked out.
const GROWTH_POINTS: usize = 8;

/// Watches on a thread of its own, so that no call waits for it.
pub struct Watcher {
    alive: mpsc::Sender<()>,
    thread: JoinHandle<Meter>,
}

struct Meter {
    system: System,
    own: Pid,
    root: Option<Pid>,
    /// The server and its descendants.
    family: Vec<Pid>,
    /// The CPU milliseconds of each process when it was last seen.
    clocks: HashMap<Pid, u64>,
    own_cpu_seconds: f64,
    server: Footprint,
    began: Instant,
}

impl Watcher {
    /// Starts watching, if this system can tell.
    pub fn start(server: Option<u32>) -> Option<Self> {
        let mut meter = Meter {
            system: System::new().ok()?,
            own: Pid::from_u32(std::process::id()),
            root: server.map(Pid::from_u32),
            family: Vec::new(),
            clocks: HashMap::new(),
            own_cpu_seconds: 0.0,
            server: Footprint::default(),
            began: Instant::now(),
        };
        meter.look(true);
        (meter.own_cpu_seconds, meter.server.cpu_seconds) = (0.0, 0.0);
        let (alive, dropped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let (mut gap, mut looks) = (FIRST_GAP, 0usize);
            while dropped.recv_timeout(gap) == Err(RecvTimeoutError::Timeout) {
                looks += 1;
                meter.look(looks.is_multiple_of(LOOKS_PER_SEARCH));
                if meter.server.memory.len() >= MAX_POINTS {
                    meter.server.memory = meter.server.memory.iter().step_by(2).copied().collect();
                    gap *= 2;
                }
            }
            meter.look(false);
            meter
        });
        Some(Self { alive, thread })
    }

    /// Stops, and writes the costs into `bench`.
    pub fn finish(self, bench: &mut Bench) {
        drop(self.alive);
        let mut meter = self.thread.join().expect("watching does not panic");
        bench.generator.cpu_seconds = meter.own_cpu_seconds;
        let calls_per_second = bench.ok_per_second + bench.errors_per_second;
        let growth = bytes_per_second(&meter.server.memory).filter(|_| calls_per_second > 0.0);
        meter.server.growth_bytes_per_call = growth.map(|growth| growth / calls_per_second);
        bench.server = Some(meter.server).filter(|server| server.peak_bytes > 0);
    }
}

impl Meter {
    fn look(&mut self, searches: bool) {
        let facts = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
        if let Some(root) = self.root.filter(|_| searches) {
            self.system.refresh_processes_specifics(ProcessesToUpdate::All, true, facts);
            let parents = |pid| std::iter::successors(Some(pid), |pid| self.system.process(*pid)?.parent());
            let all = self.system.processes().keys().copied();
            self.family = all.filter(|pid| parents(*pid).take(64).any(|ancestor| ancestor == root)).collect();
        } else {
            let watched = [&self.family[..], &[self.own]].concat();
            self.system.refresh_processes_specifics(ProcessesToUpdate::Some(&watched), true, facts);
        }
        let mut spent = |pid: Pid| {
            let Some(clock) = self.system.process(pid).map(|process| process.accumulated_cpu_time()) else {
                return 0.0;
            };
            clock.saturating_sub(self.clocks.insert(pid, clock).unwrap_or(0)) as f64 / 1e3
        };
        self.own_cpu_seconds += spent(self.own);
        self.server.cpu_seconds += self.family.iter().map(|pid| spent(*pid)).sum::<f64>();
        self.clocks.retain(|pid, _| self.system.process(*pid).is_some());
        let bytes =
            self.family.iter().filter_map(|pid| self.system.process(*pid)).map(|process| process.memory()).sum();
        if bytes > 0 {
            self.server.peak_bytes = self.server.peak_bytes.max(bytes);
            self.server.memory.push(((self.began.elapsed().as_secs_f64() * 1e2).round() / 1e2, bytes));
        }
    }
}

/// How fast the floor of `memory` rises. The first quarter is left to caches, and minima see past a collector's teeth.
fn bytes_per_second(memory: &[(f64, u64)]) -> Option<f64> {
    let quarter = Some(memory.len() / 4).filter(|_| memory.len() >= GROWTH_POINTS)?;
    let (early, late) = (&memory[quarter..2 * quarter], &memory[memory.len() - quarter..]);
    let floor = |part: &[(f64, u64)]| part.iter().map(|(_, bytes)| *bytes).min().unwrap_or_default() as f64;
    Some((floor(late) - floor(early)) / (late[0].0 - early[0].0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leak_is_told_from_a_collector_and_from_warming_up() {
        let growth =
            |bytes: fn(u64) -> u64| bytes_per_second(&Vec::from_iter((0..40).map(|at| (at as f64, bytes(at)))));
        assert_eq!(growth(|at| 1000 + at * 7), Some(7.0));
        assert_eq!(growth(|at| 1000 + at % 7 * 500), Some(0.0));
        assert_eq!(growth(|at| at.min(9) * 1000), Some(0.0));
    }
}
