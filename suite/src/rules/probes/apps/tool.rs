//! What a tool says about its widget.

use serde_json::{Value, json};

use super::{Lab, Part};
use crate::{
    apps::{self, FLAT_URI},
    protocol::json,
};

/// ChatGPT's own keys, each with the member of `_meta.ui` that other hosts read.
const OPENAI_KEYS: [(&str, &str); 2] = [("openai/outputTemplate", "resourceUri"), ("openai/visibility", "visibility")];

pub fn judge(lab: &Lab, tool: &Part) {
    let meta = &tool.value()["_meta"];
    // A public tool is what other hosts assume.
    judge_openai_keys(lab, tool, &OPENAI_KEYS[..if meta["openai/visibility"] == "private" { 2 } else { 1 }]);
    let (ui, flat) = (&meta["ui"], &meta[FLAT_URI]);
    if ui.is_null() && flat.is_null() {
        return;
    }
    let shape = json!({"type": "object", "properties": {"resourceUri": {"type": "string"}}});
    tool.require_shape(lab, "apps/tool-meta-shape", "/_meta/ui", shape);
    tool.require_keys(lab, "/_meta/ui", &["resourceUri", "visibility", "entrypoints", "csp", "permissions"]);
    if let Some(uri) = apps::resource_uri(tool.value()) {
        let place = if ui["resourceUri"].is_string() { "/_meta/ui/resourceUri" } else { "/_meta/ui~1resourceUri" };
        tool.require(lab, "apps/uri-scheme", uri.starts_with("ui://"), place, || {
            format!("the widget's URI {} does not start with ui://", json::brief(&uri.into()))
        });
        let agrees = flat.is_null() || *flat == ui["resourceUri"];
        tool.require(lab, "apps/no-flat-uri-only", agrees, "/_meta/ui~1resourceUri", || match &ui["resourceUri"] {
            Value::Null => format!("only the deprecated {FLAT_URI} names the widget"),
            nested => format!("{FLAT_URI} is {}, but ui.resourceUri is {}", json::brief(flat), json::brief(nested)),
        });
    }
    let callers = json!({"type": "array", "items": {"enum": ["model", "app"]}});
    tool.require_shape(lab, "apps/visibility-values", "/_meta/ui/visibility", callers);
    if let Some(callers) = ui["visibility"].as_array() {
        tool.require(lab, "apps/visibility-not-empty", !callers.is_empty(), "/_meta/ui/visibility", || {
            "neither the model nor a widget may call this tool".to_owned()
        });
    }
    for key in ["csp", "permissions"] {
        tool.require(lab, "apps/csp-on-resource", ui[key].is_null(), &format!("/_meta/ui/{key}"), || {
            format!("{key} is on the tool, where hosts do not look for it")
        });
    }
    judge_entrypoints(lab, tool);
}

fn judge_entrypoints(lab: &Lab, tool: &Part) {
    const PLACE: &str = "/_meta/ui/entrypoints";
    let entry = json!({"type": "object", "required": ["type"], "properties": {"type": {"type": "string"}}});
    tool.require_shape(lab, "apps/entrypoints", PLACE, json!({"type": "array", "items": entry}));
    let entrypoints = json::elements(&tool.value()["_meta"]["ui"]["entrypoints"]);
    if entrypoints.iter().any(|entry| entry["type"] == "global" || entry["type"] == "thread") {
        let has_widget = apps::resource_uri(tool.value()).is_some();
        let takes_nothing = lab.input_schema(tool.value()).is_none_or(|schema| schema.is_valid(&json!({})));
        tool.require(lab, "apps/entrypoint-callable", has_widget && takes_nothing, PLACE, || {
            let lack = if has_widget { "needs arguments, and a host gives none" } else { "has no widget to open" };
            format!("the tool is an entry point, but {lack}")
        });
    }
}

/// Each of ChatGPT's `keys` comes with its standard twin.
pub fn judge_openai_keys(lab: &Lab, part: &Part, keys: &[(&str, &str)]) {
    let meta = &part.value()["_meta"];
    for (key, twin) in keys.iter().filter(|(key, _)| !meta[key].is_null()) {
        let place = format!("/_meta/{}", json::pointer_step(key));
        part.require(lab, "apps/no-openai-keys-only", !meta["ui"][twin].is_null(), &place, || {
            format!("only ChatGPT reads {key}; other hosts read ui.{twin}, which is absent")
        });
    }
}
