//! The four lists: whether they are served as declared, and how they are paged.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Lab, handshake::use_instead_of_barrier};
use crate::{
    driver::{Exchange, Limits, ListEnd, Listing, Outcome},
    protocol::{List, code, json},
    rules::Finding,
};

/// A first page beyond this size is too costly to carry other probes.
const CHEAP_PAGE_BYTES: usize = 64 << 10;

/// The rules that each list has of its own.
pub struct Rules {
    pub list: List,
    declared: &'static str,
    answered: &'static str,
    unique: &'static str,
    pub changed: &'static str,
    pub independent: &'static str,
}

macro_rules! rules {
    ($list:expr, $area:literal, $unique:literal) => {
        Rules {
            list: $list,
            declared: concat!($area, "/capability-declared"),
            answered: concat!($area, "/list-answered"),
            unique: concat!($area, "/", $unique),
            changed: concat!($area, "/list-changed"),
            independent: concat!($area, "/list-connection-independent"),
        }
    };
}

pub const RULES: [Rules; 3] = [
    rules!(List::TOOLS, "tools", "name-unique"),
    rules!(List::RESOURCES, "resources", "uri-unique"),
    rules!(List::PROMPTS, "prompts", "name-unique"),
];

pub fn names(listing: &Listing) -> Vec<&str> {
    listing.named().map(|(name, _)| name).collect()
}

/// Whether two whole listings have the same items, in any order.
pub fn have_same_names(a: &Listing, b: &Listing) -> bool {
    HashSet::<&str>::from_iter(names(a)) == HashSet::from_iter(names(b))
}

pub async fn run(lab: &mut Lab) {
    for rules in &RULES {
        let listing = lab.list(rules.list).await;
        judge_offer(lab, rules, &listing);
        if judge_pages(lab, &listing).await {
            judge_unique(lab, rules.unique, &listing);
        }
        keep(lab, listing);
    }
    if lab.server.declares("resources") || lab.listing(List::RESOURCES).is_some() {
        let listing = lab.list(List::TEMPLATES).await;
        judge_pages(lab, &listing).await;
        keep(lab, listing);
    }
    choose_plain_method(lab);
    adopt_hints(lab);
    if let Some(first) = lab.listing(List::TOOLS).filter(|first| first.end == ListEnd::Complete).cloned()
        && lab.book.applies("tools/list-order-stable")
    {
        let again = lab.list(List::TOOLS).await;
        judge_order(lab, &first, &again);
    }
}

fn keep(lab: &mut Lab, listing: Listing) {
    let is_offered = lab.server.declares(listing.list.capability) || listing.items().next().is_some();
    if listing.pages[0].outcome == Outcome::Success && is_offered {
        lab.listings.push(listing);
    }
}

/// A server may treat discovery apart from other requests, so a list is the better carrier in the newer era.
fn choose_plain_method(lab: &mut Lab) {
    let is_cheap = |listing: &&Listing| listing.pages[0].reply.iter().all(|reply| reply.bytes.len() < CHEAP_PAGE_BYTES);
    let cheap = lab.listings.iter().find(is_cheap).map(|listing| listing.list.method);
    match (lab.barrier_method, cheap.or(lab.listings.first().map(|listing| listing.list.method))) {
        (Some(_), Some(method)) => use_instead_of_barrier(lab, method),
        _ if lab.is_modern() => lab.plain_method = cheap.unwrap_or(lab.plain_method),
        _ => {}
    }
}

fn adopt_hints(lab: &mut Lab) {
    let mut hints = lab.hints.clone();
    if lab.listing(List::TOOLS).is_some_and(|listing| listing.end == ListEnd::Complete) {
        let absent: Vec<_> = hints.calls().filter(|hint| lab.tool(&hint.tool).is_none()).collect();
        lab.notes.extend(absent.iter().map(|hint| format!("a hint names {}, which is not a listed tool", hint.tool)));
    }
    hints.adopt_fixtures(|tool| lab.tool(tool).is_some() && lab.driver.policy().permits(tool).is_ok());
    lab.hints = hints;
}

fn judge_offer(lab: &Lab, rules: &Rules, listing: &Listing) {
    let (first, capability) = (&listing.pages[0], listing.list.capability);
    if lab.server.declares(capability) {
        lab.book.pass(rules.declared);
        let last = listing.last();
        lab.expect(rules.answered, last, last.is_served(), &format!("the server declares {capability}"));
    } else if !lab.server.capabilities().is_object() {
        // That is a finding of its own, and leaves nothing to compare with.
    } else if listing.items().next().is_some() {
        let problem = format!("the server lists {capability}, but does not declare that capability");
        lab.book.fail(Finding::new(rules.declared, problem).showing(&lab.opening, "/result/capabilities"));
    } else {
        lab.skip(&[rules.declared], &format!("the server has no {capability}"));
        lab.expect_code("jsonrpc/undeclared-feature-code", first, code::METHOD_NOT_FOUND);
    }
}

