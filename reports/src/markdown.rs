//! GitHub-flavoured Markdown, for a file, a comment or a job summary.

use crate::digest::{self, Finding, Group, Summary};
use crate::escape::prose;
use crate::{Block, Cell, Report, Section, Tone, section, text};

/// GitHub drops a step's whole summary when it is over 1 MiB. This leaves room for what else the step writes.
const MAX_BYTES: usize = 900_000;
/// The most items of a list, and rows of a table.
const MAX_ITEMS: usize = 100;

pub(crate) fn render(report: &Report) -> String {
    let groups = digest::failures(report);
    let sections = section::all(report);
    let summary = Summary::new(report, &groups);
    let mut head = vec![
        format!("## {}{}: {}", icon(summary.tone), summary.verdict, summary.headline),
        format!("mcp-assay {}, {}", inline(&report.command), summary.tally),
    ];
    if let Some(stopped) = &report.stopped {
        head.push(format!("**Stopped:** {}", inline(&stopped.sentence())));
        head.extend(stopped.evidence().map(|stderr| fenced(&text::plain_evidence(&[stderr]))));
    }
    let servers = report.servers.iter().map(|server| facts(&digest::server_facts(server)));
    let gaps = digest::gaps(report).into_iter().map(|(title, gaps)| {
        let items = gaps.iter().map(|gap| format!("{} ({})", inline(gap.message), literal(&gap.extent())));
        format!("### {title}\n\n{}", list(items))
    });
    let remarks = digest::remarks(report)
        .into_iter()
        .map(|(title, items)| format!("### {title}\n\n{}", list(items.iter().map(|item| inline(item)))));
    let shown = |folded| sections.iter().filter(move |section| section.folded == folded).map(draw_section);

    let parts = head.into_iter().chain(servers).chain(groups.iter().flat_map(group));
    within_limit(parts.chain(shown(false)).chain(gaps).chain(remarks).chain(shown(true)))
}

/// Joins whole parts until the next would not fit.
fn within_limit(parts: impl Iterator<Item = String>) -> String {
    let mut out = String::new();
    for part in parts.filter(|part| !part.is_empty()) {
        if out.len() + part.len() > MAX_BYTES {
            return out + "*The rest is left out for size. The HTML and JSON reports have it.*\n";
        }
        out.extend([part.trim_end(), "\n\n"]);
    }
    out.pop();
    out
}

fn group(group: &Group) -> Vec<String> {
    let (shown, rest) = group.split();
    let mut parts = vec![format!("### {}{} ({})", icon(group.tone()), inline(group.rule), group.label())];
    parts.extend(shown.iter().flat_map(finding));
    if !rest.is_empty() {
        parts.push(format!("Also:\n\n{}", list(rest.iter().map(|finding| literal(&finding.beside(&shown[0]))))));
    }
    parts
}

fn finding(finding: &Finding) -> [String; 3] {
    let evidence = text::plain_evidence(&finding.entry.evidence);
    let help = finding.help().into_iter().map(|(label, text)| match (label, finding.entry.web_link()) {
        ("see", Some(link)) => format!("**see:** <{link}>"),
        ("rerun" | "repro", _) if !text.contains('`') => format!("**{label}:** `{text}`"),
        _ => format!("**{label}:** {}", literal(&text)),
    });
    [literal(&finding.sentence()), if evidence.is_empty() { evidence } else { fenced(&evidence) }, list(help)]
}

fn draw_section(section: &Section) -> String {
    let body = section.blocks.iter().map(block).collect::<Vec<_>>().join("\n\n");
    if section.folded {
        // Markdown's escapes do not work inside an HTML block.
        let title = prose(&section.title).replace('&', "&amp;").replace('<', "&lt;");
        format!("<details><summary>{title}</summary>\n\n{body}\n\n</details>")
    } else {
        format!("### {}\n\n{body}", inline(&section.title))
    }
}

fn block(block: &Block) -> String {
    match block {
        Block::Paragraph(text) => inline(text),
        Block::Facts(pairs) => facts(pairs),
        Block::Table(table) => {
            let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
            let cell = |cell: &Cell| format!("{}{}", icon(cell.tone), inline(&cell.text));
            let mut lines = vec![
                row(table.columns.iter().map(|column| inline(column)).collect()),
                row(vec!["---".to_owned(); table.columns.len()]),
            ];
            lines.extend(table.rows.iter().take(MAX_ITEMS).map(|cells| row(cells.iter().map(cell).collect())));
            lines.extend(overflow(table.rows.len()).map(|more| row(vec![more])));
            lines.join("\n")
        }
        Block::Plot(_) | Block::Histogram(_) => fenced(&text::plain_block(block)),
        // GitHub shows no embedded picture.
        Block::Image(image) => inline(&image.description()),
    }
}

fn facts(pairs: &[(String, String)]) -> String {
    list(pairs.iter().map(|(label, value)| format!("**{}:** {}", inline(label), inline(value))))
}

fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = overflow(items.len());
    items.take(MAX_ITEMS).chain(more).map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")
}

fn overflow(count: usize) -> Option<String> {
    (count > MAX_ITEMS).then(|| format!("… {} more", count - MAX_ITEMS))
}

/// A code block whose fence is longer than any run of backticks in it.
fn fenced(lines: &str) -> String {
    let longest = lines.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{lines}{fence}")
}

fn icon(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "✅ ",
        Tone::Bad => "❌ ",
        Tone::Warning => "⚠️ ",
        Tone::Info => "💡 ",
        Tone::Plain | Tone::Muted => "",
    }
}

fn inline(text: &str) -> String {
    literal(&prose(text))
}

/// Escapes whatever in a terminal-safe line could be markup, or be turned into a link.
fn literal(safe: &str) -> String {
    let safe = safe.trim();
    let after_number = safe.len() - safe.trim_start_matches(|c: char| c.is_ascii_digit()).len();
    let mut out = String::with_capacity(safe.len());
    for (at, c) in safe.char_indices() {
        let rest = &safe[at + c.len_utf8()..];
        let is_markup = match c {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '#' | '$' | '@' => true,
            '-' | '+' => at == 0,
            ':' => rest.starts_with("//"),
            '.' if safe.as_bytes()[at.saturating_sub(3)..at].eq_ignore_ascii_case(b"www") => true,
            '.' | ')' => at == after_number && !rest.starts_with(|c: char| c.is_ascii_digit()),
            _ => false,
        };
        if is_markup {
            out.push('\\');
        }
        out.push(c);
    }
    out
}
