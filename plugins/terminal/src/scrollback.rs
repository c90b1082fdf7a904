//! A terminal's latest output, addressed by how many bytes of UTF-8 came before it.

use std::collections::VecDeque;

use hotplate_sdk::prelude::*;

use crate::modes::Modes;
use crate::viewers::Size;

/// At least this much is kept, and at most twice as much.
const KEPT: usize = 1024 * 1024;
const LARGEST_PIECE: usize = 256 * 1024;
/// Of those that set modes.
const LONGEST_SEQUENCE: usize = 64;
/// Older output counts as written at the oldest that is kept.
const MOST_SIZES: usize = 4096;

/// The progress of `AttachTerminal`.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub text: String,
    /// The `offset` with which to carry on after this.
    pub next: u64,
    /// Bytes before `text` that were asked for and are no longer kept.
    pub skipped: u64,
    /// Escape sequences that stand in for the skipped bytes, by setting the modes that those had set.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub modes: String,
    /// It began before this reader attached, so any question to the terminal in it is old.
    pub scrollback: bool,
    /// The columns and rows that the terminal had when this was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
}

#[derive(Default)]
pub struct Scrollback {
    text: String,
    forgotten: u64,
    /// As they were where `text` starts.
    modes: Modes,
    /// Each with the offset from which it held, oldest first.
    sizes: VecDeque<(u64, Size)>,
}

impl Scrollback {
    pub fn resize(&mut self, size: Size) {
        let end = self.end();
        self.sizes.pop_back_if(|(from, _)| *from == end);
        if self.sizes.back().is_none_or(|(_, latest)| *latest != size) {
            self.sizes.push_back((end, size));
        }
        if self.sizes.len() > MOST_SIZES {
            self.sizes.pop_front();
        }
    }

    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
        if self.text.len() > 2 * KEPT {
            let cut = self.text.floor_char_boundary(self.text.len() - KEPT);
            let near = self.text.floor_char_boundary(cut - LONGEST_SEQUENCE);
            // Not within an escape sequence.
            let cut = self.text[near..cut].rfind('\x1b').map_or(cut, |start| near + start);
            self.modes.follow(&self.text[..cut]);
            self.text.drain(..cut);
            self.forgotten += cut as u64;
        }
    }

    pub fn end(&self) -> u64 {
        self.forgotten + self.text.len() as u64
    }

    /// As `after`, for a reader whose screen has the size `known`. A piece has one size, and may be only a change of that.
    pub fn sized_after(&self, offset: u64, known: Option<Size>) -> Option<Piece> {
        let start = self.forgotten + self.index_of(offset) as u64;
        let later = self.sizes.partition_point(|(from, _)| *from <= start).max(1);
        let size = self.sizes.get(later - 1).map(|(_, size)| *size);
        let resized = self.sizes.get(later).map_or(u64::MAX, |(from, _)| *from);
        match self.between(offset, resized) {
            Some(piece) => Some(Piece { size, ..piece }),
            None => (size != known).then(|| Piece { next: offset, size, ..Piece::default() }),
        }
    }

    /// `None` if nothing has come since `offset`.
    pub fn after(&self, offset: u64) -> Option<Piece> {
        self.between(offset, u64::MAX)
    }

    /// Of the first whole character from `offset` on.
    fn index_of(&self, offset: u64) -> usize {
        self.text.ceil_char_boundary(offset.saturating_sub(self.forgotten).try_into().unwrap_or(usize::MAX))
    }

    fn between(&self, offset: u64, until: u64) -> Option<Piece> {
        let (start, until) = (self.index_of(offset), self.index_of(until));
        let end = self.text.floor_char_boundary(until.min(start + LARGEST_PIECE));
        (start < end).then(|| Piece {
            text: self.text[start..end].to_owned(),
            next: self.forgotten + end as u64,
            skipped: self.forgotten.saturating_sub(offset),
            modes: if offset < self.forgotten { self.modes.sequences() } else { String::new() },
            ..Piece::default()
        })
    }
}

#[test]
fn a_reader_gets_every_byte_or_is_told_how_many_it_missed() {
    let mut scrollback = Scrollback::default();
    (0..1000).for_each(|_| scrollback.push(&"€".repeat(1000)));
    let pieces: Vec<_> =
        std::iter::successors(scrollback.after(0), |piece| scrollback.after(piece.next)).collect();
    assert!(pieces[0].skipped > 0 && pieces[1..].iter().all(|piece| piece.skipped == 0));
    assert_eq!(pieces.iter().map(|piece| piece.skipped + piece.text.len() as u64).sum::<u64>(), 3_000_000);
    assert_eq!(scrollback.after(2_999_995).unwrap().text, "€");
    assert_eq!(scrollback.after(u64::MAX), None);
}

#[test]
fn each_piece_has_the_size_that_it_was_written_at_and_a_change_alone_is_told_once() {
    let size = |columns: u16| (columns.try_into().unwrap(), std::num::NonZeroU16::MIN);
    let mut scrollback = Scrollback::default();
    for (columns, text) in [(80, "né"), (80, "e"), (90, ""), (100, "wide"), (60, "")] {
        scrollback.resize(size(columns));
        scrollback.push(text);
    }
    let next = |piece: &Piece| scrollback.sized_after(piece.next, piece.size);
    let pieces = std::iter::successors(scrollback.sized_after(0, None), next);
    let expected =
        [("née", 80), ("wide", 100), ("", 60)].map(|(text, columns)| (text.to_owned(), Some(size(columns))));
    assert_eq!(Vec::from_iter(pieces.map(|piece| (piece.text, piece.size))), expected);
}

#[test]
fn a_mode_is_not_lost_wherever_the_output_is_cut() {
    const ALTERNATE_SCREEN: &str = "\x1b[?1049h";
    for after in (KEPT - 10..=KEPT).chain([KEPT + 100]) {
        let mut scrollback = Scrollback::default();
        scrollback.push(&["a".repeat(2 * KEPT), ALTERNATE_SCREEN.to_owned(), "b".repeat(after)].concat());
        let Piece { modes, text, next, .. } = scrollback.after(0).unwrap();
        assert!((modes + &text).trim_start_matches('a').starts_with(ALTERNATE_SCREEN), "{after}");
        assert_eq!(scrollback.after(next).unwrap().modes, "");
    }
}
