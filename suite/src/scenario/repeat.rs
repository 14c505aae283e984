//! One scenario, played again and again as load.

use mcp_assay_reports::Entry;

use super::{
    Suite,
    load::Script,
    play::{Player, Verdict},
    results::Take,
};
use crate::{
    driver::{Driver, OpenError, Secrets, Session},
    protocol::Revision,
    rules::Trace,
};

/// Plays the first scenario of a suite, one case at a time, on one session. Snapshots are not compared.
pub(crate) struct Repeater<'a> {
    suite: &'a Suite,
    player: Player<'a>,
}

/// The first step of a case that did not pass.
pub(crate) struct Setback<'a>(Take<'a>);

impl Suite {
    /// The name of its scenario, if it has exactly one.
    pub(crate) fn only_name(&self) -> Option<&str> {
        if let [Script { name, .. }] = &self.scripts[..] { Some(name) } else { None }
    }
}

impl<'a> Repeater<'a> {
    /// Opens a session in the revision that the scenario names, or else in `revision`.
    pub async fn open(driver: &Driver, suite: &'a Suite, revision: Option<Revision>) -> Result<Self, OpenError> {
        let script = &suite.scripts[0];
        Ok(Self {
            suite,
            player: Player::open(driver, script, &suite.compiled, script.scenario.revision.or(revision)).await?,
        })
    }

    pub fn session(&self) -> &Session {
        &self.player.session
    }

    pub fn into_session(self) -> Session {
        self.player.session
    }

    /// Plays the case that `number` picks. A case in which every step is skipped does not pass.
    pub async fn play(&mut self, number: usize) -> Option<Setback<'a>> {
        let (script, mut steps) = (&self.suite.scripts[0], Vec::new());
        self.player.play_case(number % script.cases.len(), &mut steps).await;
        if !steps.iter().all(|played| matches!(played.verdict, Verdict::Skipped(_))) {
            steps.retain(|played| matches!(played.verdict, Verdict::Failed(_) | Verdict::Hindered(_)));
        }
        let take = Take { suite: self.suite, script, revision: self.session().revision(), steps };
        (!take.steps.is_empty()).then_some(Setback(take))
    }
}

impl Setback<'_> {
    /// The number of the step, from 1.
    pub fn step(&self) -> usize {
        self.0.steps[0].step + 1
    }

    /// The traffic that shows it.
    pub fn traces(&self) -> Vec<Trace> {
        if let Verdict::Failed(miss) = &self.0.steps[0].verdict { miss.traces.clone() } else { Vec::new() }
    }

    /// What `run` would report of it.
    pub fn entry(&self, secrets: &Secrets) -> Entry {
        self.0.entries(secrets).next().expect("a setback has a step")
    }
}
