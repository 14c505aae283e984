//! Shows each widget several times: as intended, on hosts that give less, and with calls that go wrong.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use mcp_assay_reports::{Image, Outcome};
use regex::Regex;
use serde_json::{Map, Value, json};

use super::{IN_BROWSER, Lab, conduct::Referee, note, remark};
use crate::{
    apps::{self, Browser, Host, Theme, Trouble, View, Widget, is_display_request, leaves},
    generate::Fill,
    protocol::{List, json},
    rules::Finding,
};

/// The tools whose widgets are shown, and the partial inputs that each gets.
const SHOWN: usize = 25;
const PARTIALS: usize = 8;
const NO_ERRORS: &str = "apps/view-no-errors";
const PERMISSIONS: &str = "apps/view-permissions-optional";
const SIZE_CHANGED: &str = "ui/notifications/size-changed";

/// The label of a button that changes the display mode. No other is pressed.
static MODE_BUTTON: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)full.?screen|^(expand|maximi[sz]e|pip|pop.?out)$|picture.in.picture"));
/// How browsers word the lack of a permission.
static NOT_PERMITTED: LazyLock<Regex> =
    LazyLock::new(|| pattern("NotAllowedError|NotFoundError: Requested device|GeolocationPositionError"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

pub async fn run(lab: &mut Lab, browser: &Browser, widgets: &HashMap<String, Option<Widget>>) {
    if let Err(trouble) = browser.start().await {
        remark(lab, IN_BROWSER, Outcome::Untested, &format!("a browser, but {trouble}"));
        return note(lab, format!("no widget was shown: {trouble}"));
    }
    let tools: Vec<_> = lab.listing(List::TOOLS).into_iter().flat_map(|listing| listing.items()).cloned().collect();
    let mut shown = lab.apps.tools.clone();
    // A widget's own tools often name it too, but a host never opens it with their results.
    shown.retain(|(tool, _)| apps::is_visible_to(tool, "model") || !tool["_meta"]["ui"]["entrypoints"].is_null());
    if shown.len() > SHOWN {
        note(lab, format!("the widgets of the first {SHOWN} of {} tools were shown", shown.len()));
    }
    let mut tried = HashSet::new();
    for (tool, ran) in shown.iter().take(SHOWN) {
        let uri = apps::resource_uri(tool).unwrap_or_default();
        let Some(Some(widget)) = widgets.get(uri) else { continue };
        let name = tool["name"].as_str().unwrap_or_default();
        let result = ran.as_ref().and_then(|ran| Some(ran.exchange.as_ref()?.result().clone()));
        if result.is_none() {
            note(lab, format!("the widget of {name} was shown without a result, as no call of the tool succeeded"));
        }
        let example = || lab.given_arguments(name).or_else(|| lab.input_schema(tool)?.example(Fill::Required).ok());
        let arguments =
            ran.as_ref().map(|ran| ran.call.arguments.clone()).or_else(example).unwrap_or_else(|| json!({}));
        let referee = Referee { uri, widget, tools: &tools, known_errors: Vec::new() };
        let mut showing = Showing { lab: &mut *lab, browser, tool, arguments, result, referee };
        // The other hosts need to see each widget only once.
        match if tried.insert(uri) { showing.all().await } else { showing.as_intended().await.map(drop) } {
            Ok(()) => {}
            Err(frozen @ Trouble::Frozen(_)) => lab.book.fail(Finding::new(NO_ERRORS, frozen.to_string()).on(uri)),
            Err(trouble) => {
                remark(lab, IN_BROWSER, Outcome::Inconclusive, &trouble.to_string());
                note(lab, format!("the widget of {name} was not shown to the end: {trouble}"));
            }
        }
    }
}

struct Showing<'a> {
    lab: &'a mut Lab,
    browser: &'a Browser,
    tool: &'a Value,
    arguments: Value,
    result: Option<Value>,
    referee: Referee<'a>,
}

/// How a widget was on the generous host.
struct Usual {
    has_text: bool,
    /// The params of its calls of tools.
    calls: Vec<Value>,
    asks_for_mode: bool,
}

type Shown<T = ()> = Result<T, Trouble>;

impl Showing<'_> {
    async fn all(&mut self) -> Shown {
        let Some(usual) = self.as_intended().await? else { return Ok(()) };
        self.on_bare_host(&usual).await?;
        if usual.asks_for_mode {
            self.on_refusing_host(&usual).await?;
        }
        self.streamed_and_cancelled(&usual).await?;
        self.with_error_result().await
    }

    /// A new showing, and whether its handshake was completed.
    async fn open(&mut self, host: Host) -> Shown<(View, bool)> {
        let (session, referee) = (&mut self.lab.session, &self.referee);
        let mut view =
            View::open(self.browser, session, host, (self.tool, referee.widget), referee.tools.to_vec()).await?;
        let is_ready = view.shake_hands(session).await?;
        Ok((view, is_ready))
    }

    async fn feed(&mut self, view: &mut View) -> Shown {
        view.feed(&mut self.lab.session, &self.arguments, self.result.as_ref()).await
    }

    /// Holds any new error from this place in the log on against `rule`.
    fn judge_errors(&mut self, view: &View, rule: &'static str, since: usize, when: &str) {
        let problem = self.referee.new_error(view, since, when);
        self.referee.blame(self.lab, view, rule, problem);
    }

    async fn as_intended(&mut self) -> Shown<Option<Usual>> {
        let (mut view, is_ready) = self.open(Host::Generous).await?;
        self.referee.blame(self.lab, &view, "apps/view-handshake", (!is_ready).then(|| why_no_handshake(&view)));
        if !is_ready {
            self.photograph(&view, Theme::Light).await?;
            self.referee.judge_conduct(self.lab, &view);
            remark(self.lab, IN_BROWSER, Outcome::Inconclusive, "the widget did not complete its handshake");
            return Ok(None);
        }
        let (empty_height, fed_at) = (view.look("extent").await?, view.log.len());
        self.feed(&mut view).await?;
        self.judge_size(&mut view, &empty_height, fed_at).await?;
        self.judge_permissions(&view);
        self.judge_errors(&view, NO_ERRORS, 0, "on being shown");
        let has_text = !view.text().await?.is_empty();
        self.photograph(&view, Theme::Light).await?;
        self.change_theme(&mut view).await?;
        let since = view.log.len();
        self.press_mode_button(&mut view).await?;
        let patience = self.lab.ample();
        let is_answered = view.tear_down(&mut self.lab.session, patience).await?;
        let silence = (!is_answered).then(|| format!("ui/resource-teardown got no answer within {patience:?}"));
        self.referee.blame(self.lab, &view, "apps/view-answers-teardown", silence);
        self.judge_errors(&view, NO_ERRORS, since, "on a change of display mode or on teardown");
        self.referee.judge_conduct(self.lab, &view);
        view.hindrance().into_iter().for_each(|lack| note(self.lab, format!("{}: {lack}", self.referee.uri)));
        Ok(Some(Usual {
            has_text,
            calls: calls(&view, 0).cloned().collect(),
            asks_for_mode: asks_for_mode(&view).is_some(),
        }))
    }

    async fn judge_size(&mut self, view: &mut View, before: &Value, since: usize) -> Shown {
        const RULE: &str = "apps/view-reports-size";
        let after = view.look("extent").await?;
        let has_told = |view: &View| view.said(since).any(|message| message["method"] == SIZE_CHANGED);
        if after != *before {
            let patience = self.lab.ample();
            let has_told = view.wait(&mut self.lab.session, patience, has_told).await?;
            let problem = format!("the content went from {before} to {after} px in height, and the host was not told");
            self.referee.blame(self.lab, view, RULE, (!has_told).then_some(problem));
        } else if view.first(SIZE_CHANGED).is_some() {
            self.lab.book.pass(RULE);
        }
        Ok(())
    }

    /// The test host grants no permission, as any host may choose.
    fn judge_permissions(&mut self, view: &View) {
        let denied = view.errors(0).find(|error| NOT_PERMITTED.is_match(error));
        if denied.is_some() || self.referee.widget.ui["permissions"].as_object().is_some_and(|asked| !asked.is_empty())
        {
            let problem = denied.map(|error| format!("with no permission granted, the widget threw {error}"));
            self.referee.blame(self.lab, view, PERMISSIONS, problem);
            self.referee.known_errors.extend(denied.map(str::to_owned));
        }
    }

    async fn change_theme(&mut self, view: &mut View) -> Shown {
        const RULE: &str = "apps/view-merges-context";
        let (light, since) = (view.look("looks").await?, view.log.len());
        view.change_theme(&mut self.lab.session, Theme::Dark).await?;
        let dark = view.look("looks").await?;
        self.photograph(view, Theme::Dark).await?;
        view.notify(&mut self.lab.session, "host-context-changed", json!({"timeZone": "Europe/London"})).await?;
        let has_forgotten = dark != light && view.look("looks").await? == light;
        let problem = self.referee.new_error(view, since, "on a change of one field of the host's context");
        let forgot =
            has_forgotten.then(|| "a change of the time zone alone made the widget forget the dark theme".to_owned());
        self.referee.blame(self.lab, view, RULE, problem.or(forgot));
        Ok(())
    }

    async fn photograph(&mut self, view: &View, theme: Theme) -> Shown {
        let name = self.tool["name"].as_str().unwrap_or_default();
        let caption = format!("{name}, {}", theme.name());
        match view.screenshot(self.lab.driver.secrets()).await? {
            Some(png_base64) => self.lab.apps.screenshots.push(Image { caption, png_base64, file: None }),
            None => note(self.lab, format!("the widget of {name} shows a secret, so it has no screenshot")),
        }
        Ok(())
    }

    async fn press_mode_button(&mut self, view: &mut View) -> Shown {
        match leaves(&view.look("buttons").await?).into_iter().find(|label| MODE_BUTTON.is_match(label)) {
            Some(label) => view.click(&mut self.lab.session, &label).await.map(drop),
            None => Ok(()),
        }
    }

    /// Holds errors, and a page that has gone blank, against `rule`.
    async fn judge_survival(
        &mut self,
        view: &View,
        usual: &Usual,
        rule: &'static str,
        since: usize,
        when: &str,
    ) -> Shown {
        let is_blank = usual.has_text && view.text().await?.is_empty();
        let problem = self.referee.new_error(view, since, when);
        self.referee.blame(
            self.lab,
            view,
            rule,
            problem.or(is_blank.then(|| format!("{when}, the widget shows no text"))),
        );
        Ok(())
    }

    async fn on_bare_host(&mut self, usual: &Usual) -> Shown {
        let (mut view, _) = self.open(Host::Bare).await?;
        self.feed(&mut view).await?;
        self.judge_survival(&view, usual, "apps/view-style-fallbacks", 0, "on a host that gives no styles").await?;
        self.press_mode_button(&mut view).await?;
        let request = asks_for_mode(&view);
        if usual.asks_for_mode || request.is_some() {
            let problem = request.map(|request| {
                format!("the widget asked for {} where only inline is offered", json::brief(&request["params"]["mode"]))
            });
            self.referee.require(
                self.lab,
                "apps/view-checks-host-modes",
                request.unwrap_or(&Value::Null),
                "/params/mode",
                problem,
            );
        }
        self.referee.judge_conduct(self.lab, &view);
        Ok(())
    }

    async fn on_refusing_host(&mut self, usual: &Usual) -> Shown {
        let (mut view, _) = self.open(Host::Refusing).await?;
        self.feed(&mut view).await?;
        self.press_mode_button(&mut view).await?;
        let is_request = |happening: &_| matches!(happening, apps::Happening::Said(said) if is_display_request(said));
        let Some(since) = view.log.iter().position(is_request) else { return Ok(()) };
        self.judge_survival(&view, usual, "apps/view-mode-refused", since, "when its display mode was refused").await
    }

    async fn streamed_and_cancelled(&mut self, usual: &Usual) -> Shown {
        let (mut view, _) = self.open(Host::Generous).await?;
        let (since, mut partials) = (view.log.len(), beginnings(&self.arguments));
        partials.truncate(PARTIALS);
        for arguments in &partials {
            view.notify(&mut self.lab.session, "tool-input-partial", json!({"arguments": arguments})).await?;
        }
        self.judge_errors(&view, "apps/view-partial-tolerated", since, "on partial input");
        self.judge_early_calls(&view, usual, since, &leaves(&partials.into()));
        let since = view.log.len();
        view.feed(&mut self.lab.session, &self.arguments, None).await?;
        view.notify(&mut self.lab.session, "tool-cancelled", json!({"reason": "The user cancelled the call."})).await?;
        self.judge_errors(&view, "apps/view-survives-errors", since, "when the call was cancelled");
        self.referee.judge_conduct(self.lab, &view);
        Ok(())
    }

    /// A call is put down to partial input if it carries some of that, or if the tool is not called otherwise.
    fn judge_early_calls(&self, view: &View, usual: &Usual, since: usize, fragments: &[String]) {
        const RULE: &str = "apps/view-partial-not-acted-on";
        let is_caused = |call: &&Value| {
            let carries_input = leaves(&call["arguments"]).iter().any(|leaf| fragments.contains(leaf));
            !usual.calls.contains(call)
                && (carries_input || usual.calls.iter().all(|other| other["name"] != call["name"]))
        };
        let mut is_clear = true;
        for call in calls(view, since).filter(is_caused) {
            let Some(tool) = self.referee.tools.iter().find(|tool| tool["name"] == call["name"]) else { continue };
            let (hints, name) = (&tool["annotations"], json::brief(&call["name"]));
            if hints["readOnlyHint"] == true {
                continue;
            }
            is_clear = false;
            if hints["readOnlyHint"] == false || hints["destructiveHint"] == true {
                let problem = format!("on partial input the widget called {name}, which changes things");
                self.referee.require(self.lab, RULE, call, "/arguments", Some(problem));
            }
            let doubt = format!("on partial input the widget called {name}, which does not say whether it only reads");
            self.lab.book.remark(RULE, Outcome::Inconclusive, doubt);
        }
        if is_clear {
            self.lab.book.pass(RULE);
        }
    }

    async fn with_error_result(&mut self) -> Shown {
        let (mut view, _) = self.open(Host::Generous).await?;
        let (since, failure) =
            (view.log.len(), json!({"content": [{"type": "text", "text": "The tool failed."}], "isError": true}));
        view.feed(&mut self.lab.session, &self.arguments, Some(&failure)).await?;
        self.judge_errors(&view, "apps/view-survives-errors", since, "on a result with isError");
        self.referee.judge_conduct(self.lab, &view);
        Ok(())
    }
}

