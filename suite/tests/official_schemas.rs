//! Holds the table of shapes to the official JSON schemas, on the official examples and on mutations of them.
//!
//! The schemas are not part of this repository. With them in `../shared/spec`, run
//! `cargo test --test official_schemas -- --ignored`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    thread,
};

use jsonschema::Validator;
use mcp_assay::protocol::{
    Revision, Revisions,
    shapes::{self, Judge},
};
use serde_json::{Value, json};
use wildmatch::WildMatch;

/// Where the table departs from the schemas on purpose, as patterns for the lines that [`disagreement`] writes.
const DELIBERATE: &[(&str, &[&str])] = &[
    (
        "schema.ts says number where the generated schema says integer",
        &[
            "looser */size=0.5",
            "looser */total=0.5",
            "looser */maxTokens=0.5",
            "looser */ttl=0.5",
            "looser */pollInterval=0.5",
            "looser */m??Items=0.5",
            "looser */m??Length=0.5",
        ],
    ),
    (
        "the generated JSONValue has lost null and fractions",
        &[
            "looser in 2026-07-28 *apabilities/*/com.example~1other=0.5",
            "looser in 2026-07-28 *apabilities/*/com.example~1other=null",
            "looser in 2026-07-28 */metadata/com.example~1other=0.5",
            "looser in 2026-07-28 */metadata/com.example~1other=null",
        ],
    ),
    ("true and false are valid subschemas", &["looser *putSchema/properties/*=true"]),
    (
        "the server's own form says what a client's answers may be",
        &["looser */inputResponses/*/content/com.example~1other*"],
    ),
    (
        "the rules for subscriptions and cancellation demand these ids",
        &[
            "looser * SubscriptionsListenResult /_meta=*",
            "looser * SubscriptionsListenResult /_meta/*subscriptionId=gone",
            "looser * CancelledNotification /params/requestId=gone",
        ],
    ),
    (
        "a client must name the request that it cancels",
        &["stricter * /params/requestId in 2025-11-25 CancelledNotification /params/requestId=gone"],
    ),
    (
        "a broken enum passes the schema as a plain string",
        &["stricter elicitation/flat-schema */enum* in *", "stricter elicitation/flat-schema */oneOf* in *"],
    ),
    (
        "the older schemas define params._meta on the base types alone",
        &[
            "stricter * /params/_meta* in 2024-11-05 *",
            "stricter * /params/_meta* in 2025-03-26 *",
            "stricter * /params/_meta* in 2025-06-18 *",
        ],
    ),
    (
        "the schemas do not assert the syntax of these strings",
        &[
            "stricter icons/sizes-format *=\"? ?\"",
            "stricter tools/name-charset *=\"? ?\"",
            "stricter schema/last-modified-format *=\"? ?\"",
            "stricter schema/media-base64 *=\"? ?\"",
            "stricter resources/blob-base64 *=\"? ?\"",
            "stricter tasks/*At=\"? ?\"",
        ],
    ),
    (
        "the prompts page demands base64 and a media type",
        &[
            "stricter prompts/*/data=\"? ?\"",
            "stricter prompts/*/blob=\"? ?\"",
            "stricter prompts/*-content */mimeType=\"? ?\"",
            "stricter prompts/embedded-resource */mimeType=gone",
        ],
    ),
    ("only the prose demands requests or state", &["stricter mrtr/requests-or-state *=gone"]),
];

