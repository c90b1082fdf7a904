//! The end of a program's output, which is its answer.

/// The most of a program's output that is repeated as its answer.
const LONGEST_ANSWER: usize = 64 * 1024;

/// The end of a text of any length.
#[derive(Default)]
pub struct Tail {
    text: String,
    left_out: usize,
}

impl Tail {
    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
        if self.text.len() > 2 * LONGEST_ANSWER {
            self.trim();
        }
    }

    fn trim(&mut self) {
        let cut = self.text.ceil_char_boundary(self.text.len().saturating_sub(LONGEST_ANSWER));
        self.text.drain(..cut);
        self.left_out += cut;
    }

    pub fn finish(mut self) -> String {
        self.trim();
        match self.left_out {
            0 => self.text,
            bytes => format!("[the first {bytes} bytes are not repeated here]\n{}", self.text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_answer_says_what_it_left_out() {
        let mut tail = Tail::default();
        (0..100).for_each(|_| tail.push(&"€".repeat(1000)));
        let kept = "€".repeat(LONGEST_ANSWER / 3);
        assert_eq!(
            tail.finish(),
            format!("[the first {} bytes are not repeated here]\n{kept}", 300_000 - kept.len())
        );
    }
}
