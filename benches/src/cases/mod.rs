//! The cases of the table. To add one, write a file like the others and list it here.

mod call;

use crate::{Lab, Result, Row};

type Case = fn(&Lab) -> Result<Vec<Row>>;

/// Each case under its name, in the order of the table.
pub const ALL: &[(&str, Case)] = &[("call", call::run)];
