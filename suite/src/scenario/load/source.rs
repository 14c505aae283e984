//! The text of a scenario file: reading it as YAML, and pointing into it.

use std::{fmt, ops::Range, path::PathBuf, sync::OnceLock};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use mcp_assay_reports::{Evidence, Location};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::{Error, Spanned};

use super::BadFile;
use crate::{
    protocol::json,
    scenario::{FORMAT, Scenario, saved},
    suggest::did_you_mean,
};

const DEEPEST: usize = 160;
const LONGEST_EXCERPT: usize = 200;

pub struct Source {
    pub path: PathBuf,
    pub text: String,
    /// Both are worked out only when there is something to point at.
    outline: OnceLock<Vec<Spanned<Node>>>,
    line_starts: OnceLock<Vec<usize>>,
}

/// The shape of a YAML value, with the places of its keys and items.
enum Node {
    Mapping(Vec<(Spanned<String>, Node)>),
    List(Vec<Spanned<Node>>),
    Scalar,
}

impl Source {
    pub fn new(path: PathBuf, text: String) -> Self {
        Self { path, text, outline: OnceLock::new(), line_starts: OnceLock::new() }
    }

    /// The scenarios, one for each YAML document.
    pub fn parse(&self) -> Result<Vec<Scenario>, BadFile> {
        #[derive(Deserialize)]
        struct Versioned {
            format: Option<u32>,
        }
        let parsed = self.documents::<Scenario>();
        // A later format may well have keys that we do not know, and its number explains them.
        let newest = match &parsed {
            Ok(scenarios) => scenarios.iter().filter_map(|scenario| scenario.format).max(),
            Err(_) => self.documents::<Versioned>().into_iter().flatten().filter_map(|file| file.format).max(),
        };
        if let Some(format) = newest.filter(|format| *format > FORMAT) {
            return Err(BadFile(format!("{}: {}", self.path.display(), saved::too_new(format.into(), FORMAT))));
        }
        parsed.map_err(|error| {
            let start = error.location().map_or(0, |place| self.offset(&place));
            self.error(start..self.end_of_word(start), &explain(&error))
        })
    }

    fn documents<T: DeserializeOwned>(&self) -> Result<Vec<T>, Box<Error>> {
        // Each event takes a character or so of the file, so only aliases, which have their own limit, can add more.
        let events = 1_000_000 + 4 * self.text.len();
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_events: events,
                max_nodes: events,
                max_documents: events,
                max_merge_keys: events,
                max_depth: DEEPEST,
                max_total_scalar_bytes: (64 << 20) + self.text.len(),
                enforce_alias_anchor_ratio: false,
            },
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            allow_numeric_underscores: false,
            with_snippet: false,
        };
        serde_saphyr::from_multiple_with_options(&self.text, options).map_err(Box::new)
    }

    /// The key or item at `path` within a document, or else the nearest one above it.
    pub fn find<'a>(&self, document: usize, path: impl IntoIterator<Item = &'a str>) -> Range<usize> {
        let outline = self.outline.get_or_init(|| self.documents().unwrap_or_default());
        let Some(root) = outline.get(document) else { return 0..0 };
        let (mut node, mut place) = (&root.value, &root.referenced);
        for step in path {
            let inner = match node {
                Node::Mapping(members) => {
                    members.iter().find(|(key, _)| key.value == step).map(|(key, node)| (node, &key.referenced))
                }
                Node::List(items) => step
                    .parse()
                    .ok()
                    .and_then(|index: usize| items.get(index))
                    .map(|item| (&item.value, &item.referenced)),
                Node::Scalar => None,
            };
            let Some(inner) = inner else { break };
            (node, place) = inner;
        }
        let start = self.offset(place);
        start..self.end_of_word(start)
    }

    /// The first `needle` from `place` on, or else `place`.
    pub fn find_after(&self, place: Range<usize>, needle: &str) -> Range<usize> {
        let found = self.text[place.start..].find(needle).map(|at| place.start + at);
        found.map_or(place, |start| start..start + needle.len())
    }

    /// An error in the manner of a compiler.
    pub fn error(&self, place: Range<usize>, message: &str) -> BadFile {
        let (number, line) = self.line_at(place.start);
        let span = place.start.min(line.end) - line.start..place.end.min(line.end) - line.start;
        let snippet = Snippet::source(&self.text[line]).line_start(number).path(self.path.to_string_lossy());
        let title = Level::ERROR.no_name().primary_title(message);
        BadFile(Renderer::plain().render(&[title.element(snippet.annotation(AnnotationKind::Primary.span(span)))]))
    }

    pub fn location(&self, line: usize) -> Location {
        Location { file: self.path.to_string_lossy().into_owned(), line }
    }

    /// The number of the line of `place`, and that line with `place` marked.
    pub fn excerpt(&self, place: Range<usize>) -> (usize, Evidence) {
        let (number, line) = self.line_at(place.start);
        let text = json::shorten(&self.text[line.clone()], LONGEST_EXCERPT);
        let mark = Some((place.start - line.start, place.end - line.start))
            .filter(|&(start, end)| text.get(start..end).is_some());
        (number, Evidence { source: mcp_assay_reports::Source::File, text, mark })
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts
            .get_or_init(|| [0].into_iter().chain(self.text.match_indices('\n').map(|(at, _)| at + 1)).collect())
    }

    fn line_at(&self, offset: usize) -> (usize, Range<usize>) {
        let starts = self.line_starts();
        let number = starts.partition_point(|&start| start <= offset);
        let (start, end) = (starts[number - 1], starts.get(number).copied().unwrap_or(self.text.len()));
        (number, start..start + self.text[start..end].trim_end_matches(['\r', '\n']).len())
    }

    fn offset(&self, place: &serde_saphyr::Location) -> usize {
        let Some(&start) = self.line_starts().get((place.line() as usize).saturating_sub(1)) else {
            return self.text.len();
        };
        let column = self.text[start..].char_indices().nth((place.column() as usize).saturating_sub(1));
        column.map_or(self.text.len(), |(at, _)| start + at)
    }

    fn end_of_word(&self, start: usize) -> usize {
        let rest = &self.text[start..];
        start + rest.find(|c: char| c.is_whitespace() || ":,}".contains(c)).unwrap_or(rest.len())
    }
}

fn explain(error: &Error) -> String {
    let unknown = |noun: &str, typed: &str, known: &[&'static str]| match did_you_mean(typed, known.iter().copied()) {
        hint if hint.is_empty() => format!("unknown {noun} `{typed}`; the {noun}s here are {}", known.join(", ")),
        hint => format!("unknown {noun} `{typed}`{hint}"),
    };
    match error.original_error() {
        Error::SerdeUnknownField { field, expected, .. } => unknown("key", field, expected),
        Error::SerdeUnknownVariant { variant, expected, .. } => unknown("value", variant, expected),
        _ => {
            let text = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            match text.rsplit_once(" at line ").map_or(text.as_str(), |(message, _)| message) {
                "expected mapping start" => "expected keys with values here, such as `steps:` or `call: NAME`",
                "expected sequence start" => "expected a list here; each item starts with `- `",
                message => message,
            }
            .to_owned()
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($visit:ident($($type:ty)?))*) => {
        $(fn $visit<E>(self $(, _: $type)?) -> Result<Node, E> {
            Ok(Node::Scalar)
        })*
    };
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any YAML")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Mapping)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    scalars! { visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str) }
}
