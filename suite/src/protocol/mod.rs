//! Revisions, message shapes and framing. Nothing here does I/O.

mod revision;

pub use revision::{Era, Revision, Revisions};
