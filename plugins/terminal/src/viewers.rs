//! The size that each connection has asked for, so that one which leaves does not leave its size to the others.

use std::num::NonZeroU16;

/// An HTTP request is a connection too, and no event says when that has gone.
const MOST: usize = 256;

/// Columns and rows.
pub type Size = (NonZeroU16, NonZeroU16);

struct Viewer {
    client: String,
    size: Option<Size>,
    is_attached: bool,
}

/// The last has resized most recently.
#[derive(Default)]
pub struct Viewers(Vec<Viewer>);

impl Viewers {
    pub fn attach(&mut self, client: &str) {
        match self.0.iter_mut().find(|viewer| viewer.client == client) {
            Some(viewer) => viewer.is_attached = true,
            None => self.add(Viewer { client: client.to_owned(), size: None, is_attached: true }),
        }
    }

    pub fn resize(&mut self, client: &str, size: Size) {
        let is_attached = self.take(client).is_some_and(|viewer| viewer.is_attached);
        self.add(Viewer { client: client.to_owned(), size: Some(size), is_attached });
    }

    /// Returns the size that should hold now. That of a client which never attached, such as a command line, stays.
    pub fn leave(&mut self, client: &str) -> Option<Size> {
        self.take(client).filter(|viewer| viewer.is_attached)?.size?;
        self.0.iter().rev().filter(|viewer| viewer.is_attached).find_map(|viewer| viewer.size)
    }

    fn take(&mut self, client: &str) -> Option<Viewer> {
        self.0.extract_if(.., |viewer| viewer.client == client).next()
    }

    fn add(&mut self, viewer: Viewer) {
        if self.0.len() >= MOST {
            self.0.remove(self.0.iter().position(|old| !old.is_attached).unwrap_or(0));
        }
        self.0.push(viewer);
    }
}
