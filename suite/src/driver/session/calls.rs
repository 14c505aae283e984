//! Operations that take several requests: calls with their rounds of input, and lists with their pages.

use std::{collections::HashSet, sync::Arc};

use serde_json::{Value, json};

use super::Session;
use crate::{
    driver::{Exchange, Failure, Outcome, Outgoing, next_round},
    protocol::{List, json},
};

/// Pages in a row that may bring no new item before a list counts as endless.
const BARREN_PAGES: usize = 1000;
/// The memory that is left to the first pages of a list whose end is out of reach.
const UNFINISHED_FOOTPRINT: usize = 8 << 20;

/// How a listing ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListEnd {
    /// With a page that has no cursor.
    Complete,
    /// With a request that got no result; it is the last of the pages.
    Failed,
    /// With a page that repeats earlier items and leads to a cursor that was followed before.
    Cycle,
    /// With a long run of pages that brought nothing new.
    Barren,
    /// At the limit on pages.
    TooManyPages,
    /// At the limit on bytes.
    TooLarge,
}

/// All pages of a list.
#[derive(Clone, Debug)]
pub struct Listing {
    /// Which list it is.
    pub list: List,
    /// Each request for a page. There is at least one. Of a long list without an end, only the first and the last.
    pub pages: Vec<Exchange>,
    /// How many pages were requested.
    pub page_count: usize,
    /// How it ended.
    pub end: ListEnd,
}

impl Listing {
    /// The items of all pages.
    pub fn items(&self) -> impl Iterator<Item = &Value> {
        self.pages.iter().flat_map(|page| json::elements(&page.result()[self.list.member]))
    }

    /// Like [`Listing::items`], without a copy of any page that nobody else holds.
    pub fn into_items(self) -> impl Iterator<Item = Value> {
        let (member, replies) = (self.list.member, self.pages.into_iter().filter_map(|page| page.reply));
        replies.flat_map(move |reply| {
            let mut message = Arc::try_unwrap(reply).map_or_else(|shared| shared.message.clone(), |own| own.message);
            let items = message.get_mut("result").and_then(|result| result.get_mut(member)?.as_array_mut());
            items.map(std::mem::take).unwrap_or_default()
        })
    }

    /// The items that have a name or URI, with it.
    pub fn named(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.items().filter_map(|item| Some((item[self.list.key].as_str()?, item)))
    }

    /// The last request.
    pub fn last(&self) -> &Exchange {
        self.pages.last().expect("a listing has a page")
    }
}

impl Session {
    /// Reads a list to its end.
    pub async fn list(&mut self, list: List) -> Listing {
        let first = self.request(list.method, Value::Null).await;
        self.list_from(list, first).await
    }

