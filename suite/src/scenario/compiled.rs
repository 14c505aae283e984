//! JSONPaths, regular expressions and schemas, each compiled once however many steps use it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use regex::Regex;
use serde_json::Value;
use serde_json_path::JsonPath;

use crate::{
    driver::Limits,
    generate::{Dialect, Schema},
};

/// Entries of one cache. Text with variables in it can differ at every step.
const ENTRIES: usize = 1000;
/// The parser of JSONPaths backtracks over nested brackets.
const PATH_NESTING: usize = 8;

type Cache<T> = Mutex<HashMap<String, Arc<T>>>;

#[derive(Default)]
pub struct Compiled {
    paths: Cache<JsonPath>,
    regexes: Cache<Regex>,
    schemas: Cache<Schema>,
}

impl Compiled {
    pub fn path(&self, text: &str) -> Result<Arc<JsonPath>, String> {
        cached(&self.paths, text, || {
            if !text.starts_with('$') {
                return Err(format!("a JSONPath starts with `$`; did you mean `$.{}`?", text.trim_start_matches('.')));
            }
            let depths = unquoted(text).scan(0usize, |depth, c| {
                *depth = (*depth + usize::from("[(".contains(c))).saturating_sub(usize::from("])".contains(c)));
                Some(*depth)
            });
            if depths.max() > Some(PATH_NESTING) {
                return Err(format!("a JSONPath may nest brackets {PATH_NESTING} deep at most"));
            }
            JsonPath::parse(text).map_err(|error| format!("`{text}` is no JSONPath: {error}"))
        })
    }

    pub fn regex(&self, text: &str) -> Result<Arc<Regex>, String> {
        cached(&self.regexes, text, || {
            Regex::new(text).map_err(|error| {
                let error = error.to_string();
                let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                format!("`{text}` is no regular expression: {cause}")
            })
        })
    }

    pub fn schema(&self, schema: &Value) -> Result<Arc<Schema>, String> {
        cached(&self.schemas, &schema.to_string(), || {
            Schema::compile(schema, Dialect::Any, Limits::default().max_depth).map_err(|error| error.to_string())
        })
    }
}

/// Whether a JSONPath can find one value at most.
pub fn is_singular(path: &str) -> bool {
    let bare: String = unquoted(path).collect();
    !bare.contains(['*', '?', ':', ',']) && !bare.contains("..")
}

/// The characters of a JSONPath outside its string literals.
fn unquoted(path: &str) -> impl Iterator<Item = char> {
    let (mut quote, mut is_escaped) = (None, false);
    path.chars().filter(move |&c| {
        let was_outside = quote.is_none();
        match quote {
            None if c == '"' || c == '\'' => quote = Some(c),
            Some(open) if c == open && !is_escaped => quote = None,
            _ => {}
        }
        is_escaped = c == '\\' && !is_escaped;
        was_outside && quote.is_none()
    })
}

fn cached<T>(cache: &Cache<T>, key: &str, compile: impl FnOnce() -> Result<T, String>) -> Result<Arc<T>, String> {
    let mut cache = cache.lock().expect("no holder panics");
    if let Some(known) = cache.get(key) {
        return Ok(Arc::clone(known));
    }
    if cache.len() >= ENTRIES {
        cache.clear();
    }
    let compiled = Arc::new(compile()?);
    cache.insert(key.to_owned(), Arc::clone(&compiled));
    Ok(compiled)
}
