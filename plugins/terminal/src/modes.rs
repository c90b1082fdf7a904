//! The lasting modes that a program has put its terminal in, such as the alternate screen.

/// Cursor keys, wrapping, the cursor, the alternate screen, the keypad, the mouse, focus reports and bracketed paste.
const KEPT: [u16; 15] = [1, 7, 9, 25, 47, 66, 1000, 1002, 1003, 1004, 1006, 1016, 1047, 1049, 2004];
const ON_BY_DEFAULT: [u16; 2] = [7, 25];
const KEYPAD: u16 = 66;

/// Each mode that has been set or reset, in the order of their last changes: some undo others.
#[derive(Default)]
pub struct Modes(Vec<(u16, bool)>);

impl vte::Perform for Modes {
    fn esc_dispatch(&mut self, intermediates: &[u8], _: bool, byte: u8) {
        match (intermediates, byte) {
            ([], b'c') => self.0.iter_mut().for_each(|(mode, is_on)| *is_on = ON_BY_DEFAULT.contains(mode)),
            ([], b'=' | b'>') => self.set(KEYPAD, byte == b'='),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, modes: &vte::Params, intermediates: &[u8], _: bool, action: char) {
        if let (b"?", 'h' | 'l') = (intermediates, action) {
            modes.iter().flatten().for_each(|&mode| self.set(mode, action == 'h'));
        }
    }
}

impl Modes {
    /// `output` must not start or end within an escape sequence.
    pub fn follow(&mut self, output: &str) {
        vte::Parser::new().advance(self, output.as_bytes());
    }

    fn set(&mut self, mode: u16, is_on: bool) {
        if KEPT.contains(&mode) {
            self.0.retain(|(known, _)| *known != mode);
            self.0.push((mode, is_on));
        }
    }

    /// What puts a terminal in these modes, whichever of the output it has seen.
    pub fn sequences(&self) -> String {
        let sequence = |&(mode, is_on): &(u16, bool)| match (mode, is_on) {
            // 1049 would also move the cursor, to where it may never have been saved.
            (1049, false) => "\x1b[?1047l".to_owned(),
            _ => format!("\x1b[?{mode}{}", if is_on { 'h' } else { 'l' }),
        };
        self.0.iter().map(sequence).collect()
    }
}

#[test]
fn only_the_last_change_of_a_mode_counts() {
    let mut modes = Modes::default();
    modes.follow("[?7l\x1b[?25l\x1b[?1049;1h\x1b=\x1b[?2026h\x1b[?1$p\x1b[?99999999h\x1b[?é\x1b[?25hé\x1b");
    assert_eq!(modes.sequences(), "\x1b[?1049h\x1b[?1h\x1b[?66h\x1b[?25h");
    modes.follow("\x1bc");
    assert_eq!(modes.sequences(), "\x1b[?1047l\x1b[?1l\x1b[?66l\x1b[?25h");
}
