//! Packs the cases of a plan into batches, and keeps slow ones from holding up the rest.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::{
    case::{Act, Case, Layer, Move},
    corpus::Corpus,
    handles::takes_id,
    layers::http::SESSION_END,
    plan::Plan,
    surface::Surface,
};
use crate::Shard;

/// Moves in one batch. A session forgets older frames, and so could not place a late answer to an irregular one.
const BATCH: usize = 256;
const IRREGULAR_BATCH: usize = 96;
/// The most work for the server in one batch, as far as that is known.
const BATCH_COST: Duration = Duration::from_millis(400);
/// HTTP requests in flight at once. Simple servers have a backlog of five connections.
const HTTP_WINDOW: usize = 4;
/// A request is slow if it never takes less than this, over a few round trips.
const SLOW: Duration = Duration::from_millis(80);
/// Slow cases get one part in this many of a timed run; in a counted run, one follows this many batches.
const SLOW_SHARE: u32 = 5;
/// Slow cases that may wait for their turn, at the boundaries and later.
const WAITING_SLOW: [usize; 2] = [2048, 64];
/// Draws in a row that may give no case before the plan counts as spent.
const BARREN_DRAWS: u32 = 20_000;

#[derive(Default)]
pub struct Batch {
    pub moves: Vec<Move>,
    /// The layer of each case.
    pub layers: Vec<Layer>,
    pub is_slow: bool,
    /// Whether its answers tell what is slow, so that no other batch may be made before they come.
    pub has_examples: bool,
    /// Whether its last move may be joined by the next.
    is_open: bool,
}

pub struct Feed<'a> {
    pub plan: Plan<'a>,
    pub corpus: Corpus,
    surface: &'a Surface,
    shard: Shard,
    /// How many more cases may be given out.
    pub quota: u64,
    /// Whether requests may overlap where a case does not ask for that.
    pub may_overlap: bool,
    /// When a timed run began.
    began: Option<Instant>,
    pub time_on_slow: Duration,
    batches_since_slow: u32,
    /// Cases that were drawn, and are given out next.
    held: VecDeque<Case>,
    slow: VecDeque<Case>,
}

impl<'a> Feed<'a> {
    pub fn new(plan: Plan<'a>, surface: &'a Surface, shard: Shard, is_timed: bool) -> Self {
        Self {
            plan,
            corpus: Corpus::of(surface),
            surface,
            shard,
            quota: 0,
            may_overlap: true,
            began: is_timed.then(Instant::now),
            time_on_slow: Duration::ZERO,
            batches_since_slow: 0,
            held: VecDeque::new(),
            slow: VecDeque::new(),
        }
    }

    /// The next batch, without the cases that are `unwanted`. It is empty when there are no more.
    pub fn batch(&mut self, unwanted: &dyn Fn(&[Move]) -> bool) -> Batch {
        let mut batch = Batch { moves: Vec::with_capacity(BATCH + BATCH / 4), ..Batch::default() };
        let is_slow_due = match self.began {
            Some(began) => self.time_on_slow * SLOW_SHARE < began.elapsed() && self.batches_since_slow > 0,
            None => self.batches_since_slow >= SLOW_SHARE,
        };
        if !is_slow_due || self.slow.is_empty() {
            self.fill(&mut batch, unwanted);
            self.batches_since_slow += 1;
        }
        while batch.moves.is_empty()
            && self.quota > 0
            && let Some(case) = self.slow.pop_front()
        {
            if !unwanted(&case.moves) {
                (batch.is_slow, self.batches_since_slow) = (true, 0);
                self.add(&mut batch, case.careful());
            }
        }
        batch
    }

    /// Takes back cases that were not played, to give them out again before any other.
    pub fn unbatch(&mut self, batch: Batch) {
        let cases = batch.moves.chunk_by(|a, b| a.case == b.case).zip(batch.layers);
        for (moves, layer) in cases.collect::<Vec<_>>().into_iter().rev() {
            let is_careful = moves.len() > 1 && moves.iter().all(|one| !one.joins)
                || moves[0].bend.is_some() && moves[0].is_regular();
            self.held.push_front(Case { layer, moves: moves.to_vec(), is_careful });
            self.quota += 1;
        }
    }

    fn fill(&mut self, batch: &mut Batch, unwanted: &dyn Fn(&[Move]) -> bool) {
        let is_regular = |moves: &[Move]| moves.iter().all(Move::is_regular);
        let (mut cost, mut barren, mut kind) = (Duration::ZERO, 0, None);
        while self.quota > 0 && barren < BARREN_DRAWS {
            let is_ours = self.shard.owns(self.plan.next);
            let drawn = self.held.pop_front().or_else(|| self.plan.advance(&self.corpus, is_ours));
            barren += 1;
            let Some(case) = drawn.filter(|case| !case.moves.is_empty() && !unwanted(&case.moves)) else { continue };
            if case.moves.iter().any(|one| self.is_slow(one)) {
                if !self.postpone(case) && (batch.moves.is_empty() && barren > BATCH as u32) {
                    return;
                }
                continue;
            }
            // What a server sends after an irregular frame is judged by fewer rules, so the two kinds stay apart.
            let own_kind = (is_regular(&case.moves), self.plan.has_examples());
            if *kind.get_or_insert(own_kind) != own_kind {
                self.held.push_front(case);
                return;
            }
            batch.has_examples = own_kind.1;
            let ends_session = case.moves.iter().any(|one| one.kind == SESSION_END);
            cost +=
                case.moves.iter().map(|one| one.topic.record.cost().saturating_sub(self.surface.round_trip * 4)).sum();
            self.add(batch, case);
            barren = 0;
            if ends_session
                || cost > BATCH_COST && self.began.is_some()
                || batch.moves.len() >= if own_kind.0 { BATCH } else { IRREGULAR_BATCH }
            {
                return;
            }
        }
    }

    fn is_slow(&self, one: &Move) -> bool {
        one.is_asked_to_wait() || one.is_frame() && one.topic.record.is_slower_than(SLOW + 4 * self.surface.round_trip)
    }

    /// Tells whether there was room.
    fn postpone(&mut self, case: Case) -> bool {
        let has_room = self.slow.len() < WAITING_SLOW[usize::from(!self.plan.has_boundary_cases())];
        // Only a slow call can be cancelled while it runs.
        let cancels = self.plan.has_boundary_cases()
            && case.moves.len() < 8
            && case.moves.iter().any(|one| one.act == Act::Cancel);
        if cancels && case.is_careful {
            self.slow.push_front(case);
        } else if has_room {
            self.slow.push_back(case);
        }
        has_room
    }

    fn add(&mut self, batch: &mut Batch, case: Case) {
        // HTTP requests that are sent together arrive in any order.
        let is_ordered = case.moves.len() > 1 && (self.surface.is_http || case.moves.iter().any(takes_id));
        let may_join = self.may_overlap && !case.is_careful && !is_ordered;
        let window = if self.surface.is_http { HTTP_WINDOW } else { usize::MAX };
        for mut one in case.moves {
            one.joins = std::mem::replace(&mut batch.is_open, may_join)
                && may_join
                && !batch.moves.len().is_multiple_of(window);
            batch.moves.push(one);
        }
        batch.layers.push(case.layer);
        self.quota -= 1;
    }
}
