//! The part of a step that concerns a widget (MCP Apps) or the model's view.

use std::time::{Duration, Instant};

use mcp_assay_reports::{Block, Image};
use serde_json::{Value, json};

use super::{
    Player, Verdict,
    audience::{Audience, Readers},
};
use crate::{
    apps::{self, Host, Trouble, View, Widget, leaves},
    protocol::{List, json},
    scenario::{
        Step, WidgetWanted,
        judge::{Got, Miss},
    },
};

/// How often a widget is looked at while something is awaited of it.
const GLANCE: Duration = Duration::from_millis(50);
const FOR_WIDGET: Readers = Readers { model: false, widget: true };

/// The host's side of one case.
#[derive(Default)]
pub struct Stage {
    view: Option<View>,
    /// How much of the view's log, and of the results that it was given, the audience knows.
    told: (usize, usize),
    audience: Audience,
    tools: Option<Vec<Value>>,
    /// What the step at hand adds to the report.
    pub exhibits: Vec<Block>,
}

/// Why a step did not pass.
enum Upset {
    Missed(Box<Miss>),
    Troubled(Trouble),
}

impl From<Trouble> for Upset {
    fn from(trouble: Trouble) -> Self {
        Self::Troubled(trouble)
    }
}

fn missed(keys: &[&str], message: impl Into<String>) -> Upset {
    Upset::Missed(Miss::new(keys, message))
}

impl Player<'_> {
    /// Does what `step` says of widgets and the model, once its own request has `got` an answer. Gives any verdict
    /// but a pass.
    pub(super) async fn attend(&mut self, step: &Step, got: &Got) -> Option<Verdict> {
        if !self.has_audience {
            return None;
        }
        let upset = self.stage_step(step, got).await.err();
        let caption = step.screenshot.clone().or_else(|| upset.as_ref().map(|_| format!("failed: {}", step.title())));
        if let (Some(caption), Some(view), None | Some(Upset::Missed(_))) = (caption, &self.stage.view, &upset)
            && let Ok(Some(png_base64)) = view.screenshot(self.session.driver().secrets()).await
        {
            self.stage.exhibits.push(Block::Image(Image { caption, png_base64, file: None }));
        }
        Some(match upset? {
            Upset::Missed(miss) => Verdict::Failed(miss),
            Upset::Troubled(trouble) => {
                self.is_derailed = true;
                match trouble {
                    Trouble::Frozen(_) => Verdict::Failed(Miss::new(&[], trouble.to_string())),
                    Trouble::Browser(reason) => Verdict::Hindered(reason),
                }
            }
        })
    }

    async fn stage_step(&mut self, step: &Step, got: &Got) -> Result<(), Upset> {
        let expect = step.expect.as_deref();
        let wanted = expect.and_then(|expect| expect.widget.as_deref());
        wanted
            .iter()
            .flat_map(|wanted| wanted.calls.iter())
            .for_each(|tool| self.session.driver().policy().allow_named(tool));
        let since = self.stage.view.as_ref().filter(|_| !step.widget).map_or(0, |view| view.log.len());
        // Later steps build on a widget that is shown, and on what is done to it.
        self.is_derailed = true;
        self.note_request(step, got).await?;
        self.gesture(step).await?;
        self.is_derailed = false;
        let judged = match wanted {
            Some(wanted) => self.await_widget(wanted, since, self.patience(step)).await,
            None => Ok(()),
        };
        self.stage.catch_up();
        if let Some(wanted) = expect.and_then(|expect| expect.model.as_deref()) {
            let table = self.stage.audience.table(wanted);
            self.stage.exhibits.extend((!table.rows.is_empty()).then_some(Block::Table(table)));
            self.stage.audience.judge(wanted).map_err(Upset::Missed)?;
        }
        judged
    }

    /// Tells the audience of the step's own request and answer, and shows its widget if it asks for that.
    async fn note_request(&mut self, step: &Step, got: &Got) -> Result<(), Upset> {
        let Some((method, params)) = step.request() else { return Ok(()) };
        if self.stage.tools.is_none() && method == "tools/call" {
            self.stage.tools = Some(self.session.list(List::TOOLS).await.items().cloned().collect());
        }
        let source = params["name"].as_str().or(params["uri"].as_str()).unwrap_or(method);
        let tools = self.stage.tools.iter().flatten().filter(|_| method == "tools/call");
        let tool = tools.into_iter().find(|tool| tool["name"] == source).cloned().unwrap_or_default();
        let is_for_model = apps::is_visible_to(&tool, "model") && !source.starts_with("ui://");
        let readers = Readers { model: is_for_model, widget: step.widget || !is_for_model };
        self.stage.audience.note(format!("arguments of {source}"), &params["arguments"], readers);
        self.stage.audience.note_answer(source, got.value(), readers);
        if step.widget { self.show(&tool, &params["arguments"], got.value()).await } else { Ok(()) }
    }

    async fn show(&mut self, tool: &Value, arguments: &Value, result: &Value) -> Result<(), Upset> {
        self.stage.catch_up();
        (self.stage.view, self.stage.told) = (None, (0, 0));
        let uri = apps::resource_uri(tool).ok_or_else(|| missed(&["widget"], "the tool has no widget"))?;
        let read = self.session.call("resources/read", json!({"uri": uri})).await;
        let widget = Widget::of(&read.result()["contents"][Widget::place_in(read.result(), uri)]);
        let widget = widget.ok_or_else(|| missed(&["widget"], format!("the read of {uri} got {read}, and no HTML")))?;
        let tools = self.stage.tools.clone().unwrap_or_default();
        let view = View::open(&self.browser, &mut self.session, Host::Generous, (tool, &widget), tools).await?;
        let view = self.stage.view.insert(view);
        if !view.shake_hands(&mut self.session).await? {
            return Err(missed(&["widget"], format!("the widget did not complete its handshake{}", clue(view, 0))));
        }
        Ok(view.feed(&mut self.session, arguments, Some(result)).await?)
    }

    /// Clicks or types, as soon as the widget has that control.
    async fn gesture(&mut self, step: &Step) -> Result<(), Upset> {
        let (key, target) = match (&step.click, &step.r#type) {
            (Some(target), _) => ("click", target),
            (_, Some(typing)) => ("type", &typing.into),
            _ => return Ok(()),
        };
        let deadline = Instant::now() + self.patience(step);
        let view = self.stage.view.as_mut().ok_or_else(|| missed(&[key], "no widget is shown"))?;
        while !match &step.r#type {
            Some(typing) => view.fill(&mut self.session, target, &typing.text).await?,
            None => view.click(&mut self.session, target).await?,
        } {
            if Instant::now() > deadline {
                let controls = json::shorten(&leaves(&view.look("controls").await?).join(", "), 300);
                return Err(missed(
                    &[key],
                    format!("nothing like {target:?} is visible and enabled; the widget has: {controls}"),
                ));
            }
        }
        Ok(())
    }

    async fn await_widget(&mut self, wanted: &WidgetWanted, since: usize, patience: Duration) -> Result<(), Upset> {
        let view = self.stage.view.as_mut().ok_or_else(|| missed(&["expect", "widget"], "no widget is shown"))?;
        let deadline = Instant::now() + patience;
        view.settle(&mut self.session).await?;
        while let Err((key, problem)) = wanted.judge(&view.text().await?, view.said(since)) {
            if Instant::now() > deadline {
                return Err(missed(&["expect", "widget", key], format!("{problem}{}", clue(view, since))));
            }
            view.wait(&mut self.session, GLANCE, |_| false).await?;
        }
        Ok(())
    }
}

