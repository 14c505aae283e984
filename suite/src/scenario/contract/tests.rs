//! Each kind of drift is caught and classed.

use serde_json::{Value, json};

use super::{
    Change,
    Class::{self, Breaking, Compatible, Cosmetic},
    Contract,
};

fn changes(old: Value, new: Value) -> Vec<Change> {
    let read = |value| serde_json::from_value::<Contract>(value).unwrap().ordered();
    let mut found = read(old).changes_to(&read(new));
    found.sort_by_key(|change| change.class);
    found
}

/// Asserts the class of the heaviest change, and that its message has `words`.
#[track_caller]
fn assert_classed(found: &[Change], class: Class, words: &str) {
    assert!(
        found.first().is_some_and(|first| first.class == class && first.message.contains(words)),
        "{class:?} {words}: {found:#?}"
    );
}

fn tool(key: &str, value: Value) -> Value {
    json!({"tools": {"t": {"name": "t", key: value}}})
}

fn member(key: &str, schema: &Value) -> Value {
    tool(key, json!({"type": "object", "properties": {"a": schema}, "required": ["a"]}))
}

#[test]
fn narrowing_breaks_an_input_and_widening_an_output_and_each_has_an_example() {
    let object = |a: Value| json!({"type": "object", "properties": {"b": a}});
    let wide_then_narrow = [
        (json!({"type": "string"}), json!({"type": "string", "maxLength": 5})),
        (json!({"type": "string", "maxLength": 2000}), json!({"type": "string", "maxLength": 1999})),
        (json!({"type": "string"}), json!({"type": "string", "minLength": 1})),
        (json!({"type": "string"}), json!({"type": "string", "pattern": "^[a-c]+$"})),
        (json!({"type": "string", "pattern": "^[a-c]{1,9}$"}), json!({"type": "string", "pattern": "^[a-c]$"})),
        (json!({"type": "string"}), json!({"type": "string", "enum": ["x"]})),
        (json!({"enum": ["x", "y", "z"]}), json!({"enum": ["z", "x"]})),
        (json!({"type": "number"}), json!({"type": "integer"})),
        (json!({"type": "number", "minimum": 0}), json!({"type": "number", "exclusiveMinimum": 0})),
        (json!({"type": "integer", "maximum": 50}), json!({"type": "integer", "maximum": 49})),
        (json!({"type": "integer"}), json!({"type": "integer", "multipleOf": 5})),
        (json!({"anyOf": [{"type": "string"}, {"type": "null"}]}), json!({"type": "string"})),
        (json!({}), json!({"type": "boolean"})),
        (json!({"type": "array"}), json!({"type": "array", "maxItems": 3})),
        (
            json!({"type": "array", "items": {"type": ["string", "number"]}}),
            json!({"type": "array", "items": {"type": "string"}}),
        ),
        (json!({"type": "object"}), json!({"type": "object", "additionalProperties": false})),
        (object(json!({"enum": [1, 2]})), object(json!({"const": 1}))),
        (object(json!({})), json!({"type": "object", "properties": {"b": {}}, "required": ["b"]})),
    ];
    for (wide, narrow) in &wide_then_narrow {
        println!("{wide} and {narrow}");
        let drift = |key, old, new| changes(member(key, old), member(key, new));
        assert_classed(&drift("inputSchema", wide, narrow), Breaking, "was valid and no longer is");
        assert_classed(&drift("inputSchema", narrow, wide), Compatible, "input.a");
        assert_classed(&drift("outputSchema", narrow, wide), Breaking, "can now come");
        assert_classed(&drift("outputSchema", wide, narrow), Compatible, "output.a");
    }
}

