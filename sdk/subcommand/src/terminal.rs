//! Asking the person at the terminal.

use std::io::{IsTerminal, Write};

use tokio::sync::mpsc;

pub fn is_present() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Shown rather than removed: a person must see all of what they approve, with nothing able to overwrite it.
fn with_controls_visible(text: &str) -> String {
    let is_hidden = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().map(|c| if is_hidden(c) { c.escape_default().collect() } else { String::from(c) }).collect()
}

pub fn is_yes(line: &str) -> bool {
    matches!(&*line.trim().to_lowercase(), "y" | "yes")
}

/// The text of an answer that rejects something, if it says more than that.
pub fn reason_in(line: String) -> Option<String> {
    (!is_yes(&line) && !matches!(&*line.trim().to_lowercase(), "" | "n" | "no")).then_some(line)
}

/// From its first question on, it takes all of standard input.
#[derive(Default)]
pub struct Prompter {
    typed: Option<mpsc::UnboundedReceiver<String>>,
}

impl Prompter {
    pub fn show(&mut self, text: &str, prompt: &str) {
        // A `y` that was typed before this question must not answer it.
        let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
        let typed = self.typed.get_or_insert_with(|| {
            let (sender, typed) = mpsc::unbounded_channel();
            std::thread::spawn(move || {
                std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
            });
            typed
        });
        while typed.try_recv().is_ok() {}
        let _ = write!(std::io::stderr(), "\n{}\n{prompt} ", with_controls_visible(text.trim_end()));
    }

    /// What is on the screen has been settled by someone else.
    pub fn withdraw(&self) {
        let _ = writeln!(std::io::stderr(), "(no longer waiting)");
    }

    /// It is empty at the end of input. Cancel safe.
    pub async fn line(&mut self) -> String {
        match &mut self.typed {
            Some(typed) => typed.recv().await.unwrap_or_default(),
            None => std::future::pending().await,
        }
    }
}
