//! JSON as text, and the numbers that serde_json would silently change. It writes NaN as `null`, and reads an integer of
//! more than 64 bits as a float.

mod finite;
mod integers;
mod scan;

pub use finite::{to_raw, write};
pub(crate) use integers::refuse_rounded;
pub use integers::refuse_wide_integers;
pub use scan::numbers_in;

/// Appends `value` as JSON. Only for this crate's own types, which always serialise.
pub(crate) fn push_json(out: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    let start = out.len();
    if serde_json::to_writer(&mut *out, value).is_err() {
        out.truncate(start);
        out.extend_from_slice(b"null");
    }
}

/// A string as it is, and any other value as JSON.
pub fn as_text(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
