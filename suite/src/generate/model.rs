//! A schema reduced to what the generator needs: references followed, `allOf` merged and unions spread out.
//!
//! The model is looser than the schema, as it leaves out `not`, `if` and other rare keywords. The validator has
//! the last word on whatever is made from it.

use serde_json::Value;

use super::number::Number;
use super::reader::read_slots;
use super::text::Text;

/// The deepest nesting that a schema may demand of a value.
pub(super) const MAX_HEIGHT: usize = 32;
pub(super) const ALL_TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "object", "array", "null"];

/// An index into [`Model::slots`].
pub(super) type SlotId = usize;
pub(super) const ROOT: SlotId = 0;

pub(super) struct Model {
    pub slots: Vec<Slot>,
}

/// A place for a value.
#[derive(Default)]
pub(super) struct Slot {
    /// What can be made here, the shallowest first.
    pub forms: Vec<Form>,
    /// The JSON types that are allowed here.
    pub types: Vec<&'static str>,
    /// The safe ones of the schema's `default` and `examples`.
    pub hints: Vec<Value>,
    /// Whether a server may fairly do without this member: it has a default, or may be null.
    pub is_dispensable: bool,
}

pub(super) enum Form {
    Null,
    Boolean,
    Listed(Vec<Value>),
    Number(Number),
    Text(Text),
    Array(Array),
    Object(Object),
}

pub(super) struct Array {
    pub prefix: Vec<SlotId>,
    pub rest: SlotId,
    pub min: usize,
    pub max: usize,
    pub is_unique: bool,
}

pub(super) struct Object {
    pub members: Vec<Member>,
    /// The slots for the names and the values of a map's entries.
    pub entries: Option<(SlotId, SlotId)>,
    pub min: usize,
    pub max: usize,
}

pub(super) struct Member {
    pub name: String,
    pub slot: SlotId,
    pub is_required: bool,
}

impl Array {
    pub fn slot(&self, index: usize) -> SlotId {
        self.prefix.get(index).copied().unwrap_or(self.rest)
    }
}

impl Form {
    /// Whether `value` has this form. What a container holds is not looked at.
    pub fn admits(&self, value: &Value) -> bool {
        match (self, value) {
            (Form::Listed(values), _) => values.contains(value),
            (Form::Number(number), _) => value.as_f64().is_some_and(|value| number.admits(value)),
            (Form::Text(text), Value::String(value)) => text.admits(value),
            (Form::Array(array), Value::Array(items)) => (array.min..=array.max).contains(&items.len()),
            (Form::Null, Value::Null) | (Form::Boolean, Value::Bool(_)) | (Form::Object(_), Value::Object(_)) => true,
            _ => false,
        }
    }

    /// How deep the smallest value of this form nests, given the same for each slot.
    fn height(&self, heights: &[usize]) -> usize {
        let deepest = match self {
            Form::Array(array) => (0..array.min.min(array.prefix.len() + 1)).map(|i| heights[array.slot(i)]).max(),
            Form::Object(object) => object.members.iter().filter(|m| m.is_required).map(|m| heights[m.slot]).max(),
            _ => return 0,
        };
        deepest.unwrap_or(0).saturating_add(1)
    }
}

pub(super) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

impl Model {
    pub fn of(root: &Value) -> Self {
        let mut slots = read_slots(root);
        // Arguments are an object even where the schema forgets to say so.
        let is_object = |form: &Form| matches!(form, Form::Object(_));
        if slots[ROOT].types == ALL_TYPES && slots[ROOT].forms.iter().any(is_object) {
            slots[ROOT].forms.retain(is_object);
        }
        order_by_height(&mut slots);
        Self { slots }
    }
}

/// Puts shallow forms first, so that a recursive schema ends, and drops those that cannot end.
fn order_by_height(slots: &mut [Slot]) {
    let mut heights = vec![usize::MAX; slots.len()];
    for _ in 0..=MAX_HEIGHT {
        let lowest = |slot: &Slot| slot.forms.iter().map(|form| form.height(&heights)).min().unwrap_or(usize::MAX);
        let next: Vec<_> = slots.iter().map(lowest).collect();
        if next == std::mem::replace(&mut heights, next.clone()) {
            break;
        }
    }
    for slot in slots {
        slot.forms.retain(|form| form.height(&heights) <= MAX_HEIGHT);
        slot.forms.sort_by_cached_key(|form| (form.height(&heights), matches!(form, Form::Null)));
    }
}
