//! Tools, resources and prompts.

use super::{
    LEGACY, LEGACY_SINCE_2025_06, MODERN, SINCE_2025_03, SINCE_2025_11, TASKS,
    base::*,
    content::{CONTENTS, PROMPT_BLOCK, RESOURCE, RESOURCE_URI, ROLE, TEMPLATE, TOOL_OUTCOME},
    input::RETRY,
};
use crate::protocol::shapes::{Constraint, shape::*};

const TOOL_NAME: Shape = STRING.with(&[
    check(Constraint::ToolNameLength).rule("tools/name-length").during(SINCE_2025_11),
    check(Constraint::ToolNameCharacters).rule("tools/name-charset").during(SINCE_2025_11),
]);

pub(super) const DIALECT: Member = optional("$schema", STRING).during(SINCE_2025_11);
const OBJECT_SCHEMA: Shape = object(&[&[
    DIALECT,
    required("type", choice(&["object"])),
    optional("properties", map(&Shape::of(Kind::Schema))).during(LEGACY),
    optional("required", STRINGS).during(LEGACY),
]]);

const TOOL_ANNOTATIONS: Shape = object(&[&[
    optional("title", STRING),
    optional("readOnlyHint", BOOLEAN),
    optional("destructiveHint", BOOLEAN),
    optional("idempotentHint", BOOLEAN),
    optional("openWorldHint", BOOLEAN),
]]);

const TASK_SUPPORT: Shape = choice(&["forbidden", "optional", "required"]).rule("tasks/task-support-value");

pub(super) const TOOL: Shape = object(&[&[
    required("name", TOOL_NAME),
    TITLE,
    DESCRIPTION,
    required("inputSchema", OBJECT_SCHEMA.rule("tools/input-schema-object")),
    optional("outputSchema", OBJECT_SCHEMA.rule("tools/output-schema-object-root")).during(LEGACY_SINCE_2025_06),
    optional("outputSchema", object(&[&[DIALECT]]).rule("tools/output-schema-shape")).during(MODERN),
    optional("annotations", TOOL_ANNOTATIONS.rule("tools/annotations-shape")).during(SINCE_2025_03),
    optional("execution", object(&[&[optional("taskSupport", TASK_SUPPORT)]])).during(TASKS),
    ICONS,
    ITEM_META,
]]);

pub(super) const TOOL_LIST: Shape =
    object(&[RESULT, PAGE, CACHEABLE, &[required("tools", array(&TOOL))]]).rule("tools/list-shape");

pub(super) const CALL_TOOL: Shape =
    object(&[REQUEST, &[required("name", STRING), optional("arguments", OBJECT), AS_TASK], RETRY]);

pub(super) const TOOL_RESULT: Shape = object(&[
    RESULT,
    TOOL_OUTCOME,
    &[
        optional("structuredContent", OBJECT.rule("tools/structured-content-object")).during(LEGACY_SINCE_2025_06),
        optional("structuredContent", ANY).during(MODERN),
    ],
])
.rule("tools/call-result-shape");

pub(super) const RESOURCE_LIST: Shape =
    object(&[RESULT, PAGE, CACHEABLE, &[required("resources", array(&RESOURCE))]]).rule("resources/list-shape");

pub(super) const TEMPLATE_LIST: Shape =
    object(&[RESULT, PAGE, CACHEABLE, &[required("resourceTemplates", array(&TEMPLATE))]])
        .rule("resources/templates-shape");

pub(super) const READ_RESOURCE: Shape = object(&[REQUEST, &[required("uri", URI)], RETRY]);

pub(super) const READ_RESULT: Shape =
    object(&[RESULT, CACHEABLE, &[required("contents", array(&CONTENTS))]]).rule("resources/read-shape");

pub(super) const SUBSCRIBE: Shape = object(&[REQUEST, &[required("uri", URI)]]);

pub(super) const RESOURCE_UPDATED: Shape =
    object(&[NOTIFICATION, &[required("uri", RESOURCE_URI)]]).rule("resources/updated-shape");

const PROMPT_ARGUMENT: Shape = object(&[NAMED, &[DESCRIPTION, optional("required", BOOLEAN)]]);
const PROMPT: Shape =
    object(&[NAMED, &[DESCRIPTION, optional("arguments", array(&PROMPT_ARGUMENT)), ICONS, ITEM_META]]);

pub(super) const PROMPT_LIST: Shape =
    object(&[RESULT, PAGE, CACHEABLE, &[required("prompts", array(&PROMPT))]]).rule("prompts/list-shape");

pub(super) const GET_PROMPT: Shape =
    object(&[REQUEST, &[required("name", STRING), optional("arguments", map(&STRING))], RETRY]);

const PROMPT_MESSAGE: Shape = object(&[&[required("role", ROLE), required("content", PROMPT_BLOCK)]]);

pub(super) const PROMPT_RESULT: Shape =
    object(&[RESULT, &[DESCRIPTION, required("messages", array(&PROMPT_MESSAGE))]]).rule("prompts/get-shape");
