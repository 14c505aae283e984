//! Rules that send something and judge the answer. The monitors watch all of this traffic too.

mod apps;
pub(super) mod auth;
mod calls;
mod cancellation;
mod changes;
mod completion;
mod framing;
mod garbage;
mod handshake;
mod headers;
mod hosts;
mod http;
mod input;
mod jsonrpc;
mod lab;
mod lists;
mod logging;
mod meta;
mod overlap;
mod prompts;
mod resources;
mod rounds;
pub(super) mod sse;
mod stateless;
mod tasks;
pub mod tools;
mod verify;

use std::pin::Pin;

pub(super) use lab::{Lab, Opened};
pub(super) use meta::for_unknown_version;
pub(super) use verify::is_gatekeepers;

type Stage = for<'a> fn(&'a mut Lab) -> Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

macro_rules! stages {
    ($($name:literal => $probe:path,)*) => {
        &[$(($name, |lab| Box::pin($probe(lab)))),*]
    };
}

/// Later stages use what earlier ones saw. Whatever may kill the server comes late, and a second process last.
const STAGES: &[(&str, Stage)] = stages! {
    "handshake" => handshake::complete,
    "framing" => framing::joined_messages,
    "lists" => lists::run,
    "hosts" => hosts::listed,
    "streams" => http::open_streams,
    "subscriptions" => changes::listen,
    "logging" => logging::lower_level,
    "tools" => tools::call_each,
    "hosts" => hosts::answered,
    "changes" => changes::run,
    "tool errors" => tools::errors,
    "resources" => resources::run,
    "apps" => apps::run,
    "prompts" => prompts::run,
    "completion" => completion::run,
    "JSON-RPC" => jsonrpc::run,
    "framing" => framing::split_message,
    "_meta" => meta::run,
    "headers" => headers::run,
    "HTTP" => http::run,
    "authorization" => auth::run,
    "logging" => logging::raise_level,
    "input" => input::run,
    "rounds of input" => rounds::run,
    "tasks" => tasks::run,
    "overlapping calls" => overlap::run,
    "cancellation" => cancellation::run,
    "connections" => stateless::same_process,
    "bad input" => garbage::run,
    "other clients" => handshake::other_clients,
    "connections" => stateless::other_process,
};

/// Runs every stage, and ends the session.
pub(super) async fn run(lab: &mut Lab, on_stage: &(dyn Fn(&str) + Sync)) {
    for (name, stage) in STAGES {
        if lab.lost.is_none() {
            on_stage(name);
            stage(lab).await;
        }
    }
    handshake::end(lab).await;
    sse::run(lab).await;
}
