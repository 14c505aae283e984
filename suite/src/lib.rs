//! Test any Model Context Protocol server.

pub mod driver;
pub mod generate;
pub mod protocol;
pub mod rules;
