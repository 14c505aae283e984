//! Whether the server keeps to the handshake, the revision and its own capabilities.

use std::sync::Arc;

use super::Scope;
use crate::{
    driver::{Received, Sent},
    protocol::{Kind, shapes},
    rules::Finding,
};

#[derive(Default)]
pub struct Lifecycle {
    has_sent_initialize: bool,
    has_sent_initialized: bool,
    /// What most likely brought about the server's next message.
    latest: Option<Arc<Sent>>,
}

impl Lifecycle {
    pub fn note(&mut self, sent: &Arc<Sent>) {
        if !sent.is_barrier {
            self.latest = Some(Arc::clone(sent));
        }
        self.has_sent_initialize |= sent.method() == "initialize";
        self.has_sent_initialized |= sent.method() == "notifications/initialized";
    }

    pub fn judge(&mut self, scope: &Scope, received: &Received) {
        let (method, at) = (received.method(), (received, "/method"));
        if received.kind == Kind::Response {
            return scope.pass("lifecycle/negotiated-version-only");
        }
        let is_tolerated_early = matches!(method, "ping" | "notifications/message");
        if !scope.revision.is_modern() && !is_tolerated_early {
            if !self.has_sent_initialize {
                return scope
                    .require("lifecycle/initialize-first", false, at, || format!("{method} came before initialize"));
            }
            if !self.has_sent_initialized && received.kind == Kind::Request {
                let problem = || format!("{method} came before notifications/initialized");
                scope.require("lifecycle/no-requests-before-initialized", false, at, problem);
            }
        }
        if let Some(first) = shapes::server_method(method).map(|known| known.revisions.first) {
            scope.require("lifecycle/negotiated-version-only", first <= scope.revision, at, || {
                format!("{method} exists only from {first}")
            });
        }
        let (rule, capability) = match method {
            "notifications/tools/list_changed" => ("lifecycle/own-capabilities-only", "tools.listChanged"),
            "notifications/prompts/list_changed" => ("lifecycle/own-capabilities-only", "prompts.listChanged"),
            "notifications/resources/list_changed" => ("lifecycle/own-capabilities-only", "resources.listChanged"),
            "notifications/resources/updated" => ("lifecycle/own-capabilities-only", "resources.subscribe"),
            "notifications/message" => ("logging/capability-declared", "logging"),
            _ => return,
        };
        // Without a set of capabilities, which is a finding of its own, everything would be undeclared.
        if scope.server.capabilities().is_object() {
            scope.judge(rule, scope.server.declares(capability), |rule| {
                let finding = Finding::new(rule, format!("the server sent {method} without declaring {capability}"));
                self.latest.iter().fold(finding, Finding::after).at(received, "/method")
            });
        }
    }
}
