//! The host's part in a sandbox: saying what it keeps from every one, and knowing a process that is in one.

mod fence;
#[cfg(target_os = "linux")]
pub mod mark;

pub use fence::fence_of;

#[cfg(not(target_os = "linux"))]
pub mod mark {
    pub fn set(_: &std::path::Path) -> std::io::Result<()> {
        Ok(())
    }

    pub fn may_be_on(_: i32) -> bool {
        false
    }
}
