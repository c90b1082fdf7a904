//! Starting a program without first copying this process, which costs a keeper more than all else that it does.
//!
//! `posix_spawn` does the same, but cannot set the signal that a child gets when its parent dies.

#![allow(unsafe_code)]

use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use rustix::process::{Pid, WaitOptions};

/// In units of 16 bytes. `execvp` also needs one for each argument.
const STACK: usize = 16 * 1024;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

fn pointers_to(texts: &[CString]) -> Vec<*const c_char> {
    texts.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect()
}

/// Runs `prepare` and then the program of `command`, with its arguments and no variables but those that it sets.
///
/// # Safety
/// This process must have one thread. `prepare` runs in its memory, and must not panic or close a descriptor.
pub unsafe fn spawn(
    command: &Command,
    [stdin, stdout, stderr]: &[OwnedFd; 3],
    prepare: impl Fn() -> io::Result<()>,
) -> io::Result<Pid> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let words = words.map(|word| CString::new(word.as_bytes())).collect::<Result<Vec<_>, _>>()?;
    let variables = command.get_envs().filter_map(|(name, value)| Some([name, value?].map(OsStr::as_bytes)));
    let variables = variables.map(|pair| CString::new(pair.join(&b'='))).collect::<Result<Vec<_>, _>>()?;
    let (words, variables) = (pointers_to(&words), pointers_to(&variables));
    let execute = || {
        rustix::stdio::dup2_stdin(stdin)?;
        rustix::stdio::dup2_stdout(stdout)?;
        rustix::stdio::dup2_stderr(stderr)?;
        prepare()?;
        // SAFETY: both lists end with a null and outlive the call, and no other thread reads `environ`.
        unsafe {
            // Rust ignores it, which the program would inherit.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            // So that the search follows the child's own `PATH`.
            environ = variables.as_ptr();
            libc::execvp(words[0], words.as_ptr());
        }
        Err::<(), _>(io::Error::last_os_error())
    };
    let (mut failure, mut stack) = (None, Vec::<u128>::with_capacity(STACK + words.len()));
    let mut child: &mut dyn FnMut() = &mut || failure = execute().err();
    // SAFETY: the child has a stack of its own, and this thread waits until it has executed or ended.
    let pid = unsafe {
        let (own_variables, top) = (environ, stack.spare_capacity_mut().as_mut_ptr_range().end);
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        let pid = libc::clone(run_child, top.cast(), flags, (&raw mut child).cast());
        environ = own_variables;
        pid
    };
    let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?;
    failure.map_or(Ok(pid), |failure| {
        let _ = rustix::process::waitpid(Some(pid), WaitOptions::empty());
        Err(failure)
    })
}

extern "C" fn run_child(child: *mut c_void) -> c_int {
    // SAFETY: it is what `spawn` has passed, which is waiting.
    unsafe { (*child.cast::<&mut dyn FnMut()>())() };
    127
}
