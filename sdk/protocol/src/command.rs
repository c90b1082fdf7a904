//! Commands as types.

/// The data of a command whose name and result type are known.
pub trait Command: serde::Serialize {
    /// The `commandName` on the wire.
    const NAME: &'static str;
    /// What a successful call returns.
    type Output: serde::de::DeserializeOwned;
}

/// Makes each type the [`Command`] of its own name.
#[macro_export]
macro_rules! commands {
    ($($name:ident -> $output:ty),* $(,)?) => {
        $(impl $crate::command::Command for $name {
            const NAME: &'static str = stringify!($name);
            type Output = $output;
        })*
    };
}

pub use commands;
