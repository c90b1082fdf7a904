//! Results and errors as HTTP responses.

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hotplate_protocol::{Error, ErrorCode};

pub fn json(body: impl Into<Body>) -> Response {
    ([("content-type", "application/json")], body.into()).into_response()
}

/// A whole response, for a connection that there is no room to read.
pub fn refusal_bytes(error: Error) -> Vec<u8> {
    let failure = Failure::from(error);
    let (status, body) = (failure.status(), failure.body());
    let headers =
        format!("content-type: application/json\r\ncontent-length: {}\r\nconnection: close", body.len());
    format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").into()
}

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

    fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    fn body(&self) -> String {
        serde_json::json!({ "error": self.error }).to_string()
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
        let mut response = json(self.body());
        *response.status_mut() = self.status();
        if self.status == 401 {
            // Not Basic: a browser would ask for a password, and then send it with every site's requests.
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
