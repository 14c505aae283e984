//! The commands around `check`, end to end.

mod commands;
#[path = "../support/project.rs"]
mod project;
mod reports;
mod safety;
