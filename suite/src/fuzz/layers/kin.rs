//! Tools that are likely to share state, so that every short order of their calls is worth trying.

use std::collections::BTreeMap;

use crate::{
    fuzz::case::Move,
    generate::{edited, join, words},
    protocol::json,
};

const MAX_GROUPS: usize = 24;
const MAX_CALLS: usize = 7;

/// Groups of `calls` that have a word in the name of the tool or of an argument, and the modes of each single tool.
pub fn groups(calls: &[Move]) -> Vec<Vec<Move>> {
    let mut by_word: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (place, call) in calls.iter().enumerate() {
        let mut names = vec![call.topic.listing["name"].as_str().unwrap_or_default()];
        names.extend(call.values.as_object().into_iter().flat_map(|all| all.keys().map(String::as_str)));
        for word in names.into_iter().flat_map(words) {
            let places = by_word.entry(word.trim_end_matches('s').to_owned()).or_default();
            if places.last() != Some(&place) {
                places.push(place);
            }
        }
    }
    let mut related: Vec<Vec<usize>> = by_word.into_values().collect();
    related.retain(|places| (2..=MAX_CALLS).contains(&places.len()));
    // Only a tool that writes is meant to leave state behind.
    let only_reads = |place: &usize| calls[*place].topic.listing["annotations"]["readOnlyHint"] == true;
    related.sort_by_key(|places| (places.iter().all(only_reads), places.clone()));
    related.dedup();
    let mut groups: Vec<Vec<Move>> = Vec::new();
    for places in related.into_iter().take(MAX_GROUPS) {
        groups.push(places.into_iter().map(|place| calls[place].clone()).collect());
    }
    groups.extend(calls.iter().map(modes).filter(|modes| modes.len() > 1).take(MAX_GROUPS));
    groups
}

/// `call` with each value of its first required argument that lists some, as `action` does.
fn modes(call: &Move) -> Vec<Move> {
    let (Some(schema), Some(given)) = (&call.topic.schema, call.values.as_object()) else { return Vec::new() };
    let listed = |name: &str| json::elements(&schema.json()["properties"][name]["enum"]);
    let Some(name) = given.keys().find(|name| !listed(name).is_empty()) else { return Vec::new() };
    let with = |value: &serde_json::Value| edited(&call.topic.full, &join("", name), Some(value.clone()));
    let all = listed(name).iter().take(MAX_CALLS).filter_map(with).filter(|values| schema.is_valid(values));
    all.map(|values| Move { values, ..call.clone() }).collect()
}
