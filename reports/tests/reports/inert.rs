//! Whatever a server puts in a string stays text, in every format.

use mcp_assay_reports::*;
use pulldown_cmark::{Event, Options, Parser};

use crate::samples::{marked, piped, section};

const ODD: [&str; 14] = [
    "<script>x()</script><img src=x>\"' onclick=\"x</summary>",
    "]]><!-- &amp; &#0;",
    "[a](https://example.invalid) ![b](c) <https://example.invalid>",
    "**a** _b_ `c` ~~d~~ $e$ | f | \\",
    "```\n# title\n```",
    "1. item",
    "- item",
    "    # title",
    "\x1b[2J\x1b]0;title\x07\u{9b}31m\x7f\r",
    "\0\x08\x0b\u{fffe}\u{ffff}\u{202e}\u{2066}\u{2028}\u{e0041}",
    "::error::x\n  ::stop-commands::y",
    " ::warning file=a,line=1::%0A::error::x",
    "##[error]x ##vso[task.complete]",
    "javascript:x()",
];

/// A report with `word` in every string.
fn filled(word: &str) -> Report {
    let text = || word.to_owned();
    let offers = || vec![Offer { name: text(), description: Some(text()) }];
    let entry = |outcome, level, known| Entry {
        rule: text(),
        level,
        outcome,
        message: text(),
        revision: Some(text()),
        subject: Some(text()),
        evidence: vec![
            marked(Source::Stderr, word, ""),
            Evidence { mark: Some((1, 2)), ..marked(Source::Received, word, "") },
        ],
        fix: Some(text()),
        link: Some(text()),
        rerun: Some(format!("`{word}")),
        repro: Some(format!("`{word}")),
        location: Some(Location { file: text(), line: 1 }),
        server: Some(text()),
        hosts: vec![text()],
        required_by: Vec::new(),
        known,
    };
    let server = Server {
        target: text(),
        transport: text(),
        name: Some(text()),
        version: Some(text()),
        revisions: vec![text()],
        not_spoken: vec![text()],
        tools: offers(),
        resources: offers(),
        templates: offers(),
        prompts: offers(),
        label: Some(text()),
    };
    Report {
        servers: vec![server; 2],
        results: vec![
            entry(Outcome::Fail, Level::Must, None),
            entry(Outcome::Fail, Level::Should, None),
            entry(Outcome::Fail, Level::Must, Some(Known { reason: Some(text()) })),
            entry(Outcome::Untested, Level::Must, None),
            entry(Outcome::Pass, Level::Must, None),
        ],
        stopped: Some(Stopped { message: text(), stderr: vec![text()] }),
        notes: vec![text()],
        migration: vec![text()],
        sections: vec![section(word), Section { folded: true, ..section(word) }],
        ..Report::new(word)
    }
}

fn assert_printable(output: &str) {
    let hidden = ['\u{fffe}', '\u{ffff}', '\u{202e}', '\u{2066}', '\u{2028}', '\u{e0041}'];
    for line in output.split('\n') {
        assert!(!line.contains(|c: char| c.is_control() || hidden.contains(&c)), "{line:?}");
        assert!(!line.trim_start().starts_with("::") && !line.contains("##[") && !line.contains("##vso["), "{line:?}");
    }
}

/// Asserts that no odd string changes the `structure` of the output.
fn assert_same_structure<T: PartialEq + std::fmt::Debug>(format: Format, structure: impl Fn(&str) -> T) {
    let expected = structure(&render(&filled("word"), format));
    for odd in ODD {
        assert_eq!(structure(&render(&filled(odd), format)), expected, "{odd:?}");
    }
}

#[test]
fn every_format_is_safe_to_print() {
    for report in ODD.map(filled) {
        for format in [Format::Json, Format::Junit, Format::Sarif, Format::Markdown, Format::Html] {
            assert_printable(&render(&report, format));
        }
        assert_printable(&piped(&report));
        let own_styles = ["0", "1", "2", "31", "32", "33", "34", "36"].map(|code| format!("\x1b[{code}m"));
        assert_printable(&own_styles.iter().fold(render(&report, Format::Text), |text, style| text.replace(style, "")));
    }
}

#[test]
fn json_loses_nothing() {
    for report in ODD.map(filled) {
        assert_eq!(Report::from_json(&render(&report, Format::Json)).unwrap(), report);
    }
}

#[test]
fn xml_gains_no_element() {
    assert_same_structure(Format::Junit, |xml| {
        let document = roxmltree::Document::parse(xml).unwrap();
        let nodes = document.descendants().filter(|node| !node.is_text());
        nodes.map(|node| (node.tag_name().name().to_owned(), node.attributes().len())).collect::<Vec<_>>()
    });
}

#[test]
fn markdown_gains_no_markup() {
    assert_same_structure(Format::Markdown, |markdown| {
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH;
        let markup = Parser::new_ext(markdown, options).filter_map(|event| match event {
            Event::Text(_) => None,
            Event::Html(html) => Some(format!("{} tags", html.matches('<').count())),
            other => Some(format!("{other:?}")),
        });
        markup.collect::<Vec<_>>()
    });
}

#[test]
fn html_gains_no_tag_or_attribute() {
    assert_same_structure(Format::Html, |html| {
        // Lines of text each have an element, and the odd strings differ in how many lines they have.
        let line_tags = ["span class=\"plain\"", "/span", "p", "/p"];
        let tags = html.split('<').filter_map(|rest| rest.split_once('>')).map(|(tag, _)| tag);
        let tags = tags.filter(|tag| !line_tags.contains(tag));
        tags.map(|tag| (tag.split(' ').next().unwrap().to_owned(), tag.matches('"').count())).collect::<Vec<_>>()
    });
}

#[test]
fn sarif_embeds_no_link() {
    let sarif: serde_json::Value = serde_json::from_str(&render(&filled(ODD[2]), Format::Sarif)).unwrap();
    assert!(!sarif["runs"][0]["results"][0]["message"]["text"].as_str().unwrap().contains("]("));
    assert!(sarif["runs"][0]["tool"]["driver"]["rules"][0].get("helpUri").is_none());
}

#[test]
fn annotations_gain_no_command_or_property() {
    for report in ODD.map(filled) {
        let annotations = github_annotations(&report);
        let commands = annotations.lines().map(|line| {
            assert_printable(&line[2..]);
            let (head, _) = line[2..].split_once("::").unwrap();
            (head.split(' ').next().unwrap(), head.split(',').count())
        });
        assert_eq!(commands.collect::<Vec<_>>(), [("error", 1), ("error", 3), ("warning", 3)]);
    }
}

#[test]
fn a_baseline_keeps_odd_subjects() {
    for mut report in ODD.map(filled) {
        let mut baseline = Baseline::default();
        baseline.update(&report);
        Baseline::parse(&baseline.to_text()).unwrap().apply(&mut report);
        assert_eq!(report.verdict(), Verdict::None);
    }
}
