//! Who may do what. The Unix socket's peer is the host's own user, and has no [`Permit`] because it needs none.

mod commands;
mod permit;
mod token_file;
mod tokens;

pub use commands::random_hex;
pub use permit::Permit;
pub use tokens::Tokens;
