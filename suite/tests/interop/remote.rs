//! `check` reaches a true verdict on real servers behind OAuth, on HTTP+SSE and WebSocket, and in a Worker.

use std::{
    io::{BufRead, BufReader},
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};

use crate::project::{Project, Run};

const START: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/servers/start");
/// Version 1 of the Python SDK logs a malformed message to the client, and never declares `logging`.
const UNDECLARED_LOG: &str = "logging/capability-declared";

fn free_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

/// Runs `command` on a server that it starts itself. `PORT` in `command` stands for the port.
fn run_with(project: &Project, server: &str, command: &str) -> Run {
    let port = free_port();
    project.run(&format!("{} --start '{START} {server}' --env PORT={port}", command.replace("PORT", &port)))
}

/// The failed rules that fail a run.
fn fatal(run: &Run) -> Vec<String> {
    let report = run.json();
    let is_fatal = |rule: &String| {
        let mut failures = report["results"].as_array().unwrap().iter().filter(|entry| entry["outcome"] == "fail");
        failures.any(|entry| entry["rule"] == **rule && (entry["level"] == "must" || entry["level"] == "robustness"))
    };
    run.rules("fail").into_iter().filter(is_fatal).collect()
}

#[track_caller]
fn assert_verdict(run: &Run, transport: &str, failed: &[&str], passed: &[&str]) {
    assert_eq!(fatal(run), failed);
    run.ends(i32::from(!failed.is_empty()), "");
    assert_eq!(run.json()["servers"][0]["transport"], transport);
    let passes = run.rules("pass");
    let missing: Vec<_> = passed.iter().filter(|&&rule| !passes.contains(&rule.to_owned())).collect();
    assert!(missing.is_empty(), "{missing:?} did not pass");
}

#[test]
#[ignore = "needs fixtures/servers/install"]
fn http_sse() {
    let run = run_with(&Project::new(), "py-transports sse", "check http://127.0.0.1:PORT/sse --format json");
    let own = ["sse/two-endpoints", "sse/endpoint-event", "sse/message-events", "sse/origin-validated"];
    assert_verdict(
        &run,
        "sse",
        &[UNDECLARED_LOG],
        &[&own[..], &["progress/increasing", "robustness/survives-bad-input"]].concat(),
    );
}

#[test]
#[ignore = "needs fixtures/servers/install"]
fn websocket() {
    let run = run_with(&Project::new(), "py-transports ws", "check ws://127.0.0.1:PORT/ws --format json");
    assert_verdict(&run, "websocket", &[UNDECLARED_LOG], &["progress/increasing", "robustness/survives-bad-input"]);
    let is_of_a_transport =
        |rule: &String| ["stdio/", "http/", "sse/", "auth/"].iter().any(|area| rule.starts_with(area));
    assert!(![run.rules("pass"), run.rules("fail")].concat().iter().any(is_of_a_transport));
}

#[test]
#[ignore = "needs fixtures/servers/install"]
fn worker() {
    let run = run_with(&Project::new(), "worker http", "check http://127.0.0.1:PORT/mcp --format json");
    assert_verdict(&run, "http", &[], &["http/origin-forbidden", "jsonrpc/request-answered"]);
    assert_eq!(run.json()["servers"][0]["tools"][0]["name"], "say_hello");
}

#[test]
#[ignore = "needs fixtures/servers/install and openssl"]
fn a_private_authority_is_trusted_only_when_named() {
    let project = Project::new().with_env("TLS_CERTIFICATE", "server.pem").with_env("TLS_KEY", "server.key");
    let leaf = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for (name, more) in [("ca", ""), ("server", leaf)] {
        let line =
            format!("req -x509 -newkey rsa:2048 -noenc -subj /CN={name} -keyout {name}.key -out {name}.pem {more}");
        let made = Command::new("openssl").args(line.split_whitespace()).current_dir(project.path()).output().unwrap();
        assert!(made.status.success(), "{made:?}");
    }
    run_with(&project, "py-transports sse", "list https://127.0.0.1:PORT/sse").ends(3, "--ca-file");
    run_with(&project, "py-transports sse", "list https://127.0.0.1:PORT/sse --ca-file ca.pem").ends(0, "over sse");
    run_with(&project, "py-transports ws", "list wss://127.0.0.1:PORT/ws --ca-file ca.pem").ends(0, "over websocket");
}

