//! Reads of a message just what tells whose it is and how the call went, and builds no JSON tree.

use jiter::{Jiter, NumberInt, Peek};

use crate::protocol::{Kind, Reply, json};

/// What a message from the server is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Glance {
    /// A response, with its id if that is one that we could have sent.
    Response(Option<u64>, Reply),
    /// A request to us.
    Request,
    /// A notification.
    Notification,
    /// Anything else, a response with neither a result nor an error included.
    Garbage,
}

impl Glance {
    /// Classifies `bytes`, all of which must be one JSON value in UTF-8.
    pub fn at(bytes: &[u8], max_depth: usize) -> Self {
        let Ok(text) = str::from_utf8(bytes) else { return Self::Garbage };
        usual(bytes).unwrap_or_else(|| from_tree(text, max_depth))
    }
}

/// Results, errors and notifications as servers usually write them. Anything else is left to the driver's reading.
fn usual(bytes: &[u8]) -> Option<Glance> {
    let mut reader = Jiter::new(bytes);
    let (mut id, mut result, mut has_error, mut is_notification) = (None, None, false, false);
    let mut key = reader.next_object().ok()?;
    while let Some(name) = key {
        match name {
            "id" => match reader.next_int().ok()? {
                NumberInt::Int(number) => id = Some(u64::try_from(number).ok()?),
                #[allow(unreachable_patterns, reason = "a feature of jiter adds big integers")]
                _ => return None,
            },
            "result" => result = Some(read_result(&mut reader)?),
            "error" => {
                has_error = reader.peek().ok()? != Peek::Null;
                reader.next_skip().ok()?;
            }
            "method" => is_notification = reader.next_str().ok()?.starts_with("notifications/"),
            _ => reader.next_skip().ok()?,
        }
        key = reader.next_key().ok()?;
    }
    reader.finish().ok()?;
    match (id, has_error, result) {
        (Some(_), true, _) => Some(Glance::Response(id, Reply::ProtocolError)),
        (Some(_), false, Some(reply)) => Some(Glance::Response(id, reply)),
        (None, false, None) if is_notification => Some(Glance::Notification),
        _ => None,
    }
}

fn read_result(reader: &mut Jiter) -> Option<Reply> {
    let (mut is_error, mut result_type) = (false, None);
    let mut key = reader.next_object().ok()?;
    while let Some(name) = key {
        match name {
            "isError" => is_error = reader.next_bool().ok()?,
            "resultType" => {
                result_type = Some(reader.next_str().ok()?).filter(|&name| name != "complete").map(String::from)
            }
            _ => reader.next_skip().ok()?,
        }
        key = reader.next_key().ok()?;
    }
    Some(Reply::classify(false, is_error, result_type.as_deref()))
}

fn from_tree(text: &str, max_depth: usize) -> Glance {
    let message = json::parse(text, max_depth).unwrap_or_default();
    match Kind::of(&message) {
        Kind::Response if message["result"].is_object() || !message["error"].is_null() => {
            Glance::Response(json::integer(&message["id"]).and_then(|id| id.try_into().ok()), Reply::of(&message))
        }
        Kind::Request => Glance::Request,
        Kind::Notification => Glance::Notification,
        Kind::Response | Kind::Other => Glance::Garbage,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_deciding_members_decide() {
        let response = |reply| Glance::Response(Some(7), reply);
        let cases = [
            (
                r#"{"result":{"content":[{"isError":true,"id":1}],"_meta":{"error":1}},"id":7}"#,
                response(Reply::Success),
            ),
            (r#"{ "id" : 7.0, "error": null, "result": {"is\u0045rror": true} }"#, response(Reply::ToolError)),
            (r#"{"id":7,"result":{"resultType":"input_required"}}"#, response(Reply::InputRequired)),
            (r#"{"id":7,"result":{"text":"\ud800","n":1e400}}"#, response(Reply::Success)),
            (r#"{"id":7,"error":{"code":1}}"#, response(Reply::ProtocolError)),
            (r#"{"id":"7","result":{}}"#, Glance::Response(None, Reply::Success)),
            (r#"{"id":7,"method":"ping"}"#, Glance::Request),
            (r#"{"id":7,"result":null}"#, Glance::Garbage),
            (r#"{"id":7,"result":{"a":[1,]}}"#, Glance::Garbage),
            (r#"{"id":7,"result":{}} x"#, Glance::Garbage),
        ];
        for (text, expected) in cases {
            assert_eq!(Glance::at(text.as_bytes(), 512), expected, "{text}");
        }
        assert_eq!(Glance::at(b"{\"id\":7,\"result\":{\"a\":\"\xff\"}}", 512), Glance::Garbage);
    }

    #[test]
    fn the_short_cut_agrees_with_the_tree() {
        let ids = ["7", "-1", "null", "\"7\"", "1e1", "99999999999999999999999"].map(|id| format!("\"id\":{id}"));
        let others = [
            r#""jsonrpc":"2.0""#,
            r#""result":{}"#,
            r#""result":{"isError":true,"resultType":"complete"}"#,
            r#""result":{"isError":"true","isError":false}"#,
            r#""result":{"resultType":"input_required"}"#,
            r#""result":[]"#,
            r#""error":{}"#,
            r#""error":null"#,
            r#""method":"notifications/progress""#,
            r#""method":"ping""#,
        ];
        let members: Vec<_> = ids.iter().map(String::as_str).chain(others).collect();
        let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let chosen: Vec<_> = (0..random.usize(1..5)).map(|_| members[random.usize(..members.len())]).collect();
            let text = format!("{{{}}}", chosen.join(","));
            // A null error makes the tree see a response where the short cut sees a notification; neither is ours.
            if let Some(glance) = usual(text.as_bytes()).filter(|glance| *glance != Glance::Notification) {
                assert_eq!(glance, from_tree(&text, 512), "{text}");
                compared += 1;
            }
        }
        assert!(compared > 50, "{compared}");
    }
}
