//! JSON that the host makes, and JSON that it passes on unread.

use hotplate_protocol::frame::FORM_FEED;
use hotplate_protocol::{Error, ErrorCode};

/// The JSON of one of the host's own types.
pub fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_else(|_| b"null".to_vec())
}

/// Refuses a plugin's JSON that would break the frame it is put in. It is not parsed: that is the cost
/// that passing it on raw avoids.
pub fn check_payload(json: &[u8], limit: usize) -> Result<(), Error> {
    if json.len() > limit {
        let problem = format!(
            "the plugin's answer of {} bytes does not fit in a frame of {limit} (limits.frame)",
            json.len()
        );
        return Err(Error::new(ErrorCode::TooLarge, problem));
    }
    if json.is_empty() || memchr::memchr(FORM_FEED, json).is_some() {
        return Err(Error::new(ErrorCode::Failed, "the plugin's answer is not JSON"));
    }
    Ok(())
}
