//! How much of one turn's output is stored: its start as it comes, and its end once the turn is over.

const LONGEST_END: u64 = 256 * 1024;

#[derive(Clone)]
pub struct OutputBudget {
    left_for_start: u64,
    longest_end: usize,
    end: String,
    missing: u64,
}

impl OutputBudget {
    pub fn of(bytes: u64) -> Self {
        let longest_end = LONGEST_END.min(bytes / 2);
        let left_for_start = bytes - longest_end;
        Self {
            left_for_start,
            longest_end: longest_end.try_into().unwrap_or_default(),
            end: String::new(),
            missing: 0,
        }
    }

    /// Whether it has begun to hold output back.
    pub fn is_spent(&self) -> bool {
        !self.end.is_empty() || self.missing > 0
    }

    /// Returns the part of `text` that is to be stored now.
    pub fn take<'a>(&mut self, text: &'a str) -> &'a str {
        let room = if self.is_spent() { 0 } else { self.left_for_start.try_into().unwrap_or(usize::MAX) };
        let (start, rest) = text.split_at(text.floor_char_boundary(room));
        self.left_for_start -= start.len() as u64;
        self.end.push_str(rest);
        if self.end.len() > 2 * self.longest_end {
            self.trim();
        }
        start
    }

    fn trim(&mut self) {
        let cut = self.end.ceil_char_boundary(self.end.len().saturating_sub(self.longest_end));
        self.end.drain(..cut);
        self.missing += cut as u64;
    }

    /// How many bytes are missing, and what follows them.
    pub fn finish(mut self) -> (u64, String) {
        self.trim();
        (self.missing, self.end)
    }
}

#[test]
fn every_byte_is_stored_or_counted_as_missing() {
    for bytes in 0..40 {
        let (mut budget, piece) = (OutputBudget::of(bytes), "a€😀");
        let start: String = (0..4).map(|_| budget.take(piece)).collect();
        let ((missing, end), whole) = (budget.finish(), piece.repeat(4));
        let stored = (start.len() + end.len()) as u64;
        assert!(whole.starts_with(&start) && whole.ends_with(&end) && stored <= bytes, "{bytes}");
        assert_eq!(stored + missing, whole.len() as u64);
    }
}
