//! Judging a reply: as the load generator does, and through the JSON tree that the driver builds.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use mcp_assay::{
    load::Glance,
    protocol::{Reply, json},
};

use crate::framing::REPLY;

pub fn classify(criterion: &mut Criterion) {
    let depth = mcp_assay::driver::Limits::default().max_depth;
    let large = REPLY.replace("hello", &"A line of a long document.\\n".repeat(36_000));
    for (size, reply) in [("small", REPLY), ("1 MB", &large)] {
        let mut group = criterion.benchmark_group(format!("reply, {size}"));
        group.throughput(Throughput::Bytes(reply.len() as u64));
        group.bench_function("glance", |bencher| bencher.iter(|| Glance::at(black_box(reply.as_bytes()), depth)));
        group.bench_function("tree", |bencher| {
            bencher.iter(|| json::parse(black_box(reply), depth).map(|message| Reply::of(&message)));
        });
    }
}
