//! What a handshake-era server was seen to rely on that 2026-07-28 removes or changes.

use crate::rules::probes::Lab;

pub fn notes(lab: &Lab) -> Vec<String> {
    let (server, seen) = (&lab.server, &lab.seen);
    let announces_changes =
        ["tools", "resources", "prompts"].iter().any(|list| server.declares(&format!("{list}.listChanged")));
    let mut asked: Vec<_> = seen.asking.iter().flat_map(|asking| &asking.methods).map(String::as_str).collect();
    asked.sort_unstable();
    asked.dedup();
    let requests =
        format!("It sends requests ({}). Return them in an input_required result instead.", asked.join(", "));
    let notes = [
        (
            true,
            "It needs initialize. Answer server/discover, and read the version and capabilities from each request's _meta.",
        ),
        (true, "Its results lack resultType. Add it to each, and ttlMs and cacheScope to discovery, lists and reads."),
        (lab.session.is_http(), "Requests now carry Mcp-Method and Mcp-Name. Compare them with the body."),
        (seen.has_sessions, "It issues session ids. Sessions are gone: hand state to the client, as tool arguments."),
        (seen.get_streams > 0, "It offers a GET stream. That is gone: answer GET with 405."),
        (seen.is_resumable, "Its streams can be resumed. That is gone, and a closed stream cancels its request."),
        (announces_changes, "It announces list changes unasked. Send them only on subscriptions/listen."),
        (server.declares("resources.subscribe"), "It offers resources/subscribe. subscriptions/listen replaces that."),
        (
            server.declares("logging"),
            "It offers logging/setLevel. Log only for a request that has a logLevel in _meta.",
        ),
        (!asked.is_empty(), &requests),
        (seen.uses_old_not_found_code, "It answers a missing resource with -32002. That code is retired: use -32602."),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()).collect()
}
