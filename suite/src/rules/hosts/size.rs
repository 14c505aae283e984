//! How much of a model's context the list of tools takes.

use std::cmp::Reverse;

use mcp_assay_reports::{Block, Section};

use super::readiness::table;
use crate::{
    driver::{Listing, Secrets},
    protocol::json,
};

/// The usual rule of thumb for English text and JSON. Each model has a tokenizer of its own.
const BYTES_PER_TOKEN: usize = 4;

/// The bytes of each tool's definition as compact JSON, largest first.
#[derive(Default)]
pub struct ToolSizes(Vec<(String, usize)>);

impl ToolSizes {
    pub fn of(listing: &Listing, secrets: &Secrets) -> Self {
        let sized =
            listing.named().map(|(name, tool)| (json::shorten(&secrets.redact(name), 80), tool.to_string().len()));
        let mut sizes: Vec<_> = sized.collect();
        sizes.sort_by_key(|(_, bytes)| Reverse(*bytes));
        Self(sizes)
    }

    /// One line for the terminal, and the table by tool. Nothing if there is no tool.
    pub fn describe(&self, server: &str) -> Option<(String, Section)> {
        let (largest, most) = self.0.first()?;
        let total: usize = self.0.iter().map(|(_, bytes)| bytes).sum();
        let line = format!(
            "the list of tools takes {total} bytes, about {} tokens; the largest is {largest}, with about {}",
            tokens(total),
            tokens(*most)
        );
        let rows =
            self.0.iter().map(|(name, bytes)| vec![name.into(), bytes.to_string().into(), tokens(*bytes).into()]);
        let blocks = vec![
            Block::Facts(vec![("bytes".to_owned(), total.to_string()), ("estimated tokens".to_owned(), tokens(total))]),
            table(["tool", "bytes", "estimated tokens"], rows.collect()),
        ];
        Some((line, Section { title: format!("Size of the tool list of {server}"), blocks, folded: true }))
    }
}

fn tokens(bytes: usize) -> String {
    bytes.div_ceil(BYTES_PER_TOKEN).to_string()
}
