//! Checks the reference server, with all its hints.

use std::time::Duration;

use mcp_assay::{
    driver::{Driver, Limits, Options, Target, Transport},
    rules::{Check, Hints, Host, Settings, Spec},
};
use mcp_assay_fixtures::{Behaviour, Fault, HINTS, TOKEN, faults, modes, serve_http};
use mcp_assay_reports::Report;
use tokio::net::TcpListener;

pub const TRANSPORTS: [Transport; 3] = [Transport::Stdio, Transport::Http, Transport::Sse];
const SSE_MODE: &str = "http-sse";
/// Faults that hang cost this much each.
const TIMEOUT: Duration = Duration::from_secs(5);

pub fn acts_on(fault: &Fault, transport: Transport) -> bool {
    let is_on_sse = fault.name == SSE_MODE || fault.modes.contains(&SSE_MODE);
    match transport {
        Transport::Stdio => fault.on_stdio(),
        Transport::Sse => is_on_sse,
        _ => fault.on_http() && !is_on_sse,
    }
}

#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub fault: Option<&'a str>,
    pub modes: &'a [&'a str],
    pub transport: Transport,
}

impl Setup<'_> {
    pub fn check(self, spec: Spec) -> Report {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let limits = Limits { timeout: TIMEOUT, start_timeout: 2 * TIMEOUT, ..Limits::default() };
            let mut options =
                Options { allow_tools: vec!["*".into()], fresh_connections: true, limits, ..Options::default() };
            if self.is_protected() {
                options.headers.insert("authorization", format!("Bearer {TOKEN}").parse().unwrap());
            }
            let driver = Driver::start(self.target().await, options).await.unwrap();
            let hints: Hints = HINTS.parse::<toml::Table>().unwrap()["hints"].clone().try_into().unwrap();
            let mut check = Check::new(&driver, Settings { spec, hints, hosts: self.hosts(), ..Settings::default() });
            let mut report = Report { stopped: check.run().await.err().map(Into::into), ..Report::new("check") };
            check.write_to(&mut report);
            driver.shutdown().await;
            report
        })
    }

    fn is_protected(self) -> bool {
        let is_on = |entry: &&Fault| self.fault == Some(entry.name) || self.modes.contains(&entry.name);
        faults()
            .chain(modes())
            .filter(is_on)
            .any(|entry| entry.name == "protected" || entry.modes.contains(&"protected"))
    }

    /// The rules that only `--host` brings in are tried on the tools that every host takes.
    fn hosts(self) -> Vec<&'static Host> {
        let is_portable = self.modes.contains(&"portable") || self.fault.is_some_and(|name| name.starts_with("hosts/"));
        Host::all().iter().filter(|_| is_portable).collect()
    }

    async fn target(self) -> Target {
        if self.transport == Transport::Stdio {
            let flags = self.fault.map(|fault| ["--fault", fault]).into_iter();
            let flags = flags.chain(self.modes.iter().map(|mode| ["--mode", mode])).flatten();
            return Target::stdio([env!("CARGO_BIN_EXE_mcp-assay"), "serve"].into_iter().chain(flags));
        }
        let owned = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>();
        let modes = [self.modes, if self.transport == Transport::Sse { &[SSE_MODE] } else { &[] }].concat();
        let behaviour = Behaviour::new(&owned(self.fault.as_slice()), &owned(&modes)).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        tokio::spawn(serve_http(behaviour, listener));
        Target::http(url.parse().unwrap())
    }
}
