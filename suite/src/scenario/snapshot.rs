//! The snapshots of one scenario file.

use std::{
    collections::{BTreeMap, HashSet},
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{BadFile, saved};
use crate::protocol::Revision;

const FORMAT: u32 = 1;
/// The end of a snapshot file's name.
pub const EXTENSION: &str = "snap.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshots {
    format: u32,
    /// By scenario, then by step.
    snapshots: BTreeMap<String, BTreeMap<String, Snapshot>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Snapshot {
    /// One member: `result`, `error` or `outcome`.
    #[serde(flatten)]
    answer: Map<String, Value>,
    /// The revisions in which the answer is another.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    revisions: BTreeMap<String, Map<String, Value>>,
}

/// Which snapshot is meant: the scenario, then the step.
pub type Key<'a> = (&'a str, &'a str);

impl Snapshots {
    /// Where the snapshots of a scenario file are.
    pub fn path_for(scenario: &Path) -> PathBuf {
        scenario.with_extension(EXTENSION)
    }

    /// The file at `path`, or no snapshots if there is none.
    pub fn read(path: &Path) -> Result<Self, BadFile> {
        if !path.exists() {
            return Ok(Self { format: FORMAT, snapshots: BTreeMap::new() });
        }
        saved::read(path, "snapshot file", FORMAT)
    }

    pub fn write(&self, path: &Path) -> io::Result<()> {
        if self.snapshots.is_empty() { std::fs::remove_file(path) } else { saved::write(path, self) }
    }

    pub fn get(&self, (scenario, step): Key, revision: Revision) -> Option<&Map<String, Value>> {
        let snapshot = self.snapshots.get(scenario)?.get(step)?;
        Some(snapshot.revisions.get(revision.as_str()).unwrap_or(&snapshot.answer))
    }

    /// Stores `answer`. If it is not `leading`, another revision has set the snapshot, and this one may only differ.
    pub fn set(&mut self, (scenario, step): Key, revision: Revision, answer: Map<String, Value>, is_leading: bool) {
        let snapshot = self.snapshots.entry(scenario.to_owned()).or_default().entry(step.to_owned()).or_default();
        let had_its_own = snapshot.revisions.remove(revision.as_str()).is_some();
        if is_leading && !had_its_own {
            snapshot.answer = answer;
        } else if answer != snapshot.answer {
            snapshot.revisions.insert(revision.to_string(), answer);
        }
    }

    /// Removes the snapshots that are not `wanted`, and names them.
    pub fn prune(&mut self, wanted: &HashSet<(&str, String)>) -> Vec<String> {
        let mut removed = Vec::new();
        for (scenario, steps) in &mut self.snapshots {
            let obsolete = steps.extract_if(.., |step, _| !wanted.contains(&(scenario.as_str(), step.clone())));
            removed.extend(obsolete.map(|(step, _)| format!("{scenario}: {step}")));
        }
        self.snapshots.retain(|_, steps| !steps.is_empty());
        removed
    }
}
