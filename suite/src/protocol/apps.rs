//! The names of the MCP Apps extension.

use serde_json::{Value, json};

/// The extension's key among capabilities.
pub const EXTENSION: &str = "io.modelcontextprotocol/ui";
/// The MIME type of a widget.
pub const MIME_TYPE: &str = "text/html;profile=mcp-app";

/// What a client that shows widgets declares under [`EXTENSION`].
pub fn capability() -> Value {
    json!({"mimeTypes": [MIME_TYPE]})
}
