//! Threads that each run some HTTP lanes on a runtime of their own, and share nothing while they do.

use std::{io, sync::Arc, time::Instant};

use mcp_assay_reports::bench::Bench;
use tokio::sync::{mpsc, oneshot};

use super::{
    http::{Dial, HttpLane, Route, SessionHeaders},
    lane::{Brief, Desk},
    pace::Phase,
    record::Harvest,
};

/// Room for JSON at the limit on nesting. Untouched pages cost nothing.
const STACK_BYTES: usize = 64 << 20;

type Job = (Phase, Instant, oneshot::Sender<Harvest>);

/// The workers. They keep their connections from phase to phase, and end when this is dropped.
pub struct Crew(Vec<mpsc::UnboundedSender<Job>>);

impl Crew {
    /// Spreads `lanes` over the workers of `brief`, and over `sessions`. `dial` gives each worker its way to connect.
    pub fn start<D: Dial>(
        brief: &Arc<Brief>,
        lanes: usize,
        (route, sessions): (&Route, &[SessionHeaders]),
        dial: impl Fn() -> io::Result<D>,
    ) -> io::Result<Self> {
        let start_worker = |index| {
            let (jobs, mut queue) = mpsc::unbounded_channel::<Job>();
            let own = (index..lanes).step_by(brief.workers);
            let sessions: Vec<_> = own.map(|lane| sessions[lane % sessions.len()].clone()).collect();
            let (brief, route, dial) = (Arc::clone(brief), route.clone(), dial()?);
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let work = async move || {
                let desk = Desk::new(brief, index);
                let lane = |session| HttpLane::new(dial.clone(), route.clone(), session);
                let mut lanes: Vec<_> = sessions.into_iter().map(lane).collect();
                while let Some((phase, begin, done)) = queue.recv().await {
                    let _ = done.send(desk.drive(&mut lanes, phase, begin).await);
                }
            };
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || runtime.block_on(work()))?;
            Ok(jobs)
        };
        (0..brief.workers).map(start_worker).collect::<io::Result<_>>().map(Self)
    }

    pub async fn run(&self, phase: Phase, begin: Instant) -> Harvest {
        let order = |worker: &mpsc::UnboundedSender<Job>| {
            let (done, harvest) = oneshot::channel();
            let _ = worker.send((phase, begin, done));
            harvest
        };
        let mut whole = Harvest::default();
        for harvest in self.0.iter().map(order).collect::<Vec<_>>() {
            whole.absorb(harvest.await.expect("no worker panics"), Bench::add_beside);
        }
        whole
    }
}
