//! An example: coverage-guided fuzzing of a server on the Rust SDK. Put your own server in place of `Toolbox`.
#![no_main]

use std::cell::RefCell;

use mcp_assay::fuzz::{Conversation, Harness};
use rmcp::{
    Json, ServiceExt,
    handler::server::wrapper::Parameters,
    schemars::{self, JsonSchema},
    tool, tool_router,
};
use serde::{Deserialize, Serialize};

thread_local! {
    static HARNESS: RefCell<Harness> = RefCell::new(Harness::new(Default::default(), |stream| async {
        if let Ok(server) = Toolbox.serve(stream).await {
            let _ = server.waiting().await;
        }
    }).expect("the server starts"));
}

libfuzzer_sys::fuzz_target!(
    |conversation: Conversation| HARNESS.with_borrow_mut(|harness| harness.check(&conversation))
);

#[derive(Clone)]
struct Toolbox;

#[derive(Deserialize, JsonSchema)]
struct Cut {
    text: String,
    characters: u16,
}

#[derive(Serialize, JsonSchema)]
struct Halves {
    head: String,
    tail: String,
}

#[tool_router(server_handler)]
impl Toolbox {
    /// Cut a text in two.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn cut(&self, Parameters(Cut { text, characters }): Parameters<Cut>) -> Json<Halves> {
        // Try `characters.into()` in place of `at`: the fuzzer finds the panic at once.
        let at = text.char_indices().nth(characters.into()).map_or(text.len(), |(at, _)| at);
        let (head, tail) = text.split_at(at);
        Json(Halves { head: head.into(), tail: tail.into() })
    }
}
