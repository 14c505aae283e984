//! The arguments of tools and prompts, and the URIs of templates.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{being, places, wrong_values};
use crate::{
    fuzz::{
        bend::Bend,
        case::{Case, Claim, Layer, Move},
        corpus::Corpus,
        topic::{Form, Topic},
    },
    generate::{self, edited, template_uri, template_uris},
};

const INVALID: &str = "invalid arguments";
/// Names that no schema lists, and that a language or a dispatcher may have a use for.
const ODD_NAMES: [&str; 5] = ["", "__proto__", "constructor", "self", "_meta"];
/// Cases for a tool whose calls are rationed. The rest of its calls are kept for confirming and shrinking.
const RATION: usize = 28;
/// Enough for every length up to 275, and every number up to 1,100.
const SWEEP_STEPS: usize = 276;

pub fn boundary(topic: &Arc<Topic>) -> Vec<Case> {
    let mut moves = Vec::new();
    if let Form::Template(text) = &topic.form {
        moves.extend(template_uris(text).into_iter().map(|expansion| Move::new(topic, json!({"uri": expansion.uri}))));
    }
    if let Some(schema) = &topic.schema {
        moves.push(Move { is_watched: true, ..Move::new(topic, topic.full.clone()) });
        moves.extend(schema.boundary_cases().into_iter().map(|case| of_case(topic, case)));
        for (pointer, is_free) in places(&topic.full) {
            // Coerced to text, a scalar could name a host.
            let values = wrong_values().into_iter().filter(|value| is_free || value.as_ref().is_none_or(is_empty));
            moves.extend(values.filter_map(|value| wrong(topic, &topic.full, &pointer, value)));
        }
        for name in ODD_NAMES {
            let extra = edited(&topic.full, &generate::join("", name), Some(json!({"a": 1})));
            let about = format!("{} with a member {name:?}", topic.label);
            moves.extend(extra.map(|values| Move::new(topic, values).known_as(Claim::Mistaken, INVALID, about)));
        }
        let bare = Move::plain(topic).with(Bend::Set("/params/arguments".into(), None));
        moves.push(bare.known_as(Claim::Mistaken, INVALID, format!("{} without `arguments`", topic.label)));
    }
    let stride = if topic.is_rationed { moves.len().div_ceil(RATION).max(1) } else { 1 };
    let case = |one| Case { is_careful: topic.is_rationed, ..Case::new(Layer::Arguments, vec![one]) };
    moves.into_iter().step_by(stride).map(case).collect()
}

/// Every small length and number in every place, the smallest first. Random draws would repeat some and miss others.
pub fn sweep(offers: &[Arc<Topic>]) -> impl Iterator<Item = Case> {
    let at = |topic: &Arc<Topic>, step| {
        let values = topic.schema.iter().flat_map(|schema| schema.swept(&topic.full, step));
        Vec::from_iter(values.map(|values| Case::new(Layer::Arguments, vec![Move::new(topic, values)])))
    };
    let quick = offers.iter().filter(|topic| topic.waits.is_empty());
    (0..SWEEP_STEPS).flat_map(move |step| quick.clone().flat_map(move |topic| at(topic, step)))
}

pub fn random(topic: &Arc<Topic>, corpus: &Corpus, rng: &mut Rng) -> Option<Move> {
    if let Form::Template(text) = &topic.form {
        let seed = rng.u64(..);
        let value = |name: &str| {
            let mut rng = Rng::with_seed(name.bytes().fold(seed, |seed, byte| seed.rotate_left(8) ^ u64::from(byte)));
            (0..rng.u8(1..4))
                .try_fold(generate::plausible_text(name), |text, _| corpus.words(topic).changed(&text, &mut rng))
        };
        return Some(Move::new(topic, json!({"uri": template_uri(text, &value)?})));
    }
    let one = match (&topic.schema, rng.u8(..8)) {
        (None, _) => Move::plain(topic),
        (Some(schema), 0..3) => of_case(topic, schema.random_case(rng)?),
        (Some(_), _) => Move::new(topic, corpus.draw(topic, rng)?),
    };
    Some(Move { is_watched: rng.u8(..16) == 0, ..one })
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || *value == json!([]) || *value == json!({})
}

fn of_case(topic: &Arc<Topic>, case: generate::Case) -> Move {
    let one = Move::new(topic, case.value);
    let Some(kind) = case.invalid else { return one };
    let claim = if kind.is_plain() { Claim::PlainlyInvalid(case.pointer) } else { Claim::Mistaken };
    one.known_as(claim, INVALID, format!("{} with {}", topic.label, case.what))
}

fn wrong(topic: &Arc<Topic>, values: &Value, pointer: &str, new: Option<Value>) -> Option<Move> {
    let about = format!("{} whose {pointer} {}", topic.label, being(new.as_ref()));
    let values = edited(values, pointer, new)
        .filter(|values| topic.schema.as_ref().is_some_and(|schema| !schema.is_valid(values)))?;
    Some(Move::new(topic, values).known_as(Claim::Mistaken, INVALID, about))
}
