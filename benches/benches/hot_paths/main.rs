//! `cargo bench -p mcp-assay-benches`: the code that runs for every message. Each area has a file.

mod framing;

criterion::criterion_group!(benches, framing::lines, framing::events);
criterion::criterion_main!(benches);
