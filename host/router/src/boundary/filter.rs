//! Which events a subscriber wants.

use hotplate_protocol::Error;
use hotplate_protocol::host::Subscribe;

use super::event::Event;
use crate::base::Glob;

/// Every published event is matched against every glob, so a client may not make that expensive.
const MOST_GLOBS: usize = 256;
const LONGEST_GLOB: usize = 256;

/// The default admits the events that plugins declare as default.
#[derive(Default)]
pub struct Filter {
    names: Option<Vec<Glob>>,
    directory: Option<String>,
    subject: Option<String>,
}

impl Filter {
    pub fn new(
        globs: Option<&[String]>,
        directory: Option<String>,
        subject: Option<String>,
    ) -> Result<Self, Error> {
        Self::check_globs("events", globs.unwrap_or_default())?;
        Ok(Self {
            names: globs.map(|globs| globs.iter().map(|glob| Glob::new(glob)).collect()),
            directory,
            subject,
        })
    }

    pub fn check_globs(field: &str, globs: &[String]) -> Result<(), Error> {
        if globs.len() > MOST_GLOBS || globs.iter().any(|glob| glob.len() > LONGEST_GLOB) {
            let problem = format!("at most {MOST_GLOBS} globs, of at most {LONGEST_GLOB} bytes each");
            return Err(Error::invalid(field, problem));
        }
        Ok(())
    }

    pub fn everything() -> Self {
        Self { names: Some(vec![Glob::new("*")]), ..Self::default() }
    }

    pub fn nothing() -> Self {
        Self { names: Some(Vec::new()), ..Self::default() }
    }

    /// The request that gives this filter, and the events after `since`.
    pub(crate) fn resuming(&self, since: u64) -> Subscribe {
        Subscribe {
            events: self.names.as_ref().map(|globs| globs.iter().map(Glob::pattern).collect()),
            directory: self.directory.clone(),
            subject: self.subject.clone(),
            since: Some(since),
            host_id: None,
        }
    }

    pub(crate) fn is_for_defaults(&self) -> bool {
        self.names.is_none()
    }

    /// A plugin hears of another host's work only if it waits for that very subject, or it would act on it a second time.
    pub(crate) fn admits_for_plugin(&self, event: &Event) -> bool {
        (!event.reach().is_foreign || self.subject.is_some()) && self.admits(event)
    }

    pub fn admits(&self, event: &Event) -> bool {
        let head = event.head();
        // An event with no directory is about the host, and so concerns every directory.
        (self.directory.is_none() || head.directory.is_none() || self.directory == head.directory)
            && (self.subject.is_none() || self.subject == head.subject)
            && self
                .names
                .as_ref()
                .map_or(event.is_default(), |globs| globs.iter().any(|glob| glob.matches(&head.name)))
    }
}
