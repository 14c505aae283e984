//! The resource that holds a widget.

use reqwest::Url;
use serde_json::{Value, json};

use super::{Lab, Part, tool::judge_openai_keys};
use crate::{
    apps::{self, LISTS, Load, MIME_TYPE, MODES, Origin, Widget},
    protocol::json,
    rules::Finding,
};

const OPENAI_KEYS: [(&str, &str); 2] = [("openai/widgetCSP", "csp"), ("openai/widgetPrefersBorder", "prefersBorder")];
const KEYS: [&str; 6] =
    ["csp", "permissions", "domain", "prefersBorder", "availableDisplayModes", "preferredDisplayMode"];
const PERMISSIONS: [&str; 4] = ["camera", "microphone", "geolocation", "clipboardWrite"];

/// A listed resource that calls itself a widget has a widget's URI.
pub fn judge_scheme(lab: &Lab, entry: &Part) {
    if entry.value()["mimeType"] == MIME_TYPE {
        entry.require(lab, "apps/uri-scheme", entry.subject.starts_with("ui://"), "/uri", || {
            "a widget's URI does not start with ui://".to_owned()
        });
    }
}

/// Reads and judges the widget at `uri`, which may have an `entry` in the list of resources.
pub async fn read(lab: &mut Lab, uri: &str, entry: Option<&Part>) -> Option<Widget> {
    let exchange = lab.fetch("resources/read", json!({"uri": uri})).await;
    lab.expect_of_each("apps/resource-exists", &exchange, exchange.is_served(), "a tool names it as its widget");
    if !exchange.is_served() {
        return None;
    }
    if lab.server.capabilities().is_object() {
        lab.book.judge("apps/resources-capability", lab.server.declares("resources"), |rule| {
            let problem = "a tool has a widget, but the server does not declare resources";
            Finding::new(rule, problem).showing(&lab.opening, "/result/capabilities")
        });
    }
    let pointer = format!("/contents/{}", Widget::place_in(exchange.result(), uri));
    let item = Part { exchange, pointer, subject: uri.to_owned() };
    let widget = Widget::of(item.value());
    item.require(lab, "apps/text-or-blob", widget.is_some(), "", || "the answer holds no HTML".to_owned());
    let mut widget = widget?;
    let said_uri = item.value()["uri"].as_str().unwrap_or_default();
    let is_same = said_uri == uri || Url::parse(said_uri).is_ok_and(|said| Url::parse(uri) == Ok(said));
    item.require(lab, "apps/read-uri-matches", is_same, "/uri", || {
        format!("the content's uri is {}", json::brief(&item.value()["uri"]))
    });
    judge_mime_type(lab, "apps/read-mime-type", &item);
    entry.into_iter().for_each(|entry| judge_mime_type(lab, "apps/list-mime-type", entry));
    let listed_meta = entry.filter(|entry| !entry.value()["_meta"]["ui"].is_null());
    if listed_meta.is_some() || !widget.ui.is_null() {
        listed_meta.unwrap_or(&item).require(lab, "apps/meta-on-content", !widget.ui.is_null(), "/_meta/ui", || {
            "_meta.ui is in resources/list, but not on the content that resources/read gives".to_owned()
        });
    }
    // Some hosts fall back on the list, and what all others then lack has just been reported.
    let declaration = listed_meta.filter(|_| widget.ui.is_null()).unwrap_or(&item);
    widget.ui = declaration.value()["_meta"]["ui"].clone();
    judge_meta(lab, declaration);
    judge_html(lab, &item, &widget);
    Some(widget)
}

fn judge_mime_type(lab: &Lab, rule: &'static str, part: &Part) {
    let given = &part.value()["mimeType"];
    part.require(lab, rule, given == MIME_TYPE, if given.is_null() { "/uri" } else { "/mimeType" }, || {
        let got = if given.is_null() { "none".to_owned() } else { json::brief(given) };
        let remark = if given == "text/html+skybridge" { ", which only ChatGPT knows" } else { "" };
        format!("expected the MIME type {MIME_TYPE}, got {got}{remark}")
    });
}

