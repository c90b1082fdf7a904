//! One argument of a command, of which parts may be known only when it runs.

/// Stands for any text. No argument can hold it.
pub const UNKNOWN: char = '\0';

/// How many arguments a word turns into.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Count {
    #[default]
    One,
    /// One for each file that a pattern matches.
    Files,
    /// Any number, with any text.
    Any,
}

#[derive(Clone, Default)]
pub struct Word {
    /// Without its quotes.
    pub text: String,
    pub count: Count,
}

impl Word {
    pub fn known(text: &str) -> Self {
        Self { text: text.to_owned(), count: Count::One }
    }

    pub fn any() -> Self {
        Self { text: UNKNOWN.into(), count: Count::Any }
    }

    pub fn add_unknown(&mut self, count: Count) {
        self.text.push(UNKNOWN);
        if count > self.count {
            self.count = count;
        }
    }

    /// Its whole text, if that is known.
    pub fn exact(&self) -> Option<&str> {
        (!self.text.contains(UNKNOWN)).then_some(&self.text)
    }

    /// What it is sure to start with.
    pub fn start(&self) -> &str {
        self.text.split(UNKNOWN).next().unwrap_or_default()
    }

    pub fn file_name(&self) -> Self {
        Self { text: self.text.rsplit('/').next().unwrap_or_default().to_owned(), count: self.count }
    }

    pub fn is_option(&self) -> bool {
        self.text.len() > 1 && self.text.starts_with(['-', '+'])
    }

    /// Whether the next word may belong to this one, as `bob` does in `-u bob`.
    pub fn may_take_value(&self) -> bool {
        match self.text.strip_prefix("--") {
            Some(name) => !name.is_empty() && !name.contains('='),
            // Not `-0`, nor one that has its value, as `-n1` does.
            None => self.is_option() && self.text.ends_with(|last: char| last.is_ascii_alphabetic()),
        }
    }

    /// Whether it is a group of short options, such as `-lc`, that has `letter`.
    pub fn has_short_option(&self, letter: char) -> bool {
        let letters = self.text.strip_prefix('-').unwrap_or_default();
        letters.contains(letter) && letters.chars().all(|letter| letter.is_ascii_alphabetic())
    }

    /// With each `placeholder` unknown, as `{}` is after `find -exec`.
    pub fn with_unknown(&self, placeholder: &str) -> Self {
        Self { text: self.text.replace(placeholder, "\0"), count: self.count }
    }
}

/// The words with a space between them, and a variable in place of each unknown part.
pub fn joined(words: &[Word]) -> String {
    let texts: Vec<_> = words.iter().map(|word| word.text.replace(UNKNOWN, "${_}")).collect();
    texts.join(" ")
}
