//! A schema in one spelling, so that two which say the same look the same.

use serde_json::{Map, Value, json};

use crate::protocol::json;

/// The subschemas that following references may produce, and how deep they may nest.
const MOST_NODES: usize = 50_000;
const DEEPEST: usize = 64;

const MAPS_OF_SCHEMAS: &str = "properties patternProperties dependentSchemas";
const SCHEMAS: &str = "items prefixItems additionalItems unevaluatedItems contains additionalProperties \
    unevaluatedProperties propertyNames not if then else anyOf oneOf allOf";
const ASSERTIONS: &str = "type enum required format pattern multipleOf uniqueItems minimum maximum exclusiveMinimum \
    exclusiveMaximum minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains \
    dependentRequired dependencies $ref $dynamicRef";
const TYPES: [&str; 6] = ["null", "boolean", "number", "string", "array", "object"];

pub fn is_among(word: &str, words: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

/// `root` with local references resolved and only the keywords that assert something; nothing if that is too large.
pub fn plain(root: &Value) -> Option<Value> {
    Resolver { root, entered: Vec::new(), nodes: 0 }.schema(root, 0)
}

struct Resolver<'a> {
    root: &'a Value,
    entered: Vec<&'a str>,
    nodes: usize,
}

impl<'a> Resolver<'a> {
    fn schema(&mut self, schema: &'a Value, depth: usize) -> Option<Value> {
        self.nodes += 1;
        if self.nodes > MOST_NODES || depth > DEEPEST {
            return None;
        }
        let members = match schema {
            Value::Object(members) => members,
            Value::Array(items) => return items.iter().map(|item| self.schema(item, depth + 1)).collect(),
            Value::Bool(false) => return Some(false.into()),
            _ => return Some(json!({})),
        };
        let (mut kept, mut parts) = (Map::new(), Vec::new());
        for (key, value) in members {
            let pointer = value.as_str().filter(|_| key == "$ref").and_then(|reference| reference.strip_prefix('#'));
            if let Some((pointer, target)) = pointer.and_then(|pointer| Some((pointer, self.root.pointer(pointer)?))) {
                // A change within a recursive definition shows at its first level.
                if !self.entered.contains(&pointer) {
                    self.entered.push(pointer);
                    parts.push(self.schema(target, depth + 1)?);
                    self.entered.pop();
                }
            } else if key == "allOf" {
                parts.extend(json::elements(&self.schema(value, depth)?).iter().cloned());
            } else if let Some(named) = value.as_object().filter(|_| is_among(key, MAPS_OF_SCHEMAS)) {
                let named = named.iter().map(|(name, schema)| Some((name.clone(), self.schema(schema, depth + 1)?)));
                kept.insert(key.clone(), named.collect::<Option<Map<_, _>>>()?.into());
            } else if is_among(key, SCHEMAS) {
                kept.insert(key.clone(), self.schema(value, depth + 1)?);
            } else if key == "const" {
                kept.insert("enum".to_owned(), json!([value]));
            } else if is_among(key, ASSERTIONS) && !kept.contains_key(key) {
                kept.insert(key.clone(), value.clone());
            }
        }
        let mut whole = Value::Object(kept);
        let apart: Vec<_> =
            parts.into_iter().filter(|part| merged(&whole, part).map(|both| whole = both).is_none()).collect();
        if !apart.is_empty() {
            whole["allOf"] = apart.into();
        }
        Some(whole)
    }
}

/// One schema for what both allow, if their keywords do not clash.
fn merged(one: &Value, other: &Value) -> Option<Value> {
    let mut both = one.as_object()?.clone();
    for (key, value) in other.as_object()? {
        match (key.as_str(), both.get_mut(key), value) {
            (_, None, _) => drop(both.insert(key.clone(), value.clone())),
            (_, Some(same), _) if same == value => {}
            ("required", Some(Value::Array(names)), Value::Array(more)) => {
                let new: Vec<_> = more.iter().filter(|name| !names.contains(name)).cloned().collect();
                names.extend(new);
            }
            ("properties", Some(Value::Object(members)), Value::Object(more)) => {
                for (name, schema) in more {
                    let joined = members.get(name).map_or(Some(schema.clone()), |known| merged(known, schema))?;
                    members.insert(name.clone(), joined);
                }
            }
            _ => return None,
        }
    }
    Some(both.into())
}

/// A plain schema as a union of schemas that each have an `enum` or a single `type`.
pub fn alternatives(schema: &Value) -> Vec<Value> {
    let Some(members) = schema.as_object() else { return Vec::new() };
    for key in ["anyOf", "oneOf"].into_iter().filter(|key| members.contains_key(*key)) {
        let mut base = members.clone();
        let branches = base.shift_remove(key).unwrap_or_default();
        let base = Value::Object(base);
        if let Some(branches) =
            json::elements(&branches).iter().map(|branch| merged(&base, branch)).collect::<Option<Vec<_>>>()
        {
            return branches.iter().flat_map(alternatives).collect();
        }
    }
    let types = match &schema["type"] {
        _ if members.contains_key("enum") => return vec![schema.clone()],
        Value::Array(types) => types.clone(),
        Value::Null => TYPES.map(Value::from).to_vec(),
        single => vec![single.clone()],
    };
    let of_type = |name| {
        let mut typed = schema.clone();
        typed["type"] = name;
        typed
    };
    types.into_iter().map(of_type).collect()
}
