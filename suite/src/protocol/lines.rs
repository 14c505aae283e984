//! Newline-delimited framing.

use bytes::{Bytes, BytesMut};

/// A message grew past the size limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge;

/// Splits a byte stream into lines.
#[derive(Debug)]
pub struct LineDecoder {
    buffer: BytesMut,
    /// How much of the buffer is known to hold no newline, so that a long line is scanned once.
    scanned: usize,
    limit: usize,
}

impl LineDecoder {
    /// A decoder that refuses lines longer than `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { buffer: BytesMut::new(), scanned: 0, limit }
    }

    /// Adds bytes that were read.
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// The next whole line, without its newline.
    pub fn next_line(&mut self) -> Result<Option<Bytes>, TooLarge> {
        let end = memchr::memchr(b'\n', &self.buffer[self.scanned..]).map(|found| self.scanned + found);
        if end.unwrap_or(self.buffer.len()) > self.limit {
            return Err(TooLarge);
        }
        self.scanned = if end.is_some() { 0 } else { self.buffer.len() };
        Ok(end.map(|end| self.buffer.split_to(end + 1).freeze().slice(..end)))
    }

    /// The bytes after the last newline.
    pub fn unfinished(&self) -> &[u8] {
        &self.buffer
    }

    /// Takes the bytes after the last newline.
    pub fn take_unfinished(&mut self) -> Bytes {
        self.scanned = 0;
        self.buffer.split().freeze()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_do_not_depend_on_reads() {
        let mut decoder = LineDecoder::new(4);
        let mut lines = Vec::new();
        for byte in b"ab\n\nc\r\nrest" {
            decoder.push(&[*byte]);
            lines.extend(decoder.next_line().unwrap());
        }
        assert_eq!(lines, ["ab", "", "c\r"]);
        assert_eq!(decoder.unfinished(), b"rest");
        decoder.push(b"!");
        assert_eq!(decoder.next_line(), Err(TooLarge));
    }
}
