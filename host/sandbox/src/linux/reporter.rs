//! Telling the child's plugin what was refused.

use std::collections::HashSet;

use hotplate_protocol::link::SandboxNews;
use parking_lot::Mutex;

const MOST_REFUSALS: usize = 64;

pub struct Reporter {
    send: Box<dyn Fn(SandboxNews) + Send + Sync>,
    subjects: Mutex<HashSet<String>>,
}

impl Reporter {
    pub fn new(send: impl Fn(SandboxNews) + Send + Sync + 'static) -> Self {
        Self { send: Box::new(send), subjects: Mutex::default() }
    }

    /// Only once for each subject, since a program that is refused often tries again.
    pub fn refused(&self, subject: impl ToString, explanation: String) {
        let mut subjects = self.subjects.lock();
        if subjects.len() < MOST_REFUSALS && subjects.insert(subject.to_string()) {
            // The child chose the path or the name in it.
            (self.send)(SandboxNews::Refused(explanation.replace(char::is_control, "\u{fffd}")));
        }
    }

    pub fn ask_for(&self, host: &str) {
        (self.send)(SandboxNews::WantsHost(host.to_owned()));
    }
}
