//! What one schema allows that another does not, keyword by keyword.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    Class,
    changes::shown,
    plain::{alternatives, is_among, plain},
    witness::{self, Entrance},
};
use crate::{
    protocol::json::{self, brief, shorten},
    scenario::difference::member_path,
};

/// Pairs of subschemas that are compared, and losses that get an example.
const MOST_PAIRS: usize = 100_000;
const MOST_EXAMPLES: usize = 20;

/// Which way values flow. Narrowing breaks an input, and widening an output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Input,
    Output,
}

/// Values that the wide schema allows and the narrow one does not.
struct Loss {
    path: String,
    what: String,
    /// The wide schema at that place, and one that refuses just these values.
    local: (Value, Value),
    /// The schemas around that place, innermost first.
    trail: Vec<(Value, Entrance)>,
}

/// A comparison in one direction.
struct Comparison {
    is_old_wide: bool,
    /// Whether a loss in this direction breaks a client.
    is_breaking: bool,
    pairs: usize,
    /// Changes for which no telling value was found.
    doubts: Vec<(String, String)>,
}

/// Each change of meaning from `old` to `new`, with its class.
pub fn compare(old: &Value, new: &Value, role: Role) -> Vec<(Class, String)> {
    let (noun, proof) = match role {
        Role::Input => ("input", "was valid and no longer is"),
        Role::Output => ("output", "can now come, and was not valid"),
    };
    let (wide, narrow) = if role == Role::Input { (old, new) } else { (new, old) };
    let mut breaking = Comparison { is_old_wide: role == Role::Input, is_breaking: true, pairs: 0, doubts: Vec::new() };
    let mut harmless =
        Comparison { is_old_wide: role == Role::Output, is_breaking: false, pairs: 0, doubts: Vec::new() };
    let plains = plain(wide).zip(plain(narrow));
    let found =
        plains.map(|(wide, narrow)| (breaking.losses(&wide, &narrow, noun), harmless.losses(&narrow, &wide, noun)));
    let is_beyond_us = found.is_none() || breaking.pairs > MOST_PAIRS;
    let (losses, gains) = found.unwrap_or_default();

    let validators = witness::compile(wide).zip(witness::compile(narrow));
    let tells = |value: &Value| {
        validators.as_ref().is_some_and(|(wide, narrow)| wide.is_valid(value) && !narrow.is_valid(value))
    };
    let proved = |value: Value| format!("; {} {proof}", shorten(&value.to_string(), 300));
    let (mut verdicts, mut told) = (Vec::new(), HashSet::new());
    for loss in losses.iter().filter(|loss| told.insert((loss.path.clone(), loss.what.clone()))) {
        let example = (verdicts.len() < MOST_EXAMPLES).then(|| loss.example()).flatten().filter(tells);
        verdicts.push((
            Class::Breaking,
            format!("{}: {}{}", loss.path, loss.what, example.map(proved).unwrap_or_default()),
        ));
    }
    if verdicts.is_empty() {
        // The validator has the last word on whatever the keywords did not show.
        let cases = validators.iter().flat_map(|(wide, _)| wide.boundary_cases());
        if let Some(value) = cases.map(|case| case.value).find(tells) {
            verdicts.push((Class::Breaking, format!("the {noun} schema changed{}", proved(value))));
        } else if is_beyond_us {
            verdicts.push((Class::Breaking, format!("the {noun} schema changed, and is too large to tell how")));
        }
    }
    let gains = gains.into_iter().map(|gain| (gain.path, gain.what, ""));
    let doubts = breaking.doubts.into_iter().map(|(path, what)| (path, what, "; no value was found that this breaks"));
    for (path, what, caveat) in doubts.chain(gains).filter(|(path, what, _)| told.insert((path.clone(), what.clone())))
    {
        verdicts.push((Class::Compatible, format!("{path}: {what}{caveat}")));
    }
    verdicts
}

impl Loss {
    fn new(path: &str, what: String, wide: &Value, refusing: Value) -> Self {
        Self { path: path.to_owned(), what, local: (wide.clone(), refusing), trail: Vec::new() }
    }

    fn example(&self) -> Option<Value> {
        let part = witness::between(&self.local.0, &self.local.1)?;
        self.trail.iter().try_fold(part, |part, (parent, entrance)| witness::around(part, parent, entrance))
    }
}

