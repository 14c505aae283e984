//! The shape of every message in every revision, as one table, and the checks that hold a message to it.
//!
//! The JSON-RPC envelope is not judged here, and neither is anything that takes two messages to see.

mod constraint;
mod differences;
mod shape;
mod table;
#[cfg(test)]
mod tests;
mod walk;

use serde_json::Value;

pub use self::{
    constraint::Constraint,
    differences::differences,
    shape::{Check, Kind, Member, Shape, Union},
};
use self::{table::Method, walk::Walker};
use super::{Revision, Revisions, task};

/// Receives what a check finds. One defect is reported once, under the most specific rule.
pub trait Judge {
    /// A value governed by `rule` was examined. Called whether or not it then breaks the rule, and may be called often.
    fn examined(&mut self, rule: &'static str);
    /// The value at `pointer`, a JSON pointer from the root of the whole message, breaks `rule`.
    fn broken(&mut self, rule: &'static str, pointer: &str, problem: String);
}

/// A standard method that servers send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServerMethod {
    /// The revisions in which a server may send it as a message of its own.
    pub revisions: Revisions,
    /// Whether it is a request rather than a notification.
    pub is_request: bool,
}

/// A standard method that clients send.
#[derive(Clone, Copy, Debug)]
pub struct ClientMethod {
    /// The value of `method`.
    pub name: &'static str,
    /// Whether it is a request rather than a notification.
    pub is_request: bool,
    /// The shape of `params`.
    pub params: &'static Shape,
}

impl ClientMethod {
    /// Checks the `params` that a client would send with this method.
    pub fn check(&self, revision: Revision, params: Option<&Value>, judge: &mut dyn Judge) {
        Walker::new(revision, judge).params(self.params, params);
    }
}

/// Checks the `result` that answers `method`. A result that is no object is the envelope's fault, and is passed over.
pub fn check_result(revision: Revision, method: &str, result: &Value, judge: &mut dyn Judge) {
    if !result.is_object() {
        return;
    }
    let complete = find(table::CLIENT_METHODS, revision, method).and_then(|known| known.result.as_ref());
    let shape = match (complete, result_type(revision, result)) {
        _ if revision.is_modern() && method == "tools/call" && task::created(revision, result).is_some() => {
            &table::TASK_HANDLE
        }
        (Some(_), "input_required") => {
            const RULE: &str = "mrtr/supported-methods-only";
            judge.examined(RULE);
            if !table::MULTI_ROUND_METHODS.contains(&method) {
                judge.broken(RULE, "/result/resultType", format!("{method} cannot be answered with input_required"));
            }
            &table::INPUT_REQUIRED
        }
        (Some(_), "complete") if creates_task(revision, method, result) => &table::TASK_CREATED,
        (Some(complete), "complete") => complete,
        _ => &table::EMPTY_RESULT,
    };
    Walker::new(revision, judge).root("result", shape, result);
}

/// A method of the core, or else of the Tasks extension.
fn find(core: &'static [Method], revision: Revision, name: &str) -> Option<&'static Method> {
    Method::find(core, revision, name).or_else(|| Method::find(table::TASK_METHODS, revision, name))
}

/// The type that a result states or, where it states none, the type that its members suggest.
fn result_type(revision: Revision, result: &Value) -> &str {
    match result.get("resultType") {
        _ if !revision.is_modern() => "complete",
        Some(Value::String(stated)) => stated,
        _ if result.get("inputRequests").or(result.get("requestState")).is_some() => "input_required",
        _ => "complete",
    }
}

fn creates_task(revision: Revision, method: &str, result: &Value) -> bool {
    table::TASKS.contains(revision)
        && method == "tools/call"
        && result.get("task").is_some()
        && result.get("content").is_none()
}

/// Checks the `data` of an `error` whose code prescribes one.
pub fn check_error(revision: Revision, error: &Value, judge: &mut dyn Judge) {
    let code = error.get("code").and_then(Value::as_f64);
    let typed =
        table::ERRORS.iter().find(|typed| Some(typed.code.into()) == code && typed.revisions.contains(revision));
    if let Some(typed) = typed {
        Walker::new(revision, judge).root("error", &typed.shape, error);
    }
}

/// Checks the `params` of a server's notification or request. A method that `revision` lacks is passed over, and so
/// are `params` that are no object, which is the envelope's fault.
pub fn check_params(revision: Revision, method: &str, params: Option<&Value>, judge: &mut dyn Judge) {
    if let Some(known) = find(table::SERVER_METHODS, revision, method)
        && params.is_none_or(Value::is_object)
    {
        Walker::new(revision, judge).params(&known.params, params);
    }
}

/// Looks up a method that servers send in some revision.
pub fn server_method(method: &str) -> Option<ServerMethod> {
    let known = table::SERVER_METHODS.iter().find(|known| known.name == method)?;
    Some(ServerMethod { revisions: known.revisions, is_request: known.result.is_some() })
}

/// The methods that a client may send in `revision`.
pub fn client_methods(revision: Revision) -> impl Iterator<Item = ClientMethod> {
    table::CLIENT_METHODS.iter().filter(move |method| method.revisions.contains(revision)).map(|method| ClientMethod {
        name: method.name,
        is_request: method.result.is_some(),
        params: &method.params,
    })
}
