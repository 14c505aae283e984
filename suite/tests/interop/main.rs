//! Tests against servers on real SDKs. They are ignored by default, as they need
//! `fixtures/servers/install`: see `fixtures/servers/README.md`.

mod apps;
mod fuzzing;
mod hosts;
#[path = "../support/project.rs"]
mod project;
mod remote;
mod scenarios;
mod servers;
mod tasks;
