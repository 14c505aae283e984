//! A whole call through the driver to the reference server in this process, without and with the monitors.

use criterion::Criterion;
use mcp_assay::{
    driver::{Client, Driver, Options, Target},
    rules::{Ledger, Selection},
};
use serde_json::json;

pub fn through_the_driver(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for (name, is_watched) in [("unwatched", false), ("with monitors", true)] {
        let target = Target::in_process(|stream| {
            let (input, output) = tokio::io::split(stream);
            mcp_assay_fixtures::serve_stream(Default::default(), input, output)
        });
        let driver = runtime.block_on(Driver::start(target, Options::default())).unwrap();
        let _ledger = is_watched.then(|| Ledger::watching(&driver, Selection::default()));
        let mut session = runtime.block_on(driver.open(&Client::default())).unwrap();
        criterion.benchmark_group("call").bench_function(name, |bencher| {
            bencher.iter(|| runtime.block_on(session.call_tool("echo", json!({"text": "hello"}))));
        });
    }
}