/// Judges how a list is paged. Tells whether each page was a new one.
async fn judge_pages(lab: &mut Lab, listing: &Listing) -> bool {
    let (Listing { list, pages, page_count, end }, last) = (listing, listing.last());
    if pages[0].outcome != Outcome::Success {
        return false;
    }
    let is_endless = match end {
        ListEnd::Cycle | ListEnd::Barren => true,
        ListEnd::TooManyPages => *page_count >= Limits::default().max_pages,
        ListEnd::Complete | ListEnd::Failed | ListEnd::TooLarge => false,
    };
    if is_endless || *end == ListEnd::Complete {
        lab.book.judge("robustness/list-ends", !is_endless, |rule| {
            let how =
                if *end == ListEnd::Cycle { "its pages go round in a circle" } else { "there is always one more" };
            let finding =
                Finding::new(rule, format!("{} has no last page: after {page_count} pages, {how}", list.method));
            finding.on(list.method).showing(last, "/result/nextCursor")
        });
    }
    if is_endless {
        return false;
    }
    // The other lists have a rule of their own for a page that fails.
    if *end == ListEnd::Failed && *list == List::TEMPLATES {
        lab.expect("pagination/cursor-stable", last, false, "the cursor is the server's own");
    }
    probe_invalid_cursor(lab, listing).await;
    let served: Vec<_> = pages.iter().filter(|page| page.outcome == Outcome::Success).collect();
    if served.len() < 2 {
        return true;
    }
    let scope = |page: &Exchange| page.result()["cacheScope"].as_str().map(str::to_owned);
    let other = served.iter().find(|page| scope(page).zip(scope(&pages[0])).is_some_and(|(own, first)| own != first));
    lab.book.judge("caching/scope-same-across-pages", other.is_none(), |rule| {
        let finding = Finding::new(rule, format!("the pages of {} differ in cacheScope", list.method)).on(list.method);
        other.into_iter().fold(finding, |finding, page| finding.showing(page, "/result/cacheScope"))
    });
    let mut earlier = HashSet::new();
    let repeat = served.iter().find(|page| {
        let keys = keys(*list, page);
        !keys.is_empty() && !earlier.insert(keys)
    });
    lab.book.judge("pagination/cursor-advances", repeat.is_none(), |rule| {
        let finding =
            Finding::new(rule, format!("a cursor of {} leads to an earlier page", list.method)).on(list.method);
        repeat.into_iter().fold(finding, |finding, page| finding.showing(page, ""))
    });
    probe_cursor_again(lab, listing, served[1]).await;
    repeat.is_none()
}

fn keys(list: List, page: &Exchange) -> Vec<String> {
    let mut keys: Vec<_> =
        json::elements(&page.result()[list.member]).iter().map(|item| item[list.key].to_string()).collect();
    keys.sort_unstable();
    keys
}

async fn probe_invalid_cursor(lab: &mut Lab, listing: &Listing) {
    const RULE: &str = "pagination/invalid-cursor-code";
    if !lab.book.applies(RULE) {
        return;
    }
    let frame = lab.frame(listing.list.method, json!({"cursor": "not-a-cursor"}));
    let answer = lab.ask(frame.mistaken(format!("{} with a made-up cursor", listing.list.method))).await;
    // A server that never pages need have no notion of a cursor.
    if listing.pages.len() > 1 || !answer.is_served() {
        lab.expect_code(RULE, &answer, code::INVALID_PARAMS);
    }
}

async fn probe_cursor_again(lab: &mut Lab, listing: &Listing, page: &Exchange) {
    const RULE: &str = "pagination/cursor-stable";
    let list = listing.list;
    if !lab.book.applies(RULE) || listing.end != ListEnd::Complete {
        return;
    }
    let again = lab.fetch(list.method, json!({"cursor": page.sent.params()["cursor"]})).await;
    let is_same = again.is_served() && keys(list, &again) == keys(list, page);
    // The list itself may have changed in between.
    if lab.tells(RULE, &again) && (is_same || names(&lab.list(list).await) == names(listing)) {
        lab.book.judge(RULE, is_same, |rule| {
            let problem = format!("a cursor of {} gave another page the second time", list.method);
            Finding::new(rule, problem).on(list.method).showing(page, "").showing(&again, "")
        });
    }
}

fn judge_unique(lab: &Lab, rule: &'static str, listing: &Listing) {
    let (list, mut seen) = (listing.list, HashSet::new());
    for page in &listing.pages {
        for (index, item) in json::elements(&page.result()[list.member]).iter().enumerate() {
            let Value::String(name) = &item[list.key] else { continue };
            lab.book.judge(rule, seen.insert(name), |rule| {
                let finding = Finding::new(rule, format!("{} is listed twice", json::brief(&item[list.key])));
                finding
                    .on(json::shorten(name, 80))
                    .showing(page, &format!("/result/{}/{index}/{}", list.member, list.key))
            });
        }
    }
}

pub fn judge_order(lab: &Lab, first: &Listing, again: &Listing) {
    if again.end == ListEnd::Complete && have_same_names(first, again) {
        lab.book.judge("tools/list-order-stable", names(first) == names(again), |rule| {
            let finding = Finding::new(rule, "the same tools came in another order");
            finding.showing(&first.pages[0], "").showing(&again.pages[0], "")
        });
    }
}
