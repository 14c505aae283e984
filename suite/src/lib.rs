//! Test any Model Context Protocol server.

pub mod generate;
pub mod protocol;
pub mod rules;
