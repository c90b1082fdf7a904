//! What the rules make of a tool.

#[derive(Debug, PartialEq)]
pub enum Decision {
    Approve,
    Ask,
    /// With the reason.
    Refuse(String),
}
