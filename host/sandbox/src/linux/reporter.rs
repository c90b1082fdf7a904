//! Telling the child's plugin what was refused, without flooding it: a program that is refused often tries again.

use std::time::{Duration, Instant};

use hotplate_protocol::link::SandboxNews;
use parking_lot::Mutex;

/// An agent runs for many turns, so what has been told is forgotten after this.
const REMEMBERED: Duration = Duration::from_secs(60);
const MOST_IN_ALL: usize = 32;
const MOST_OF_A_SUBJECT: usize = 4;

struct Told {
    at: Instant,
    subject: String,
    explanation: String,
}

pub struct Reporter {
    send: Box<dyn Fn(SandboxNews) + Send + Sync>,
    told: Mutex<Vec<Told>>,
}

impl Reporter {
    pub fn new(send: impl Fn(SandboxNews) + Send + Sync + 'static) -> Self {
        Self { send: Box::new(send), told: Mutex::default() }
    }

    /// The subject is a host, or a directory.
    pub fn refused(&self, subject: impl ToString, explanation: String) {
        let (subject, mut told) = (subject.to_string(), self.told.lock());
        told.retain(|told| told.at.elapsed() < REMEMBERED);
        if told.len() < MOST_IN_ALL
            && told.iter().filter(|told| told.subject == subject).count() < MOST_OF_A_SUBJECT
            && told.iter().all(|told| told.explanation != explanation)
        {
            // The child chose the path or the name in it.
            (self.send)(SandboxNews::Refused(explanation.replace(char::is_control, "\u{fffd}")));
            told.push(Told { at: Instant::now(), subject, explanation });
        }
    }

    pub fn ask_for(&self, host: &str) {
        (self.send)(SandboxNews::WantsHost(host.to_owned()));
    }
}