fn judge_meta(lab: &Lab, part: &Part) {
    let ui = &part.value()["_meta"]["ui"];
    let each = |keys: &[&str], shape: Value| {
        let members: serde_json::Map<_, _> = keys.iter().map(|&key| (key.to_owned(), shape.clone())).collect();
        json!({"type": "object", "properties": members})
    };
    part.require_shape(
        lab,
        "apps/resource-meta-shape",
        "/_meta/ui",
        each(&["prefersBorder"], json!({"type": "boolean"})),
    );
    let strings = json!({"type": "array", "items": {"type": "string"}});
    part.require_shape(lab, "apps/csp-shape", "/_meta/ui/csp", each(&LISTS, strings));
    part.require_shape(
        lab,
        "apps/permissions-shape",
        "/_meta/ui/permissions",
        each(&PERMISSIONS, json!({"type": "object"})),
    );
    part.require_shape(lab, "apps/domain-format", "/_meta/ui/domain", json!({"type": "string"}));
    let modes = json!({"type": "array", "items": {"enum": MODES}});
    part.require_shape(lab, "apps/display-modes", "/_meta/ui/availableDisplayModes", modes);
    let offered = ui["availableDisplayModes"].as_array();
    let possible: Vec<_> =
        MODES.into_iter().filter(|mode| offered.is_none_or(|all| all.contains(&json!(mode)))).collect();
    let preferred = if possible.is_empty() { json!({"not": {}}) } else { json!({"enum": possible}) };
    part.require_shape(lab, "apps/preferred-mode", "/_meta/ui/preferredDisplayMode", preferred);
    for (pointer, known) in
        [("/_meta/ui", &KEYS[..]), ("/_meta/ui/csp", &LISTS), ("/_meta/ui/permissions", &PERMISSIONS)]
    {
        part.require_keys(lab, pointer, known);
    }
    judge_openai_keys(lab, part, &OPENAI_KEYS);
    if ui.is_null() || ui.is_object() {
        part.require(lab, "apps/prefers-border", ui.get("prefersBorder").is_some(), "/uri", || {
            "_meta.ui.prefersBorder is not set, so each host draws the widget in its own way".to_owned()
        });
    }
    for list in LISTS {
        for (index, entry) in json::elements(&ui["csp"][list]).iter().enumerate().filter(|(_, entry)| entry.is_string())
        {
            let is_origin = entry.as_str().and_then(Origin::parse).is_some_and(|origin| origin.scheme.is_some());
            part.require(lab, "apps/csp-origins", is_origin, &format!("/_meta/ui/csp/{list}/{index}"), || {
                format!("{} in {list} is not an origin such as https://cdn.example.com", json::brief(entry))
            });
        }
    }
}

fn judge_html(lab: &Lab, item: &Part, widget: &Widget) {
    let body = if item.value()["text"].is_string() { "/text" } else { "/blob" };
    item.require(lab, "apps/valid-html5", apps::has_doctype(&widget.html), body, || {
        "the HTML does not start with <!doctype html>".to_owned()
    });
    let loads = apps::loads(&widget.html);
    let base = loads.iter().find(|load| load.list == "baseUriDomains").and_then(|base| Url::parse(&base.address).ok());
    let (mut undeclared, mut relative) = (Vec::new(), Vec::new());
    for Load { address, list } in &loads {
        let whole = if address.starts_with("//") { &format!("https:{address}") } else { address };
        match Url::options().base_url(base.as_ref()).parse(whole) {
            Ok(url) if !matches!(url.scheme(), "http" | "https") || widget.declares(list, &url) => {}
            Ok(url) => undeclared.push(format!("{} ({list})", url.origin().ascii_serialization())),
            Err(_) if *list == "baseUriDomains" => {}
            Err(_) => relative.push(address.clone()),
        }
    }
    let listed = |mut all: Vec<String>| {
        all.sort();
        all.dedup();
        json::shorten(&all.join(", "), 300)
    };
    let csp = if item.value().pointer("/_meta/ui/csp").is_some() { "/_meta/ui/csp" } else { "/uri" };
    item.require(lab, "apps/csp-covers-html", undeclared.is_empty(), csp, || {
        format!("the HTML loads from origins that csp does not declare: {}", listed(undeclared))
    });
    item.require(lab, "apps/no-relative-urls", relative.is_empty(), "/uri", || {
        format!("the HTML loads files that no host serves: {}", listed(relative))
    });
}
