//! Cutting a byte stream into frames, and repairing the text of one.

use std::borrow::Cow;

use crate::buffer::ReadBuffer;
use crate::error::{Error, ErrorCode};

/// The byte that ends every frame.
pub const FORM_FEED: u8 = 0x0C;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// Splits a stream at form feeds, looking at each byte once however it arrives.
#[derive(Debug)]
pub struct FrameSplitter {
    buffer: ReadBuffer,
    searched: usize,
    limit: usize,
}

impl FrameSplitter {
    /// `limit` is the longest frame accepted, without its form feed.
    pub fn new(limit: usize) -> Self {
        Self { buffer: ReadBuffer::default(), searched: 0, limit }
    }

    /// The vector to append newly read bytes to.
    pub fn writable(&mut self) -> &mut Vec<u8> {
        self.buffer.writable()
    }

    /// The next whole frame. After an error the stream cannot go on.
    pub fn next_frame(&mut self) -> Result<Option<&[u8]>, Error> {
        let unread = self.buffer.unread();
        let end = memchr::memchr(FORM_FEED, &unread[self.searched..]).map(|at| self.searched + at);
        if end.unwrap_or(unread.len()) > self.limit {
            let problem =
                format!("the frame is longer than the limit of {} bytes (limits.frame)", self.limit);
            return Err(Error::new(ErrorCode::TooLarge, problem));
        }
        self.searched = if end.is_some() { 0 } else { unread.len() };
        Ok(end.map(|end| &self.buffer.consume(end + 1)[..end]))
    }

    /// Drops the white space and byte order marks that have arrived ahead of the next frame.
    pub fn skip_padding(&mut self) {
        let unread = self.buffer.unread();
        let padding = unread.len() - trim_start(unread).len();
        self.buffer.consume(padding);
        self.searched = self.searched.saturating_sub(padding);
    }

    /// The bytes that are not yet part of a returned frame.
    pub fn unread(&self) -> &[u8] {
        self.buffer.unread()
    }
}

fn trim_start(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = bytes.trim_ascii_start().strip_prefix(BOM) {
        bytes = rest;
    }
    bytes.trim_ascii_start()
}

/// `frame` without the white space and byte order marks around it.
pub fn trim(frame: &[u8]) -> &[u8] {
    let mut frame = trim_start(frame);
    while let Some(rest) = frame.trim_ascii_end().strip_suffix(BOM) {
        frame = rest;
    }
    frame.trim_ascii_end()
}

/// Whether `bytes` begin with a whole JSON object, as from a client that forgot the form feed.
pub fn starts_with_whole_object(bytes: &[u8]) -> bool {
    let bytes = trim(bytes);
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<serde::de::IgnoredAny>();
    bytes.starts_with(b"{") && matches!(values.next(), Some(Ok(_)))
}

/// The frame as text that any JSON parser takes: invalid UTF-8 and lone surrogate escapes, which
/// JavaScript emits when it cuts a string inside an emoji, become U+FFFD.
pub fn repair(frame: &[u8]) -> Cow<'_, str> {
    let mut text = str::from_utf8(frame).map_or_else(|_| String::from_utf8_lossy(frame), Cow::Borrowed);
    let mut from = 0;
    while let Some(found) = text.as_bytes().get(from..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        let at = from + found;
        from = match (escaped_unit(&text, at), escaped_unit(&text, at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => at + 12,
            (Some(0xD800..=0xDFFF), _) => {
                text.to_mut().replace_range(at..at + 6, "\\ufffd");
                at + 6
            }
            _ => at + 2,
        };
    }
    text
}

fn escaped_unit(text: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok()
}

/// Whether arrays and objects in `json` nest deeper than `limit`.
pub fn nests_deeper_than(json: &[u8], limit: usize) -> bool {
    if memchr::memchr_iter(b'{', json).count() + memchr::memchr_iter(b'[', json).count() <= limit {
        return false;
    }
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    for &byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' if depth == limit => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}
