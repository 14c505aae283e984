//! A session's server, as a report names it.

use mcp_assay_reports::{Offer, Server};

use super::{Listing, Session};
use crate::protocol::{List, json};

impl Session {
    /// The server, with what it offers in `listings`.
    pub fn summary(&self, listings: &[Listing]) -> Server {
        let offers = |list: List| {
            let items = listings.iter().filter(|listing| listing.list == list).flat_map(Listing::named);
            let offer = |(name, item): (&str, &serde_json::Value)| Offer {
                name: json::shorten(name, 200),
                description: item["description"].as_str().map(|text| json::shorten(text.trim(), 200)),
            };
            items.map(offer).collect()
        };
        let said = |member: &str| self.server.implementation()[member].as_str().map(|text| json::shorten(text, 80));
        Server {
            target: self.driver.target().to_string(),
            transport: self.transport().name().to_owned(),
            name: said("name"),
            version: said("version"),
            revisions: vec![self.revision.to_string()],
            tools: offers(List::TOOLS),
            resources: offers(List::RESOURCES),
            templates: offers(List::TEMPLATES),
            prompts: offers(List::PROMPTS),
            ..Server::default()
        }
    }
}
