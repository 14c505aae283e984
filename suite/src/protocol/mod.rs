//! Revisions, message shapes and framing. Nothing here does I/O.

mod revision;
pub mod shapes;

pub use revision::{Era, Revision, Revisions};
