//! MCP Apps. Nothing is sent to a server none of whose tools has a widget.

mod conduct;
mod fallback;
mod resource;
mod showing;
mod tool;

use std::collections::{BTreeMap, HashMap};

pub use fallback::without_extension;
use mcp_assay_reports::{Block, Image, Outcome, Section};
use serde_json::Value;

use super::{Lab, calls::Ran};
use crate::{
    apps::{self, Browser, BrowserSettings, Widget},
    driver::{Capabilities, Exchange, Listing},
    generate::{Dialect, Problem, Schema},
    protocol::{List, json},
    rules::{Finding, catalogue},
    suggest::did_you_mean,
};

/// The start of the id of each rule that needs a browser.
const IN_BROWSER: &str = "apps/view-";

/// What the probes of one revision keep.
#[derive(Default)]
pub struct Apps {
    pub browser: Option<BrowserSettings>,
    /// The tools that have a widget, each with its call that succeeded.
    tools: Vec<(Value, Option<Ran>)>,
    screenshots: Vec<Image>,
}

impl Apps {
    pub fn new(browser: Option<BrowserSettings>) -> Self {
        Self { browser, ..Self::default() }
    }

    /// The screenshots, if there are any.
    pub fn section(&mut self) -> Option<Section> {
        let blocks: Vec<_> = self.screenshots.drain(..).map(Block::Image).collect();
        (!blocks.is_empty()).then(|| Section { title: "Widgets".to_owned(), blocks, folded: false })
    }
}

pub async fn run(lab: &mut Lab) {
    if !rules("apps/").any(|rule| lab.book.applies(rule)) {
        return;
    }
    let mut named = BTreeMap::new();
    for item in lab.listing(List::TOOLS).into_iter().flat_map(Part::items) {
        tool::judge(lab, &item);
        if apps::resource_uri(item.value()).is_some() {
            named.entry(item.subject.clone()).or_insert(item);
        }
    }
    let entries: Vec<_> = lab.listing(List::RESOURCES).into_iter().flat_map(Part::items).collect();
    entries.iter().for_each(|entry| resource::judge_scheme(lab, entry));
    if named.is_empty() {
        return remark(lab, "apps/", Outcome::Skip, "no tool has a widget");
    }
    let mut widgets = HashMap::<String, Option<Widget>>::new();
    for (name, tool) in lab.sample(List::TOOLS, |name| named.contains_key(name)) {
        let uri = apps::resource_uri(&tool).unwrap_or_default();
        if uri.starts_with("ui://") && !widgets.contains_key(uri) && lab.lost.is_none() {
            let entry = entries.iter().find(|entry| entry.subject == uri);
            widgets.insert(uri.to_owned(), resource::read(lab, uri, entry).await);
        }
        let ran =
            lab.seen.quick.iter().chain(&lab.seen.slow).find(|ran| ran.call.tool == name && ran.exchange.is_some());
        ran.into_iter().for_each(|ran| fallback::judge_content(lab, &tool, ran));
        lab.apps.tools.push((tool, ran.cloned()));
    }
    if lab.is_modern() {
        let usual = lab.session.declare(Capabilities::none());
        without_extension(lab).await;
        lab.session.declare(usual);
    }
    match lab.apps.browser.clone().filter(|_| rules(IN_BROWSER).any(|rule| lab.book.applies(rule))) {
        Some(settings) => showing::run(lab, &Browser::new(settings), &widgets).await,
        None => {
            remark(lab, IN_BROWSER, Outcome::Untested, "--browser, which shows each widget in Chromium");
            note(lab, "the server has widgets; --browser would test them in Chromium".to_owned());
        }
    }
}

fn rules(prefix: &'static str) -> impl Iterator<Item = &'static str> {
    catalogue::all().iter().map(|rule| rule.id.as_str()).filter(move |id| id.starts_with(prefix))
}

fn remark(lab: &Lab, prefix: &'static str, outcome: Outcome, reason: &str) {
    rules(prefix).for_each(|rule| lab.book.remark(rule, outcome, reason));
}

fn note(lab: &mut Lab, note: String) {
    lab.notes.extend((!lab.notes.contains(&note)).then_some(note));
}

/// How `value` breaks a schema of ours.
fn mismatch(schema: &Value, value: &Value) -> Option<Problem> {
    const DEPTH: usize = 32;
    Schema::compile(schema, Dialect::Any, DEPTH).expect("the schema is valid").validate(value).err()
}

/// A tool or a resource, where it stands in an answer.
struct Part {
    exchange: Exchange,
    /// From the result to the part.
    pointer: String,
    subject: String,
}

impl Part {
    /// The items of a list that can have to do with widgets.
    fn items(listing: &Listing) -> impl Iterator<Item = Self> {
        let List { member, key, .. } = listing.list;
        let may_matter = |item: &Value| {
            let is_widget = item["uri"].as_str().is_some_and(|uri| uri.starts_with("ui://"));
            is_widget || item["mimeType"] == apps::MIME_TYPE || item.get("_meta").is_some()
        };
        listing.pages.iter().flat_map(move |page| {
            let items = json::elements(&page.result()[member]).iter().enumerate();
            items.filter(move |(_, item)| may_matter(item)).filter_map(move |(index, item)| {
                let subject = item[key].as_str()?.to_owned();
                Some(Self { exchange: page.clone(), pointer: format!("/{member}/{index}"), subject })
            })
        })
    }

    fn value(&self) -> &Value {
        self.exchange.result().pointer(&self.pointer).unwrap_or(&Value::Null)
    }

    /// Judges `rule`, and marks what is at `pointer` within the part if it does not hold.
    fn require(&self, lab: &Lab, rule: &'static str, holds: bool, pointer: &str, problem: impl FnOnce() -> String) {
        lab.book.judge(rule, holds, |rule| {
            let place = format!("/result{}{pointer}", self.pointer);
            Finding::new(rule, problem()).on(&self.subject).showing(&self.exchange, &place)
        });
    }

    /// Holds what is at `pointer`, if anything is, to `schema`.
    fn require_shape(&self, lab: &Lab, rule: &'static str, pointer: &str, schema: Value) {
        let Some(value) = self.value().pointer(pointer) else { return };
        let Some(problem) = mismatch(&schema, value) else { return lab.book.pass(rule) };
        let place = format!("{pointer}{}", problem.pointer);
        self.require(lab, rule, false, &place, || format!("{place}: {}", problem.message));
    }

    /// Reports a key of the object at `pointer` that is not `known`.
    fn require_keys(&self, lab: &Lab, pointer: &str, known: &[&str]) {
        for key in self.value().pointer(pointer).and_then(Value::as_object).into_iter().flat_map(|object| object.keys())
        {
            let place = format!("{pointer}/{}", json::pointer_step(key));
            self.require(lab, "apps/known-keys", known.contains(&key.as_str()), &place, || {
                format!("hosts do not know {}{}", json::shorten(&place, 100), did_you_mean(key, known.iter().copied()))
            });
        }
    }
}
