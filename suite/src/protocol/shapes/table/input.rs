//! What a server asks of a client: sampling, elicitation and roots, as requests or in `input_required` results.

use super::{
    MODERN, ONLY_2025_11, SINCE_2025_11, UNTIL_2025_06,
    base::{AS_TASK, DESCRIPTION, ITEM_META, LEGACY_REQUEST_META, NOTIFICATION, RESULT, URI},
    content::{PRIORITY, ROLE, SAMPLING_BLOCK},
    features::{DIALECT, TOOL},
};
use crate::protocol::shapes::{Constraint, shape::*};

const ASKING: &[Member] = &[LEGACY_REQUEST_META, AS_TASK];

const SAMPLING_MESSAGE: &[Member] = &[
    required("role", ROLE),
    required("content", SAMPLING_BLOCK).during(UNTIL_2025_06),
    required("content", Shape::of(Kind::OneOrMany(&SAMPLING_BLOCK))).during(SINCE_2025_11),
    ITEM_META.during(SINCE_2025_11),
];

const MODEL_PRIORITY: Shape = PRIORITY.rule("sampling/priority-range");
const MODEL_PREFERENCES: Shape = object(&[&[
    optional("hints", array(&object(&[&[optional("name", STRING)]]))),
    optional("costPriority", MODEL_PRIORITY),
    optional("speedPriority", MODEL_PRIORITY),
    optional("intelligencePriority", MODEL_PRIORITY),
]]);
const TOOL_CHOICE: Shape = object(&[&[optional("mode", choice(&["auto", "required", "none"]))]]);

pub(super) const SAMPLING: Shape = object(&[
    ASKING,
    &[
        required("messages", array(&object(&[SAMPLING_MESSAGE]))),
        required("maxTokens", NUMBER),
        optional("modelPreferences", MODEL_PREFERENCES),
        optional("systemPrompt", STRING),
        optional("includeContext", choice(&["none", "thisServer", "allServers"])),
        optional("temperature", NUMBER),
        optional("stopSequences", STRINGS),
        optional("metadata", OBJECT),
        optional("tools", array(&TOOL)).during(SINCE_2025_11),
        optional("toolChoice", TOOL_CHOICE).during(SINCE_2025_11),
    ],
])
.rule("sampling/request-shape");

const LABELLED: &[Member] = &[optional("title", STRING), DESCRIPTION];
const TITLED_OPTIONS: Shape = array(&object(&[&[required("const", STRING), required("title", STRING)]]));

const STRING_FIELD: Shape = object(&[
    LABELLED,
    &[
        optional("minLength", NUMBER),
        optional("maxLength", NUMBER),
        optional("format", choice(&["email", "uri", "date", "date-time"]).rule("elicitation/string-format")),
        optional("enum", STRINGS),
        optional("enumNames", STRINGS),
        optional("oneOf", TITLED_OPTIONS).during(SINCE_2025_11),
        optional("default", STRING).during(SINCE_2025_11),
    ],
]);
const NUMBER_FIELD: Shape = object(&[
    LABELLED,
    &[optional("minimum", NUMBER), optional("maximum", NUMBER), optional("default", NUMBER).during(SINCE_2025_11)],
]);
const OPTIONS: Shape = either(&[
    variant("anyOf", object(&[&[required("anyOf", TITLED_OPTIONS)]])),
    variant("enum", object(&[&[required("type", choice(&["string"])), required("enum", STRINGS)]])),
]);
const MULTI_SELECT_FIELD: Shape = object(&[
    LABELLED,
    &[
        required("items", OPTIONS),
        optional("minItems", NUMBER),
        optional("maxItems", NUMBER),
        optional("default", STRINGS),
    ],
]);
const FIELD: Shape = tagged(&by(
    "type",
    &[
        variant("string", STRING_FIELD),
        variant("number", NUMBER_FIELD),
        variant("integer", NUMBER_FIELD),
        variant("boolean", object(&[LABELLED, &[optional("default", BOOLEAN)]])),
        variant("array", MULTI_SELECT_FIELD).during(SINCE_2025_11),
    ],
))
.rule("elicitation/flat-schema");

const FORM_SCHEMA: Shape = object(&[&[
    DIALECT,
    required("type", choice(&["object"])),
    required("properties", map(&FIELD)),
    optional("required", STRINGS),
]]);
const FORM: Shape = object(&[ASKING, &[required("message", STRING), required("requestedSchema", FORM_SCHEMA)]])
    .rule("elicitation/form-shape");

const LINK: &[Member] = &[required("message", STRING), required("url", URI)];
const ELICITATION_ID: Member = required("elicitationId", STRING).during(ONLY_2025_11);
const URL: Shape =
    object(&[ASKING, LINK, &[ELICITATION_ID.demanded_by("elicitation/url-id-present")]]).rule("elicitation/url-shape");

pub(super) const ELICITATION: Shape = tagged(&Union {
    tag_optional: true,
    ..by("mode", &[variant("form", FORM), variant("url", URL).during(SINCE_2025_11)])
});

pub(super) const ELICITATION_COMPLETE: Shape = object(&[NOTIFICATION, &[ELICITATION_ID]]);

const PENDING_URL: Shape = object(&[ASKING, LINK, &[required("mode", choice(&["url"])), ELICITATION_ID]]);
pub(super) const ELICITATION_REQUIRED: Shape =
    object(&[&[required("data", object(&[&[required("elicitations", array(&PENDING_URL))]]))]])
        .rule("elicitation/required-error-shape");

pub(super) const INPUT_REQUEST: Shape = tagged(&by(
    "method",
    &[
        variant("elicitation/create", object(&[&[required("params", ELICITATION)]])),
        variant("sampling/createMessage", object(&[&[required("params", SAMPLING)]])),
        variant("roots/list", object(&[&[optional("params", object(&[&[ITEM_META]]))]])),
    ],
))
.rule("mrtr/request-kinds");

pub(crate) const INPUT_REQUIRED: Shape = object(&[
    RESULT,
    &[
        optional("inputRequests", map(&INPUT_REQUEST).rule("mrtr/field-types")),
        optional("requestState", STRING.rule("mrtr/field-types")),
    ],
])
.with(&[
    check(Constraint::HasAny(&["inputRequests", "requestState"])).rule("mrtr/requests-or-state"),
    check(Constraint::HasNone(&["ttlMs", "cacheScope"])).rule("caching/no-hints-on-input-required"),
]);

const ELICITED: Shape =
    object(&[&[required("action", choice(&["accept", "decline", "cancel"])), optional("content", OBJECT)]]);
const SAMPLED: Shape = object(&[SAMPLING_MESSAGE, &[required("model", STRING), optional("stopReason", STRING)]]);
const ROOT: Shape = object(&[&[required("uri", URI), optional("name", STRING), ITEM_META]]);
const INPUT_RESPONSE: Shape = either(&[
    variant("action", ELICITED),
    variant("model", SAMPLED),
    variant("roots", object(&[&[required("roots", array(&ROOT))]])),
]);

/// What a client adds when it repeats a request that was answered with `input_required`.
pub(super) const RETRY: &[Member] =
    &[optional("inputResponses", map(&INPUT_RESPONSE)).during(MODERN), optional("requestState", STRING).during(MODERN)];
