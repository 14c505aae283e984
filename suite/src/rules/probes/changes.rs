//! Whether changes are announced: unasked in the older era, on a subscription in the newer one.

use std::collections::HashSet;

use mcp_assay_reports::Outcome;
use serde_json::{Map, Value, json};

use super::{
    Lab,
    calls::Call,
    lists::{self, Rules, have_same_names, names},
};
use crate::{
    driver::{Exchange, ListEnd, Received, Ticket},
    protocol::{List, code, json},
    rules::Finding,
};

const IMPLEMENTED: &str = "subscriptions/listen-implemented";
const DELIVERED: &str = "resources/updated-delivered";
const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
const UPDATED: &str = "notifications/resources/updated";

/// An open `subscriptions/listen`.
pub struct Subscription {
    ticket: Ticket,
    id: Value,
    /// The part of the filter that the server took on.
    granted: Value,
}

fn watched_uri(lab: &Lab) -> Option<String> {
    let hinted = lab.hints.updates_resource.as_ref().and_then(|hint| hint.uri.clone());
    let listed = || names(lab.listing(List::RESOURCES)?).first().map(|uri| (*uri).to_owned());
    hinted.or_else(listed).filter(|_| lab.server.declares("resources.subscribe"))
}

/// Subscribes to all that the server declares, before any tool is called.
pub async fn listen(lab: &mut Lab) {
    if !lab.book.applies(IMPLEMENTED) {
        return;
    }
    let lists = lists::RULES.map(|rules| rules.list.capability);
    if !lab.server.declares("resources.subscribe")
        && !lists.iter().any(|list| lab.server.declares(&format!("{list}.listChanged")))
    {
        return lab
            .skip(&[IMPLEMENTED, "subscriptions/stream-stays-open"], "the server declares no change notifications");
    }
    let mut filter: Map<_, _> = lists.iter().map(|list| (format!("{list}ListChanged"), true.into())).collect();
    filter.extend(watched_uri(lab).map(|uri| ("resourceSubscriptions".to_owned(), json!([uri]))));
    lab.seen.subscription = subscribe(lab, filter.into()).await;
}

async fn subscribe(lab: &mut Lab, filter: Value) -> Option<Subscription> {
    const STAYS_OPEN: &str = "subscriptions/stream-stays-open";
    lab.take_inbox();
    let frame = lab.frame("subscriptions/listen", json!({"notifications": filter})).unusual("subscriptions/listen");
    let id = frame.message()["id"].clone();
    let ticket = lab.session.send(frame);
    let is_ack = |message: &Received| message.method() == ACKNOWLEDGED;
    let mut end = lab.session.poll_until(ticket, lab.timeout(), is_ack).await;
    let Some(ack) = lab.session.inbox().find(|message| is_ack(message)).cloned() else {
        let answer = end.unwrap_or_else(|| cancel(lab, ticket));
        lab.barrier_after(&answer.sent).await;
        let rule = if answer.is_refused() { IMPLEMENTED } else { "subscriptions/ack-first" };
        lab.expect_answer(
            rule,
            &answer,
            false,
            "the server declares change notifications, so an acknowledgment is due",
        );
        return None;
    };
    lab.book.pass(IMPLEMENTED);
    let granted = ack.params()["notifications"].clone();
    if end.is_none() && lab.session.is_http() {
        lab.session.barrier().await;
        end = lab.session.poll(ticket, Default::default()).await;
    }
    // With nothing granted there is nothing to stay open for.
    let is_in_use = granted.as_object().is_some_and(|all| all.values().any(|part| part == true || part.is_array()));
    lab.book.judge(STAYS_OPEN, end.is_none() || !is_in_use, |rule| {
        Finding::new(rule, "the stream ended right after the acknowledgment").at(&ack, "")
    });
    end.is_none().then_some(Subscription { ticket, id, granted })
}

