//! One widget in a tab: a host page, and in it a sandboxed frame of another origin.
//!
//! Both documents are handed to the browser through the DevTools connection, so no port serves them.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Url;
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::timeout};

use super::{Browser, Line, Trouble};
use crate::{
    apps::{
        Theme, Widget,
        context::{FIRST_HEIGHT, MAX_HEIGHT, WIDTH},
    },
    protocol::json,
};

// Two origins of one site share a process, and so a DevTools session.
const SITE: &str = "mcp-assay.invalid";
const HOST_PAGE: &str = include_str!("host.html");
/// Runs in each document before its own scripts.
const AGENT: &str = include_str!("agent.js");
const CLEAR: &str = "__assay.clear()";
/// How long a tab may take to let go of its last widget.
const RECOVERY: Duration = Duration::from_secs(2);
/// The host page's margin around the frame, in CSS pixels.
const MARGIN: u32 = 16;
/// What a widget does beyond this many unread happenings is dropped.
const BACKLOG: usize = 4096;
const MESSAGE_DEPTH: usize = 100;

/// Something that a widget did.
#[derive(Clone, Debug, PartialEq)]
pub enum Happening {
    /// It posted this to the host.
    Said(Value),
    /// An exception or a rejected promise went uncaught.
    Threw(String),
    /// The policy kept it from `address`.
    Blocked { directive: String, address: String },
    /// The policy allows this address, but it could not be fetched.
    Unreached(String),
    /// Its document has loaded.
    Loaded,
}

pub struct Page {
    tab: Tab,
    spare_tabs: Arc<Mutex<Vec<Tab>>>,
    happenings: mpsc::Receiver<Happening>,
    /// The execution context of the widget's document.
    frame: Arc<AtomicI64>,
}

/// A tab with the host page. Opening one costs far more than a widget does, so it serves one widget after another.
#[derive(Clone)]
pub(super) struct Tab {
    line: Line,
    context: Value,
}

impl Tab {
    async fn open(browser: &Line, patience: Duration) -> Result<Self, Trouble> {
        let context = browser.ask("Target.createBrowserContext", json!({})).await?;
        let target = json!({"url": "about:blank", "browserContextId": context["browserContextId"]});
        let target = browser.ask("Target.createTarget", target).await?;
        let attached =
            browser.ask("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true})).await?;
        let line = browser.to_page(attached["sessionId"].as_str().unwrap_or_default(), patience);
        line.listen(|line, method, event| {
            if method == "Fetch.requestPaused" {
                fulfil(line, event, HOST_PAGE, &format!("frame-src https://*.{SITE}"));
            }
        });
        let screen = json!({"width": WIDTH + 2 * MARGIN, "height": MAX_HEIGHT + 2 * MARGIN, "deviceScaleFactor": 2, "mobile": false});
        for (method, params) in [
            ("Page.enable", json!({})),
            ("Runtime.enable", json!({})),
            ("Log.enable", json!({})),
            ("Fetch.enable", json!({})),
            ("Runtime.addBinding", json!({"name": "__assayReport"})),
            ("Page.addScriptToEvaluateOnNewDocument", json!({"source": AGENT})),
            ("Emulation.setDeviceMetricsOverride", screen),
            ("Emulation.setFocusEmulationEnabled", json!({"enabled": true})),
            ("Page.navigate", json!({"url": format!("https://host.{SITE}/")})),
        ] {
            line.ask(method, params).await?;
        }
        Ok(Self { line, context })
    }

    /// A spare tab that its last widget has left in working order, or else a new one.
    async fn obtain(browser: &Browser, patience: Duration) -> Result<Self, Trouble> {
        let (root, spare) = (browser.line().await?, browser.spare_tabs.lock().expect("no holder panics").pop());
        if let Some(tab) = spare {
            if let Ok(Ok(_)) = timeout(RECOVERY, tab.line.ask("Runtime.evaluate", json!({"expression": CLEAR}))).await {
                return Ok(tab);
            }
            root.tell("Target.disposeBrowserContext", tab.context);
        }
        Self::open(root, patience)
            .await
            .map_err(|trouble| Trouble::Browser(format!("no tab could be opened: {trouble}")))
    }
}

impl Page {
    /// Starts to load `widget`, on an origin and so with storage of its own. Each command may take `patience`.
    pub async fn open(browser: &Browser, widget: &Widget, patience: Duration) -> Result<Self, Trouble> {
        static OPENED: AtomicI64 = AtomicI64::new(1);
        let origin = format!("https://widget-{}.{SITE}", OPENED.fetch_add(1, Ordering::Relaxed));
        let tab = Tab::obtain(browser, patience).await?;
        let (sender, happenings) = mpsc::channel(BACKLOG);
        let (frame, shown) = (Arc::new(AtomicI64::new(0)), json!({"url": origin, "height": FIRST_HEIGHT}));
        let (widget, context, has_network) = (widget.clone(), Arc::clone(&frame), browser.settings.has_network);
        tab.line.listen(move |line, method, event| match method {
            "Fetch.requestPaused" => serve(line, event, &origin, &widget, has_network),
            "Runtime.bindingCalled" if event["payload"] == "here" => {
                context.store(event["executionContextId"].as_i64().unwrap_or_default(), Ordering::Relaxed);
            }
            _ => happening(method, event).into_iter().for_each(|happening| drop(sender.try_send(happening))),
        });
        let page = Self { tab, spare_tabs: Arc::clone(&browser.spare_tabs), happenings, frame };
        page.prefer(Theme::Light).await?;
        page.in_host("show", &shown).await?;
        Ok(page)
    }

