//! Content blocks, resources and their contents.

use super::{
    MODERN, ONLY_2025_11, SINCE_2025_03, SINCE_2025_06, SINCE_2025_11,
    base::{DESCRIPTION, ICONS, ITEM_META, NAMED, URI},
};
use crate::protocol::shapes::{Constraint, shape::*};

const BLOCK_SHAPE: &str = "schema/content-block-shape";

pub(super) const ROLE: Shape = choice(&["user", "assistant"]);
pub(super) const PRIORITY: Shape = NUMBER.with(&[check(Constraint::UnitInterval)]);
pub(super) const RESOURCE_URI: Shape = STRING.with(&[check(Constraint::Uri).rule("resources/uri-syntax")]);
const BASE64: Shape = STRING.with(&[check(Constraint::Base64)]);
const MIME_TYPE: Member = optional("mimeType", STRING);

const LAST_MODIFIED: Shape = STRING.with(&[check(Constraint::Timestamp).rule("schema/last-modified-format")]);
const ANNOTATIONS: Shape = object(&[&[
    optional("audience", array(&ROLE)),
    optional("priority", PRIORITY),
    optional("lastModified", LAST_MODIFIED).during(SINCE_2025_06),
]])
.rule("schema/annotations-values");
const ANNOTATED: &[Member] = &[optional("annotations", ANNOTATIONS), ITEM_META];

const DESCRIBED: &[Member] = &[DESCRIPTION, MIME_TYPE, ICONS];
pub(super) const RESOURCE: Shape =
    object(&[&[required("uri", RESOURCE_URI), optional("size", NUMBER)], NAMED, DESCRIBED, ANNOTATED]);

const URI_TEMPLATE: Shape = STRING.with(&[check(Constraint::UriTemplate).rule("resources/template-syntax")]);
pub(super) const TEMPLATE: Shape = object(&[&[required("uriTemplate", URI_TEMPLATE)], NAMED, DESCRIBED, ANNOTATED]);

const TEXT: &[Member] = &[required("text", STRING)];
const BLOB: &[Member] = &[required("blob", STRING.with(&[check(Constraint::Base64).rule("resources/blob-base64")]))];
const SOURCE: &[Member] = &[required("uri", RESOURCE_URI), MIME_TYPE, ITEM_META];
pub(super) const CONTENTS: Shape =
    either(&[variant("text", object(&[SOURCE, TEXT])), variant("blob", object(&[SOURCE, BLOB]))]);

const MEDIA_DATA: Shape = STRING.with(&[check(Constraint::Base64).rule("schema/media-base64")]);
const MEDIA: Shape =
    object(&[&[required("data", MEDIA_DATA), required("mimeType", STRING)], ANNOTATED]).rule(BLOCK_SHAPE);

const TEXT_BLOCK: Member = variant("text", object(&[TEXT, ANNOTATED]).rule(BLOCK_SHAPE));
const IMAGE_BLOCK: Member = variant("image", MEDIA);
const AUDIO_BLOCK: Member = variant("audio", MEDIA).during(SINCE_2025_03);
const LINK_BLOCK: Member = variant("resource_link", RESOURCE).during(SINCE_2025_06);
const EMBEDDED_BLOCK: Member = variant("resource", object(&[&[required("resource", CONTENTS)], ANNOTATED]));

const fn blocks(variants: &'static [Member]) -> Union {
    Union { too_new_rule: Some("lifecycle/negotiated-version-only"), ..by("type", variants) }
}

const BLOCK: Shape =
    tagged(&blocks(&[TEXT_BLOCK, IMAGE_BLOCK, AUDIO_BLOCK, LINK_BLOCK, EMBEDDED_BLOCK])).rule(BLOCK_SHAPE);

/// The outcome of a tool, in a result or in a sampling message.
pub(super) const TOOL_OUTCOME: &[Member] = &[required("content", array(&BLOCK)), optional("isError", BOOLEAN)];

// The prompts page demands more of media and embedded resources than the schema does.
const MEDIA_TYPE: Member = required("mimeType", STRING.with(&[check(Constraint::MediaType)]));
const PROMPT_MEDIA: Shape = object(&[&[required("data", BASE64), MEDIA_TYPE], ANNOTATED]);
const PROMPT_SOURCE: &[Member] = &[required("uri", URI), required("mimeType", STRING), ITEM_META];
const PROMPT_CONTENTS: Shape = either(&[
    variant("text", object(&[PROMPT_SOURCE, TEXT])),
    variant("blob", object(&[PROMPT_SOURCE, &[required("blob", BASE64)]])),
]);
const PROMPT_EMBEDDED: Shape = object(&[&[required("resource", PROMPT_CONTENTS)], ANNOTATED]);

pub(super) const PROMPT_BLOCK: Shape = tagged(&blocks(&[
    TEXT_BLOCK,
    variant("image", PROMPT_MEDIA.rule("prompts/image-content")),
    variant("audio", PROMPT_MEDIA.rule("prompts/audio-content")).during(SINCE_2025_03),
    LINK_BLOCK,
    variant("resource", PROMPT_EMBEDDED.rule("prompts/embedded-resource")),
]))
.inside(BLOCK_SHAPE);

const TOOL_USE: Shape =
    object(&[&[required("id", STRING), required("name", STRING), required("input", OBJECT), ITEM_META]]);
const TOOL_USE_RESULT: Shape = object(&[
    TOOL_OUTCOME,
    &[
        required("toolUseId", STRING),
        optional("structuredContent", OBJECT).during(ONLY_2025_11),
        optional("structuredContent", ANY).during(MODERN),
        ITEM_META,
    ],
]);

pub(super) const SAMPLING_BLOCK: Shape = tagged(&blocks(&[
    TEXT_BLOCK,
    IMAGE_BLOCK,
    AUDIO_BLOCK,
    variant("tool_use", TOOL_USE).during(SINCE_2025_11),
    variant("tool_result", TOOL_USE_RESULT).during(SINCE_2025_11),
]));
