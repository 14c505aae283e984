//! Makes untrusted text inert in a terminal and in a CI log. Every format builds on this.

use std::borrow::Cow;
use std::ops::Range;

/// Returns `text` as one line that neither a terminal nor a CI runner will act on.
///
/// Control and bidirectional characters become visible escapes such as `\n`, `\x1b` and `\u{202e}`. So does one
/// character of a runner's command: a leading `::`, or `##[`, `##vso[` and their like anywhere.
pub fn terminal_safe(text: &str) -> Cow<'_, str> {
    safe_part(text, 0..text.len())
}

/// Escapes a part of `line`. The rest is context, since a command may straddle two parts.
pub(crate) fn safe_part(line: &str, part: Range<usize>) -> Cow<'_, str> {
    let indent = line.len() - line.trim_start().len();
    let is_active = |at: usize, c: char| match c {
        // A lone colon counts too, as the caller may write another after it.
        ':' => at == indent && matches!(line.as_bytes().get(at + 1), Some(b':') | None),
        _ => is_hidden(c) || opens_command(line, at),
    };
    let characters = line[part.clone()].char_indices().map(|(at, c)| (c, is_active(part.start + at, c)));
    if !characters.clone().any(|(_, active)| active) {
        return Cow::Borrowed(&line[part]);
    }
    let mut safe = String::with_capacity(part.len() + 8);
    for (c, active) in characters {
        match c {
            _ if !active => safe.push(c),
            '\n' | '\r' | '\t' => safe.extend(c.escape_default()),
            _ if c.is_ascii() => safe.push_str(&format!("\\x{:02x}", u32::from(c))),
            _ => safe.extend(c.escape_unicode()),
        }
    }
    Cow::Owned(safe)
}

/// Whether `c` steers the display, cannot be seen, or is illegal in XML. The joiners that scripts and emoji need pass.
pub(crate) fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
        || matches!(c, '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{fffe}' | '\u{ffff}' | '\u{e0000}'..='\u{e007f}')
}

/// Whether byte `at` is the bracket of `##[` or `##word[`, which GitHub, Azure and TeamCity obey anywhere in a line.
pub(crate) fn opens_command(text: &str, at: usize) -> bool {
    text.as_bytes()[at] == b'[' && text[..at].trim_end_matches(|c: char| c.is_ascii_alphabetic()).ends_with("##")
}

/// [`terminal_safe`] for at most `limit` characters of `text`.
pub(crate) fn clipped(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => Cow::Owned(format!("{}…", terminal_safe(&text[..end]))),
        None => terminal_safe(text),
    }
}

/// [`terminal_safe`] for a message or name, which a server can make as long as it likes.
pub(crate) fn prose(text: &str) -> Cow<'_, str> {
    clipped(text, 2000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_text_is_untouched() {
        for text in ["", "Tiếng Việt 日本語 👩‍💻", "std::io [::1] a[0] ## title", r"C:\temp"] {
            assert!(matches!(terminal_safe(text), Cow::Borrowed(same) if same == text));
        }
    }

    #[test]
    fn controls_and_commands_become_visible() {
        for (text, safe) in [
            ("a\r\n\x1b[2J\u{9b}\u{202e}", r"a\r\n\x1b[2J\u{9b}\u{202e}"),
            ("  ::error::x", r"  \x3a:error::x"),
            ("x ##[group] ##vso[task]", r"x ##\x5bgroup] ##vso\x5btask]"),
        ] {
            assert_eq!(terminal_safe(text), safe);
        }
    }

    #[test]
    fn a_command_is_seen_across_parts() {
        assert_eq!(safe_part("##[x]", 2..5), r"\x5bx]");
    }
}
