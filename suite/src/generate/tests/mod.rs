use serde_json::{Value, json};

use super::{Dialect, Schema, Unusable};

mod compiling;
mod properties;
mod values;

fn try_compile(schema: &Value) -> Result<Schema, Unusable> {
    Schema::compile(schema, Dialect::Default2020_12, 512)
}

fn compile(schema: Value) -> Schema {
    try_compile(&schema).unwrap()
}

/// An object with the one required member `name`.
fn holding(name: &str, member: Value) -> Schema {
    compile(json!({"type": "object", "properties": {name: member}, "required": [name]}))
}

/// An e-mail pattern that opens with negative lookaheads, as zod's does.
const EMAIL: &str = r"^(?!\.)(?!.*\.\.)[\w'+.-]*[\w+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$";
