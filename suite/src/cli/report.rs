//! `mcp-assay report`.

use std::path::PathBuf;

use mcp_assay_reports::{Report, merge};

use super::{Exit, Usage, output::OutputArgs};
use crate::files;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  mcp-assay report assay.json --report assay.html
  mcp-assay report part-*.json --report all.xml")]
pub struct Args {
    /// JSON reports, such as those of shards
    #[arg(required = true, value_name = "FILE.json")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Exit {
    let read = |path: &PathBuf| {
        let report = Report::from_json(&files::read_text(path)?);
        let report = report.map_err(|error| Usage(format!("{}: {error}", path.display())))?;
        Ok(args.output.with_threshold(report))
    };
    args.output.finish(merge(args.files.iter().map(read).collect::<Result<_, Usage>>()?)?)
}
