//! A buffer of lines, with or without ANSI styles.

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::Tone;

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const MUTED: Style = Style::new().dimmed();

/// The colour of a tone.
pub(super) fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => PLAIN,
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
        Tone::Warning => AnsiColor::Yellow.on_default(),
        Tone::Info => AnsiColor::Cyan.on_default(),
        Tone::Muted => MUTED,
    }
}

/// `text` with spaces added to fill `width` columns.
pub(super) fn padded(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

/// Text under construction. What is written to it must be escaped already.
pub(super) struct Page {
    text: String,
    styled: bool,
}

impl Page {
    pub fn styled() -> Self {
        Self { text: String::new(), styled: true }
    }

    pub fn plain() -> Self {
        Self { text: String::new(), styled: false }
    }

    pub fn put(&mut self, style: Style, text: &str) -> &mut Self {
        if self.styled && !text.is_empty() {
            self.text.push_str(&format!("{style}{text}{style:#}"));
        } else {
            self.text.push_str(text);
        }
        self
    }

    pub fn end_line(&mut self) {
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text.push('\n');
    }

    pub fn line(&mut self, style: Style, text: &str) {
        self.put(style, text).end_line();
    }

    /// Sets what follows apart from what came before.
    pub fn paragraph(&mut self) -> &mut Self {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self
    }

    pub fn finish(self) -> String {
        self.text
    }
}
