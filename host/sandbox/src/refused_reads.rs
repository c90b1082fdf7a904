//! The kernel refuses a read without telling the host, so this finds one in what the child prints.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hotplate_protocol::link::Spawn;
use memchr::memmem;

use crate::fence::Fence;

/// A program may print a path and its error in several pieces.
const KEPT_OUTPUT: usize = 1024;

/// For one of a child's streams.
pub struct RefusedReads<'a> {
    unexplained: Vec<&'a Path>,
    recent: Vec<u8>,
}

impl<'a> RefusedReads<'a> {
    pub fn new(fence: &'a Fence, spawn: &'a Spawn) -> Self {
        let is_hidden = |secret: &&Path| !fence.readable.iter().any(|given| secret.starts_with(given));
        let mut unexplained = Vec::from_iter(fence.secrets_for(spawn).map(AsRef::as_ref).filter(is_hidden));
        unexplained.sort_unstable();
        unexplained.dedup();
        Self { unexplained, recent: Vec::new() }
    }

    /// Tells of each secret once.
    pub fn explain(&mut self, output: &[u8]) -> Vec<String> {
        self.recent.drain(..self.recent.len().saturating_sub(KEPT_OUTPUT));
        self.recent.extend_from_slice(output);
        let holds = |text: &[u8]| memmem::find(&self.recent, text).is_some();
        if !holds(b"enied") && !holds(b"EACCES") {
            return Vec::new();
        }
        let named = self.unexplained.extract_if(.., |secret| holds(secret.as_os_str().as_bytes()));
        let explain = |secret: &Path| {
            format!(
                "The sandbox keeps {} secret. To allow reading there, add it to sandbox.readable.",
                secret.display()
            )
        };
        named.map(explain).collect()
    }
}

#[test]
fn a_refusal_is_explained_once_wherever_the_output_is_cut() {
    let (fence, spawn) = (
        Fence { unreadable: vec!["/a/key".into(), "/a/other".into()], ..Fence::default() },
        Spawn::default(),
    );
    let output = b"cat: /a/key: Permission denied\ncat: /a/key: Permission denied\n";
    for size in 1..output.len() {
        let mut reads = RefusedReads::new(&fence, &spawn);
        let explanations = Vec::from_iter(output.chunks(size).flat_map(|piece| reads.explain(piece)));
        assert!(matches!(&explanations[..], [only] if only.contains("/a/key")), "{explanations:?}");
    }
}