    /// The next happening, if one comes within `patience`.
    pub async fn next(&mut self, patience: Duration) -> Option<Happening> {
        timeout(patience, self.happenings.recv()).await.ok().flatten()
    }

    /// Calls a function of the agent in the host page.
    pub async fn in_host(&self, function: &str, argument: &Value) -> Result<Value, Trouble> {
        self.call(None, function, argument).await
    }

    /// Calls a function of the agent in the widget.
    pub async fn in_widget(&self, function: &str, argument: &Value) -> Result<Value, Trouble> {
        self.call(Some(self.frame.load(Ordering::Relaxed)), function, argument).await
    }

    async fn call(&self, context: Option<i64>, function: &str, argument: &Value) -> Result<Value, Trouble> {
        // As a literal, a key named `__proto__` would be lost.
        let expression = format!("__assay.{function}(JSON.parse({}))", Value::from(argument.to_string()));
        let mut params = json!({"expression": expression, "awaitPromise": true, "returnByValue": true});
        context.into_iter().for_each(|id| params["contextId"] = id.into());
        Ok(self.tab.line.ask("Runtime.evaluate", params).await?["result"]["value"].take())
    }

    /// Changes the colour scheme of the browser and the host page.
    pub async fn prefer(&self, theme: Theme) -> Result<(), Trouble> {
        let preference = json!({"features": [{"name": "prefers-color-scheme", "value": theme.name()}]});
        self.tab.line.ask("Emulation.setEmulatedMedia", preference).await.map(drop)
    }

    /// Clicks at the `x` and `y` of a `point` in the frame.
    pub async fn click(&self, point: &Value) -> Result<(), Trouble> {
        let [x, y] = ["x", "y"].map(|axis| point[axis].as_f64().unwrap_or_default() + f64::from(MARGIN));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.tab.line.ask("Input.dispatchMouseEvent", event).await?;
        }
        Ok(())
    }

