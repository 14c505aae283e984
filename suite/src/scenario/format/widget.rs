//! What a step does to a widget (MCP Apps), and what it expects of the widget and of the model's view.

use super::{MessageWanted, OneOrMany};

mapping! {
    /// Text to type into a field of the widget.
    #[serde(expecting = "a mapping with `into` and `text`")]
    pub struct Typing {
        /// The field's label or placeholder, or `css=SELECTOR`.
        pub into: String,
        /// What replaces the field's content. A newline is the Enter key.
        pub text: String,
    }
}

mapping! {
    /// What the widget must show after a step, and must have sent during it.
    #[serde(expecting = "a mapping such as `{shows: Total}`")]
    pub struct WidgetWanted {
        /// Parts of its visible text.
        pub shows: OneOrMany<String>,
        /// Texts that are not visible.
        pub hides: OneOrMany<String>,
        /// A part of a message that it sends to the chat.
        pub message: Option<String>,
        /// A part of an update of the model's context.
        pub context: Option<String>,
        /// Tools that it calls. Naming a tool here allows the widget to call it.
        pub calls: OneOrMany<String>,
        /// A part of a link that it asks the host to open.
        pub opens: Option<String>,
        /// The display mode that it asks for.
        pub mode: Option<String>,
        /// Any messages, by their method and params.
        pub sends: Vec<MessageWanted>,
    }
}

mapping! {
    /// What a host would have given to the model, from the first step to this one.
    #[serde(expecting = "a mapping with `sees` or `never_sees`")]
    pub struct ModelWanted {
        /// Texts that have reached the model.
        pub sees: OneOrMany<String>,
        /// Texts that have not, in any letter case and with or without spaces and hyphens.
        pub never_sees: OneOrMany<String>,
        /// Whether `structuredContent` of a tool's result counts as seen. Without it, it does, as in some hosts.
        pub structured_content: Option<bool>,
    }
}
