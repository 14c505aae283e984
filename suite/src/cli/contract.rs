//! `mcp-assay contract`.

use std::path::PathBuf;

use mcp_assay_reports::{Entry, Level, Outcome};

use super::{Exit, output::OutputArgs, supervise::supervise, target::TargetArgs};
use crate::scenario::Contract;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcp-assay contract --file contract.json --update -- python server.py
  mcp-assay contract --file contract.json -- python server.py

Only a breaking change fails the run. With --fail-on should, a compatible one does too; with advice, any.")]
pub struct Args {
    /// The saved contract
    #[arg(long, value_name = "FILE")]
    file: PathBuf,
    /// Save what the server offers now
    #[arg(long)]
    update: bool,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn run(args: Args) -> Exit {
    let setup = args.target.resolve()?;
    let revision = setup.client()?.revision;
    // Even an update reads the file, so that it replaces nothing but a contract.
    let holds_something = args.file.metadata().is_ok_and(|metadata| metadata.len() > 0);
    let saved = (holds_something || !args.update).then(|| Contract::read(&args.file)).transpose()?;
    let mut current = None;
    let mut report = supervise("contract", &setup, async |driver, report| match saved.filter(|_| !args.update) {
        Some(saved) => saved.verify(driver, revision, report).await,
        None => Contract::of(driver, revision, report).await.map(|contract| current = Some(contract)),
    })
    .await;
    if let Some(contract) = current {
        contract.write(&args.file)?;
        let message = format!("saved {} to {}", contract.summary(), args.file.display());
        report.notes.push(message.clone());
        report.results.push(Entry {
            rule: "contract/saved".to_owned(),
            level: Level::Must,
            outcome: Outcome::Pass,
            message,
            ..Entry::default()
        });
    }
    args.output.finish(report)
}
