//! The verdicts of `check` on real servers. Each pinned failure has been held against the specification's text.

use std::{collections::BTreeSet, net::TcpListener};

use serde_json::Value;

use crate::project::Project;

const START: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/servers/start");

/// Most SDKs agree to 2025-03-26 without the batches that it demands.
const BATCH: &str = "jsonrpc/batch-accepted";

/// The target of a command line that starts `server`.
pub fn target(server: &str, transport: &str) -> String {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    match transport {
        "stdio" => format!("-- {START} {server} stdio"),
        _ => format!("http://127.0.0.1:{port}/mcp --env PORT={port} --start '{START} {server} http'"),
    }
}

/// Each failure as `level rule`, and the revisions tested.
fn check(server: &str, transport: &str, flags: &str) -> (BTreeSet<String>, usize) {
    let target = target(server, transport);
    let report = Project::new().run(&format!("check --format json {flags} {target}")).json();
    assert_eq!(report["stopped"], Value::Null, "{server} on {transport}");
    let failures = report["results"].as_array().unwrap().iter().filter(|entry| entry["outcome"] == "fail");
    let name = |entry: &Value| format!("{} {}", entry["level"].as_str().unwrap(), entry["rule"].as_str().unwrap());
    (failures.map(name).collect(), report["servers"][0]["revisions"].as_array().unwrap().len())
}

macro_rules! verdicts {
    ($($test:ident: $server:literal on $transport:literal speaks $revisions:literal, fails $fatal:expr;)*) => {$(
        #[test]
        #[ignore = "needs fixtures/servers/install"]
        fn $test() {
            let (failures, revisions) = check($server, $transport, "--spec all --timeout 5s");
            let fatal = failures.iter().filter_map(|failure| failure.strip_prefix("must ").or(failure.strip_prefix("robustness ")));
            let expected: &[&str] = &$fatal;
            assert_eq!((fatal.collect::<Vec<_>>().as_slice(), revisions), (expected, $revisions));
        }
    )*};
}

verdicts! {
    ts_server_stdio: "ts-server" on "stdio" speaks 5, fails [BATCH, "version/unsupported-error"];
    ts_server_http: "ts-server" on "http" speaks 5, fails [];
    ts_sdk_stdio: "ts-sdk" on "stdio" speaks 4, fails [BATCH];
    ts_sdk_http: "ts-sdk" on "http" speaks 4, fails [];
    py_documents_stdio: "py-documents" on "stdio" speaks 5, fails [BATCH];
    py_documents_http: "py-documents" on "http" speaks 5, fails ["http/version-header-mismatch", BATCH];
    py_catalogue_stdio: "py-catalogue" on "stdio" speaks 5, fails [BATCH];
    py_catalogue_http: "py-catalogue" on "http" speaks 5, fails ["http/version-header-mismatch", BATCH];
    rmcp_stdio: "rmcp" on "stdio" speaks 5, fails [BATCH, "jsonrpc/unreadable-id-null"];
    rmcp_http: "rmcp" on "http" speaks 5, fails ["http/event-id-unique", BATCH];
    everything_stdio: "everything" on "stdio" speaks 4, fails [BATCH];
    everything_http: "everything" on "http" speaks 4,
        fails ["http/origin-forbidden", "http/origin-validated", "http/session-ended-404"];
    filesystem: "filesystem" on "stdio" speaks 4, fails [BATCH];
    memory: "memory" on "stdio" speaks 4, fails [BATCH];
}

macro_rules! bugs {
    ($($test:ident: $server:literal on $transport:literal shows $failures:expr, $is_fixed:literal;)*) => {$(
        #[test]
        #[ignore = "needs fixtures/servers/install"]
        fn $test() {
            let of = |version| check(&format!("bugs/{}@{version}", $server), $transport, "--timeout 5s").0;
            let (buggy, fixed) = (of("buggy"), if $is_fixed { of("fixed") } else { BTreeSet::new() });
            for failure in $failures {
                assert!(buggy.contains(failure) && !fixed.contains(failure), "{failure}: {buggy:?}, then {fixed:?}");
            }
        }
    )*};
}

bugs! {
    bad_request_kills: "py-bad-request-kills-server" on "stdio" shows ["robustness robustness/survives-bad-input"], true;
    discovery_kills: "py-discover-probe-kills-server" on "stdio" shows ["robustness robustness/survives-era-probe"], true;
    origin_unchecked: "py-http-origin-unchecked" on "http" shows ["must http/origin-validated"], true;
    same_id_crossed: "py-http-same-id-crossed" on "http" shows ["advice http/same-id-overlap"], false;
    print_reaches_stdout: "py-print-reaches-stdout" on "stdio" shows ["must stdio/stdout-only-messages"], true;
    reply_after_cancel: "py-reply-after-cancel" on "stdio" shows ["should cancellation/no-response"], true;
    wrong_error_codes: "py-wrong-error-codes" on "stdio" shows ["advice jsonrpc/unknown-method-code"], true;
    cancel_of_id_zero: "ts-cancel-id-zero-ignored" on "stdio" shows ["should cancellation/no-response"], true;
    invalid_request_dropped: "ts-invalid-request-dropped" on "stdio" shows ["advice jsonrpc/invalid-request-answered"], false;
    no_exit_on_eof: "ts-no-exit-on-eof" on "stdio" shows ["advice stdio/exit-on-eof"], true;
    union_schema_empty: "ts-union-schema-empty" on "stdio" shows ["advice tools/valid-input-accepted"], true;
    unknown_tool_is_result: "ts-unknown-tool-is-result" on "stdio" shows ["advice tools/unknown-tool-error"], true;
}

/// A late first answer makes the driver send a ping, which this server answers as one of the older era.
#[test]
#[ignore = "needs fixtures/servers/install"]
fn a_slow_start_is_no_fault() {
    Project::new().run(&format!("check --spec 2026-07-28 -- sh -c 'sleep 1; exec {START} rmcp stdio'")).ends(0, "");
}