impl Stage {
    /// Tells the audience what the widget has sent and got since the last time.
    fn catch_up(&mut self) {
        let Some(view) = &self.view else { return };
        for message in view.said(self.told.0) {
            let (method, params) = (message["method"].as_str().unwrap_or_default(), &message["params"]);
            match (method, params["name"].as_str()) {
                ("ui/message" | "ui/update-model-context", _) => {
                    for member in ["content", "structuredContent"] {
                        self.audience.note(
                            format!("{member} of {method}"),
                            &params[member],
                            Readers { model: true, widget: true },
                        );
                    }
                }
                ("tools/call", Some(tool)) => {
                    self.audience.note(format!("arguments of {tool}"), &params["arguments"], FOR_WIDGET)
                }
                _ => {}
            }
        }
        view.fetched[self.told.1..]
            .iter()
            .for_each(|(source, result)| self.audience.note_answer(source, result, FOR_WIDGET));
        self.told = (view.log.len(), view.fetched.len());
    }
}

impl WidgetWanted {
    /// Whether a widget with this visible `text` that `said` these things is as wanted. If not, the key and the problem.
    fn judge<'a>(
        &self,
        text: &str,
        said: impl Iterator<Item = &'a Value> + Clone,
    ) -> Result<(), (&'static str, String)> {
        let is_shown = |part: &&String| text.contains(&part.split_whitespace().collect::<Vec<_>>().join(" "));
        if let Some(part) = self.shows.iter().find(|part| !is_shown(part)) {
            return Err((
                "shows",
                format!("expected the widget to show {part:?}; it shows {:?}", json::shorten(text, 300)),
            ));
        }
        if let Some(part) = self.hides.iter().find(is_shown) {
            return Err(("hides", format!("the widget shows {part:?}")));
        }
        let said = said.map(|message| (message["method"].as_str().unwrap_or_default(), &message["params"]));
        let parts = [
            ("message", "ui/message", self.message.as_slice()),
            ("context", "ui/update-model-context", self.context.as_slice()),
            ("calls", "tools/call", &self.calls[..]),
            ("opens", "ui/open-link", self.opens.as_slice()),
            ("mode", "ui/request-display-mode", self.mode.as_slice()),
        ];
        for (key, method, parts) in parts {
            let sent: Vec<_> = said.clone().filter(|(other, _)| *other == method).map(|(_, params)| params).collect();
            let fits = |params: &Value, part: &String| match key {
                "calls" => params["name"] == *part,
                _ => leaves(params).iter().any(|leaf| leaf.contains(part)),
            };
            if let Some(part) = parts.iter().find(|part| !sent.iter().any(|params| fits(params, part))) {
                let got = sent.last().map_or("none".to_owned(), |params| json::shorten(&params.to_string(), 200));
                return Err((key, format!("expected {method} with {part:?} from the widget, got {got}")));
            }
        }
        self.sends
            .iter()
            .try_for_each(|wanted| wanted.judge("message", said.clone()).map_err(|problem| ("sends", problem)))
    }
}

/// What may explain a widget's failure.
fn clue(view: &View, since: usize) -> String {
    let thrown = view.errors(since).next().map(|error| format!("it threw {error}"));
    view.hindrance().or(thrown).map(|clue| format!("; {clue}")).unwrap_or_default()
}
