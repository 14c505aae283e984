//! What changed between two revisions, read off the table.

use super::{Kind, Member, Shape, table};
use crate::protocol::{Revision, Revisions};

/// One line for each method, member or variant that was added, removed, made required or made optional.
pub fn differences(from: Revision, to: Revision) -> Vec<String> {
    let mut comparison = Comparison { from, to, lines: Vec::new() };
    for (sender, methods) in [("client", table::CLIENT_METHODS), ("server", table::SERVER_METHODS)] {
        for method in methods {
            let role = if method.result.is_some() { "request" } else { "notification" };
            let name = format!("{sender} {role} {}", method.name);
            if comparison.in_both(&name, method.revisions) {
                comparison.shape(&format!("{name}: params"), &method.params);
                if let Some(result) = method.result.as_ref().filter(|_| sender == "client") {
                    comparison.shape(&format!("{name}: result"), result);
                }
            }
        }
    }
    comparison.in_both("results that create a task", table::TASKS);
    comparison.in_both("results of type input_required", Revisions::MODERN);
    for error in table::ERRORS {
        comparison.in_both(&format!("error {}", error.code), error.revisions);
    }
    comparison.lines
}

struct Comparison {
    from: Revision,
    to: Revision,
    lines: Vec<String>,
}

impl Comparison {
    /// Whether both revisions have the thing. Notes it if only one does.
    fn in_both(&mut self, name: &str, revisions: Revisions) -> bool {
        let (before, after) = (revisions.contains(self.from), revisions.contains(self.to));
        if before != after {
            self.lines.push(format!("{} {name}", if after { "added" } else { "removed" }));
        }
        before && after
    }

    fn shape(&mut self, path: &str, shape: &Shape) {
        self.shapes(path, shape, shape);
    }

    /// A member whose shape changed has two entries in the table, so each revision brings its own shape.
    fn shapes(&mut self, path: &str, old: &Shape, new: &Shape) {
        match (old.kind, new.kind) {
            (Kind::Array(old), Kind::Array(new)) => self.shapes(&format!("{path}[]"), old, new),
            (Kind::Map(old), Kind::Map(new)) => self.shapes(&format!("{path}.*"), old, new),
            (Kind::OneOrMany(old), _) => self.shapes(path, old, new),
            (_, Kind::OneOrMany(new)) => self.shapes(path, old, new),
            _ => {
                let (from, to) = (self.from, self.to);
                self.members(old.members(from).collect(), new.members(to).collect(), |name| format!("{path}.{name}"));
                self.members(old.variants(from).collect(), new.variants(to).collect(), |name| {
                    format!("{path}({name})")
                });
            }
        }
    }

    fn members(&mut self, old: Vec<&Member>, new: Vec<&Member>, path_of: impl Fn(&str) -> String) {
        for gone in old.iter().filter(|member| new.iter().all(|other| other.name != member.name)) {
            self.lines.push(format!("removed {}", path_of(gone.name)));
        }
        for member in new {
            let path = path_of(member.name);
            let Some(before) = old.iter().find(|other| other.name == member.name) else {
                self.lines.push(format!("added {path}{}", if member.required { " (required)" } else { "" }));
                continue;
            };
            if before.required != member.required {
                self.lines.push(format!("made {} {path}", if member.required { "required" } else { "optional" }));
            }
            self.shapes(&path, &before.shape, &member.shape);
        }
    }
}
