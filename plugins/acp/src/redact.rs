//! Keeping keys out of what an agent says. A command that it runs can print its environment, and a
//! provider's error can quote the key.

const MASK: &str = "[redacted]";
/// Shorter values are placeholders such as `none`, and masking them would mangle ordinary text.
const SHORTEST: usize = 8;

#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn new<'a>(values: impl IntoIterator<Item = &'a String>) -> Self {
        // A header is `Bearer <token>`, and the token may be quoted alone.
        let words = values.into_iter().flat_map(|value| value.split_whitespace());
        let mut secrets: Vec<String> = words.filter(|word| word.len() >= SHORTEST).map(Into::into).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets)
    }

    pub fn mask(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| {
            if text.contains(secret) { text.replace(secret, MASK) } else { text }
        })
    }

    /// Masks the next piece of a stream. An end that may be the start of a secret stays in `held`.
    pub fn mask_piece(&self, held: &mut String, piece: &str) -> String {
        let mut text = self.mask(&(std::mem::take(held) + piece));
        let longest = self.0.first().map_or(0, String::len);
        let mut ends =
            (text.len().saturating_sub(longest)..text.len()).filter(|&at| text.is_char_boundary(at));
        if let Some(at) = ends.find(|&at| self.0.iter().any(|secret| secret.starts_with(&text[at..]))) {
            *held = text.split_off(at);
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_stream_is_cut() {
        let secrets =
            Secrets::new(&["sk-sécret-1234".to_owned(), "Bearer abcabcabd".to_owned(), "none".to_owned()]);
        let text: Vec<char> = "none sk-sk-sécret-1234, abcabcabcabd and sk-s".chars().collect();
        for size in 1..text.len() {
            let mut held = String::new();
            let masked: String = text
                .chunks(size)
                .map(|piece| secrets.mask_piece(&mut held, &String::from_iter(piece)))
                .collect();
            assert_eq!(masked + &held, "none sk-[redacted], abc[redacted] and sk-s");
        }
    }
}