/// `ts-oauth`, which has to outlive single commands.
struct Protected {
    process: Child,
    port: String,
    url: String,
}

impl Protected {
    fn start(token_seconds: &str) -> Self {
        let port = free_port();
        let mut command = Command::new(START);
        command.args(["ts-oauth", "oauth"]).envs([("PORT", port.as_str()), ("TOKEN_SECONDS", token_seconds)]);
        let process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut server = Self { process, url: format!("http://127.0.0.1:{port}/mcp"), port };
        while TcpStream::connect(format!("127.0.0.1:{}", server.port)).is_err() {
            assert_eq!(server.process.try_wait().unwrap(), None);
            sleep(Duration::from_millis(50));
        }
        server
    }

    fn login(&self, project: &Project, flags: &str) {
        let mut command = project.command(&format!("login {} --wait 60s {flags}", self.url));
        let mut login = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(login.stderr.take().unwrap()).lines().map_while(Result::ok);
        let page = lines.find(|line| line.trim().starts_with("http")).expect("login names a page");
        let mut user = Command::new(START);
        let seen =
            user.args(["ts-oauth", "user"]).env("PORT", &self.port).env("SIGN_IN_URL", page.trim()).output().unwrap();
        assert!(login.wait().unwrap().success() && seen.stdout.starts_with(b"Signed in"), "{seen:?}");
    }
}

impl Drop for Protected {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

const DOOR: [&str; 5] = [
    "auth/missing-token-401",
    "auth/invalid-token-401",
    "auth/resource-metadata",
    "auth/authorization-servers-listed",
    "auth/scope-in-challenge",
];

#[test]
#[ignore = "needs fixtures/servers/install"]
fn oauth_without_a_token_and_with_client_credentials() {
    let (server, project) =
        (Protected::start("600"), Project::new().with_env("MCP_ASSAY_CLIENT_SECRET", "secret of/ci"));
    let check = format!("check {} --format json", server.url);
    let outside = project.run(&check);
    assert!(outside.ends(3, "wants credentials").rules("fail").is_empty());
    assert!(DOOR.iter().all(|&rule| outside.rules("pass").contains(&rule.to_owned())));

    let refusal = project.run(&format!("{check} --client-id ci")).ends(3, "--issuer").json();
    let issuer =
        refusal["stopped"]["message"].as_str().unwrap().split([' ', ';']).find(|word| word.starts_with("http"));
    let inside = project.run(&format!("{check} --client-id ci --issuer {}", issuer.unwrap()));
    assert_verdict(
        &inside,
        "http",
        &[],
        &[&DOOR[..], &["auth/query-token-ignored", "jsonrpc/request-answered"]].concat(),
    );
}

#[test]
#[ignore = "needs fixtures/servers/install and chromium"]
fn oauth_sign_in_with_each_kind_of_client_and_renewal() {
    let server = Protected::start("2");
    for flags in ["", "--client-id desktop", "--client-metadata https://client.invalid/mcp-assay.json"] {
        let project = Project::new();
        server.login(&project, flags);
        project.run(&format!("call --tool whoami {}", server.url)).ends(0, "ada with [secret]");
        if flags.is_empty() {
            // Outlives the access token.
            sleep(Duration::from_secs(2));
            assert_verdict(&project.run(&format!("check {} --format json", server.url)), "http", &[], &DOOR);
        }
    }
}

#[test]
#[ignore = "needs fixtures/servers/install"]
fn a_released_sdk_points_to_metadata_that_it_does_not_serve() {
    let check = |version| {
        let server = format!("bugs/py-http-oauth-metadata-path@{version} http");
        run_with(&Project::new(), &server, "check http://127.0.0.1:PORT/mcp --format json")
    };
    assert_eq!(fatal(check("buggy").ends(1, "")), ["auth/resource-metadata"]);
    assert!(fatal(check("fixed").ends(3, "wants credentials")).is_empty());
}
