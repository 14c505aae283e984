//! Parts of a report that are described once and drawn by the text, Markdown and HTML renderers alike.
//!
//! A command can push a finished [`Section`] to [`Report::sections`]. Data that scripts read or that must be merged
//! gets a typed member of [`Report`] instead, and a function that describes it, listed in [`all`].

mod bench;
mod matrix;
mod offers;

use serde::{Deserialize, Serialize};

use crate::Report;

/// Every section of `report`, in reading order.
pub(crate) fn all(report: &Report) -> Vec<Section> {
    let own = [matrix::sections(report), bench::sections(report), crate::fuzz::sections(report)].concat();
    [own, report.sections.clone(), offers::sections(report)].concat()
}

/// A titled part of a report. Its strings are plain text, which each renderer escapes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Section {
    /// The heading.
    pub title: String,
    /// The content, in order.
    pub blocks: Vec<Block>,
    /// Whether it is for look-up only: left out of the terminal, and folded elsewhere.
    #[serde(default)]
    pub folded: bool,
}

/// One piece of a section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Block {
    /// A sentence or two.
    Paragraph(String),
    /// Labels and their values.
    Facts(Vec<(String, String)>),
    /// Rows under column headings.
    Table(Table),
    /// Lines over a shared axis.
    Plot(Plot),
    /// Labelled bars.
    Histogram(Histogram),
    /// A picture.
    Image(Image),
}

/// Rows under column headings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Table {
    /// The headings.
    pub columns: Vec<String>,
    /// The rows, each with a cell per column.
    pub rows: Vec<Vec<Cell>>,
}

/// One value of a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Cell {
    /// The value. It must make sense without its colour.
    pub text: String,
    /// Its colour.
    #[serde(default)]
    pub tone: Tone,
}

impl Cell {
    /// A coloured cell. A plain one comes from a string by `into`.
    pub fn new(text: impl Into<String>, tone: Tone) -> Self {
        Self { text: text.into(), tone }
    }
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::new(text, Tone::Plain)
    }
}

/// What a colour means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    /// No colour.
    #[default]
    Plain,
    /// All is well.
    Good,
    /// It fails the run.
    Bad,
    /// It needs a look.
    Warning,
    /// It is worth knowing.
    Info,
    /// It matters little.
    Muted,
}

/// Lines over a shared axis. The vertical axis starts at zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Plot {
    /// What is plotted, with its unit.
    pub title: String,
    /// What the horizontal axis measures, with its unit.
    pub x_label: String,
    /// The lines.
    pub series: Vec<Series>,
}

/// One line of a plot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Series {
    /// Its name in the legend.
    pub name: String,
    /// Its finite points as x and y, by rising x.
    pub points: Vec<(f64, f64)>,
}

/// Labelled bars.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Histogram {
    /// What is counted.
    pub title: String,
    /// Each bar's label and count.
    pub bars: Vec<(String, u64)>,
}

impl Histogram {
    /// Each bar's label, count, and length as a share of the longest.
    pub(crate) fn shares(&self) -> impl Iterator<Item = (&str, u64, f64)> {
        let longest = self.bars.iter().map(|(_, count)| *count).max().unwrap_or(0).max(1) as f64;
        self.bars.iter().map(move |(label, count)| (label.as_str(), *count, *count as f64 / longest))
    }
}

/// A picture. HTML embeds it; the other formats name its file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Image {
    /// What it shows.
    pub caption: String,
    /// The PNG file's bytes in standard base64.
    pub png_base64: String,
    /// Where it was also saved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

impl Image {
    /// What stands in for the picture where it cannot be shown.
    pub(crate) fn description(&self) -> String {
        format!("{}: {}", self.caption, self.file.as_deref().unwrap_or("see the HTML report"))
    }
}

/// A measured value with about three significant digits.
pub(crate) fn figure(value: f64) -> String {
    let decimals = if value.fract() == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).clamp(0.0, 6.0) };
    format!("{value:.*}", decimals as usize)
}
