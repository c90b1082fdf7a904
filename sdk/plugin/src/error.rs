use std::fmt;

use hotplate_protocol::ErrorCode;

/// What a handler returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A call's failure, as its caller will see it. Any other error becomes one through `?`, with the code
/// `failed`.
#[derive(Clone, Debug)]
pub struct Error(pub(crate) hotplate_protocol::Error);

impl Error {
    /// An error with a code of your choice.
    pub fn new(code: ErrorCode, message: impl fmt::Display) -> Self {
        Self(hotplate_protocol::Error::new(code, message))
    }

    /// A `failed` error.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::Failed, message)
    }

    /// An `invalid_data` error about the field or setting at `path`.
    pub fn invalid(path: impl Into<String>, problem: impl fmt::Display) -> Self {
        Self(hotplate_protocol::Error::invalid(path, problem))
    }

    pub(crate) fn job_cancelled() -> Self {
        Self::new(ErrorCode::Cancelled, "the job was cancelled")
    }

    /// The code that the caller will see.
    pub fn code(&self) -> ErrorCode {
        self.0.code
    }

    /// Marks it, so that a program can tell it from others of its code without reading the message.
    #[must_use]
    pub fn with_reason(self, reason: &str) -> Self {
        Self(self.0.with_reason(reason))
    }

    /// Whether it is that of a [spawn](crate::Context::spawn) whose program could not start, and so has done nothing.
    pub fn is_of_unstarted_program(&self) -> bool {
        self.0.code != ErrorCode::InvalidData && self.0.path.as_deref() == Some(hotplate_protocol::PROGRAM)
    }

    /// The field or other place at fault, if it names one.
    pub fn path(&self) -> Option<&str> {
        self.0.path.as_deref()
    }

    /// What [`Error::with_reason`] has marked it with.
    pub fn reason(&self) -> Option<&str> {
        self.0.reason.as_deref()
    }

    /// For the host's bridge to scripts, and not part of the SDK.
    #[doc(hidden)]
    pub fn __wire(&self) -> &hotplate_protocol::Error {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl<E: std::error::Error + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        let error: &dyn std::error::Error = &error;
        if let Some(coded) = error.downcast_ref::<hotplate_protocol::Error>() {
            return Self(coded.clone());
        }
        let causes = std::iter::successors(Some(error), |error| error.source());
        // Some errors repeat their cause in their own text.
        let add = |text: String, cause: String| {
            if text.contains(&cause) { text } else { format!("{text}: {cause}") }
        };
        Self::failed(causes.map(ToString::to_string).reduce(add).unwrap_or_default())
    }
}
