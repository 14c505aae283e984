//! Scenarios: a server's own behaviour under test.
//!
//! A [`Scenario`] is the content of a file. A [`Suite`] is a set of files that were read and found to make sense, and a
//! [`Run`] plays it on a server.

mod against;
mod compiled;
mod contract;
mod difference;
mod format;
mod judge;
mod load;
mod normal;
mod play;
mod record;
mod repeat;
mod results;
mod run;
mod saved;
mod snapshot;
mod starter;
mod variables;

pub use against::Against;
pub use contract::{Change, Class, Contract};
pub use format::*;
pub use load::{BadFile, Suite};
pub use record::Recorder;
pub(crate) use repeat::{Repeater, Setback};
pub use run::Run;
pub use variables::Variables;
