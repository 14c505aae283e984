//! Reports to render.

use mcp_assay_reports::*;

pub const OLD: &str = "2025-11-25";
pub const NEW: &str = "2026-07-28";

pub fn entry(rule: &str, outcome: Outcome, revision: &str, subject: Option<&str>) -> Entry {
    Entry {
        rule: rule.into(),
        level: Level::Must,
        outcome,
        message: format!("seen to {outcome}"),
        revision: Some(revision.into()),
        subject: subject.map(Into::into),
        ..Entry::default()
    }
}

pub fn report(command: &str, results: Vec<Entry>) -> Report {
    Report { seconds: 0.42, results, ..Report::new(command) }
}

/// Evidence with the first `part` of `text` marked.
pub fn marked(source: Source, text: &str, part: &str) -> Evidence {
    let mark = text.find(part).filter(|_| !part.is_empty()).map(|at| (at, at + part.len()));
    Evidence { source, text: text.into(), mark }
}

pub fn server() -> Server {
    let offer = |name: &str, description: &str| Offer { name: name.into(), description: Some(description.into()) };
    Server {
        target: "python server.py".into(),
        transport: "stdio".into(),
        name: Some("library".into()),
        version: Some("1.4.0".into()),
        revisions: vec![OLD.into(), NEW.into()],
        tools: vec![offer("search", "Tìm sách theo tên.\n  Returns ten."), offer("lend", "Lends a book.")],
        templates: vec![offer("sach://{ma_sach}", "One book.")],
        ..Server::default()
    }
}

/// A `check` with nothing wrong, at its real size.
pub fn passing() -> Report {
    let results = [OLD, NEW].into_iter().flat_map(|revision| {
        (0..270).map(move |n| match n % 9 {
            0 => Entry {
                message: format!("name a tool with the hint number {}", n % 7),
                ..entry(&format!("progress/rule-{n}"), Outcome::Untested, revision, None)
            },
            1 | 2 => entry(&format!("http/rule-{n}"), Outcome::Skip, revision, None),
            _ => entry(&format!("jsonrpc/rule-{n}"), Outcome::Pass, revision, None),
        })
    });
    Report { servers: vec![server()], ..report("check", results.collect()) }
}

fn wrong_id(revision: &str) -> Entry {
    Entry {
        message: r#"sent id "42", got back 42"#.into(),
        evidence: vec![
            marked(Source::Sent, r#"{"jsonrpc":"2.0","id":"42","method":"tools/list"}"#, ""),
            marked(Source::Received, r#"{"jsonrpc":"2.0","result":{"tools":[{"name":"検索"}]},"id":42}"#, "42"),
        ],
        fix: Some("copy the request's id into the response unchanged".into()),
        link: Some(format!("https://modelcontextprotocol.io/specification/{revision}/basic/index#responses")),
        rerun: Some("mcp-assay check --rule jsonrpc/response-id -- python server.py".into()),
        ..entry("jsonrpc/response-id", Outcome::Fail, revision, Some("tools/list"))
    }
}

/// A `check` with every kind of entry.
pub fn failing() -> Report {
    let long_call = format!(
        r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{{"name":"search","arguments":{{"q":"{}","limit":-1}}}}}}"#,
        "sách ".repeat(20)
    );
    let mut results = vec![
        Entry {
            level: Level::Robustness,
            message: "the server exited with status 1".into(),
            evidence: vec![
                marked(Source::Sent, &long_call, "-1"),
                marked(
                    Source::Stderr,
                    "Traceback (most recent call last):\r\n  File \"server.py\", line 9\r\nValueError\r\n",
                    "",
                ),
            ],
            ..entry("tools/survives", Outcome::Fail, NEW, Some("search"))
        },
        entry("tools/survives", Outcome::Pass, OLD, None),
        wrong_id(OLD),
        wrong_id(NEW),
        Entry {
            known: Some(Known { reason: Some("fixed in the next SDK".into()) }),
            ..entry("version/mismatch", Outcome::Fail, NEW, None)
        },
        entry("lifecycle/initialize", Outcome::Pass, OLD, None),
        entry("http/origin", Outcome::Skip, OLD, None),
        Entry { message: "the server had exited".into(), ..entry("tools/result", Outcome::Inconclusive, NEW, None) },
        Entry {
            message: "allow a tool with --allow-tool".into(),
            ..entry("progress/token", Outcome::Untested, OLD, None)
        },
    ];
    results.extend((1..=8).map(|n| Entry {
        level: Level::Should,
        message: "the name has a space".into(),
        fix: Some("use letters, digits, `_`, `-` and `.`".into()),
        ..entry("tools/name", Outcome::Fail, OLD, Some(&format!("tool {n}")))
    }));
    Report {
        servers: vec![Server { not_spoken: vec!["2024-11-05".into()], ..server() }],
        notes: vec!["read 20 of 4000 resources".into()],
        migration: vec!["it relies on ping, which is removed".into()],
        ..report("check", results)
    }
}

pub fn scenario() -> Report {
    let step = |outcome, name| Entry { revision: None, ..entry("scenario/step", outcome, NEW, Some(name)) };
    let mismatch = Entry {
        message: "the result differs from its snapshot".into(),
        location: Some(Location { file: "tests/edit plan.yaml".into(), line: 5 }),
        evidence: vec![
            marked(Source::File, "  - read: docs://plan.md\n    snapshot: true\n", "snapshot: true"),
            marked(Source::Diff, "@@ /contents/0 @@\n {\n-  \"text\": \"plan\"\n+  \"text\": \"draft\"\n }\n", ""),
        ],
        fix: Some("if the change is intended, rerun with --update".into()),
        ..step(Outcome::Fail, "edit, step 2")
    };
    Report { servers: vec![server()], ..report("run", vec![step(Outcome::Pass, "edit, step 1"), mismatch]) }
}

pub fn stopped() -> Report {
    Report {
        servers: vec![Server { target: "python server.py".into(), transport: "stdio".into(), ..Server::default() }],
        stopped: Some(Stopped {
            message: "the server exited with status 1 before it answered".into(),
            stderr: vec![
                "Traceback (most recent call last):".into(),
                "ModuleNotFoundError: No module named 'mcp'".into(),
            ],
        }),
        ..report("check", Vec::new())
    }
}

/// Every kind of block, with `word` in each of its strings.
pub fn section(word: &str) -> Section {
    let series = |scale: f64| Series {
        name: format!("{word} {scale}"),
        points: (0..=12).map(|x| (f64::from(x), scale * if x == 7 { 9.0 } else { 2.0 + f64::from(x % 3) })).collect(),
    };
    let blocks = vec![
        Block::Paragraph(word.into()),
        Block::Facts(vec![(word.into(), word.into())]),
        Block::Table(Table {
            columns: vec![word.into(); 2],
            rows: vec![vec![word.into(), Cell::new(word, Tone::Good)]],
        }),
        Block::Plot(Plot { title: word.into(), x_label: word.into(), series: vec![series(0.5), series(1.5)] }),
        Block::Histogram(Histogram { title: word.into(), bars: [900, 250, 1, 0].map(|n| (word.into(), n)).into() }),
        Block::Image(Image { caption: word.into(), png_base64: word.into(), file: Some(word.into()) }),
    ];
    Section { title: word.into(), blocks, folded: false }
}

pub fn measured() -> Report {
    Report {
        sections: vec![section("latency")],
        ..report("bench", vec![entry("bench/errors", Outcome::Pass, NEW, None)])
    }
}

/// The text format as a pipe gets it.
pub fn piped(report: &Report) -> String {
    anstream::adapter::strip_str(&render(report, Format::Text)).to_string()
}
