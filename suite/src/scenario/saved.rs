//! JSON files that we write and the user keeps. Each names its format, so that every later release can open it.

use std::{io, path::Path};

use serde::{Serialize, de::DeserializeOwned};

use super::BadFile;
use crate::{files, protocol::json};

/// Deeper than any answer that the limit on nesting lets through.
const DEEPEST: usize = 5000;

/// Reads the file of a `noun`, in a format up to `newest`.
pub fn read<T: DeserializeOwned>(path: &Path, noun: &str, newest: u32) -> Result<T, BadFile> {
    let bad = |problem: String| BadFile(format!("{}: {problem}", path.display()));
    let unreadable =
        |problem: String| bad(format!("this is no {noun} ({problem}); restore it, or delete it and use --update"));
    let value = json::parse(&files::read_text(path)?, DEEPEST).map_err(|error| unreadable(error.to_string()))?;
    match value["format"].as_u64() {
        Some(format) if format > newest.into() => Err(bad(too_new(format, newest))),
        Some(_) => serde_json::from_value(value).map_err(|error| unreadable(error.to_string())),
        None => Err(unreadable("it has no `format`".to_owned())),
    }
}

pub fn write(path: &Path, content: &impl Serialize) -> io::Result<()> {
    files::write_atomically(path, serde_json::to_string_pretty(content)? + "\n")
}

pub fn too_new(format: u64, newest: u32) -> String {
    format!("it is in format {format}, and this release reads up to format {newest}; upgrade mcp-assay")
}
