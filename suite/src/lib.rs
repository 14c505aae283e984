//! Test any Model Context Protocol server.

pub mod protocol;
