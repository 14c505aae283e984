//! A scratch folder in which the binary runs as a user would run it.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::{fs, path::Path, process::Command};

use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_mcp-assay");

pub struct Project {
    folder: TempDir,
    env: Vec<(String, String)>,
}

/// What a run printed, and its exit code.
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), env: Vec::new() }
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn with_file(self, name: &str, text: &str) -> Self {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The binary with the arguments of a shell `line`, and a token store of its own.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(shlex::split(line).unwrap()).current_dir(self.path());
        command.env("MCP_ASSAY_TOKENS", self.path().join("tokens")).envs(self.env.clone());
        command
    }

    pub fn run(&self, line: &str) -> Run {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Runs `line` on the reference server, started with the `serve` flags.
    pub fn run_on_reference(&self, line: &str, serve: &str) -> Run {
        self.run(&format!("{line} -- {BINARY} serve {serve}"))
    }
}

impl Run {
    /// Asserts the exit code, and that `text` was printed.
    #[track_caller]
    pub fn ends(&self, code: i32, text: &str) -> &Self {
        let printed = format!("{}{}", self.stdout, self.stderr);
        assert!(
            self.code == code && printed.contains(text),
            "wanted {code} and {text:?}, got {}:\n{printed}",
            self.code
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON:\n{}{}", self.stdout, self.stderr))
    }

    /// The rules with `outcome` in a JSON report, each once.
    pub fn rules(&self, outcome: &str) -> Vec<String> {
        let report = self.json();
        let entries = report["results"].as_array().unwrap().iter().filter(|entry| entry["outcome"] == outcome);
        let mut rules: Vec<_> = entries.map(|entry| entry["rule"].as_str().unwrap().to_owned()).collect();
        rules.sort();
        rules.dedup();
        rules
    }
}
