//! Any text is a scenario or gets an error, and any bytes can be written as a raw frame.
#![no_main]

use mcp_assay::scenario::{Raw, Scenario, Step, Suite, Variables};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(error) = Suite::parse("input.yaml", &String::from_utf8_lossy(bytes), &Variables::default()) {
        assert!(!error.to_string().is_empty());
    }
    let raw = Raw::from_bytes(bytes);
    assert_eq!(raw.to_bytes().as_deref(), Ok(bytes));
    let steps = vec![Step { raw: Some(raw), ..Step::default() }];
    let text = Scenario { literal: true, steps, ..Scenario::named("raw") }.to_yaml();
    if let Err(error) = Suite::parse("written.yaml", &text, &Variables::default()) {
        panic!("{error}");
    }
});
