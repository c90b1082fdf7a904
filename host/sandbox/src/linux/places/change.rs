//! What a child asks to do at a path, and why it may not.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Also a pipe or a socket.
    File,
    Directory,
    Symlink,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// Making it, or changing what it holds.
    Write(Kind),
    /// Renaming a directory to or from here, which moves all that is in it.
    MoveDirectory,
    /// Giving a file a further name, or another one.
    Rename,
    Remove,
    /// Its mode, owner or extended attributes.
    Attributes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Outside,
    /// It is in a place that the child may write, but would make another program run code later.
    Protected,
}