fn calls(view: &View, since: usize) -> impl Iterator<Item = &Value> {
    view.said(since).filter(|message| message["method"] == "tools/call").map(|message| &message["params"])
}

fn asks_for_mode(view: &View) -> Option<&Value> {
    view.said(0).find(|message| is_display_request(message) && message["params"]["mode"] != "inline")
}

fn why_no_handshake(view: &View) -> String {
    let lack = match (view.first("ui/initialize"), view.first("initialize")) {
        (Some(_), _) => "sent no ui/notifications/initialized after the answer to ui/initialize",
        (None, Some(_)) => "sent initialize in place of ui/initialize",
        (None, None) => "sent no ui/initialize",
    };
    let cause = view.errors(0).next().map(|error| format!("; it threw {error}")).unwrap_or_default();
    format!("the widget {lack}, so a host gives it no data{cause}")
}

/// What a host makes of `value` while the model is still writing it.
fn beginnings(value: &Value) -> Vec<Value> {
    match value {
        Value::String(text) => vec![text[..text.floor_char_boundary(text.len().div_ceil(2))].into()],
        Value::Array(items) => {
            let first = items.iter().take(1).flat_map(beginnings).map(|begun| json!([begun]));
            [json!([])].into_iter().chain(first).collect()
        }
        Value::Object(members) => {
            let (mut all, mut written) = (Vec::new(), Map::new());
            for (key, member) in members.iter().take(PARTIALS) {
                all.push(written.clone().into());
                for begun in beginnings(member).into_iter().take(PARTIALS) {
                    written.insert(key.clone(), begun);
                    all.push(written.clone().into());
                }
                written.insert(key.clone(), member.clone());
            }
            if all.is_empty() { vec![json!({})] } else { all }
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partial_input_grows_as_a_model_writes_it() {
        let expected = json!([{}, {"a": "é"}, {"a": "éé"}, {"a": "éé", "b": []}, {"a": "éé", "b": [{}]}]);
        assert_eq!(Value::from(beginnings(&json!({"a": "éé", "b": [{"c": 1}]}))), expected);
    }
}