    /// Reads the rest of a list, given the request for its first page.
    pub async fn list_from(&mut self, list: List, mut page: Exchange) -> Listing {
        let limits = self.driver.options().limits;
        let (mut pages, mut cursors, mut names) = (Vec::new(), HashSet::new(), HashSet::new());
        let (mut bytes, mut footprint, mut barren, mut first_pages) = (0, 0, 0, 0);
        let end = loop {
            pages.push(page.clone());
            let items = json::elements(&page.result()[list.member]);
            let cursor = match &page.result()["nextCursor"] {
                _ if page.outcome != Outcome::Success => break ListEnd::Failed,
                Value::Null => break ListEnd::Complete,
                cursor => cursor,
            };
            let new_items = items.iter().filter(|item| names.insert(item[list.key].to_string())).count();
            barren = if new_items == 0 { barren + 1 } else { 0 };
            bytes += page.reply.as_ref().map_or(0, |reply| reply.bytes.len());
            footprint += page.footprint();
            first_pages += usize::from(footprint <= UNFINISHED_FOOTPRINT || first_pages == 0);
            // A cursor is opaque, so the same one may well lead on. It is a cycle only if the items repeat too.
            if !cursors.insert(cursor.to_string()) && new_items == 0 && !items.is_empty() {
                break ListEnd::Cycle;
            } else if barren >= BARREN_PAGES {
                break ListEnd::Barren;
            } else if pages.len() >= limits.max_pages {
                self.driver
                    .note_limit(format!("{} has more than {} pages (--max-pages)", list.method, limits.max_pages));
                break ListEnd::TooManyPages;
            } else if bytes > limits.max_message {
                self.driver
                    .note_limit(format!("{} has more than {} bytes (--max-message)", list.method, limits.max_message));
                break ListEnd::TooLarge;
            } else if footprint > limits.max_footprint() {
                self.driver.note_limit(format!("{} has {}", list.method, limits.too_many_values()));
                break ListEnd::TooLarge;
            }
            page = self.request(list.method, json!({"cursor": cursor})).await;
        };
        let page_count = pages.len();
        if !matches!(end, ListEnd::Complete | ListEnd::Failed) && first_pages < page_count {
            pages.drain(first_pages..page_count - 1);
        }
        let is_whole =
            |page: &Exchange| json::elements(&page.result()["tools"]).iter().all(|tool| tool["name"].is_string());
        if list == List::TOOLS && end == ListEnd::Complete && pages.iter().all(is_whole) {
            self.driver.policy().learn_list_is_complete();
        }
        Listing { list, pages, page_count, end }
    }

    /// Calls a tool, through all its rounds of input.
    pub async fn call_tool(&mut self, name: &str, arguments: Value) -> Exchange {
        self.call("tools/call", json!({"name": name, "arguments": arguments})).await
    }

    /// Sends a request and follows it through all its rounds of input, and through its task.
    pub async fn call(&mut self, method: &str, params: Value) -> Exchange {
        if let ("tools/call", Some(name)) = (method, params["name"].as_str()) {
            self.prepare_for(name).await;
        }
        let frame = self.frame(method, params);
        let first = self.exchange(self.invite_task(frame)).await;
        self.follow(first).await
    }

    /// Lists the tools, if the call policy or the form of a call of `name` needs that and it has not been done.
    pub async fn prepare_for(&mut self, name: &str) {
        let policy = self.driver.policy();
        let needs_definition = self.is_http() && self.revision.is_modern() || self.has_tool_tasks();
        if needs_definition && !policy.has_listed() || policy.needs_list(name) {
            self.list(List::TOOLS).await;
        }
    }

    /// Follows a request through its rounds of input, and then through the task that it may have become.
    pub async fn follow(&mut self, first: Exchange) -> Exchange {
        let last = self.follow_rounds(first).await;
        self.follow_task(last, self.patience).await
    }

    /// Answers `input_required` until a round ends otherwise, or the limit on rounds is reached.
    pub async fn follow_rounds(&mut self, mut round: Exchange) -> Exchange {
        let limit = self.driver.options().limits.max_rounds;
        for _ in 0..limit {
            if round.outcome != Outcome::InputRequired || !self.revision.is_modern() {
                break;
            }
            let retry = self.retry_of(&round);
            round = self.exchange(retry).await;
        }
        round
    }

    /// The limit at which a [`Session::call`] ended, if its outcome does not name that.
    pub fn limit_behind(&self, exchange: &Exchange) -> Option<String> {
        match exchange.outcome {
            Outcome::InputRequired if self.revision.is_modern() => Some(format!(
                "it still asked for input after {} rounds (--max-rounds)",
                self.driver.options().limits.max_rounds
            )),
            Outcome::Failed(Failure::Timeout(_)) => Some("if it is merely slow, raise --timeout".to_owned()),
            _ => None,
        }
    }

    /// The next round of a request that got `input_required`, with the responder's answers.
    pub fn retry_of(&mut self, round: &Exchange) -> Outgoing {
        let params = next_round(round.sent.params(), round.result(), &self.responder);
        Outgoing { intent: round.sent.intent, ..self.frame(round.sent.method(), params) }
    }
}