/// Which check a definition of the schemas corresponds to.
#[derive(Clone)]
enum Subject {
    Result(&'static str),
    Error,
    FromServer(String),
    FromClient(shapes::ClientMethod),
}

const RESULTS: [(&str, &str); 16] = [
    ("InitializeResult", "initialize"),
    ("DiscoverResult", "server/discover"),
    ("ListToolsResult", "tools/list"),
    ("CallToolResult", "tools/call"),
    ("InputRequiredResult", "tools/call"),
    ("CreateTaskResult", "tools/call"),
    ("ListResourcesResult", "resources/list"),
    ("ListResourceTemplatesResult", "resources/templates/list"),
    ("ReadResourceResult", "resources/read"),
    ("ListPromptsResult", "prompts/list"),
    ("GetPromptResult", "prompts/get"),
    ("CompleteResult", "completion/complete"),
    ("SubscriptionsListenResult", "subscriptions/listen"),
    ("GetTaskResult", "tasks/get"),
    ("CancelTaskResult", "tasks/cancel"),
    ("ListTasksResult", "tasks/list"),
];
const ERRORS: [&str; 3] =
    ["UnsupportedProtocolVersionError", "MissingRequiredClientCapabilityError", "URLElicitationRequiredError"];

fn spec(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/spec").join(path)
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The official schema of one revision.
struct Schema {
    revision: Revision,
    root: Value,
    section: &'static str,
}

impl Schema {
    fn load(revision: Revision) -> Self {
        let root: Value = serde_json::from_str(&read(&spec(&format!("schema/{revision}.json")))).unwrap();
        let section = if root.get("$defs").is_some() { "$defs" } else { "definitions" };
        Self { revision, root, section }
    }

    fn definition(&self, name: &str) -> &Value {
        &self.root[self.section][name]
    }

    fn validator(&self, name: &str) -> Validator {
        let mut root = self.root.clone();
        root["$ref"] = format!("#/{}/{name}", self.section).into();
        jsonschema::options().should_validate_formats(true).build(&root).unwrap()
    }

    /// The definitions that a union such as `ClientRequest` lists, with the method of each.
    fn methods(&self, union: &str) -> Vec<(String, String)> {
        let names = match self.definition(union) {
            Value::Null => vec![],
            node => node["anyOf"].as_array().map_or(vec![union], |all| all.iter().filter_map(target).collect()),
        };
        let method = |name| self.definition(name)["properties"]["method"]["const"].as_str().unwrap().to_owned();
        names.into_iter().map(|name| (name.to_owned(), method(name))).collect()
    }

    fn subjects(&self) -> Vec<(String, Subject)> {
        let results = RESULTS.map(|(name, method)| (name.to_owned(), Subject::Result(method)));
        let errors = ERRORS.map(|name| (name.to_owned(), Subject::Error));
        let server = [self.methods("ServerRequest"), self.methods("ServerNotification")].concat();
        let client = [self.methods("ClientRequest"), self.methods("ClientNotification")].concat();
        let from_client = |method: String| shapes::client_methods(self.revision).find(|known| known.name == method);
        (results.into_iter().chain(errors))
            .filter(|(name, _)| !self.definition(name).is_null())
            .chain(server.into_iter().map(|(name, method)| (name, Subject::FromServer(method))))
            .chain(client.into_iter().map(|(name, method)| (name, Subject::FromClient(from_client(method).unwrap()))))
            .collect()
    }

    /// A value with every member that `node` defines. The examples leave many members out, and cover one revision.
    fn fill(&self, node: &Value, key: &str, rng: &mut fastrand::Rng) -> Value {
        let mut pick = |list: &Value| list.as_array().and_then(|options| rng.choice(options)).cloned();
        match target(node) {
            Some("JSONValue") => return json!("text"),
            Some(name) => return self.fill(self.definition(name), key, rng),
            None => {}
        }
        if let Some(value) = node.get("const").cloned().or_else(|| pick(&node["enum"])) {
            return value;
        }
        if let Some(option) = pick(&node["anyOf"]) {
            return self.fill(&option, key, rng);
        }
        if let Some(parts) = node["allOf"].as_array() {
            let filled = parts.iter().filter_map(|part| self.fill(part, key, rng).as_object().cloned());
            return filled.flatten().collect();
        }
        match pick(&node["type"]).unwrap_or_else(|| node["type"].clone()).as_str() {
            Some("object") => {
                let named = node["properties"].as_object().into_iter().flatten().map(|(key, node)| (&**key, node));
                let other = node.get("additionalProperties").filter(|other| other.is_object());
                let members = named.chain(other.map(|other| ("com.example/other", other)));
                members.map(|(key, node)| (key, self.fill(node, key, rng))).collect()
            }
            Some("array") => json!([self.fill(&node["items"], key, rng)]),
            Some("boolean") => json!(true),
            Some("number" | "integer") => json!(1),
            Some("null") => Value::Null,
            _ => json!(match (key, node["format"].as_str()) {
                (_, Some("uri" | "uri-template")) => "https://example.invalid/a",
                ("mimeType", _) => "image/png",
                ("sizes", _) => "any",
                ("createdAt" | "lastUpdatedAt" | "lastModified", _) => "2025-01-12T15:00:58Z",
                _ => "text",
            }),
        }
    }
}

fn target(node: &Value) -> Option<&str> {
    node["$ref"].as_str()?.rsplit('/').next()
}

/// The official examples of a definition, with those of its parts wrapped to match it.
fn examples(name: &str) -> Vec<Value> {
    let of = |name: &str| {
        let files = fs::read_dir(spec("schema/examples-2026-07-28").join(name)).into_iter().flatten();
        let paths: BTreeSet<_> = files.map(|file| file.unwrap().path()).collect();
        paths.into_iter().map(|path| serde_json::from_str::<Value>(&read(&path)).unwrap())
    };
    let mut found: Vec<_> = of(name).collect();
    found.extend(of(&format!("{name}Response")).map(|response| response["result"].clone()));
    found.extend(of(&format!("{name}Params")).map(|params| json!({"params": params})));
    let mut wrap =
        |parts: &[&str], whole: fn(Value) -> Value| found.extend(parts.iter().flat_map(|part| of(part)).map(whole));
    match name {
        "ListToolsResult" => wrap(&["Tool"], |tool| json!({"tools": [tool], "ttlMs": 0, "cacheScope": "public"})),
        "CallToolResult" => wrap(
            &["TextContent", "ImageContent", "AudioContent", "ResourceLink", "EmbeddedResource"],
            |block| json!({"content": [block]}),
        ),
        "ElicitRequest" => {
            wrap(&["ElicitRequestFormParams", "ElicitRequestURLParams"], |params| json!({"params": params}))
        }
        _ => {}
    }
    found
}

/// Sets what selects the subject's shape, which is never mutated, and says which part of `value` is the table's.
fn prepare(name: &str, subject: &Subject, value: &mut Value) -> &'static str {
    let method = match subject {
        Subject::Result(_) => {
            value["resultType"] = json!(if name == "InputRequiredResult" { "input_required" } else { "complete" });
            return "";
        }
        Subject::Error => return "/error",
        Subject::FromServer(method) => method,
        Subject::FromClient(method) => method.name,
    };
    value["jsonrpc"] = json!("2.0");
    value["id"] = json!(1);
    value["method"] = json!(method);
    "/params"
}

fn pointers(value: &Value, at: &str, found: &mut Vec<String>) {
    let children: Vec<_> = match value {
        Value::Object(members) => members.iter().map(|(key, value)| (key.replace('/', "~1"), value)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, value)| (index.to_string(), value)).collect(),
        _ => vec![],
    };
    for (step, child) in children {
        let pointer = format!("{at}/{step}");
        pointers(child, &pointer, found);
        found.push(pointer);
    }
}

