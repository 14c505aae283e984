//! Our lenient reading of JSON agrees with serde_json wherever that accepts the text, and finds each part again.
#![no_main]

use mcp_assay::protocol::json;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    json::unescaped(bytes);
    json::duplicate_key(bytes, "/result");
    assert!(json::locate(bytes, "/result/tools/0").is_none_or(|place| bytes.get(place).is_some()));
    let Ok(text) = str::from_utf8(bytes) else { return };
    let (ours, Ok(theirs)) = (json::parse(text, 200), serde_json::from_str::<Value>(text)) else { return };
    assert_eq!(ours.as_ref(), Ok(&theirs));
    let written = theirs.to_string();
    for (key, member) in theirs.as_object().into_iter().flatten() {
        let place = json::locate(written.as_bytes(), &format!("/{}", json::pointer_step(key))).expect("it is there");
        assert_eq!(written[place], member.to_string());
    }
});