fn cancel(lab: &mut Lab, ticket: Ticket) -> Exchange {
    lab.session.cancel(ticket);
    lab.session.abandon(ticket)
}

/// Whether a notification that the filter member `member` stands for has a way to reach us.
fn is_heard(lab: &Lab, member: &str) -> bool {
    match &lab.seen.subscription {
        Some(Subscription { granted, .. }) => granted[member] == true || !json::elements(&granted[member]).is_empty(),
        None => !lab.is_modern() && (!lab.session.is_http() || lab.seen.get_streams > 0 && !lab.seen.has_new_session),
    }
}

pub async fn run(lab: &mut Lab) {
    // A tool may have ended the subscription.
    if let Some(ticket) = lab.seen.subscription.as_ref().map(|subscription| subscription.ticket)
        && lab.session.poll(ticket, Default::default()).await.is_some()
    {
        lab.seen.has_new_session = true;
        listen(lab).await;
    }
    let hints =
        [lab.hints.changes_tools.clone(), lab.hints.changes_resources.clone(), lab.hints.changes_prompts.clone()];
    let mut triggers = Vec::new();
    for (rules, hint) in lists::RULES.iter().zip(&hints) {
        if lab.server.declares(&format!("{}.listChanged", rules.list.capability)) && lab.book.applies(rules.changed) {
            let trigger = lab.hinted(rules.changed, hint);
            list_change(lab, rules, trigger.as_ref()).await;
            triggers.extend(trigger);
        }
    }
    if let Some(uri) = watched_uri(lab) {
        update(lab, &uri).await;
    }
    let Some(subscription) = lab.seen.subscription.take() else { return };
    end(lab, subscription).await;
    lab.book.pass("cancellation/only-for-subscriptions");
    // The monitors judge what these changes bring to a narrow subscription, and to none.
    let narrow = subscribe(lab, json!({"promptsListChanged": true})).await;
    for subscription in [narrow, None] {
        for call in &triggers {
            let answer = lab.call(call).await;
            lab.barrier_after(&answer.sent).await;
        }
        // A server that died meanwhile has taken its session along.
        if let Some(Subscription { ticket, .. }) = subscription.filter(|open| lab.session.holds(open.ticket)) {
            let listen = cancel(lab, ticket);
            lab.barrier_after(&listen.sent).await;
        }
    }
}

/// Without a hint, the calls of all tools have been the trigger.
async fn list_change(lab: &mut Lab, rules: &Rules, trigger: Option<&Call>) {
    let (list, method) = (rules.list, format!("notifications/{}/list_changed", rules.list.capability));
    let Some(mut before) = lab.listing(list).filter(|listing| listing.end == ListEnd::Complete).cloned() else {
        return;
    };
    if let Some(call) = trigger {
        before = lab.list(list).await;
        lab.take_inbox();
        lab.seen.announced.remove(&method);
        lab.call(call).await;
    } else if lab.seen.has_new_session || lab.seen.quick.is_empty() && lab.seen.slow.is_empty() {
        return;
    }
    let after = lab.list(list).await;
    let has_changed = after.end == ListEnd::Complete
        && if trigger.is_some() { !before.items().eq(after.items()) } else { !have_same_names(&before, &after) };
    let is_due = has_changed && is_heard(lab, &format!("{}ListChanged", list.capability));
    if is_due && !lab.seen.announced.contains(&method) {
        lab.session.expect(lab.ample(), |message| message.method() == method).await;
        lab.session.barrier().await;
    }
    let messages = lab.take_inbox();
    if trigger.is_some() {
        judge_copies(lab, messages.iter().map(|message| &**message).filter(|message| message.method() == method));
    }
    if lab.seen.announced.contains(&method) {
        lab.book.pass(rules.changed);
    } else if is_due && (trigger.is_some() || have_same_names(&after, &lab.list(list).await)) {
        let problem = format!("the list of {} changed, and no {method} came", list.capability);
        lab.book.fail(Finding::new(rules.changed, problem).showing(&after.pages[0], ""));
    } else if has_changed {
        lab.book.remark(rules.changed, Outcome::Untested, "a stream on which the server announces changes");
    }
}