/// Replaces the value at `pointer`, or removes it.
fn mutate(value: &Value, pointer: &str, replacement: Option<&Value>) -> Value {
    let mut mutant = value.clone();
    let (parent, step) = pointer.rsplit_once('/').unwrap();
    match (replacement, mutant.pointer_mut(parent).unwrap()) {
        (Some(replacement), parent) => *parent.pointer_mut(&format!("/{step}")).unwrap() = replacement.clone(),
        (None, Value::Array(items)) => drop(items.remove(step.parse().unwrap())),
        (None, parent) => drop(parent.as_object_mut().unwrap().remove(&step.replace("~1", "/"))),
    }
    mutant
}

#[derive(Default)]
struct Record {
    examined: BTreeSet<&'static str>,
    broken: Vec<(&'static str, String)>,
}

impl Judge for Record {
    fn examined(&mut self, rule: &'static str) {
        self.examined.insert(rule);
    }

    fn broken(&mut self, rule: &'static str, pointer: &str, _: String) {
        self.broken.push((rule, pointer.to_owned()));
    }
}

impl Record {
    fn judge(&mut self, revision: Revision, subject: &Subject, value: &Value) {
        self.broken.clear();
        match subject {
            Subject::Result(method) => shapes::check_result(revision, method, value, self),
            Subject::Error => shapes::check_error(revision, &value["error"], self),
            Subject::FromServer(method) => shapes::check_params(revision, method, value.get("params"), self),
            Subject::FromClient(method) => method.check(revision, value.get("params"), self),
        }
    }
}

/// `stricter RULE POINTER` or `looser`, then the case; or nothing when table and schema agree.
fn disagreement(record: &Record, valid: bool, case: impl Fn() -> String) -> Option<String> {
    match (record.broken.first(), valid) {
        (Some((rule, pointer)), true) => Some(format!("stricter {rule} {pointer} in {}", case())),
        (None, false) => Some(format!("looser in {}", case())),
        _ => None,
    }
}

/// Every disagreement in one revision, and every rule that the table applied.
fn compare(schema: &Schema, all: &[Schema]) -> (BTreeSet<String>, BTreeSet<&'static str>) {
    let replacements = [json!(null), json!(true), json!(2), json!(0.5), json!(-1), json!("? ?"), json!([]), json!({})];
    let revision = schema.revision;
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut lines, mut record) = (BTreeSet::new(), Record::default());
    for (name, subject) in schema.subjects() {
        let validator = schema.validator(&name);
        let mut seeds = examples(&name);
        seeds.extend((0..40).map(|_| schema.fill(schema.definition(&name), "", &mut rng)));
        // Messages of the other revisions show that the table leaves their members alone.
        for other in all.iter().filter(|other| !other.definition(&name).is_null()) {
            seeds.extend((0..3).map(|_| other.fill(other.definition(&name), "", &mut rng)));
        }
        let mut mutated = BTreeSet::new();
        for mut seed in seeds {
            let part = prepare(&name, &subject, &mut seed);
            record.judge(revision, &subject, &seed);
            let valid = validator.is_valid(&seed);
            lines.extend(disagreement(&record, valid, || format!("{revision} {name} as it is")));
            if !valid || !record.broken.is_empty() {
                continue;
            }
            let mut places = Vec::new();
            pointers(seed.pointer(part).unwrap_or(&Value::Null), part, &mut places);
            places.retain(|place| place != "/error/code" && place != "/error/message");
            for place in places {
                // A place is worth mutating once in each kind of object that holds it.
                let holder = seed.pointer(place.rsplit_once('/').unwrap().0).unwrap();
                let keys: Vec<_> = holder.as_object().into_iter().flat_map(|members| members.keys().cloned()).collect();
                if !mutated.insert((place.clone(), keys, holder["type"].to_string())) {
                    continue;
                }
                for replacement in replacements.iter().map(Some).chain([None]) {
                    let mutant = mutate(&seed, &place, replacement);
                    record.judge(revision, &subject, &mutant);
                    let case =
                        || format!("{revision} {name} {place}={}", replacement.map_or("gone".into(), Value::to_string));
                    lines.extend(disagreement(&record, validator.is_valid(&mutant), case));
                    // An empty object lacks many members.
                    if record.broken.len() > 1 && replacement != Some(&json!({})) {
                        lines.insert(format!("{} reports in {}", record.broken.len(), case()));
                    }
                }
            }
        }
    }
    (lines, record.examined)
}

