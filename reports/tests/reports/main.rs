//! The renderers, the baseline and merging, through the crate's public API.

mod baseline;
mod formats;
mod inert;
mod merge;
mod samples;
