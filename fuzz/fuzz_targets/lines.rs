//! However a stream is cut into reads, the line decoder gives back the same lines.
#![no_main]

use mcp_assay::protocol::lines::LineDecoder;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read_size = usize::from(bytes.first().unwrap_or(&0) % 16) + 1;
    let (mut decoder, mut lines) = (LineDecoder::new(bytes.len()), Vec::new());
    for read in bytes.chunks(read_size) {
        decoder.push(read);
        lines.extend(std::iter::from_fn(|| decoder.next_line().expect("no line is longer than the stream")));
    }
    lines.push(decoder.take_unfinished());
    assert_eq!(lines, Vec::from_iter(bytes.split(|&byte| byte == b'\n')));

    let mut narrow = LineDecoder::new(read_size);
    narrow.push(bytes);
    while let Ok(Some(line)) = narrow.next_line() {
        assert!(line.len() <= read_size);
    }
});
