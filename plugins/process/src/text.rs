//! A program's bytes as text.

/// The most of a program's output that is repeated as its answer.
const LONGEST_ANSWER: usize = 64 * 1024;

/// Decodes UTF-8 that may be cut anywhere. What is not UTF-8 becomes U+FFFD.
#[derive(Default)]
pub struct Decoder {
    /// The start of a character whose end has not arrived.
    unfinished: Vec<u8>,
}

impl Decoder {
    pub fn decode(&mut self, bytes: &[u8]) -> String {
        let mut bytes = [&self.unfinished, bytes].concat();
        let last_invalid = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_go_on = str::from_utf8(last_invalid).is_err_and(|error| error.error_len().is_none());
        self.unfinished = bytes.split_off(bytes.len() - if may_go_on { last_invalid.len() } else { 0 });
        String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }

    pub fn finish(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.unfinished)).into_owned()
    }
}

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
            bytes => format!("[the first {bytes} bytes are in the transcript]\n{}", self.text),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_text_is_the_same_however_the_bytes_are_cut(
            bytes in prop::collection::vec(prop::sample::select(b"a\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\xff".to_vec()), 0..40),
            cut in 1usize..6,
        ) {
            let mut decoder = Decoder::default();
            let text = bytes.chunks(cut).map(|chunk| decoder.decode(chunk)).collect::<String>() + &decoder.finish();
            prop_assert_eq!(text, String::from_utf8_lossy(&bytes));
        }
    }

    #[test]
    fn a_long_answer_says_what_it_left_out() {
        let mut tail = Tail::default();
        (0..100).for_each(|_| tail.push(&"€".repeat(1000)));
        let kept = "€".repeat(LONGEST_ANSWER / 3);
        assert_eq!(
            tail.finish(),
            format!("[the first {} bytes are in the transcript]\n{kept}", 300_000 - kept.len())
        );
    }
}
