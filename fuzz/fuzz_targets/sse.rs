//! However a stream is cut into reads, the event decoder gives back the same events.
#![no_main]

use mcp_assay::protocol::sse::{SseDecoder, SseEvent};

fn events(bytes: &[u8], read_size: usize) -> Vec<SseEvent> {
    let mut decoder = SseDecoder::new(2 * bytes.len() + 1);
    let reads = bytes.chunks(read_size).flat_map(|read| decoder.push(read).expect("no event is beyond the limit"));
    let mut events: Vec<_> = reads.collect();
    events.extend(decoder.take_unfinished());
    events
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read_size = usize::from(bytes.last().unwrap_or(&0) % 16) + 1;
    assert_eq!(events(bytes, read_size), events(bytes, usize::MAX));
    for event in SseDecoder::new(read_size).push(bytes).unwrap_or_default() {
        assert!(event.data.is_none_or(|data| data.len() <= read_size));
    }
});
