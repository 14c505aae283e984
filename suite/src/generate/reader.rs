//! Reads a schema's keywords into the slots of a model.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::cue::{Cue, words};
use super::graph::Graph;
use super::model::{ALL_TYPES, Array, Form, Member, Object, Slot, SlotId, type_of};
use super::number::Number;
use super::pattern::Pattern;
use super::safety::is_safe_value;
use super::text::Text;
use super::tree::{address, children, weight};

const MAX_ALTERNATIVES: usize = 64;
/// The work, in subschemas read, and the memory, in bytes of copied values, that one model may take.
const MAX_STEPS: usize = 200_000;
const MAX_COPIED: usize = 8 << 20;
const MAX_SLOTS: usize = 5_000;

/// The slots of `root`, breadth first, so that the limits cut off only the deepest.
pub(super) fn read_slots(root: &Value) -> Vec<Slot> {
    let graph = Graph::of(root).unwrap_or_default();
    let mut builder = Builder { graph, ..Builder::default() };
    builder.slot_for(vec![root], "");
    let mut slots = Vec::new();
    while let Some((schemas, name)) = builder.wanted.get(slots.len()).cloned() {
        let affordable = slots.len() < MAX_SLOTS && builder.copied < MAX_COPIED;
        slots.push(affordable.then(|| builder.slot(&schemas, name)).flatten().unwrap_or_else(Slot::unknown));
    }
    slots
}

impl Slot {
    /// A slot past our limits: nothing is made for it, and nothing is claimed about it.
    fn unknown() -> Self {
        Self { types: ALL_TYPES.to_vec(), is_dispensable: true, ..Self::default() }
    }
}

/// Subschemas that all apply to one value.
#[derive(Clone, Default)]
struct All<'a>(Vec<&'a Value>);

impl<'a> All<'a> {
    fn get(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |schema| schema.get(keyword))
    }

    fn has(&self, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.get(keyword).next().is_some())
    }

    fn numbers(&self, keyword: &str) -> impl Iterator<Item = f64> {
        self.get(keyword).filter_map(Value::as_f64)
    }

    fn is_set(&self, keyword: &str) -> bool {
        self.get(keyword).any(|value| value == true)
    }

    fn sizes(&self, min: &str, max: &str) -> (usize, usize) {
        (self.numbers(min).fold(0.0, f64::max) as usize, self.numbers(max).fold(f64::INFINITY, f64::min) as usize)
    }

    fn allows(&self, kind: &str) -> bool {
        let covers = |name: &Value| name == kind || (name == "number" && kind == "integer");
        self.get("type").all(|names| covers(names) || children(names).any(covers))
    }

    fn listed(&self) -> Option<&'a [Value]> {
        let constant = self.get("const").next().map(std::slice::from_ref);
        constant.or_else(|| self.get("enum").filter_map(Value::as_array).map(Vec::as_slice).min_by_key(|all| all.len()))
    }

    fn number(&self, is_integer: bool, name: &str) -> Number {
        // Draft 4 marks a bound as exclusive with a flag beside it.
        let bound = |inclusive, exclusive, inwards: fn(f64) -> f64| {
            let flagged = self.is_set(exclusive);
            let plain = self.numbers(inclusive).map(move |bound| if flagged { inwards(bound) } else { bound });
            plain.chain(self.numbers(exclusive).map(inwards))
        };
        let (low, high) = self.get("format").find_map(|format| width(format.as_str()?)).unwrap_or(UNBOUNDED);
        Number {
            min: bound("minimum", "exclusiveMinimum", f64::next_up).fold(low, f64::max),
            max: bound("maximum", "exclusiveMaximum", f64::next_down).fold(high, f64::min),
            is_integer,
            multiple_of: self.numbers("multipleOf").next(),
            usual: match words(name).last().map(String::as_str) {
                Some("year") => 2024.0,
                Some("offset" | "skip") => 0.0,
                _ => 1.0,
            },
        }
    }
}

