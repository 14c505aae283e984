//! What is sent: requests with fixed, listed or generated arguments, alone or in a weighted mix.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    files,
    generate::{Dialect, Fill, Schema, expand_template, plausible_text, template_variables},
    protocol::{addressee, json},
    scenario::Suite,
};

/// Every request is encoded ahead of the run and each operation has its own histograms, so both are bounded.
const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_ARGUMENT_LINES: usize = 100_000;
const MAX_OPERATIONS: usize = 100;
/// The generated variants of an operation, and the most bytes in one.
const GENERATED: usize = 256;
const GENERATED_BYTES: usize = 4 << 10;

/// Why there is nothing to send.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WorkloadError(String);

/// What one call of a run is.
pub enum Workload {
    /// One of these operations. With none, a call only opens a session.
    Mix(Vec<Operation>),
    /// One case of the suite's only scenario, from its first step to its last.
    Scenario(Box<Suite>),
}

/// One kind of request.
#[derive(Clone, Debug)]
pub struct Operation {
    /// The JSON-RPC method.
    pub method: String,
    /// The params, with the arguments that every call has.
    pub params: Value,
    /// Its share of a mix.
    pub weight: f64,
    /// Where further arguments come from.
    pub vary: Vary,
}

/// How the arguments differ from call to call.
#[derive(Clone, Debug)]
pub enum Vary {
    /// Not at all.
    Fixed,
    /// They are these JSON objects in turn.
    Lines(Vec<String>),
    /// They are made from what the server lists.
    Generated,
}

/// One line of a mix file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `call`, `read`, `prompt` or `method`")]
struct MixLine {
    call: Option<String>,
    read: Option<String>,
    prompt: Option<String>,
    method: Option<String>,
    #[serde(default, alias = "params")]
    arguments: Map<String, Value>,
    weight: Option<f64>,
}