#[test]
fn members_come_and_go() {
    let object = |names: &[&str], required: &[&str]| {
        let members: Value = names.iter().map(|&name| (name, json!({"const": 1}))).collect();
        json!({"type": "object", "properties": members, "required": required})
    };
    let (one, optional, required) =
        (object(&["a"], &["a"]), object(&["a", "b"], &["a"]), object(&["a", "b"], &["a", "b"]));
    for (key, old, new, class, words) in [
        ("inputSchema", &one, &required, Breaking, r#"`b` is new; {"a":1} was valid"#),
        ("inputSchema", &one, &optional, Compatible, "`b` is new"),
        ("inputSchema", &optional, &one, Breaking, "`b` was removed"),
        ("outputSchema", &one, &required, Compatible, "`b` is new"),
        ("outputSchema", &one, &optional, Compatible, "`b` is new"),
        ("outputSchema", &required, &one, Breaking, "`b` was removed"),
        ("outputSchema", &optional, &one, Breaking, "`b` was removed"),
        ("outputSchema", &one, &Value::Null, Breaking, "no outputSchema"),
        ("outputSchema", &Value::Null, &one, Compatible, "an outputSchema"),
    ] {
        let found = changes(tool(key, old.clone()), tool(key, new.clone()));
        assert_classed(&found, class, words);
        assert_eq!(found.len(), 1, "{found:#?}");
    }
}

#[test]
fn another_spelling_is_cosmetic_and_another_order_is_nothing() {
    for (one, other) in [
        (json!({"type": ["string", "null"]}), json!({"anyOf": [{"type": "null"}, {"type": "string"}]})),
        (json!({"const": "x"}), json!({"type": "string", "enum": ["x"]})),
        (
            json!({"type": "integer", "minimum": 1}),
            json!({"type": "integer", "exclusiveMinimum": 0, "format": "int64"}),
        ),
        (json!({"type": "string"}), json!({"$ref": "#/properties/a/$defs/s", "$defs": {"s": {"type": "string"}}})),
        (json!({"type": "string"}), json!({"type": "string", "description": "Some text."})),
    ] {
        assert_classed(&changes(member("inputSchema", &one), member("inputSchema", &other)), Cosmetic, "inputSchema");
    }
    let (one, other) =
        (json!({"enum": [1, 2], "required": ["a", "b"]}), json!({"required": ["b", "a"], "enum": [2, 1.0]}));
    assert_eq!(changes(member("inputSchema", &one), member("inputSchema", &other)), []);
}

#[test]
fn a_change_within_a_recursive_definition_is_found() {
    let tree = |label: Value| {
        let node = json!({"type": "object", "properties": {"label": label, "child": {"$ref": "#/$defs/node"}}});
        tool("inputSchema", json!({"$ref": "#/$defs/node", "$defs": {"node": node}}))
    };
    let found = changes(tree(json!({"enum": ["a", "b"]})), tree(json!({"enum": ["a"]})));
    assert_classed(&found, Breaking, r#"input.label: no longer allows "b"; {"label":"b"} was valid"#);
}

#[test]
fn the_rest_of_the_surface_is_classed() {
    let named = |list: &str, key: &str| json!({list: {key: {"name": "n", "description": "d"}}});
    let prompt = |arguments: Value| json!({"prompts": {"p": {"arguments": arguments}}});
    let resource = |key: &str, value: &str| json!({"resources": {"a://b": {key: value}}});
    let capabilities = |declared: Value| json!({"capabilities": {"resources": declared}});
    let read_only = |hint: bool| tool("annotations", json!({"readOnlyHint": hint}));
    let defaulting = |value: u8| member("inputSchema", &json!({"default": value}));
    for (old, new, class, words) in [
        (named("tools", "a"), json!({}), Breaking, "tool a: was removed"),
        (json!({}), named("tools", "a"), Compatible, "tool a: is new"),
        (named("prompts", "a"), named("prompts", "b"), Breaking, "renamed to b"),
        (named("templates", "a://{x}"), named("templates", "a://v2/{x}"), Breaking, "changed to a://v2/{x}"),
        (resource("mimeType", "text/plain"), resource("mimeType", "text/html"), Breaking, "mimeType"),
        (resource("title", "A"), resource("title", "B"), Cosmetic, r#"title was "A" and is "B""#),
        (prompt(json!([])), prompt(json!([{"name": "x", "required": true}])), Breaking, "{} was valid"),
        (prompt(json!([])), prompt(json!([{"name": "x"}])), Compatible, "`x` is new"),
        (prompt(json!([{"name": "x"}])), prompt(json!([])), Breaking, "`x` was removed"),
        (
            capabilities(json!({"subscribe": true})),
            capabilities(json!({"subscribe": false})),
            Breaking,
            "resources.subscribe",
        ),
        (capabilities(json!({})), capabilities(json!({"subscribe": true})), Compatible, "resources.subscribe"),
        (read_only(true), read_only(false), Breaking, "readOnlyHint"),
        (read_only(false), read_only(true), Compatible, "readOnlyHint"),
        (defaulting(1), defaulting(2), Compatible, "default was 1 and is 2"),
        (json!({"instructions": "A"}), json!({"instructions": "B"}), Cosmetic, "instructions"),
    ] {
        let found = changes(old, new);
        assert_classed(&found, class, words);
        assert_eq!(found.len(), 1, "{found:#?}");
    }
}
