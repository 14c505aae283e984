//! Splitting a byte stream into messages.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use mcp_assay::protocol::{lines::LineDecoder, sse::SseDecoder};

/// A typical small response.
pub const REPLY: &str = r#"{"jsonrpc":"2.0","id":1000001,"result":{"content":[{"type":"text","text":"hello"}]}}"#;
const MESSAGES: usize = 100;

pub fn lines(criterion: &mut Criterion) {
    let (stream, mut decoder) = (format!("{REPLY}\n").repeat(MESSAGES), LineDecoder::new(1 << 20));
    criterion.benchmark_group("framing").throughput(Throughput::Elements(MESSAGES as u64)).bench_function(
        "lines",
        |bencher| {
            bencher.iter(|| {
                decoder.push(black_box(stream.as_bytes()));
                std::iter::from_fn(|| decoder.next_line().ok()?).count()
            });
        },
    );
}

pub fn events(criterion: &mut Criterion) {
    let (stream, mut decoder) =
        (format!("event: message\ndata: {REPLY}\n\n").repeat(MESSAGES), SseDecoder::new(1 << 20));
    criterion
        .benchmark_group("framing")
        .throughput(Throughput::Elements(MESSAGES as u64))
        .bench_function("events", |bencher| bencher.iter(|| decoder.push(black_box(stream.as_bytes()))));
}
