//! The same scenarios on a second server, or in a second revision.

use mcp_assay_reports::{Outcome, Report};

use super::{
    Run,
    difference::diff,
    judge::Miss,
    results::{Take, between},
};
use crate::{
    driver::{Driver, OpenError, Options, Target},
    protocol::Revision,
    rules::Spec,
};

const RULE: &str = "scenario/same-answer";

/// What a run's answers are compared with.
pub enum Against {
    /// The same server in this revision.
    Revision(Revision),
    /// Another server, which is started once the first has had its turn.
    Target(Target),
}

impl Against {
    pub(super) async fn compare<'a>(
        &self,
        run: &'a Run,
        driver: &Driver,
        takes: &[Take<'a>],
        report: &mut Report,
    ) -> Result<(), OpenError> {
        let (pairs, name) = match self {
            Self::Revision(revision) => {
                (run.replay(driver, takes.iter(), |_| Some(*revision)).await?, revision.to_string())
            }
            Self::Target(target) => {
                let other = Driver::start(target.clone(), options_for(target, driver)).await?;
                let is_asked = |take: &Take| run.spec != Spec::Newest || take.script.scenario.revision.is_some();
                let pairs = run.replay(&other, takes.iter(), |take| is_asked(take).then_some(take.revision)).await;
                other.shutdown().await;
                other.limit_hit().into_iter().for_each(|limit| driver.note_limit(limit.to_owned()));
                (pairs?, other.secrets().redact(&target.to_string()).into_owned())
            }
        };
        report.notes.push(format!("compared with {name}, whose side of a diff has the minus signs"));
        for (ours, theirs) in pairs {
            for (one, other) in ours.steps.iter().zip(&theirs.steps) {
                let mut found = match (&one.answer, &other.answer) {
                    (Some(answer), Some(other)) => between(other, answer),
                    (None, None) => continue,
                    _ => {
                        report.results.push(ours.entry(
                            RULE,
                            one,
                            Outcome::Skip,
                            "only one side ran this step".to_owned(),
                        ));
                        continue;
                    }
                };
                found.iter_mut().for_each(|difference| difference.redact(driver.secrets()));
                report.results.push(match found.first().map(|first| (&first.path, first.sides())) {
                    None => ours.entry(RULE, one, Outcome::Pass, "both gave the same answer".to_owned()),
                    Some((path, (there, here))) => {
                        let message = format!("the answers differ at {path}: {here} here, {there} from {name}");
                        ours.failure(
                            RULE,
                            one,
                            &Miss { diff: Some(diff(&found)), ..*Miss::new(&[], message) },
                            driver.secrets(),
                        )
                    }
                });
            }
        }
        Ok(())
    }
}

/// The limits and the call policy of the first server. Its credentials go to its own origin alone.
fn options_for(target: &Target, first: &Driver) -> Options {
    let options = first.options().clone();
    match (first.target(), target) {
        (Target::Http { url: one, .. }, Target::Http { url: other, .. }) if one.origin() == other.origin() => options,
        _ => Options {
            allow_tools: options.allow_tools,
            deny_tools: options.deny_tools,
            secrets: options.secrets,
            limits: options.limits,
            network: options.network,
            ..Options::default()
        },
    }
}
