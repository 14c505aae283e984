//! What hosts and their stores demand beyond the specification, as data with a source for each demand.

mod readiness;
mod size;

use std::{str::FromStr, sync::LazyLock};

use mcp_assay_reports::{Entry, Outcome};
pub(super) use readiness::checklist;
use regex::Regex;
use serde::{Deserialize, Deserializer, de::Error};
pub(super) use size::ToolSizes;

/// A program or API that passes a server's tools to a model.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Host {
    /// What `--host` calls it.
    pub name: String,
    title: String,
    by_hand: Vec<HandCheck>,
}

/// Something that only a person can judge.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct HandCheck {
    check: String,
    source: String,
}

/// One thing that some hosts ask for. It is broken by a [`Trait`] that meets all of its conditions.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Demand {
    pub rule: String,
    pub hosts: Vec<String>,
    says: String,
    /// The largest size that is taken.
    pub limit: Option<usize>,
    /// The words that are taken.
    #[serde(default, deserialize_with = "pattern")]
    pattern: Option<Regex>,
    /// The words that it is about.
    words: Option<Vec<String>>,
    /// Whether the host makes do without, or insists only in some set-ups.
    #[serde(default)]
    lenient: bool,
    /// Whether it is left out of the portable core.
    #[serde(default)]
    on_request: bool,
    basis: Basis,
    pub source: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Basis {
    Documentation,
    Code,
    Report,
}

/// What was seen of a server: a name, keyword or kind, and a size.
#[derive(Clone, Copy, Default)]
pub(super) struct Trait<'a> {
    pub word: &'a str,
    pub size: usize,
}

impl<'a> From<&'a str> for Trait<'a> {
    fn from(word: &'a str) -> Self {
        Self { word, size: 0 }
    }
}

impl From<usize> for Trait<'_> {
    fn from(size: usize) -> Self {
        Self { word: "", size }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Profiles {
    host: Vec<Host>,
    demand: Vec<Demand>,
}

static PROFILES: LazyLock<Profiles> =
    LazyLock::new(|| toml::from_str(include_str!("profiles.toml")).expect("the profiles are well-formed"));

fn pattern<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Regex>, D::Error> {
    Regex::new(&String::deserialize(deserializer)?).map(Some).map_err(D::Error::custom)
}

impl Host {
    /// Every host that has a profile.
    pub fn all() -> &'static [Self] {
        &PROFILES.host
    }
}

impl FromStr for &'static Host {
    type Err = String;

    /// Takes a name in any case and with any punctuation, and that of an API without its ending.
    fn from_str(text: &str) -> Result<Self, String> {
        let folded = |name: &str| name.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
        let is_meant = |name: &str| [name, name.trim_end_matches("-api")].map(folded).contains(&folded(text));
        Host::all().iter().find(|host| is_meant(&host.name)).ok_or_else(|| {
            let names: Vec<_> = Host::all().iter().map(|host| host.name.as_str()).collect();
            format!("the hosts are {}", names.join(", "))
        })
    }
}

impl Demand {
    pub fn all() -> &'static [Self] {
        &PROFILES.demand
    }

    /// Whether a run for the `chosen` hosts looks for it.
    pub fn is_sought(&self, chosen: &[&Host]) -> bool {
        !self.on_request || chosen.iter().any(|host| self.hosts.contains(&host.name))
    }

    pub fn is_broken_by(&self, seen: Trait) -> bool {
        self.limit.is_none_or(|limit| seen.size > limit)
            && self.words.as_ref().is_none_or(|words| words.iter().any(|word| word == seen.word))
            && self.pattern.as_ref().is_none_or(|pattern| !pattern.is_match(seen.word))
    }

    /// Whether breaking it fails a run for one of its hosts.
    fn is_binding(&self) -> bool {
        self.basis != Basis::Report && !self.lenient
    }

    /// Whether breaking it fails a run for the `chosen` hosts.
    pub fn binds(&self, chosen: &[&Host]) -> bool {
        self.is_binding() && chosen.iter().any(|host| self.hosts.contains(&host.name))
    }
}

/// Whom some broken demands concern.
#[derive(Clone, Debug, Default)]
pub struct Concern {
    /// The hosts that have one of the demands.
    pub hosts: Vec<String>,
    /// Those of them for which the run fails.
    pub required_by: Vec<String>,
}

impl Concern {
    pub(super) fn of(broken: &[&Demand], chosen: &[&Host]) -> Self {
        let having = |counts: &dyn Fn(&Demand, &Host) -> bool| {
            let has = |host: &&Host| broken.iter().any(|one| one.hosts.contains(&host.name) && counts(one, host));
            Host::all().iter().filter(has).map(|host| host.name.clone()).collect()
        };
        let is_chosen = |host: &Host| chosen.iter().any(|other| other.name == host.name);
        Self {
            hosts: having(&|_, _| true),
            required_by: having(&|demand, host| demand.is_binding() && is_chosen(host)),
        }
    }
}

/// Marks the failures of the specification's own rules that a `chosen` host insists on.
pub(super) fn enforce(chosen: &[&Host], entries: &mut [Entry]) {
    for entry in entries.iter_mut().filter(|entry| entry.outcome == Outcome::Fail && entry.area() != "hosts") {
        let broken: Vec<_> = Demand::all().iter().filter(|one| one.rule == entry.rule && one.binds(chosen)).collect();
        Concern { hosts: entry.hosts, required_by: entry.required_by } = Concern::of(&broken, chosen);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::catalogue;

    #[test]
    fn demands_name_known_rules_and_hosts_and_have_a_source() {
        for demand in Demand::all() {
            assert!(catalogue::find(&demand.rule).is_some(), "{demand:?}");
            assert!(demand.hosts.iter().all(|name| Host::all().iter().any(|host| host.name == *name)), "{demand:?}");
            assert!(demand.source.starts_with("https://"), "{demand:?}");
        }
        for rule in catalogue::all().iter().filter(|rule| rule.area() == "hosts") {
            assert!(Demand::all().iter().any(|demand| demand.rule == rule.id), "no host asks for {}", rule.id);
        }
    }

    #[test]
    fn a_host_is_found_however_its_name_is_written() {
        for (text, name) in [("VS Code", "vscode"), ("ChatGPT", "chatgpt"), ("openai", "openai-api")] {
            assert_eq!(text.parse::<&Host>().unwrap().name, name);
        }
        assert!("api".parse::<&Host>().unwrap_err().contains("claude, chatgpt"));
    }
}
