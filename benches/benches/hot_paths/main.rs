//! `cargo bench -p mcp-assay-benches`: the code that runs for every message. Each area has a file.

mod calls;
mod framing;
mod replies;

criterion::criterion_group!(benches, framing::lines, framing::events, replies::classify, calls::through_the_driver);
criterion::criterion_main!(benches);