/// What `read` makes of each line of a JSON Lines file, apart from empty lines and comments.
fn read_lines<T>(path: &Path, limit: usize, read: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>, WorkloadError> {
    let refused = |problem: String| WorkloadError(format!("{}{problem}", path.display()));
    if path.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES) {
        return Err(refused(format!(" has more than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let text = files::read_text(path).map_err(|error| WorkloadError(error.to_string()))?;
    let lines = (1..).zip(text.lines().map(str::trim));
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#') && !line.starts_with("//"));
    let item = |(number, line)| read(line).map_err(|problem| refused(format!(":{number}: {problem}")));
    let items = lines.take(limit + 1).map(item).collect::<Result<Vec<_>, _>>()?;
    match items.len() {
        0 => Err(refused(" is empty; it needs one JSON object a line".to_owned())),
        count if count > limit => Err(refused(format!(" has more than {limit} lines"))),
        _ => Ok(items),
    }
}

fn parse_line<'a, T: Deserialize<'a>>(line: &'a str) -> Result<T, String> {
    let problem = |error: serde_json::Error| error.to_string().replace(" at line 1 column", " at column");
    let parsed =
        if line.starts_with('{') { serde_json::from_str(line).map_err(problem) } else { Err("no object".into()) };
    parsed.map_err(|problem| format!("{problem}; each line is one whole JSON object"))
}

impl Vary {
    /// The arguments in a JSON Lines file.
    pub fn from_file(path: &Path) -> Result<Self, WorkloadError> {
        let checked = |line: &str| parse_line::<Map<_, _>>(line).map(|_| line.to_owned());
        read_lines(path, MAX_ARGUMENT_LINES, checked).map(Self::Lines)
    }
}

impl Operation {
    /// The operations in a mix file.
    pub fn from_file(path: &Path, vary: &Vary) -> Result<Vec<Self>, WorkloadError> {
        read_lines(path, MAX_OPERATIONS, |line| {
            let MixLine { call, read, prompt, method, arguments, weight } = parse_line(line)?;
            let (method, params) = match (call, read, prompt, method) {
                (Some(name), None, None, None) => ("tools/call".into(), json!({"name": name, "arguments": arguments})),
                (None, Some(uri), None, None) if arguments.is_empty() => ("resources/read".into(), json!({"uri": uri})),
                (None, Some(_), None, None) => return Err("`read` takes no arguments".to_owned()),
                (None, None, Some(name), None) => ("prompts/get".into(), json!({"name": name, "arguments": arguments})),
                (None, None, None, Some(method)) => (method, arguments.into()),
                _ => return Err("a line needs exactly one of `call`, `read`, `prompt` and `method`".to_owned()),
            };
            let weight = Some(weight.unwrap_or(1.0)).filter(|weight| *weight > 0.0 && *weight <= 1e9);
            Ok(Self {
                method,
                params,
                weight: weight.ok_or("`weight` must be above 0, and at most 1e9")?,
                vary: vary.clone(),
            })
        })
    }

    /// The tool that it calls.
    pub fn tool(&self) -> Option<&str> {
        self.params["name"].as_str().filter(|_| self.method == "tools/call")
    }

    /// The method, with the tool, prompt or resource that it addresses.
    pub(super) fn name(&self) -> String {
        match addressee(&self.method, &self.params) {
            Some(name) => format!("{} {}", self.method, json::shorten(name, 80)),
            None => self.method.clone(),
        }
    }

    /// The params of each variant. `listed` is the tool or prompt as the server lists it.
    pub(super) fn variants<'a>(
        &'a self,
        listed: &Value,
        seed: u64,
        max_depth: usize,
    ) -> Result<Box<dyn Iterator<Item = Value> + 'a>, String> {
        Ok(match &self.vary {
            Vary::Fixed => Box::new(std::iter::once(self.params.clone())),
            Vary::Lines(lines) => {
                Box::new(lines.iter().map(|line| self.with(&serde_json::from_str(line).unwrap_or_default())))
            }
            Vary::Generated => {
                Box::new(self.generated(listed, seed, max_depth)?.into_iter().map(|arguments| self.with(&arguments)))
            }
        })
    }

    fn generated(&self, listed: &Value, seed: u64, max_depth: usize) -> Result<Vec<Value>, String> {
        let plausible = |names: Vec<&str>| names.into_iter().map(|name| (name, plausible_text(name))).collect();
        if self.tool().is_none() {
            let variables = template_variables(self.params["uri"].as_str().unwrap_or_default());
            let arguments =
                json::elements(&listed["arguments"]).iter().filter_map(|argument| argument["name"].as_str());
            return Ok(vec![plausible(variables.iter().map(String::as_str).chain(arguments).collect())]);
        }
        let schema = listed.get("inputSchema").ok_or("the server lists no such tool with an inputSchema")?;
        let schema = Schema::compile(schema, Dialect::Any, max_depth).map_err(|error| error.to_string())?;
        let example = schema.example(Fill::Required).map_err(|error| error.to_string())?;
        let mut random = fastrand::Rng::with_seed(seed);
        let cases = (0..4 * GENERATED).filter_map(|_| schema.random_case(&mut random));
        let valid = cases.filter(|case| case.invalid.is_none() && case.value.to_string().len() <= GENERATED_BYTES);
        Ok([example].into_iter().chain(valid.map(|case| case.value)).take(GENERATED).collect())
    }

    /// The params with `arguments` added. For a resource they fill in its URI template. Fixed arguments win.
    fn with(&self, arguments: &Value) -> Value {
        let mut params = self.params.clone();
        if let ("resources/read", Some(template)) = (self.method.as_str(), self.params["uri"].as_str()) {
            let text = |name: &str| match &arguments[name] {
                Value::String(text) => text.clone(),
                Value::Null => String::new(),
                other => other.to_string(),
            };
            params["uri"] = expand_template(template, &text).unwrap_or_else(|| template.to_owned()).into();
            return params;
        }
        let place =
            if addressee(&self.method, &self.params).is_some() { &mut params["arguments"] } else { &mut params };
        let fixed = place.as_object().cloned().unwrap_or_default();
        *place = arguments.as_object().cloned().into_iter().flatten().chain(fixed).collect();
        params
    }
}
