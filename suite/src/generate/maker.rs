//! Makes one value from the model, either the most plausible or a random one.

use fastrand::Rng;
use serde_json::{Map, Value};

use super::model::{Array, Form, MAX_HEIGHT, Model, Object, SlotId};
use super::tree::weight;

/// The size of one value: each part costs one, and text one more for every 32 bytes.
const BUDGET: usize = 5_000;
/// From this depth on, only what the schema demands is made.
const LEAN_DEPTH: usize = 5;
/// How often a repeated item or name is made again before giving up.
const RETRIES: usize = 16;

/// Which members an example has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// Only the required ones.
    Required,
    /// The optional ones too, as far as they can be made and go together.
    All,
}

pub(super) struct Maker<'a> {
    model: &'a Model,
    fill: Fill,
    uses_hints: bool,
    rng: Option<&'a mut Rng>,
    budget: usize,
    depth: usize,
}

impl<'a> Maker<'a> {
    pub fn plausible(model: &'a Model, fill: Fill) -> Self {
        Self { model, fill, uses_hints: true, rng: None, budget: BUDGET, depth: 0 }
    }

    /// With [`Fill::All`], each optional member is there by chance.
    pub fn random(model: &'a Model, fill: Fill, rng: &'a mut Rng) -> Self {
        Self { rng: Some(rng), ..Self::plausible(model, fill) }
    }

    pub fn without_hints(self) -> Self {
        Self { uses_hints: false, ..self }
    }

    fn is_lean(&self) -> bool {
        self.depth >= LEAN_DEPTH || self.budget < BUDGET * 9 / 10
    }

    pub fn value(&mut self, slot: SlotId) -> Option<Value> {
        let slot = &self.model.slots[slot];
        if self.uses_hints && !slot.hints.is_empty() && self.rng.as_mut().is_none_or(|rng| rng.u8(..6) == 0) {
            let hint = slot.hints.iter().find(|hint| slot.forms.iter().any(|form| form.admits(hint)));
            if let Some(hint) = hint {
                return self.paid(hint.clone());
            }
        }
        let first = match (self.is_lean(), &mut self.rng) {
            (false, Some(rng)) if slot.forms.len() > 1 => rng.usize(..slot.forms.len()),
            (false, None) => slot.forms.iter().position(|form| !matches!(form, Form::Null)).unwrap_or(0),
            _ => 0,
        };
        slot.forms[first..].iter().chain(&slot.forms[..first]).find_map(|form| self.form(form))
    }

    pub fn form(&mut self, form: &Form) -> Option<Value> {
        self.budget = self.budget.checked_sub(1)?;
        let scalar = match (form, &mut self.rng) {
            (Form::Array(array), _) => return self.nested(|maker| maker.array(array)),
            (Form::Object(object), _) => return self.nested(|maker| maker.object(object)),
            (Form::Null, _) => Value::Null,
            (Form::Boolean, rng) => rng.as_mut().is_some_and(|rng| rng.bool()).into(),
            (Form::Listed(values), Some(rng)) => rng.choice(values)?.clone(),
            (Form::Listed(values), None) => values.iter().find(|value| !value.is_null()).or(values.first())?.clone(),
            (Form::Number(number), Some(rng)) => number.random(rng)?,
            (Form::Number(number), None) => number.plausible()?,
            (Form::Text(text), Some(rng)) => text.random(rng)?.into(),
            (Form::Text(text), None) => text.plausible()?.into(),
        };
        self.paid(scalar)
    }

    fn paid(&mut self, value: Value) -> Option<Value> {
        let bytes = match &value {
            Value::String(text) => text.len(),
            Value::Array(_) | Value::Object(_) => weight(&value),
            _ => 0,
        };
        let left = self.budget.checked_sub(bytes / 32);
        self.budget = left.unwrap_or(0);
        left.map(|_| value)
    }

    fn nested(&mut self, make: impl FnOnce(&mut Self) -> Option<Value>) -> Option<Value> {
        if self.depth > LEAN_DEPTH + MAX_HEIGHT {
            return None;
        }
        self.depth += 1;
        let value = make(self);
        self.depth -= 1;
        value
    }

    /// A value that `is_new` accepts. Where the plausible one is taken, seeded random ones follow.
    fn distinct(&mut self, slot: SlotId, is_new: impl Fn(&Value) -> bool) -> Option<Value> {
        let first = self.value(slot)?;
        if is_new(&first) {
            return Some(first);
        }
        let mut rng = self.rng.as_mut().map_or_else(|| Rng::with_seed(self.budget as u64), |rng| rng.fork());
        let mut other = Maker { rng: Some(&mut rng), ..*self };
        let found = (0..RETRIES).filter_map(|_| other.value(slot)).find(is_new);
        self.budget = other.budget;
        found
    }

    fn array(&mut self, array: &Array) -> Option<Value> {
        let wanted = match (self.is_lean(), &mut self.rng) {
            (true, _) => 0,
            (false, None) => array.prefix.len().max(1),
            (false, Some(rng)) => array.min + [0, 0, 1, 1, 2, 2, 3, 9][rng.usize(..8)],
        };
        self.items(array, wanted.max(array.min).min(array.max))
    }

    /// An array of `length` items, or as many as can be made if that satisfies `minItems`.
    pub fn items(&mut self, array: &Array, length: usize) -> Option<Value> {
        let mut items: Vec<Value> = Vec::new();
        while items.len() < length {
            let may_repeat = !array.is_unique && items.len() > array.prefix.len();
            let item = match items.last() {
                Some(last) if may_repeat && self.rng.as_mut().is_some_and(|rng| rng.u8(..4) == 0) => {
                    self.paid(last.clone())
                }
                _ => self.distinct(array.slot(items.len()), |item| !array.is_unique || !items.contains(item)),
            };
            let Some(item) = item else { break };
            items.push(item);
        }
        (items.len() >= array.min.min(length)).then(|| items.into())
    }

    fn object(&mut self, object: &Object) -> Option<Value> {
        let mut members = Map::new();
        for member in object.members.iter().filter(|member| member.is_required) {
            self.budget = self.budget.checked_sub(member.name.len() / 32)?;
            members.insert(member.name.clone(), self.value(member.slot)?);
        }
        for member in object.members.iter().filter(|member| !member.is_required) {
            if self.wants_more(object, members.len()) {
                members.extend(self.value(member.slot).map(|value| (member.name.clone(), value)));
            }
        }
        if let Some((names, values)) = object.entries {
            let enough = object.min.max(members.len() + if self.rng.is_some() { 3 } else { 1 });
            let is_map = object.members.is_empty() || members.len() < object.min;
            while is_map && members.len() < enough && self.wants_more(object, members.len()) {
                let is_new = |name: &Value| name.as_str().is_some_and(|name| !members.contains_key(name));
                let Some((Value::String(name), value)) = self.distinct(names, is_new).zip(self.value(values)) else {
                    break;
                };
                members.insert(name, value);
            }
        }
        (members.len() >= object.min).then(|| members.into())
    }

    fn wants_more(&mut self, object: &Object, count: usize) -> bool {
        let is_generous = self.fill == Fill::All && (self.depth == 1 || !self.is_lean());
        count < object.min || (is_generous && count < object.max && self.rng.as_mut().is_none_or(|rng| rng.bool()))
    }
}