impl Comparison {
    fn losses(&mut self, wide: &Value, narrow: &Value, path: &str) -> Vec<Loss> {
        self.pairs += 1;
        if wide == narrow || *narrow == json!({}) || self.pairs > MOST_PAIRS {
            return Vec::new();
        }
        let (wides, narrows) = (alternatives(wide), alternatives(narrow));
        let mut losses = Vec::new();
        for option in wides.iter().filter(|option| !narrows.contains(option)) {
            if let Some(values) = finite_values(option) {
                losses.extend(self.lost_values(values, narrow, path));
                continue;
            }
            let covers = |other: &&Value| {
                other["type"] == option["type"] || option["type"] == "integer" && other["type"] == "number"
            };
            let candidates = narrows.iter().filter(covers).map(|other| self.of_one_type(option, other, path));
            losses.extend(candidates.min_by_key(Vec::len).unwrap_or_else(|| {
                let what = self.was_and_is("the type", types(&wides), types(&narrows));
                vec![Loss::new(path, what, option, narrow.clone())]
            }));
        }
        losses
    }

    fn lost_values(&self, mut values: Vec<Value>, narrow: &Value, path: &str) -> Option<Loss> {
        let validator = witness::compile(narrow);
        values.retain(|value| !validator.as_ref().is_some_and(|validator| validator.is_valid(value)));
        let listed = shorten(&values.iter().map(brief).collect::<Vec<_>>().join(", "), 200);
        let what = format!("{} {listed}", if self.is_old_wide { "no longer allows" } else { "now also allows" });
        (!values.is_empty()).then(|| Loss::new(path, what, &json!({"enum": values}), narrow.clone()))
    }

    fn of_one_type(&mut self, wide: &Value, narrow: &Value, path: &str) -> Vec<Loss> {
        let kind = wide["type"].as_str().unwrap_or_default();
        let mut losses = Vec::new();
        for (key, value) in
            narrow.as_object().into_iter().flatten().filter(|(key, value)| wide[*key] != **value && concerns(key, kind))
        {
            let what = self.was_and_is(key, shown(&wide[key]), shown(value));
            let loss = Loss::new(path, what, wide, json!({key: value}));
            let is_loss = match key.as_str() {
                "type" | "properties" | "required" | "additionalProperties" => false,
                "items" if !value.is_array() && !wide[key].is_array() => {
                    let items = wide.get(key).cloned().unwrap_or_else(|| json!({}));
                    losses.extend(self.within(wide, Entrance::Item, (&items, value), &format!("{path}[]")));
                    false
                }
                "minimum" | "exclusiveMinimum" => is_tighter(wide, (key, value), -1.0),
                "maximum" | "exclusiveMaximum" => is_tighter(wide, (key, value), 1.0),
                "minLength" | "minItems" | "minProperties" => value.as_f64() > wide[key].as_f64().or(Some(0.0)),
                "maxLength" | "maxItems" | "maxProperties" => {
                    wide[key].as_f64().is_none_or(|limit| value.as_f64() < Some(limit))
                }
                "uniqueItems" => *value == true,
                "multipleOf" => {
                    let step = wide[key].as_f64().or((kind == "integer").then_some(1.0));
                    step.zip(value.as_f64()).is_none_or(|(step, unit)| (step / unit).fract() != 0.0)
                }
                _ if key == "format" || wide.get(key).is_none() || loss.example().is_some() => true,
                _ => {
                    self.doubts.push((loss.path.clone(), loss.what.clone()));
                    false
                }
            };
            losses.extend(is_loss.then_some(loss));
        }
        if kind == "object" {
            losses.extend(self.of_objects(wide, narrow, path));
        }
        losses
    }

