//! Scenarios: a server's own behaviour under test.

#[allow(dead_code, unused_imports)]
mod format;

pub use format::*;