fn judge_copies<'a>(lab: &Lab, copies: impl Iterator<Item = &'a Received>) {
    let copies: Vec<_> = copies.filter_map(|copy| Some((copy, &copy.stream.as_ref()?.0))).collect();
    let streams: HashSet<_> = copies.iter().filter(|(_, sent)| sent.is_get()).map(|(_, sent)| sent.ticket).collect();
    if let Some((copy, _)) = copies.first().filter(|_| lab.seen.get_streams > 1) {
        lab.book.judge("http/no-broadcast", streams.len() < 2, |rule| {
            Finding::new(rule, format!("{} came on two GET streams", copy.method())).at(copy, "")
        });
    }
}

async fn update(lab: &mut Lab, uri: &str) {
    if !lab.is_modern() && !toggle(lab, "resources/subscribe", uri).await {
        return;
    }
    let trigger = lab.hinted(DELIVERED, &lab.hints.updates_resource);
    if let Some(call) = &trigger {
        lab.take_inbox();
        let answer = lab.call(call).await;
        let is_due = answer.is_served() && is_heard(lab, "resourceSubscriptions");
        let patience = if is_due { lab.ample() } else { Default::default() };
        let has_come = lab.session.expect(patience, |message| message.method() == UPDATED).await.is_some();
        if is_due || has_come {
            lab.book.judge(DELIVERED, has_come, |rule| {
                Finding::new(rule, format!("{} updates {uri}, and no {UPDATED} came", call.tool)).showing(&answer, "")
            });
        }
    }
    if !lab.is_modern()
        && toggle(lab, "resources/unsubscribe", uri).await
        && let Some(call) = &trigger
    {
        lab.session.barrier().await;
        let answer = lab.call(call).await;
        lab.barrier_after(&answer.sent).await;
    }
}

async fn toggle(lab: &mut Lab, method: &str, uri: &str) -> bool {
    let answer = lab.fetch(method, json!({"uri": uri})).await;
    // Not every resource need be open to subscription.
    if answer.is_served() || answer.code() == Some(code::METHOD_NOT_FOUND) {
        lab.expect(
            "resources/subscribe-answered",
            &answer,
            answer.is_served(),
            "the server declares resources.subscribe",
        );
    }
    answer.is_served()
}

/// Has the server end the subscription if a hint says how, and otherwise cancels it.
async fn end(lab: &mut Lab, Subscription { ticket, id, .. }: Subscription) {
    let rule = if lab.session.is_http() { "subscriptions/graceful-result" } else { "subscriptions/teardown-cancelled" };
    let Some(call) = lab.hinted(rule, &lab.hints.ends_subscriptions) else {
        let listen = cancel(lab, ticket);
        return drop(lab.barrier_after(&listen.sent).await);
    };
    let trigger = lab.call(&call).await;
    if lab.was_fatal(&trigger.sent) {
        return;
    }
    let is_notice =
        |message: &Received| message.method() == "notifications/cancelled" && message.params()["requestId"] == id;
    let is_stdio = !lab.session.is_http();
    let ended = lab.session.poll_until(ticket, lab.ample(), |message| is_stdio && is_notice(message)).await;
    let is_noticed = is_stdio && lab.session.inbox().any(|message| is_notice(message));
    let has_ended = ended.is_some();
    let listen = ended.unwrap_or_else(|| if is_noticed { lab.session.abandon(ticket) } else { cancel(lab, ticket) });
    if trigger.outcome == crate::driver::Outcome::Success && (is_stdio || has_ended) {
        lab.book.judge(rule, is_noticed || listen.is_served(), |rule| {
            let problem = format!("{} ends the subscription, and the client is not told so", call.tool);
            Finding::new(rule, problem).after(&listen.sent).showing(&trigger, "")
        });
    }
}
