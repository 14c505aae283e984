//! `mcp-assay list`.

use std::{collections::HashSet, fmt::Write};

use mcp_assay_reports::{Format, Report, Stopped, render, terminal_safe};
use serde_json::{Map, Value, json};

use super::{
    Exit,
    output::OutputArgs,
    supervise::{for_each_server, supervise},
    target::{Setup, TargetArgs},
};
use crate::{
    driver::{Client, ListEnd},
    protocol::{List, code, json},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn run(args: Args) -> Exit {
    let setups = args.target.resolve_all()?;
    let client = setups[0].client()?;
    let (mut texts, mut lists) = (Vec::new(), Map::new());
    let mut whole = for_each_server(&setups, async |setup| {
        let (mut report, label) = (list(setup, &client).await, setup.label.clone().unwrap_or_default());
        let heading = if setups.len() > 1 { format!("# {}\n", terminal_safe(&label)) } else { String::new() };
        texts.push(heading + &text(&report));
        if setups.len() > 1 {
            lists.insert(label, report.list.take().into());
        }
        report
    })
    .await;
    if setups.len() > 1 {
        whole.list = Some(json!({"servers": lists}));
    }
    args.output.finish_with(whole, |_| texts.join("\n"))
}

async fn list(setup: &Setup, client: &Client) -> Report {
    supervise("list", setup, async |driver, report| {
        let mut session = driver.open(client).await?;
        let opening = &session.server().opening;
        let mut offered = json!({"capabilities": opening["capabilities"], "instructions": opening["instructions"]});
        let mut listings = Vec::new();
        for list in List::ALL {
            offered[list.member] = json!([]);
            if !session.server().declares(list.capability) {
                continue;
            }
            let listing = session.list(list).await;
            let is_unimplemented = list == List::TEMPLATES && listing.last().code() == Some(code::METHOD_NOT_FOUND);
            if listing.end != ListEnd::Complete && !is_unimplemented {
                let cause = if listing.end == ListEnd::Failed {
                    format!("got {}", listing.last())
                } else {
                    "has no end".to_owned()
                };
                report.stopped =
                    Some(Stopped { message: format!("{} {cause}", list.method), stderr: session.stderr() });
            }
            listings.push(listing);
        }
        report.servers.push(session.summary(&listings));
        for listing in listings {
            let member = listing.list.member;
            offered[member] = listing.into_items().collect();
        }
        driver.secrets().redact_json(&mut offered);
        report.list = Some(offered);
        session.close().await;
        Ok(())
    })
    .await
}

fn text(report: &Report) -> String {
    let (Some(offered), Some(server)) = (&report.list, report.servers.first()) else {
        return render(report, Format::Text);
    };
    let name = [&server.name, &server.version].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
    let mut text = format!("{} over {}, {}\n", terminal_safe(&name), server.transport, server.revisions.join(", "));
    for (list, title) in List::ALL.into_iter().zip(["Tools", "Resources", "Resource templates", "Prompts"]) {
        let items = json::elements(&offered[list.member]);
        if !items.is_empty() {
            let _ = writeln!(text, "\n{title} ({})", items.len());
        }
        for item in items {
            let marks = if item["annotations"]["readOnlyHint"] == true { "  [read-only]" } else { "" };
            let line = format!("{}{}{marks}", item[list.key].as_str().unwrap_or("?"), parameters(item));
            let _ = writeln!(text, "  {}", terminal_safe(&line));
            if let Some(summary) =
                item["description"].as_str().and_then(|description| description.trim().lines().next())
            {
                let _ = writeln!(text, "      {}", terminal_safe(&json::shorten(summary, 110)));
            }
        }
    }
    if let Some(stopped) = &report.stopped {
        let _ = writeln!(text, "\nThe list is incomplete: {}", terminal_safe(&stopped.message));
    }
    text
}

/// The parameters of a tool or prompt, as `(text, limit?)`.
fn parameters(item: &Value) -> String {
    let written = |name: &str, is_required| format!("{name}{}", if is_required { "" } else { "?" });
    let schema = &item["inputSchema"];
    let properties = schema["properties"].as_object().into_iter().flatten();
    let required: HashSet<_> = json::elements(&schema["required"]).iter().filter_map(Value::as_str).collect();
    let of_tool = properties.map(|(name, _)| written(name, required.contains(name.as_str())));
    let arguments = json::elements(&item["arguments"]).iter();
    let of_prompt =
        arguments.map(|argument| written(argument["name"].as_str().unwrap_or("?"), argument["required"] == true));
    let names: Vec<_> = of_tool.chain(of_prompt).collect();
    if names.is_empty() { String::new() } else { format!("({})", names.join(", ")) }
}
