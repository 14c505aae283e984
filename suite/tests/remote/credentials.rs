//! Headers and tokens, and what `check` makes of a server that wants them.

use mcp_assay_fixtures::TOKEN;

use crate::{
    mock::{Mock, Response, reference},
    project::Project,
};

#[test]
fn a_token_comes_from_the_environment_or_a_file() {
    let url = reference(&[], &["protected"]);
    let project = Project::new()
        .with_env("GIVEN", TOKEN)
        .with_file("token.txt", &format!("\u{feff}Bearer {TOKEN}\r\n\r\n"))
        .with_file("headers.txt", "\u{feff}# staging\r\n\r\nauthorization: Bearer ${GIVEN}\r\n");
    for way in ["--token-env GIVEN", "--token-file token.txt", "-H @headers.txt", "-H 'Authorization: Bearer ${GIVEN}'"]
    {
        project.run(&format!("list {url} {way}")).ends(0, "echo(");
    }
    project.run(&format!("list {url}")).ends(3, "mcp-assay login");
    project.run(&format!("list {url} -H 'Authorization: Bearer wrong'")).ends(3, "refuses those that were given");
    project.run(&format!("list {url} --token-env ASSAY_UNSET")).ends(2, "ASSAY_UNSET holds no token");
    project.run(&format!("list {url} -H @token.txt")).ends(2, "token.txt: line 1 is not");
}

#[test]
fn credentials_follow_no_redirect_to_another_origin() {
    let other = Mock::start(|request| request.answer("other"));
    let elsewhere = other.url();
    let server = Mock::start(move |_| Response::empty(307).with("Location", &elsewhere));
    Project::new().run(&format!("list {} -H 'X-Key: value'", server.url())).ends(3, "307");
    assert!(other.requests().is_empty());
}

#[test]
fn without_a_token_the_door_is_still_checked() {
    let check = |faults| Project::new().run(&format!("check {} --format json", reference(faults, &["protected"])));
    let correct = check(&[]);
    correct.ends(3, "wants credentials");
    assert!(correct.rules("fail").is_empty());
    for rule in ["auth/missing-token-401", "auth/invalid-token-401", "auth/resource-metadata"] {
        assert!(correct.rules("pass").contains(&rule.to_owned()), "{rule}");
    }
    for fault in ["auth/missing-token-401", "auth/invalid-token-401", "auth/resource-metadata"] {
        let url = reference(&[fault], &[]);
        assert_eq!(Project::new().run(&format!("check {url} --format json")).ends(1, "").rules("fail"), [fault]);
    }
}

#[test]
fn a_server_of_2025_03_26_is_not_held_to_later_discovery() {
    let server = Mock::start(|request| match request.path.as_str() {
        "/.well-known/oauth-authorization-server" => {
            Response::json(200, &serde_json::json!({"issuer": request.origin()}))
        }
        "/mcp" => Response::empty(401).with("WWW-Authenticate", "Bearer"),
        _ => Response::empty(404),
    });
    let run = Project::new().run(&format!("check {} --format json", server.url()));
    assert!(run.ends(3, "").rules("fail").is_empty());
    assert!(run.rules("pass").contains(&"auth/server-metadata-2025-03".to_owned()));
}

#[test]
fn an_open_server_skips_the_auth_rules() {
    let url = reference(&[], &[]);
    let run = Project::new().run(&format!("check {url} --rule auth -H 'Authorization: Bearer unused' --format json"));
    let report = run.json();
    assert!(report["results"].as_array().unwrap().iter().all(|entry| entry["outcome"] == "skip"), "{report:#}");
}

#[test]
fn a_401_after_a_public_handshake_is_no_fault() {
    let server = Mock::start(|request| match ["initialize", "ping"].iter().any(|open| request.body.contains(open)) {
        true => request.answer("open"),
        false => Response::empty(401),
    });
    let run = Project::new()
        .run(&format!("check {} --skip http --skip jsonrpc --skip lifecycle --format json", server.url()));
    assert_eq!(run.ends(3, "wants credentials").rules("fail"), ["auth/http-follows-framework"]);
}
