//! A program's bytes as text.

/// Makes text of a child's [output](crate::Output), which may be cut anywhere. What is not UTF-8 becomes U+FFFD.
#[derive(Default)]
pub struct Decoder {
    /// The start of a character whose end has not arrived.
    unfinished: Vec<u8>,
}

impl Decoder {
    /// The text that `bytes` complete.
    pub fn decode(&mut self, bytes: &[u8]) -> String {
        let mut bytes = [&self.unfinished, bytes].concat();
        let last_invalid = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_go_on = str::from_utf8(last_invalid).is_err_and(|error| error.error_len().is_none());
        self.unfinished = bytes.split_off(bytes.len() - if may_go_on { last_invalid.len() } else { 0 });
        String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }

    /// What is left at the end.
    pub fn finish(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.unfinished)).into_owned()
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
}
