//! The kind of host that a widget meets, and what that host says about itself.

use serde_json::{Map, Value, json};

/// The display modes.
pub const MODES: [&str; 3] = ["inline", "fullscreen", "pip"];
/// The size of the frame in CSS pixels: its width, and the height that it starts with and may grow to.
pub const WIDTH: u32 = 720;
pub const FIRST_HEIGHT: u32 = 400;
pub const MAX_HEIGHT: u32 = 1200;
const VERSION: &str = "2026-01-26";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Theme {
    Light,
    Dark,
}

impl Theme {
    pub fn name(self) -> &'static str {
        if self == Self::Light { "light" } else { "dark" }
    }
}

/// The kinds of host. Each is within the specification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    /// Gives style variables, and grants each display mode.
    Generous,
    /// Gives no styles, and offers only `inline`.
    Bare,
    /// Offers each display mode, and grants none.
    Refusing,
}

impl Host {
    /// The result of `ui/initialize`.
    pub(super) fn greeting(self, tool: &Value) -> Value {
        let kinds =
            json!({"text": {}, "image": {}, "audio": {}, "resource": {}, "resourceLink": {}, "structuredContent": {}});
        let mut context = json!({
            "toolInfo": {"tool": tool},
            "theme": Theme::Light.name(),
            "displayMode": "inline",
            "availableDisplayModes": if self == Self::Bare { &MODES[..1] } else { &MODES[..] },
            "containerDimensions": {"width": WIDTH, "maxHeight": MAX_HEIGHT},
            "locale": "en-US",
            "timeZone": "UTC",
            "userAgent": "mcp-assay",
            "platform": "web",
            "deviceCapabilities": {"touch": false, "hover": true},
            "safeAreaInsets": {"top": 0, "right": 0, "bottom": 0, "left": 0},
        });
        if self != Self::Bare {
            context["styles"] = json!({"variables": style_variables()});
        }
        json!({
            "protocolVersion": VERSION,
            "hostInfo": {"name": "mcp-assay", "version": env!("CARGO_PKG_VERSION")},
            "hostCapabilities": {
                "openLinks": {}, "serverTools": {}, "serverResources": {}, "logging": {},
                "message": kinds, "updateModelContext": kinds, "sandbox": {"permissions": {}},
            },
            "hostContext": context,
        })
    }
}

/// The colours, as a host should give all or none, and the font families.
fn style_variables() -> Map<String, Value> {
    // For each role: the light and the dark value of its background, of its text, and of its border and ring.
    const ROLES: [(&str, [&str; 3]); 10] = [
        ("primary", ["#ffffff, #1b1b1d", "#1b1b1d, #f4f4f5", "#d4d4d8, #45454c"]),
        ("secondary", ["#f4f4f5, #27272b", "#52525b, #b8b8c0", "#e4e4e7, #36363c"]),
        ("tertiary", ["#e9e9ec, #333338", "#6b6b75, #9a9aa4", "#efeff1, #2c2c31"]),
        ("inverse", ["#1b1b1d, #f4f4f5", "#ffffff, #1b1b1d", "#45454c, #d4d4d8"]),
        ("ghost", ["#ffffff00, #1b1b1d00", "#6b6b7580, #9a9aa480", "#d4d4d800, #45454c00"]),
        ("disabled", ["#f4f4f5, #27272b", "#a1a1aa, #66666f", "#e4e4e7, #36363c"]),
        ("info", ["#e8f0fe, #1a2c4d", "#1a56c4, #8fb6fb", "#7aa5f0, #3b68b8"]),
        ("danger", ["#fdecec, #4a1d1d", "#b42323, #f59b9b", "#ec8c8c, #b04444"]),
        ("success", ["#e7f6ec, #173823", "#18713a, #86d9a3", "#74c591, #34824f"]),
        ("warning", ["#fdf4de, #443312", "#855a04, #efc668", "#e3b956, #9c7622"]),
    ];
    let mut variables = Map::new();
    for (role, [background, text, border]) in ROLES {
        let has_ring = !matches!(role, "tertiary" | "ghost" | "disabled");
        let parts = [("background", background), ("text", text), ("border", border)];
        for (part, pair) in parts.into_iter().chain(has_ring.then_some(("ring", border))) {
            variables.insert(format!("--color-{part}-{role}"), format!("light-dark({pair})").into());
        }
    }
    variables.insert("--font-sans".to_owned(), "system-ui, sans-serif".into());
    variables.insert("--font-mono".to_owned(), "ui-monospace, monospace".into());
    variables
}
