//! A server on the Rust SDK that tests itself with mcp-assay, in process: `cargo test --example rmcp_server`.

use std::sync::{Arc, Mutex};

use rmcp::{
    Json, ServerHandler, ServiceExt,
    handler::server::wrapper::Parameters,
    model::{Implementation, ServerCapabilities, ServerConfig},
    schemars::JsonSchema,
    tool, tool_handler, tool_router,
};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};

#[derive(Deserialize, JsonSchema)]
struct Note {
    /// What to remember.
    text: String,
}

#[derive(Serialize, JsonSchema)]
struct Notes {
    notes: Vec<String>,
    /// Milliseconds since 1970.
    as_of: u64,
}

#[derive(Clone, Default)]
struct Notebook(Arc<Mutex<Vec<String>>>);

#[tool_router]
impl Notebook {
    /// Add a note.
    #[tool]
    fn add_note(&self, Parameters(Note { text }): Parameters<Note>) -> String {
        self.0.lock().unwrap().push(text);
        "Noted.".to_owned()
    }

    /// List the notes.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn list_notes(&self) -> Json<Notes> {
        let as_of = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
        Json(Notes { notes: self.0.lock().unwrap().clone(), as_of })
    }
}

#[tool_handler]
impl ServerHandler for Notebook {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("notebook", "1.0.0"))
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Send + 'static) {
    if let Ok(running) = Notebook::default().serve(tokio::io::split(stream)).await {
        let _ = running.waiting().await;
    }
}

#[tokio::main]
async fn main() {
    serve(tokio::io::join(tokio::io::stdin(), tokio::io::stdout())).await;
}

#[cfg(test)]
mod tests {
    use mcp_assay::{Assay, rules::Spec};

    use super::serve;

    #[tokio::test]
    async fn it_keeps_to_the_protocol() {
        Assay::in_process(serve).check().await;
    }

    #[tokio::test]
    async fn it_passes_its_scenarios_in_every_revision() {
        Assay::in_process(serve).spec(Spec::All).run("examples/notebook.yaml").await;
    }

    #[tokio::test]
    async fn it_keeps_its_contract() {
        Assay::in_process(serve).contract("examples/notebook.contract.json").await;
    }

    #[tokio::test]
    async fn a_new_notebook_is_empty() {
        let answers = Assay::in_process(serve).answers("steps: [{call: list_notes, mask: timestamp}]").await;
        insta::assert_snapshot!(answers[0]["structuredContent"], @r#"{"as_of":"[timestamp]","notes":[]}"#);
    }
}
