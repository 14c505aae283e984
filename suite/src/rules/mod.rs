//! The rulebook.
//!
//! The [`catalogue`] says what each rule demands. A *monitor* judges every frame of a session, under any command; a
//! *probe* sends something and judges the answer, under [`Check`]. Both write their verdicts to a [`Ledger`].

pub mod catalogue;
mod check;
mod finding;
mod hints;
mod hosts;
mod ledger;
mod monitors;
mod probes;
mod schemas;

pub use check::{Check, Settings, Spec};
pub use finding::{Finding, Trace};
pub use hints::{AuthHints, Canary, HintedCall, Hints};
pub use hosts::{Concern, Host};
pub use ledger::{Book, Ledger, Selection};
pub use monitors::Monitor;
pub(crate) use probes::tools::is_rejection;
