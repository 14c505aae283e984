//! Turns a line or a body into JSON, reading past flaws so that one flaw does not hide everything behind it.

use bytes::Bytes;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{
    driver::{Flaw, Limits},
    protocol::{
        Kind,
        json::{self, Unparsable},
    },
};

/// The most text that is held back as the possible start of a message of several lines.
const HELD_BYTES: usize = 1 << 20;
/// The most text that is parsed in search of the end of such a message.
const REREAD_BYTES: usize = 8 << 20;

/// Bytes with their JSON, which is null if they hold none.
pub struct Piece {
    pub bytes: Bytes,
    pub value: Value,
    pub flaw: Option<Flaw>,
}

/// The JSON is beyond one of our limits, which this names.
pub struct Excess(pub String);

pub struct Decoder {
    limits: Limits,
    held: Vec<u8>,
    /// Bytes of `held` that were parsed in vain, counted each time.
    reread: usize,
}

impl Decoder {
    pub fn new(limits: Limits) -> Self {
        Self { limits, held: Vec::new(), reread: 0 }
    }

    /// Decodes an HTTP body or the data of an event.
    pub fn body(&self, bytes: Bytes) -> Result<Piece, Excess> {
        self.weigh(&bytes)?;
        match self.parse(&bytes) {
            (Err(Unparsable::TooDeep), _) => Err(self.too_deep()),
            (Err(reason), _) => Ok(not_json(bytes, &reason)),
            (Ok(value), flaw) => Ok(Piece { bytes, value, flaw }),
        }
    }

    /// Decodes one line of stdout into `pieces`.
    pub fn line(&mut self, line: Bytes, pieces: &mut Vec<Piece>) -> Result<(), Excess> {
        self.weigh(&line)?;
        let (parsed, flaw) = self.parse(&line);
        let stands_alone = parsed.as_ref().is_ok_and(|value| Kind::of(value) != Kind::Other);
        if !self.held.is_empty() && !stands_alone && self.held.len() < HELD_BYTES && self.reread < REREAD_BYTES {
            return self.continue_held(&line, pieces);
        }
        pieces.extend(self.release());
        match parsed {
            Ok(value) => pieces.push(Piece { bytes: line, value, flaw }),
            Err(Unparsable::TooDeep) => return Err(self.too_deep()),
            Err(Unparsable::Incomplete) if line.starts_with(b"{") => (self.held, self.reread) = (line.into(), 0),
            Err(reason) => self.salvage(line, &reason, pieces),
        }
        Ok(())
    }

    /// Takes the text that was held back and never became a message.
    pub fn release(&mut self) -> Option<Piece> {
        (!self.held.is_empty()).then(|| not_json(std::mem::take(&mut self.held).into(), &Unparsable::Incomplete))
    }

