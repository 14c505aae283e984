//! The places in a schema where a value can be varied.

use std::collections::VecDeque;
use std::rc::Rc;

use serde_json::Value;

use super::maker::{Fill, Maker};
use super::model::{Form, Model, ROOT, Slot, SlotId};
use super::schema::Schema;
use super::tree::{edited, join, weight};

const MAX_PLACES: usize = 1_000;
const MAX_LEVELS: usize = 6;
const MAX_BYTES: usize = 8 << 20;

/// One form of one slot, within a whole value that the validator has accepted.
pub(super) struct Site<'a> {
    pub whole: Rc<Value>,
    pub pointer: String,
    pub slot: &'a Slot,
    pub form: &'a Form,
    /// Whether other valid values may hold something of another shape around this place.
    pub is_in_union: bool,
}

impl Site<'_> {
    /// The whole value with `new` in this place.
    pub fn with(&self, new: Value) -> Option<Value> {
        edited(&self.whole, &self.pointer, Some(new))
    }
}

struct Place<'a> {
    around: Rc<Value>,
    pointer: String,
    slot: &'a Slot,
    form: &'a Form,
    is_in_union: bool,
}

/// The sites of `schema`, lazily and outermost first, with required members before optional ones.
pub(super) fn sites(schema: &Schema) -> impl Iterator<Item = Site<'_>> {
    let model = schema.model();
    let example = Rc::new(schema.example(Fill::Required).unwrap_or_default());
    let mut pending: VecDeque<_> = places(model, ROOT, example, String::new(), false).collect();
    let (mut visited, mut bytes) = (0, 0);
    std::iter::from_fn(move || {
        while visited < MAX_PLACES && bytes < MAX_BYTES {
            visited += 1;
            let Some(site) = settle(schema, pending.pop_front()?) else { continue };
            bytes += weight(&site.whole);
            if site.pointer.matches('/').count() < MAX_LEVELS {
                for (key, slot) in parts(model, site.form).into_iter().take(MAX_PLACES.saturating_sub(pending.len())) {
                    pending.extend(places(
                        model,
                        slot,
                        site.whole.clone(),
                        join(&site.pointer, &key),
                        site.is_in_union,
                    ));
                }
            }
            return Some(site);
        }
        None
    })
}

fn places(
    model: &Model,
    slot: SlotId,
    around: Rc<Value>,
    pointer: String,
    is_in_union: bool,
) -> impl Iterator<Item = Place<'_>> {
    let slot = &model.slots[slot];
    let is_in_union = is_in_union || slot.forms.iter().filter(|form| !matches!(form, Form::Null)).count() > 1;
    slot.forms.iter().map(move |form| Place {
        around: around.clone(),
        pointer: pointer.clone(),
        slot,
        form,
        is_in_union,
    })
}

/// Finds a valid whole value that has the place's form there, keeping what is there if it can.
fn settle<'a>(schema: &Schema, place: Place<'a>) -> Option<Site<'a>> {
    let Place { around, pointer, slot, form, is_in_union } = place;
    let maker = || Maker::plausible(schema.model(), Fill::Required);
    let present = || around.pointer(&pointer).filter(|value| !is_in_union && form.admits(value)).cloned();
    let attempts: [&dyn Fn() -> Option<Value>; 3] =
        [&present, &|| maker().form(form), &|| maker().without_hints().form(form)];
    let mut wholes = attempts.iter().filter_map(|attempt| edited(&around, &pointer, Some(attempt()?)));
    let whole = Rc::new(wholes.find(|whole| schema.is_valid(whole))?);
    Some(Site { whole, pointer, slot, form, is_in_union })
}

/// The keys and slots directly inside a form.
fn parts(model: &Model, form: &Form) -> Vec<(String, SlotId)> {
    match form {
        Form::Array(array) => (0..=array.prefix.len()).map(|index| (index.to_string(), array.slot(index))).collect(),
        Form::Object(object) => {
            let mut members: Vec<_> = object.members.iter().collect();
            members.sort_by_key(|member| !member.is_required);
            let entry = object.entries.and_then(|(names, values)| {
                Some((Maker::plausible(model, Fill::Required).value(names)?.as_str()?.to_owned(), values))
            });
            members.iter().map(|member| (member.name.clone(), member.slot)).chain(entry).collect()
        }
        _ => Vec::new(),
    }
}