    fn of_objects(&mut self, wide: &Value, narrow: &Value, path: &str) -> Vec<Loss> {
        let mut losses = Vec::new();
        let names = |schema: &Value| -> HashSet<String> {
            json::elements(&schema["required"]).iter().filter_map(Value::as_str).map(str::to_owned).collect()
        };
        let (anything, required) = (json!({}), (names(wide), names(narrow)));
        let others = |schema: &Value| schema.get("additionalProperties").unwrap_or(&anything).clone();
        let (old, new) = if self.is_old_wide { (wide, narrow) } else { (narrow, wide) };
        let has = |schema: &Value, name: &str| schema["properties"].get(name).is_some();
        let presence = |name: &str| match (has(old, name), has(new, name)) {
            (true, false) => Some(format!("the member `{name}` was removed")),
            (false, true) if required.0.contains(name) || required.1.contains(name) => {
                Some(format!("the required member `{name}` is new"))
            }
            (false, true) => Some(format!("the member `{name}` is new")),
            _ => None,
        };
        for name in json::elements(&narrow["required"])
            .iter()
            .filter_map(Value::as_str)
            .filter(|name| !required.0.contains(*name))
        {
            let verb = if self.is_old_wide { "is now" } else { "is no longer" };
            let what = presence(name).unwrap_or_else(|| format!("the member `{name}` {verb} required"));
            losses.push(Loss::new(path, what, wide, json!({"required": [name]})));
        }
        let declared =
            [wide, narrow].into_iter().flat_map(|schema| schema["properties"].as_object().into_iter().flatten());
        let mut seen = HashSet::new();
        for (name, _) in declared.filter(|(name, _)| seen.insert(*name)) {
            let (entrance, inner) = (Entrance::Member(name.clone()), member_path(path, name));
            let Some(what) = presence(name) else {
                losses.extend(self.within(
                    wide,
                    entrance,
                    (&wide["properties"][name], &narrow["properties"][name]),
                    &inner,
                ));
                continue;
            };
            // An open object allows any member, but no client sends one that is not declared, or reads it.
            let is_refused = has(wide, name) && others(narrow) == false;
            if is_refused || has(old, name) == self.is_breaking {
                losses.push(Loss::new(path, what, wide, json!({"properties": {name: false}})));
            }
        }
        match (others(wide), others(narrow)) {
            (Value::Bool(false), _) => {}
            (_, Value::Bool(false)) => {
                let what = format!("other members are {} allowed", if self.is_old_wide { "no longer" } else { "now" });
                let trail = vec![(wide.clone(), Entrance::Member("another".to_owned()))];
                losses.push(Loss { trail, ..Loss::new(path, what, &others(wide), false.into()) });
            }
            (one, other) => losses.extend(self.within(
                wide,
                Entrance::Member("another".to_owned()),
                (&one, &other),
                &format!("{path}.*"),
            )),
        }
        losses
    }

    fn within(
        &mut self,
        parent: &Value,
        entrance: Entrance,
        (wide, narrow): (&Value, &Value),
        path: &str,
    ) -> Vec<Loss> {
        let mut losses = self.losses(wide, narrow, path);
        losses.iter_mut().take(MOST_EXAMPLES).for_each(|loss| loss.trail.push((parent.clone(), entrance.clone())));
        losses
    }

    fn was_and_is(&self, noun: &str, wide: String, narrow: String) -> String {
        let (was, is) = if self.is_old_wide { (wide, narrow) } else { (narrow, wide) };
        format!("{noun} was {was} and is {is}")
    }
}

/// The values of an alternative that has only a few.
fn finite_values(option: &Value) -> Option<Vec<Value>> {
    match option["type"].as_str() {
        _ if option.get("enum").is_some() => option["enum"].as_array().cloned(),
        Some("null") => Some(vec![Value::Null]),
        _ => None,
    }
}

fn types(options: &[Value]) -> String {
    let name = |option: &Value| {
        option.get("enum").map_or_else(|| option["type"].as_str().unwrap_or_default().to_owned(), brief)
    };
    match options.len() {
        0 => "nothing".to_owned(),
        6 if options.iter().all(|option| option.get("enum").is_none()) => "any".to_owned(),
        _ => shorten(&options.iter().map(name).collect::<Vec<_>>().join(" or "), 200),
    }
}

/// Whether a keyword says anything about values of the type `kind`.
fn concerns(key: &str, kind: &str) -> bool {
    match key {
        _ if is_among(key, "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf") => {
            matches!(kind, "number" | "integer")
        }
        _ if is_among(key, "minLength maxLength pattern format") => kind == "string",
        _ if key.ends_with("tems") || key.ends_with("ontains") => kind == "array",
        _ if key.ends_with("roperties") || key.starts_with("dependen") || key == "propertyNames" => kind == "object",
        _ => true,
    }
}

/// Whether a bound cuts off numbers that `wide` allows. `sign` is 1 for an upper bound, and -1 for a lower one.
fn is_tighter(wide: &Value, (key, value): (&str, &Value), sign: f64) -> bool {
    // How far a bound reaches outwards, and whether that end is included.
    let reach = |key: &str, value: &Value| {
        let (limit, is_included) = (sign * value.as_f64()?, !key.starts_with("exclusive"));
        Some(match (wide["type"] == "integer", is_included) {
            (true, true) => (limit.floor(), true),
            (true, false) => (limit.ceil() - 1.0, true),
            (false, _) => (limit, is_included),
        })
    };
    let Some(bound) = reach(key, value) else { return false };
    let keys = if sign > 0.0 { ["maximum", "exclusiveMaximum"] } else { ["minimum", "exclusiveMinimum"] };
    keys.into_iter().filter_map(|key| reach(key, &wide[key])).all(|own| bound < own)
}
