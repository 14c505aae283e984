//! A finding as an ordinary scenario.

use serde_json::Value;

use super::{
    case::{Act, Move},
    oracle::expectation,
    player::PAUSE,
    shrink::Proof,
};
use crate::{
    driver::{Intent, Session},
    scenario::{Condition, Expect, Scenario, Step, Time, TransportName, Wanted},
};

/// Clear of the progress tokens that a scenario gives out.
const FIRST_TOKEN: u64 = 9001;

/// A request that a scenario has left running.
struct Running {
    name: String,
    is_request: bool,
    is_awaited: bool,
    is_cancelled: bool,
    expect: Expect,
}

/// The scenario that fails for as long as `proof` holds. `session` only builds frames.
pub fn scenario(proof: &Proof, name: String, session: &mut Session) -> Scenario {
    let (mut steps, mut started, mut joined) = (Vec::new(), Vec::<Running>::new(), Vec::new());
    for (at, one) in proof.script.iter().enumerate() {
        let is_joined = proof.script.get(at + 1).is_some_and(|next| next.joins);
        match one.act {
            Act::Send | Act::Start => {
                let (mut step, intent) = sending(proof, at, session);
                let is_request = intent != Intent::Malformed && !one.topic.is_notification;
                let is_awaited = is_request && intent != Intent::Unusual;
                let own = expectation(proof.symptom.finding.rule).filter(|_| proof.symptom.at == Some(at));
                let expect = own
                    .unwrap_or_else(|| Expect::outcome(if is_awaited { Wanted::Answered } else { Wanted::Anything }));
                if one.act == Act::Start || is_joined && is_request {
                    let name = format!("request {}", at + 1);
                    step.background = Some(name.clone());
                    let running = Running { name, is_request, is_awaited, is_cancelled: false, expect };
                    if one.act == Act::Start { &mut started } else { &mut joined }.push(running);
                } else if step.notify.is_none() {
                    step = step.expecting(expect);
                }
                steps.push(step);
            }
            Act::Cancel => steps.extend(started.iter_mut().rfind(|running| running.is_request).map(cancelling)),
            Act::Gather => steps.extend(ending(&mut started)),
            Act::Pause => steps.push(Step { pause: Some(Time(PAUSE)), ..Step::default() }),
        }
        if !is_joined {
            steps.extend(ending(&mut joined));
        }
    }
    steps.extend(ending(&mut started));
    if proof.symptom.key.is_death() || steps.is_empty() {
        match steps.last_mut().and_then(|last| last.expect.as_mut()) {
            Some(expect) => expect.alive = true,
            None => {
                let barrier = if session.revision().is_modern() { "server/discover" } else { "ping" };
                steps.push(Step::requesting(barrier, Value::Null).expecting(Expect::outcome(Wanted::Answered)));
            }
        }
    }
    let is_http_only = steps.iter().any(|step| step.http.is_some());
    let mut scenario = Scenario { revision: Some(session.revision()), steps, ..Scenario::named(name) };
    scenario.when = is_http_only.then(|| Condition { transport: Some(TransportName::Http), ..Condition::default() });
    scenario.literal = proof.loans.is_empty() && scenario.to_yaml().contains("${");
    scenario
}

/// The step that sends the move at `at`, and what the server owes for it.
fn sending(proof: &Proof, at: usize, session: &mut Session) -> (Step, Intent) {
    let one: &Move = &proof.script[at];
    let mut values = one.values.clone();
    for (number, loan) in (1..).zip(&proof.loans).filter(|(_, loan)| loan.to == at) {
        values[&loan.member] = format!("${{id{number}}}").into();
    }
    let params = one.params(&values, session, FIRST_TOKEN + at as u64);
    let frame = one.frame(params.clone(), session);
    let mut step = if one.bend.is_some() || frame.body.to_bytes().len() > 4096 && proof.loans.is_empty() {
        Step::sending(&frame, session)
    } else if one.topic.is_notification {
        Step {
            notify: Some(one.topic.method.into()),
            params: Some(params).filter(|params| !params.is_null()),
            ..Step::default()
        }
    } else {
        Step::requesting(one.topic.method, params)
    };
    // A valid request needs no word on its intent.
    if frame.intent != Intent::Valid {
        (step.intent, step.about, step.timeout) =
            (Some(frame.intent), frame.about.map(Into::into), frame.patience.map(Time));
    }
    let given = (1..).zip(&proof.loans).filter(|(_, loan)| loan.from == at);
    step.capture.extend(given.map(|(number, loan)| (format!("id{number}"), loan.capture.clone())));
    (step, frame.intent)
}

fn cancelling(running: &mut Running) -> Step {
    running.is_cancelled = true;
    Step { cancel: Some(running.name.clone()), ..Step::default() }
}

fn ending(all: &mut Vec<Running>) -> Vec<Step> {
    let open = all.drain(..).filter(|running| running.is_request && !running.is_cancelled);
    let end = |mut running: Running| match running.is_awaited {
        true => Step { wait: Some(running.name), ..Step::default() }.expecting(running.expect),
        false => cancelling(&mut running),
    };
    open.map(end).collect()
}
