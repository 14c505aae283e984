//! A value that one schema allows and another does not.

use serde_json::{Value, json};

use crate::{
    driver::Limits,
    generate::{Dialect, Fill, Schema},
};

/// The way from a schema into one of its parts.
#[derive(Clone)]
pub enum Entrance {
    Member(String),
    Item,
}

pub fn compile(schema: &Value) -> Option<Schema> {
    Schema::compile(schema, Dialect::Any, Limits::default().max_depth).ok()
}

/// A value that `wide` allows and `narrow` refuses: a plausible one if there is any, or else the shortest found.
pub fn between(wide: &Value, narrow: &Value) -> Option<Value> {
    let (allowing, refusing) = (compile(wide)?, compile(narrow)?);
    let tells = |value: &Value| allowing.is_valid(value) && !refusing.is_valid(value);
    let plausible = [Fill::Required, Fill::All].into_iter().filter_map(|fill| allowing.example(fill).ok()).find(tells);
    plausible.or_else(|| {
        // Values just beyond the new bounds come from a schema that has them.
        let mut both = wide.clone();
        both.as_object_mut()?.extend(narrow.as_object().cloned().unwrap_or_default());
        let cases = allowing
            .boundary_cases()
            .into_iter()
            .chain(compile(&both).into_iter().flat_map(|both| both.boundary_cases()));
        cases.map(|case| case.value).filter(tells).min_by_key(|value| value.to_string().len())
    })
}

/// A value of `parent` that holds `part` behind `entrance`.
pub fn around(part: Value, parent: &Value, entrance: &Entrance) -> Option<Value> {
    let mut whole = compile(parent)?.example(Fill::Required).ok()?;
    match (entrance, &mut whole) {
        (Entrance::Member(name), Value::Object(members)) => drop(members.insert(name.clone(), part)),
        (Entrance::Item, Value::Array(items)) if !items.is_empty() => items[0] = part,
        (Entrance::Item, _) => whole = json!([part]),
        (Entrance::Member(_), _) => return None,
    }
    Some(whole)
}