    /// Types `text` key by key. A newline is the Enter key.
    pub async fn type_text(&self, text: &str) -> Result<(), Trouble> {
        for key in text.chars() {
            let mut event = match key {
                '\n' => json!({"key": "Enter", "code": "Enter", "text": "\r", "windowsVirtualKeyCode": 13}),
                key => json!({"key": key, "text": key}),
            };
            for kind in ["keyDown", "keyUp"] {
                event["type"] = kind.into();
                self.tab.line.ask("Input.dispatchKeyEvent", event.clone()).await?;
            }
        }
        Ok(())
    }

    /// A PNG picture of the frame, in base64.
    pub async fn screenshot(&self) -> Result<String, Trouble> {
        self.in_widget("still", &Value::Null).await?;
        let height = self.in_host("height", &Value::Null).await?.as_u64().unwrap_or_default() + u64::from(2 * MARGIN);
        let clip = json!({"x": 0, "y": 0, "width": WIDTH + 2 * MARGIN, "height": height, "scale": 1});
        let picture = self.tab.line.ask("Page.captureScreenshot", json!({"clip": clip})).await?;
        Ok(picture["data"].as_str().unwrap_or_default().to_owned())
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        self.tab.line.tell("Runtime.evaluate", json!({"expression": CLEAR}));
        self.spare_tabs.lock().expect("no holder panics").push(self.tab.clone());
    }
}

/// Answers a request for the widget's document, and lets any other pass only if there is to be a network.
fn serve(line: &Line, event: &Value, origin: &str, widget: &Widget, has_network: bool) {
    let (id, url) = (&event["requestId"], event["request"]["url"].as_str().unwrap_or_default());
    let path = url.strip_prefix(origin).and_then(|rest| rest.split('?').next());
    if event["resourceType"] == "Document" && path == Some("/") {
        fulfil(line, event, &widget.html, &widget.policy());
    } else if has_network && !is_ours(url) {
        line.tell("Fetch.continueRequest", json!({"requestId": id}));
    } else {
        line.tell("Fetch.failRequest", json!({"requestId": id, "errorReason": "InternetDisconnected"}));
    }
}

fn fulfil(line: &Line, event: &Value, body: &str, policy: &str) {
    let id = &event["requestId"];
    let headers = [
        ("Content-Type", "text/html; charset=utf-8"),
        ("Content-Security-Policy", policy),
        ("Origin-Agent-Cluster", "?0"),
    ];
    let headers = headers.map(|(name, value)| json!({"name": name, "value": value}));
    let body = BASE64_STANDARD.encode(body);
    line.tell(
        "Fetch.fulfillRequest",
        json!({"requestId": id, "responseCode": 200, "responseHeaders": headers, "body": body}),
    );
}

fn is_ours(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(|host| host.ends_with(SITE)))
}

fn happening(method: &str, event: &Value) -> Option<Happening> {
    let text = |value: &Value| value.as_str().map(|text| json::shorten(text.lines().next().unwrap_or_default(), 300));
    match method {
        "Runtime.bindingCalled" if event["payload"] == "loaded" => Some(Happening::Loaded),
        "Runtime.exceptionThrown" => {
            let (details, thrown) = (&event["exceptionDetails"], &event["exceptionDetails"]["exception"]);
            let said = [&thrown["description"], &thrown["value"], &details["text"]].into_iter().find_map(text)?;
            Some(Happening::Threw(format!("{said} (line {})", details["lineNumber"].as_u64()? + 1)))
        }
        "Log.entryAdded" if event["entry"]["source"] == "network" => {
            text(&event["entry"]["url"]).filter(|url| !is_ours(url)).map(Happening::Unreached)
        }
        "Runtime.bindingCalled" => {
            let mut report = json::parse(event["payload"].as_str()?, MESSAGE_DEPTH).ok()?;
            Some(match text(&report["directive"]) {
                Some(directive) => Happening::Blocked { directive, address: text(&report["address"])? },
                None => Happening::Said(report.get_mut("said").map(Value::take).unwrap_or_default()),
            })
        }
        _ => None,
    }
}
