//! `mcp-assay bench`, run as a user runs it. Counts are exact; of times, only lower bounds are asserted.

mod counting;
mod gates;
mod safety;
mod transports;
mod workloads;

use std::{net::TcpListener, process::Command};

use mcp_assay_fixtures::{Behaviour, Canned, Stub};
use mcp_assay_reports::{Outcome, Report, bench::Bench};

const ASSAY: &str = env!("CARGO_BIN_EXE_mcp-assay");

/// A finished run.
struct Ran {
    code: i32,
    stderr: String,
    report: Report,
}

impl Ran {
    /// The figures of a run that passed.
    #[track_caller]
    fn passed(&self) -> &Bench {
        assert_eq!(
            self.code,
            0,
            "{}{:?} {:?} {:?}",
            self.stderr,
            self.report.stopped,
            self.failed(),
            self.bench().causes
        );
        self.bench()
    }

    fn bench(&self) -> &Bench {
        self.report.bench.as_ref().unwrap_or_else(|| panic!("no figures: {}", self.stderr))
    }

    /// The rules that failed the run.
    fn failed(&self) -> Vec<&str> {
        self.report
            .results
            .iter()
            .filter(|entry| self.report.is_fatal(entry))
            .map(|entry| entry.rule.as_str())
            .collect()
    }

    fn has(&self, rule: &str, outcome: Outcome) -> bool {
        self.report.results.iter().any(|entry| entry.rule == rule && entry.outcome == outcome)
    }
}

fn command(line: &str) -> Command {
    let mut command = Command::new(ASSAY);
    command.args(["bench", "--format", "json"]).args(shlex::split(line).unwrap());
    command
}

fn ran(output: std::process::Output) -> Ran {
    Ran {
        code: output.status.code().unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
        report: Report::from_json(str::from_utf8(&output.stdout).unwrap()).unwrap_or_default(),
    }
}

fn bench(line: &str) -> Ran {
    ran(command(line).output().unwrap())
}

fn fine() -> Canned {
    Canned::Text("fine".to_owned())
}

/// A stub that answers by the number of the call. The trial is number 0.
fn stub(answer: impl Fn(u64) -> Canned + Send + Sync + 'static) -> Stub {
    Stub::start(move |number, _, _| answer(number)).unwrap()
}

/// The URL of a reference server in `modes`, which lasts as long as the tests.
fn reference(modes: &[&str]) -> String {
    let behaviour = Behaviour::new(&[] as &[String], &Vec::from_iter(modes.iter().map(ToString::to_string))).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { mcp_assay_fixtures::serve_http(behaviour, listener.try_into().unwrap()).await })
    });
    url
}

/// A file that lasts as long as the value, and its path as a word of a command line.
fn file(name: &str, content: &str) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    (folder, shlex::try_quote(path.to_str().unwrap()).unwrap().into_owned())
}

/// The target of a shell script that speaks 2026-07-28 on stdio. `on_call` sees `$id`, `$n` and the function `reply`.
#[cfg(unix)]
fn scripted(on_call: &str) -> String {
    let script = format!(
        r#"n=0
        reply() {{ echo '{{"jsonrpc":"2.0","id":'$id',"result":{{"resultType":"complete","ttlMs":0,"cacheScope":"public",'$1'}}}}'; }}
        while read -r line; do
            id=${{line#*\"id\":}}; id=${{id%%,*}}
            case $line in
                *server/discover*) reply '"supportedVersions":["2026-07-28"],"capabilities":{{"tools":{{}}}}';;
                *tools/list*) reply '"tools":[{{"name":"work","inputSchema":{{"type":"object"}}}}]';;
                *) {on_call}; n=$((n+1));;
            esac
        done"#
    );
    format!("-- sh -c {}", shlex::try_quote(&script).unwrap())
}
