//! The result model of mcp-assay and its pure renderers.

mod model;

pub use model::*;