    fn continue_held(&mut self, line: &[u8], pieces: &mut Vec<Piece>) -> Result<(), Excess> {
        self.held.push(b'\n');
        self.held.extend_from_slice(line);
        // Parsing after every line would be quadratic; an indented line is not the last of pretty-printed JSON.
        if line.starts_with(b" ") || line.starts_with(b"\t") || !line.trim_ascii_end().ends_with(b"}") {
            return Ok(());
        }
        let bytes = Bytes::from(std::mem::take(&mut self.held));
        self.reread += bytes.len();
        // A raw newline inside a string is the other way in which a message comes to span lines.
        let joined: Vec<u8> = bytes.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }).collect();
        match self.parse(&joined).0 {
            Ok(value) => pieces.push(Piece { bytes, value, flaw: Some(Flaw::SpansLines) }),
            Err(Unparsable::TooDeep) => return Err(self.too_deep()),
            Err(Unparsable::Incomplete) => self.held = bytes.into(),
            Err(reason) => pieces.push(not_json(bytes, &reason)),
        }
        Ok(())
    }

    /// Finds the messages in a line that is not one JSON value: behind stray text, or one after another.
    fn salvage(&self, line: Bytes, reason: &Unparsable, pieces: &mut Vec<Piece>) {
        let start = memchr::memmem::find(&line, b"{\"").unwrap_or(line.len());
        let mut values = serde_json::Deserializer::from_slice(&line[start..]).into_iter::<IgnoredAny>();
        let mut end = start;
        while let Some(Ok(_)) = values.next() {
            let from = std::mem::replace(&mut end, start + values.byte_offset());
            let (Ok(value), _) = self.parse(&line[from..end]) else { break };
            if Kind::of(&value) == Kind::Other {
                end = from;
                break;
            }
            let is_followed_by_text = !matches!(line[end..].trim_ascii_start(), [] | [b'{', ..]);
            let flaw = match (start, is_followed_by_text) {
                (1.., _) => Flaw::StrayText(0..start),
                (0, true) => Flaw::StrayText(end..line.len()),
                (0, false) => Flaw::SharesLine,
            };
            pieces.push(Piece { bytes: line.clone(), value, flaw: Some(flaw) });
        }
        if end == start {
            pieces.push(not_json(line, reason));
        }
    }

    fn weigh(&self, bytes: &[u8]) -> Result<(), Excess> {
        // Within the default depth no byte costs more than this, so a short message needs no look.
        const HEAVIEST_BYTE: usize = 1024;
        let room = self.limits.max_footprint();
        let fits = bytes.len() <= room / HEAVIEST_BYTE || json::footprint(bytes) <= room;
        if fits { Ok(()) } else { Err(Excess(self.limits.too_many_values())) }
    }

    fn too_deep(&self) -> Excess {
        Excess(format!("JSON nested more than {} deep (--max-depth)", self.limits.max_depth))
    }

    fn parse(&self, bytes: &[u8]) -> (Result<Value, Unparsable>, Option<Flaw>) {
        match str::from_utf8(bytes) {
            Ok(text) => (json::parse(text, self.limits.max_depth), None),
            Err(error) => {
                let start = error.valid_up_to();
                let flaw = Flaw::NotUtf8(start..start + error.error_len().unwrap_or(1));
                (json::parse(&String::from_utf8_lossy(bytes), self.limits.max_depth), Some(flaw))
            }
        }
    }
}

fn not_json(bytes: Bytes, reason: &Unparsable) -> Piece {
    Piece { bytes, value: Value::Null, flaw: Some(Flaw::NotJson(reason.to_string())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MESSAGE: &str = r#"{"jsonrpc":"2.0","id":1,"result":{}}"#;

    fn decode(text: &str) -> Vec<(Kind, Option<Flaw>)> {
        let (mut decoder, mut pieces) = (Decoder::new(Limits::default()), Vec::new());
        for line in text.split('\n') {
            assert!(decoder.line(Bytes::from(line.to_owned()), &mut pieces).is_ok());
        }
        pieces.into_iter().map(|piece| (Kind::of(&piece.value), piece.flaw)).collect()
    }

    #[test]
    fn flawed_messages_are_still_read() {
        let pretty = format!("{:#}", MESSAGE.parse::<Value>().unwrap());
        assert_eq!(decode(&pretty), [(Kind::Response, Some(Flaw::SpansLines))]);
        assert_eq!(decode(&format!("up…{MESSAGE}")), [(Kind::Response, Some(Flaw::StrayText(0..5)))]);
        assert_eq!(decode(&MESSAGE.repeat(2)), vec![(Kind::Response, Some(Flaw::SharesLine)); 2]);
    }

    #[test]
    fn an_open_brace_does_not_swallow_the_next_message() {
        let pieces = decode(&format!("{{\n{MESSAGE}\r"));
        assert!(matches!(pieces[..], [(Kind::Other, Some(Flaw::NotJson(_))), (Kind::Response, None)]));
    }
}
