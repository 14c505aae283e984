//! A scratch folder in which the binary runs.

use std::{fs, net::TcpListener, path::PathBuf, process::Command};

use mcp_assay::reports::{Entry, Outcome, Report};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_mcp-assay");
pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

pub struct Project(TempDir);

pub struct Ran {
    pub exit: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A project whose only scenario file is `scenarios/s.yaml`.
    pub fn with(yaml: &str) -> Self {
        let project = Self::new();
        project.write("scenarios/s.yaml", yaml);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The binary with the words of `line`, in which `SERVE` starts the reference server and `HTTP` is it as a target.
    pub fn command(&self, line: &str) -> Command {
        let address = free_address();
        let line = line.replace("HTTP", &format!("--start 'SERVE --http {address}' http://{address}/mcp"));
        let mut command = Command::new(BINARY);
        command
            .args(shlex::split(&line.replace("SERVE", &format!("\"{BINARY}\" serve"))).unwrap())
            .current_dir(self.0.path());
        command
    }

    /// Runs a subcommand with a JSON report, and asserts its exit code.
    #[track_caller]
    pub fn run(&self, line: &str, exit: i32) -> Ran {
        let output = self.command(&line.replacen(' ', " --format json ", 1)).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let ran = Ran { exit: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) };
        let told = Report::from_json(&ran.stdout).map(|report| format!("{:?} {:#?}", report.stopped, ran.failures()));
        assert_eq!(ran.exit, exit, "{line}\n{}\n{}", ran.stderr, told.unwrap_or_default());
        ran
    }
}

impl Ran {
    pub fn report(&self) -> Report {
        Report::from_json(&self.stdout).unwrap()
    }

    pub fn failures(&self) -> Vec<Entry> {
        self.report().results.into_iter().filter(|entry| entry.outcome == Outcome::Fail).collect()
    }

    pub fn steps(&self) -> Vec<Outcome> {
        self.report().results.iter().filter(|entry| entry.rule == "scenario/step").map(|entry| entry.outcome).collect()
    }

    /// The first failure of `rule`, which must say `words`.
    #[track_caller]
    pub fn failure(&self, rule: &str, words: &str) -> Entry {
        let found = self.failures().into_iter().find(|entry| entry.rule == rule && entry.message.contains(words));
        found.unwrap_or_else(|| panic!("no {rule} says {words:?} in {:#?}", self.failures()))
    }
}

pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}
