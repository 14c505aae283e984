//! The table of shapes judges any message in any revision, and points into the message when it objects.
#![no_main]

use mcp_assay::protocol::{
    Revision, json,
    shapes::{self, Judge},
};

struct Pointers;

impl Judge for Pointers {
    fn examined(&mut self, _rule: &'static str) {}

    fn broken(&mut self, rule: &'static str, pointer: &str, problem: String) {
        let is_within = ["/result", "/params", "/error"].iter().any(|member| pointer.starts_with(member));
        assert!(is_within && !problem.is_empty(), "{rule} at {pointer:?}: {problem}");
    }
}

// One object holds the method with all that may go with it.
libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(message) = json::parse(text, 64) else { return };
    let method = message["method"].as_str().unwrap_or("tools/call");
    for revision in Revision::ALL {
        shapes::check_result(revision, method, &message["result"], &mut Pointers);
        shapes::check_params(revision, method, message.get("params"), &mut Pointers);
        shapes::check_error(revision, &message["error"], &mut Pointers);
        for known in shapes::client_methods(revision).filter(|known| known.name == method) {
            known.check(revision, message.get("params"), &mut Pointers);
        }
    }
});
