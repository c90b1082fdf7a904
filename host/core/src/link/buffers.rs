//! The sizes of a link's buffers.

/// A buffer that one huge message has grown is not kept.
pub const LARGEST_KEPT_BUFFER: usize = 1024 * 1024;
/// Replies need no credit, so this is what bounds them. A sender's wait is short, because the host never stops reading.
pub const MOST_PENDING: usize = 4 * 1024 * 1024;
