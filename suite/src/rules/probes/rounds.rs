//! Multi round-trip requests: retries that are missing, incomplete, malformed or forged.

use serde_json::{Value, json};

use super::{Lab, calls::Call};
use crate::driver::{Exchange, Outcome, Outgoing};

const UNANSWERED: &str = "mrtr/no-retry-assumed";
pub const AFFINITY: &str = "lifecycle/no-connection-affinity";

pub async fn run(lab: &mut Lab) {
    if !lab.is_modern() {
        return;
    }
    if let Some(call) = asking_call(lab) {
        answers(lab, &call).await;
    }
    protected_state(lab).await;
    const SINGLE_USE: &str = "mrtr/state-single-use";
    if let Some(call) = lab.hinted(SINGLE_USE, &lab.hints.single_use_state)
        && let Some(round) = working_round(lab, &call).await
    {
        let frame = lab.session.retry_of(&round).mistaken("a second retry with the same requestState");
        lab.probe(SINGLE_USE, frame, "a hint says that it is for one use", is_kept_out).await;
    }
}

pub fn asking_call(lab: &Lab) -> Option<Call> {
    let mut seen = lab.seen.asking.iter().filter(|asking| !asking.sends_to_url).map(|asking| &asking.call);
    let permitted = || seen.find(|call| lab.driver.policy().permits(&call.tool).is_ok()).cloned();
    lab.hinted(UNANSWERED, &lab.hints.asks_for_input).or_else(permitted)
}

/// The first round of `call`, if it asks for another.
pub async fn first_round(lab: &mut Lab, call: &Call) -> Option<Exchange> {
    let frame = lab.call_frame(call);
    Some(lab.ask(frame).await).filter(|round| round.outcome == Outcome::InputRequired)
}

/// A first round whose faithful retry has been accepted. Without that, a refusal would prove nothing.
pub async fn working_round(lab: &mut Lab, call: &Call) -> Option<Exchange> {
    let round = first_round(lab, call).await?;
    let retry = lab.session.retry_of(&round);
    is_accepted(&lab.ask(retry).await).then_some(round)
}

pub fn is_accepted(retry: &Exchange) -> bool {
    matches!(retry.outcome, Outcome::Success | Outcome::InputRequired)
}

/// Asking again is one way to refuse.
fn is_kept_out(retry: &Exchange) -> bool {
    retry.outcome != Outcome::Success
}

/// The retry of a fresh first round, with its params changed.
async fn retry_with(lab: &mut Lab, call: &Call, change: impl FnOnce(&mut Value) + Send) -> Option<Outgoing> {
    let round = first_round(lab, call).await?;
    Some(lab.session.retry_of(&round).edit(|request| change(&mut request["params"])))
}

async fn answers(lab: &mut Lab, call: &Call) -> Option<()> {
    let round = first_round(lab, call).await?;
    lab.expect_unharmed(UNANSWERED, &round).await;
    working_round(lab, call).await?;
    let extra =
        retry_with(lab, call, |params| params["inputResponses"]["never-asked"] = json!({"action": "decline"})).await?;
    let extra = extra.mistaken("a retry with an answer that was not asked for");
    lab.probe("mrtr/extra-responses-ignored", extra, "without it the retry is accepted", is_accepted).await;
    let empty = retry_with(lab, call, |params| params["inputResponses"] = json!({})).await?;
    let empty = empty.mistaken("a retry without its answers");
    lab.probe("mrtr/missing-input-asked-again", empty, "expected input_required again", is_accepted).await;
    if lab.driver.may_endanger() {
        let spoil = |params: &mut Value| {
            params["inputResponses"].as_object_mut().into_iter().flatten().for_each(|(_, answer)| *answer = 7.into())
        };
        let spoilt = retry_with(lab, call, spoil).await?.mistaken("a retry with a number for each answer");
        lab.probe("mrtr/responses-validated", spoilt, "expected a protocol error", is_kept_out).await;
    }
    Some(())
}

async fn protected_state(lab: &mut Lab) -> Option<()> {
    const INTEGRITY: &str = "mrtr/state-integrity";
    const PRINCIPAL: &str = "mrtr/state-bound-to-principal";
    const PROTECTED: &str = "a hint says that the state is protected";
    let call = lab.hinted(INTEGRITY, &lab.hints.protected_state)?;
    working_round(lab, &call).await?.result()["requestState"].as_str()?;
    let altered = retry_with(lab, &call, |params| params["requestState"] = altered(&params["requestState"])).await?;
    lab.probe(
        INTEGRITY,
        altered.mistaken("a retry with one character of requestState changed"),
        PROTECTED,
        is_kept_out,
    )
    .await;
    if let Some(other) = lab.variation(&call) {
        let round = first_round(lab, &call).await?;
        let mut params = lab.session.retry_of(&round).message()["params"].clone();
        params["arguments"] = other.arguments;
        let moved = lab
            .frame("tools/call", params)
            .mistaken("a retry with other arguments than its requestState was issued for");
        lab.probe("mrtr/state-bound-to-request", moved, PROTECTED, is_kept_out).await;
    }
    let headers = lab.other_user().filter(|_| lab.book.applies(PRINCIPAL))?;
    let mut other = lab.visitor(headers).await?;
    let round = first_round(lab, &call).await?;
    other.prepare_for(&call.tool).await;
    let stolen = other.retry_of(&round).mistaken("a second user's retry with the first one's requestState");
    let answer = other.exchange(stolen).await;
    if answer.status() == Some(403) {
        lab.book.pass(PRINCIPAL);
    }
    lab.expect(PRINCIPAL, &answer, is_kept_out(&answer), PROTECTED);
    other.close().await;
    Some(())
}

/// The middle character is changed, as the last one of base64 may carry no bits that count.
fn altered(state: &Value) -> Value {
    let mut letters: Vec<_> = state.as_str().unwrap_or_default().chars().collect();
    let middle = letters.len() / 2;
    match letters.get_mut(middle) {
        Some(letter) => *letter = if letter.eq_ignore_ascii_case(&'a') { 'b' } else { 'a' },
        None => letters.push('a'),
    }
    String::from_iter(letters).into()
}