const UNBOUNDED: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);

/// The range of a machine integer that schemars or OpenAPI names in `format`.
fn width(format: &str) -> Option<(f64, f64)> {
    let span = 2_f64.powi(format.trim_start_matches('u').strip_prefix("int")?.parse().ok().filter(|&bits| bits < 64)?);
    Some(if format.starts_with('u') { (0.0, span - 1.0) } else { (-span / 2.0, span / 2.0 - 1.0) })
}

#[derive(Default)]
struct Builder<'a> {
    graph: Graph<'a>,
    /// The subschemas and the member name of each slot, built or not.
    wanted: Vec<(Vec<&'a Value>, &'a str)>,
    known: HashMap<(Vec<usize>, &'a str), SlotId>,
    patterns: HashMap<&'a str, Option<Arc<Pattern>>>,
    steps: usize,
    copied: usize,
}

impl<'a> Builder<'a> {
    fn slot_for(&mut self, schemas: Vec<&'a Value>, name: &'a str) -> SlotId {
        let key = (schemas.iter().map(|schema| address(schema)).collect(), name);
        *self.known.entry(key).or_insert_with(|| {
            self.wanted.push((schemas, name));
            self.wanted.len() - 1
        })
    }

    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps += steps;
        (self.steps < MAX_STEPS).then_some(())
    }

    fn copy(&mut self, value: &Value) -> Option<Value> {
        self.copied += (self.copied < MAX_COPIED).then(|| weight(value))?;
        Some(value.clone())
    }

    /// Adds `schema` to each alternative, multiplying them where it is a union.
    fn spread(&mut self, mut alternatives: Vec<All<'a>>, schema: &'a Value) -> Option<Vec<All<'a>>> {
        self.spend(alternatives.len() + 1)?;
        if schema == false {
            return Some(Vec::new());
        }
        alternatives.iter_mut().for_each(|all| all.0.push(schema));
        for part in self.graph.target(schema).into_iter().chain(children(&schema["allOf"])) {
            alternatives = self.spread(alternatives, part)?;
        }
        for branches in ["anyOf", "oneOf"].iter().filter_map(|keyword| schema.get(keyword)) {
            let common = std::mem::take(&mut alternatives);
            for branch in children(branches) {
                self.spend(common.iter().map(|all| all.0.len()).sum())?;
                alternatives.extend(self.spread(common.clone(), branch)?);
            }
        }
        Some(alternatives)
    }

    fn slot(&mut self, schemas: &[&'a Value], name: &'a str) -> Option<Slot> {
        let alternatives = schemas.iter().try_fold(vec![All::default()], |all, schema| self.spread(all, schema))?;
        let mut slot = Slot::default();
        for (index, all) in alternatives.iter().enumerate() {
            let listed = all.listed();
            self.spend(listed.map_or(0, <[_]>::len) / 16)?;
            let mut types: Vec<_> = ALL_TYPES.into_iter().filter(|kind| all.allows(kind)).collect();
            types.retain(|&kind| listed.is_none_or(|values| values.iter().any(|value| type_of(value) == kind)));
            slot.is_dispensable |= types.contains(&"null") || all.has(&["default"]) || all.is_set("nullable");
            slot.types.extend(&types);
            if index >= MAX_ALTERNATIVES {
                continue;
            }
            let hints = all.get("default").chain(all.get("examples").flat_map(children)).chain(all.get("example"));
            for hint in hints.take(4) {
                let hint = self.copy(hint)?;
                if listed.is_some_and(|values| values.contains(&hint)) || is_safe_value(&hint, name) {
                    slot.hints.push(hint);
                }
            }
            match listed {
                Some(values) => {
                    let allowed = values.iter().filter(|value| types.contains(&type_of(value)));
                    slot.forms.push(Form::Listed(allowed.map(|value| self.copy(value)).collect::<Option<_>>()?));
                }
                None => slot.forms.extend(self.forms(all, types, name)),
            }
        }
        Some(slot)
    }

    fn forms(&mut self, all: &All<'a>, mut types: Vec<&str>, name: &'a str) -> Vec<Form> {
        if !all.has(&["type"]) {
            let implied = [
                ("object", &["properties", "required"]),
                ("array", &["items", "prefixItems"]),
                ("number", &["minimum", "maximum"]),
            ];
            if let Some((kind, _)) = implied.iter().find(|(_, keywords)| all.has(*keywords)) {
                types = vec![kind];
            }
        }
        let form = |&kind: &&str| match kind {
            "string" => self.text(all, name).map(Form::Text),
            "number" => Some(Form::Number(all.number(false, name))),
            "integer" => (!types.contains(&"number")).then(|| Form::Number(all.number(true, name))),
            "boolean" => Some(Form::Boolean),
            "object" => self.object(all).map(Form::Object),
            "array" => self.array(all, name).map(Form::Array),
            _ => Some(Form::Null),
        };
        types.iter().filter_map(form).collect()
    }

    fn text(&mut self, all: &All<'a>, name: &str) -> Option<Text> {
        let (min, max) = all.sizes("minLength", "maxLength");
        let format = all.get("format").chain(all.get("contentEncoding")).find_map(|f| Cue::of_format(f.as_str()?));
        let compiled =
            |pattern| self.patterns.entry(pattern).or_insert_with(|| Pattern::new(pattern).map(Arc::new)).clone();
        Some(Text {
            min,
            max,
            patterns: all.get("pattern").filter_map(Value::as_str).map(compiled).collect::<Option<_>>()?,
            cue: format.unwrap_or_else(|| Cue::of_name(name)),
            has_format: format.is_some(),
            plausible: OnceLock::new(),
            edges: OnceLock::new(),
        })
    }

    fn array(&mut self, all: &All<'a>, name: &'a str) -> Option<Array> {
        let (min, max) = all.sizes("minItems", "maxItems");
        let tuple = all.get("prefixItems").chain(all.get("items")).find_map(Value::as_array);
        self.spend(all.0.len() + tuple.map_or(0, Vec::len))?;
        let rest = all.get("items").filter(|items| !items.is_array()).chain(all.get("additionalItems"));
        Some(Array {
            prefix: tuple.into_iter().flatten().map(|item| self.slot_for(vec![item], name)).collect(),
            rest: self.slot_for(rest.chain(all.get("contains")).collect(), name),
            min: min.max(all.has(&["contains"]).into()),
            max,
            is_unique: all.is_set("uniqueItems"),
        })
    }

    fn object(&mut self, all: &All<'a>) -> Option<Object> {
        let (min, max) = all.sizes("minProperties", "maxProperties");
        let required = all.get("required").flat_map(children).filter_map(Value::as_str).map(|name| (name, true));
        let declared = all.get("properties").filter_map(Value::as_object).flat_map(|members| members.keys());
        let others: Vec<_> = all.get("additionalProperties").collect();
        let mut members: Vec<Member> = Vec::new();
        let mut positions = HashMap::new();
        for (name, is_required) in declared.map(|name| (name.as_str(), false)).chain(required) {
            self.spend(all.0.len() + name.len() / 32)?;
            let position = *positions.entry(name).or_insert_with(|| {
                let own: Vec<_> = all.get("properties").filter_map(|members| members.get(name)).collect();
                let slot = self.slot_for(if own.is_empty() { others.clone() } else { own }, name);
                members.push(Member { name: name.to_owned(), slot, is_required });
                members.len() - 1
            });
            members[position].is_required |= is_required;
        }
        let is_map = min > members.len() || others.iter().any(|schema| schema.is_object());
        let entries =
            is_map.then(|| (self.slot_for(all.get("propertyNames").collect(), ""), self.slot_for(others, "")));
        Some(Object { members, entries, min, max })
    }
}