/// The revisions of each requirement, under the id of its rule.
fn requirements() -> BTreeMap<String, Vec<Revisions>> {
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for line in read(&spec("requirements.tsv")).lines().skip(1) {
        let cells: Vec<_> = line.split('\t').collect();
        let id = cells[0].trim_end_matches("-legacy").trim_end_matches("-modern");
        rules.entry(id.to_owned()).or_default().push(cells[2].to_owned().try_into().unwrap());
    }
    rules
}

#[test]
#[ignore = "needs the official schemas"]
fn the_table_departs_from_the_schemas_only_on_purpose() {
    assert!(!examples("CallToolResult").is_empty(), "the official examples are missing");
    let requirements = requirements();
    let mut lines = Vec::new();
    let schemas = Revision::ALL.map(Schema::load);
    let compared = thread::scope(|scope| {
        schemas.each_ref().map(|schema| scope.spawn(|| compare(schema, &schemas))).map(|worker| worker.join().unwrap())
    });
    for (revision, (found, rules)) in Revision::ALL.into_iter().zip(compared) {
        lines.extend(found);
        for rule in rules {
            let applies = requirements.get(rule).is_some_and(|rows| rows.iter().any(|row| row.contains(revision)));
            assert!(applies, "{rule} is no requirement of {revision}");
        }
    }
    let mut unexplained: BTreeSet<_> = lines.iter().collect();
    let mut stale = Vec::new();
    for (reason, patterns) in DELIBERATE {
        for pattern in *patterns {
            let matcher = WildMatch::new(pattern);
            unexplained.retain(|line| !matcher.matches(line));
            if !lines.iter().any(|line| matcher.matches(line)) {
                stale.push((reason, pattern));
            }
        }
    }
    assert!(unexplained.is_empty() && stale.is_empty(), "unexplained: {unexplained:#?}\nnever seen: {stale:#?}");
}

#[test]
#[ignore = "needs the official schemas"]
fn the_table_has_the_methods_of_the_schemas() {
    let schemas = Revision::ALL.map(Schema::load);
    for (kind, is_request) in [("Request", true), ("Notification", false)] {
        let official = |schema: &Schema, sender: &str| -> BTreeSet<String> {
            schema.methods(&format!("{sender}{kind}")).into_iter().map(|(_, method)| method).collect()
        };
        for schema in &schemas {
            let revision = schema.revision;
            let client = shapes::client_methods(revision).filter(|method| method.is_request == is_request);
            let client: BTreeSet<_> = client.map(|method| method.name.to_owned()).collect();
            assert_eq!(client, official(schema, "Client"), "{revision}");
            for method in schemas.iter().flat_map(|any| official(any, "Server")) {
                let known = shapes::server_method(&method).unwrap_or_else(|| panic!("{method} is unknown"));
                let defined = official(schema, "Server").contains(&method);
                assert_eq!((known.is_request, known.revisions.contains(revision)), (is_request, defined), "{method}");
            }
        }
    }
}
