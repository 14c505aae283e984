//! One call from the command line, against the Inspector's.

use crate::{
    Lab, Result, Row,
    lab::{START, median},
};

pub fn run(lab: &Lab) -> Result<Vec<Row>> {
    let server = lab.serve(&[START, "ts-server", "http"])?;
    let ours = [&lab.assay, "call", "--tool", "echo", "--arg", "text=hello", &server.url];
    let method = ["--method", "tools/call", "--tool-name", "echo", "--tool-arg", "text=hello"];
    let theirs = [&["mcp-inspector", "--cli", &server.url][..], &method].concat();
    let seconds = |words: &[&str]| {
        median(5, || match lab.run(words)? {
            usage if usage.stdout.contains("hello") => Ok(usage.seconds),
            usage => Err(format!("{} got no echo: {}", words[0], usage.stdout).into()),
        })
    };
    Ok(vec![Row::new("seconds for one call over HTTP", seconds(&ours)?).against("Inspector", seconds(&theirs)?)])
}
