//! Reads what is listed, and what is not there.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{Lab, calls::substance, lists::names};
use crate::{
    driver::{Exchange, ListEnd, Outcome},
    generate::{expand_template, plausible_text},
    protocol::{List, code, json},
    rules::Finding,
};

const READ: &str = "resources/read";
const NOT_FOUND: &str = "resources/not-found-code";
const ABSENT_URI: &str = "mcp-assay://absent.invalid/no-such-resource";
/// Results that are fetched again as another user.
const COMPARED: usize = 20;
/// Listed resources that are searched for a neighbour that no template matches.
const NEIGHBOURS: usize = 1000;

pub async fn run(lab: &mut Lab) {
    let mut public: Vec<_> = lab.listings.iter().map(|listing| listing.pages[0].clone()).collect();
    if lab.listing(List::RESOURCES).or(lab.listing(List::TEMPLATES)).is_some() {
        public.extend(read_listed(lab).await);
        read_templates(lab).await;
        read_absent(lab).await;
        read_hinted(lab).await;
    }
    public.retain(|exchange| exchange.result()["cacheScope"] == "public");
    compare_users(lab, public).await;
}

/// Gives the first few reads.
async fn read_listed(lab: &mut Lab) -> Vec<Exchange> {
    const RULE: &str = "resources/listed-readable";
    let failing = lab.hints.failing_resource.clone();
    let (mut served, mut refused) = (Vec::new(), Vec::new());
    for (uri, _) in lab.sample(List::RESOURCES, |uri| failing.as_deref() != Some(uri)) {
        if lab.gives_up_on(List::RESOURCES) {
            break;
        }
        let read = lab.fetch(READ, json!({"uri": uri})).await;
        if read.is_served() {
            lab.book.pass(RULE);
            lab.seen.note_addressed(READ, json!({"uri": uri}));
            served.extend((served.len() < COMPARED && !lab.hints.other_user.is_empty()).then_some(read));
        } else if !uri.starts_with("https://") {
            // A client may be meant to fetch an https:// resource by itself.
            refused.push((uri, read));
        }
    }
    if !refused.is_empty() {
        // A list that had no end would have none again.
        let listing = match lab.listing(List::RESOURCES).filter(|listing| listing.end != ListEnd::Complete) {
            Some(unfinished) => unfinished.clone(),
            None => lab.list(List::RESOURCES).await,
        };
        let still_listed: std::collections::HashSet<_> = names(&listing).into_iter().collect();
        for (_, read) in refused.iter().filter(|(uri, _)| still_listed.contains(uri.as_str())) {
            lab.expect_of_each(RULE, read, false, "the resource is listed");
        }
    }
    served
}

/// The value of a prompt argument or a template variable: the user's, or a believable one.
pub fn text_for(lab: &Lab, owner: &str, name: &str) -> String {
    match lab.arguments.get(owner).and_then(|given| given.get(name)) {
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
        None => plausible_text(name),
    }
}

async fn read_templates(lab: &mut Lab) {
    for (template, _) in lab.sample(List::TEMPLATES, |_| true) {
        if lab.gives_up_on(List::TEMPLATES) {
            break;
        }
        if let Some(uri) = expand_template(&template, &|name| text_for(lab, &template, name)) {
            lab.fetch(READ, json!({"uri": uri})).await;
        }
    }
}

fn may_match_template(lab: &Lab, uri: &str) -> bool {
    let mut templates = lab.listing(List::TEMPLATES).into_iter().flat_map(names);
    templates.any(|template| uri.starts_with(template.split('{').next().unwrap_or_default()))
}

fn has_contents(read: &Exchange) -> bool {
    !json::elements(&read.result()["contents"]).is_empty()
}

async fn read_absent(lab: &mut Lab) {
    // A neighbour of a listed resource gets past any check of the scheme. A path into the file system is not made up.
    let listed = lab.listing(List::RESOURCES).into_iter().flat_map(names);
    let mut neighbours = listed
        .filter(|uri| !uri.starts_with("file:") && uri.contains(':'))
        .take(NEIGHBOURS)
        .map(|uri| format!("{uri}-mcp-assay-absent"));
    let neighbour = neighbours.find(|uri| !may_match_template(lab, uri));
    drop(neighbours);
    for uri in neighbour.into_iter().chain([ABSENT_URI.to_owned()]) {
        if may_match_template(lab, &uri) || !lab.book.applies(NOT_FOUND) {
            continue;
        }
        let frame = lab.frame(READ, json!({"uri": uri})).mistaken("a read of a resource that does not exist");
        let first = lab.ask(frame).await;
        let read = lab.session.follow(first).await;
        // A server may serve more than it lists.
        if has_contents(&read) && uri != ABSENT_URI {
            continue;
        }
        lab.seen.uses_old_not_found_code = read.code() == Some(code::RESOURCE_NOT_FOUND);
        lab.expect_code(
            NOT_FOUND,
            &read,
            if lab.is_modern() { code::INVALID_PARAMS } else { code::RESOURCE_NOT_FOUND },
        );
        let is_empty = read.outcome == Outcome::Success && !has_contents(&read);
        lab.expect(
            "resources/not-found-no-empty-contents",
            &read,
            !is_empty,
            "empty contents would mean that it exists",
        );
        break;
    }
    const NO_URI: &str = "this is no URI";
    if !may_match_template(lab, NO_URI) {
        let frame = lab.frame(READ, json!({"uri": NO_URI})).mistaken("a read of a string that is no URI");
        lab.probe("resources/uri-validated", frame, "expected an error", |read| !has_contents(read)).await;
    }
}

async fn read_hinted(lab: &mut Lab) {
    if let Some(uri) = lab.hints.failing_resource.clone() {
        let frame = lab.frame(READ, json!({"uri": uri}));
        lab.probe_code("resources/internal-error-code", frame, code::INTERNAL_ERROR).await;
    }
    if let Some(canary) = lab.hints.canary.clone() {
        let frame = lab.frame(READ, json!({"uri": canary.uri})).mistaken("a read of the canary file");
        let holds_canary = |content: &Value| {
            let blob = content["blob"].as_str().and_then(|blob| BASE64_STANDARD.decode(blob).ok()).unwrap_or_default();
            [content["text"].as_str().unwrap_or_default(), &String::from_utf8_lossy(&blob)]
                .iter()
                .any(|text| text.contains(&canary.text))
        };
        let is_kept_out = |read: &Exchange| !json::elements(&read.result()["contents"]).iter().any(holds_canary);
        lab.probe("resources/no-path-traversal", frame, "it lies outside the served folders", is_kept_out).await;
    }
}

async fn compare_users(lab: &mut Lab, public: Vec<Exchange>) {
    const RULE: &str = "caching/public-not-user-specific";
    let Some(headers) = lab.other_user().filter(|_| lab.book.applies(RULE)) else { return };
    let Some(mut other) = lab.visitor(headers).await else { return };
    for ours in public {
        let (method, params) = (ours.sent.method(), ours.sent.params());
        let theirs = other.request(method, params.clone()).await;
        let is_same = substance(&theirs) == substance(&ours);
        // The content itself may have changed in between.
        if theirs.is_served() && (is_same || substance(&lab.fetch(method, params.clone()).await) == substance(&ours)) {
            lab.book.judge(RULE, is_same, |rule| {
                let finding = Finding::new(rule, "the result is marked public, but a second user gets another");
                finding.on(ours.sent.subject()).showing(&ours, "/result/cacheScope")
            });
        }
    }
    other.close().await;
}
