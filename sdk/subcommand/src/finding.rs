//! One line of `hotplate doctor`.

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    /// Some feature will not work, or may not.
    Warning,
    /// Not installed, and needed only by those who want it.
    Absent,
    /// No task can run on an agent.
    Problem,
}

#[derive(Serialize)]
pub struct Finding {
    pub subject: String,
    pub health: Health,
    pub found: String,
    pub remedies: Vec<String>,
}

impl Finding {
    pub fn ok(subject: &str, found: impl ToString) -> Self {
        Self {
            subject: subject.to_owned(),
            health: Health::Ok,
            found: found.to_string(),
            remedies: Vec::new(),
        }
    }

    #[must_use]
    pub fn but(mut self, health: Health, remedy: impl ToString) -> Self {
        self.health = health;
        self.remedies.push(remedy.to_string());
        self
    }
}
