//! Shows recorded traffic to the monitors.

use std::{collections::BTreeMap, sync::Arc};

use mcp_assay_reports::Report;

use super::{Frame, Recorder, Side};
use crate::{
    driver::{Answer, Client, Driver, OpenError, Options, ServerInfo, Session, Target},
    protocol::{Id, Kind, Revision, meta},
    rules::{Ledger, Selection},
};

impl Recorder {
    /// Adds the monitors' verdicts on the server's messages to `report`. HTTP itself is not judged.
    pub async fn audit(&self, mut selection: Selection, report: &mut Report) -> Result<(), OpenError> {
        let deaf =
            Target::in_process(|mut stream| async move { tokio::io::copy(&mut stream, &mut tokio::io::sink()).await });
        let options =
            Options { allow_tools: vec!["*".to_owned()], limits: self.0.options.limits, ..Options::default() };
        let driver = Driver::start(deaf, options).await?;
        driver.secrets().absorb(self.secrets());
        let is_stdio = matches!(self.0.target, Target::Stdio(_));
        selection.skipped.extend((!is_stdio).then(|| ("stdio".to_owned(), "only on stdio".to_owned())));
        let ledger = Ledger::watching(&driver, selection);
        let mut conversations: BTreeMap<usize, Vec<Frame>> = BTreeMap::new();
        for frame in self
            .tape()
            .frames
            .iter()
            .filter(|frame| is_stdio || frame.from != Side::RefusingServer && !frame.json.is_null())
        {
            conversations.entry(frame.conversation).or_default().push(frame.clone());
        }
        for frames in conversations.values() {
            // The real client's answers are on the tape.
            let mut session =
                driver.connect(&Client { responder: Arc::new(|_, _| Answer::Never), ..Client::default() })?;
            replay(&mut session, frames, is_stdio);
            if session.is_established() && report.servers.is_empty() {
                let (target, transport) = (self.0.target.to_string(), self.0.target.transport().name().to_owned());
                report.servers.push(mcp_assay_reports::Server { target, transport, ..session.summary(&[]) });
            }
            session.close().await;
        }
        report.results.extend(ledger.judged());
        Ok(())
    }
}

fn replay(session: &mut Session, frames: &[Frame], is_stdio: bool) {
    let mut opening = None;
    for frame in frames {
        let message = &*frame.json;
        if frame.from == Side::Client {
            opening = opening.filter(|_| !is_opening(message)).or(is_opening(message).then_some(message));
            for message in frame.messages() {
                let is_legal =
                    message["jsonrpc"] == "2.0" && Kind::of(message) != Kind::Other && !frame.json.is_array();
                let outgoing = session.message(message.clone());
                session.tell(if is_legal { outgoing } else { outgoing.malformed("an irregular frame of the client") });
            }
            continue;
        }
        session.overhear(if is_stdio { frame.bytes.clone() } else { message.to_string().into() });
        let request =
            opening.filter(|request| !session.is_established() && Id::of(&request["id"]) == Id::of(&message["id"]));
        if let Some((request, result)) = request.zip(message.get("result")) {
            let version = result.get("protocolVersion").unwrap_or(&request["params"]["_meta"][meta::PROTOCOL_VERSION]);
            if let Some(Ok(revision)) = version.as_str().map(str::parse::<Revision>) {
                session.assume(revision, Arc::new(ServerInfo { opening: result.clone() }));
            }
        }
    }
}

fn is_opening(message: &serde_json::Value) -> bool {
    message["method"] == "initialize" || message["method"] == "server/discover"
}
