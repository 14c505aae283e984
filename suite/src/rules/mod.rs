//! The rulebook: what a server is held to, and the checks that hold it to that.

pub mod catalogue;
