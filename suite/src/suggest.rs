//! "Did you mean" for mistyped names.

/// "; did you mean `NAME`?" for the candidate closest to `typed`, or nothing if none is close.
pub fn did_you_mean<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let scored =
        candidates.into_iter().map(|name| (strsim::jaro_winkler(&typed.to_lowercase(), &name.to_lowercase()), name));
    let closest = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    closest.map(|(_, name)| format!("; did you mean `{name}`?")).unwrap_or_default()
}
