//! An error as an HTTP response.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hotplate_protocol::{Error, ErrorCode};

pub struct Failure {
    status: u16,
    error: Error,
}

pub const STATUSES: [(ErrorCode, u16); 14] = [
    (ErrorCode::BadFrame, 400),
    (ErrorCode::InvalidData, 400),
    (ErrorCode::Unauthenticated, 401),
    (ErrorCode::Forbidden, 403),
    (ErrorCode::UnknownCommand, 404),
    (ErrorCode::NotFound, 404),
    (ErrorCode::Conflict, 409),
    (ErrorCode::Cancelled, 409),
    (ErrorCode::TooLarge, 413),
    (ErrorCode::Overloaded, 429),
    (ErrorCode::Failed, 500),
    (ErrorCode::PluginCrashed, 502),
    (ErrorCode::Unavailable, 503),
    (ErrorCode::Timeout, 504),
];

impl Failure {
    pub fn with_status(status: u16, error: Error) -> Self {
        Self { status, error }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = STATUSES.iter().find(|(code, _)| *code == error.code).map_or(500, |(_, status)| *status);
        Self { status, error }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = super::json(serde_json::json!({ "error": self.error }).to_string());
        *response.status_mut() =
            StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        if self.status == 401 {
            // Not Basic: a browser would ask for a password, and then send it with every site's requests.
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
