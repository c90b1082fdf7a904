use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why a call failed, for programs. The message is for people.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    BadFrame,
    UnknownCommand,
    InvalidData,
    NotFound,
    Conflict,
    Unauthenticated,
    Forbidden,
    TooLarge,
    Overloaded,
    Timeout,
    Cancelled,
    PluginCrashed,
    Unavailable,
    /// Anything else, including codes added after this program was built.
    #[serde(other)]
    Failed,
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The host's values for [`Error::reason`].
pub mod reason {
    /// There is no such job now. It is not a job's own `not_found`.
    pub const NOT_RUNNING: &str = "not_running";
    /// The last frame on a connection to a host that has been replaced. No call that is still unanswered has run, so
    /// connect again and repeat them.
    pub const RESTARTED: &str = "restarted";
}

/// The `path` of a spawn's error, which plugins of any release pass on.
pub const PROGRAM: &str = "program";

/// The failed outcome of a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    pub code: ErrorCode,
    pub message: String,
    /// For `invalid_data`, the field at fault, such as `configuration.runner`. For a spawn that has started
    /// nothing, `program`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Tells apart failures of one code, where a program must. A plugin may have its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Error {
    pub fn new(code: ErrorCode, message: impl fmt::Display) -> Self {
        Self { code, message: message.to_string(), path: None, reason: None }
    }

    #[must_use]
    pub fn with_reason(self, reason: &str) -> Self {
        Self { reason: Some(reason.to_owned()), ..self }
    }

    /// Marks the failure of a spawn that has started nothing.
    #[doc(hidden)]
    #[must_use]
    pub fn of_program(self) -> Self {
        Self { path: Some(PROGRAM.to_owned()), ..self }
    }

    /// For a result or progress that its receiver cannot hold.
    #[doc(hidden)]
    pub fn unreadable_answer(problem: impl fmt::Display) -> Self {
        Self::new(
            ErrorCode::TooLarge,
            format_args!("the command has run, but its answer cannot be read: {problem}"),
        )
    }

    /// Its JSON Schema.
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(Self).to_value()
    }

    /// An `invalid_data` error that reads `path: problem`.
    pub fn invalid(path: impl Into<String>, problem: impl fmt::Display) -> Self {
        let path = path.into();
        let error = Self::new(ErrorCode::InvalidData, format_args!("{path}: {problem}"));
        Self { path: Some(path), ..error }
    }
}
