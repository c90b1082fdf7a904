//! A program's bytes as text.

/// Makes text of a child's [output](crate::Output), which may be cut anywhere. What is not UTF-8 becomes U+FFFD.
pub struct Decoder(encoding_rs::Decoder);

impl Default for Decoder {
    fn default() -> Self {
        Self(encoding_rs::UTF_8.new_decoder_without_bom_handling())
    }
}

impl Decoder {
    /// The text that `bytes` complete.
    pub fn decode(&mut self, bytes: &[u8]) -> String {
        self.text_of(bytes, false)
    }

    /// What is left at the end.
    pub fn finish(&mut self) -> String {
        std::mem::take(self).text_of(b"", true)
    }

    fn text_of(&mut self, bytes: &[u8], is_last: bool) -> String {
        let mut text = String::with_capacity(self.0.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = self.0.decode_to_string(bytes, &mut text, is_last);
        text.shrink_to_fit();
        text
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
