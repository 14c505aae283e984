//! The commands around `check`, end to end.

mod commands;
#[cfg(target_os = "linux")]
mod hostile;
mod hosts;
#[path = "../support/project.rs"]
mod project;
mod reports;
mod safety;
mod tasks;
