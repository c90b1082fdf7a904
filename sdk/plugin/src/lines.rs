//! A child's two streams, as lines.

use std::collections::VecDeque;

use hotplate_protocol::link::Exit;

use crate::decoder::Decoder;

/// A program that never ends its line must not fill the memory.
const LONGEST_LINE: usize = 64 * 1024;

#[derive(Default)]
struct Stream {
    decoder: Decoder,
    unfinished: String,
}

impl Stream {
    fn add(&mut self, bytes: &[u8], whole: &mut VecDeque<String>) {
        for piece in self.decoder.decode(bytes).split_inclusive('\n') {
            self.unfinished.push_str(piece);
            while self.unfinished.len() > LONGEST_LINE {
                whole.push_back(
                    self.unfinished.drain(..self.unfinished.floor_char_boundary(LONGEST_LINE)).collect(),
                );
            }
            if piece.ends_with('\n') {
                whole.extend(std::mem::take(&mut self.unfinished).lines().map(String::from));
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Lines {
    output: Stream,
    error_output: Stream,
    whole: VecDeque<String>,
    exit: Option<Exit>,
}

impl Lines {
    pub fn add_output(&mut self, bytes: &[u8]) {
        self.output.add(bytes, &mut self.whole);
    }

    pub fn add_error_output(&mut self, bytes: &[u8]) {
        self.error_output.add(bytes, &mut self.whole);
    }

    pub fn end(&mut self, exit: Exit) {
        for Stream { decoder, unfinished } in [&mut self.output, &mut self.error_output] {
            self.whole
                .extend(Some(std::mem::take(unfinished) + &decoder.finish()).filter(|rest| !rest.is_empty()));
        }
        self.exit = Some(exit);
    }

    pub fn take(&mut self) -> Option<String> {
        self.whole.pop_front()
    }

    pub fn exit(&self) -> Option<Exit> {
        self.exit
    }
}

#[test]
fn lines_are_whole_wherever_the_streams_are_cut() {
    let (mut lines, long) = (Lines::default(), "x".repeat(LONGEST_LINE));
    lines.add_output(b"caf\xc3");
    lines.add_error_output(b"warning\r");
    lines.add_output(b"\xa9\n\n");
    lines.add_error_output(b"\n");
    lines.add_output(format!("{long}tail").as_bytes());
    lines.end(Exit::Code(0));
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| lines.take())), ["café", "", "warning", &long, "tail"]);
}
