//! Making this kernel look like the least that is supported: Landlock's first ABI, no user namespaces, and as in WSL a
//! seccomp listener that is already taken.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// Runs `test` as the kernel is, and again as an old one.
pub fn on_each_kernel(test: impl Fn() + Sync) {
    test();
    if cfg!(target_arch = "x86_64") {
        eprintln!("now as on an old kernel");
        in_own_thread(|| {
            pretend_to_be_old();
            test();
        });
    }
}

/// A filter holds for its thread, and for what that starts.
pub fn in_own_thread(work: impl FnOnce() + Send) {
    std::thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// Each call is listed with an argument, and the bits of it that must be set.
fn filter(calls: &[(i64, u8, u64)], action: SeccompAction) -> BpfProgram {
    let rule = |&(call, argument, bits): &(i64, u8, u64)| {
        let condition =
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(bits), bits);
        (call, vec![SeccompRule::new(vec![condition.unwrap()]).unwrap()])
    };
    let (rules, machine) =
        (BTreeMap::from_iter(calls.iter().map(rule)), std::env::consts::ARCH.try_into().unwrap());
    SeccompFilter::new(rules, SeccompAction::Allow, action, machine).unwrap().try_into().unwrap()
}

pub fn refuse(calls: &[(i64, u8, u64)], errno: i32) {
    seccompiler::apply_filter(&filter(calls, SeccompAction::Errno(errno.cast_unsigned()))).unwrap();
}

fn pretend_to_be_old() {
    let new_user = libc::CLONE_NEWUSER as u64;
    refuse(&[(libc::SYS_unshare, 0, new_user), (libc::SYS_clone, 0, new_user)], libc::EPERM);
    // Its flags are in memory, where a filter cannot see them.
    refuse(&[(libc::SYS_clone3, 0, 0)], libc::ENOSYS);
    let mut asks_version = filter(&[(libc::SYS_landlock_create_ruleset, 2, 1)], SeccompAction::Trap);
    // The library has no such action.
    asks_version
        .iter_mut()
        .filter(|step| step.k == libc::SECCOMP_RET_TRAP)
        .for_each(|step| step.k = libc::SECCOMP_RET_USER_NOTIF);
    let program =
        libc::sock_fprog { len: asks_version.len() as u16, filter: asks_version.as_mut_ptr().cast() };
    let (sender, listener) = std::sync::mpsc::channel();
    // First, so that it is not under the filter itself.
    std::thread::spawn(move || answer_with_first_version(&listener.recv().unwrap()));
    // SAFETY: the program outlives the call, whose result is a new descriptor.
    let listener = unsafe {
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let listener =
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program);
        assert!(listener >= 0, "{}", std::io::Error::last_os_error());
        OwnedFd::from_raw_fd(listener as i32)
    };
    sender.send(listener).unwrap();
}

fn answer_with_first_version(listener: &OwnedFd) {
    loop {
        let mut polled = [PollFd::new(listener, PollFlags::IN)];
        let _ = rustix::event::poll(&mut polled, None);
        if polled[0].revents().contains(PollFlags::HUP) {
            return;
        }
        // SAFETY: each request gets the type that it takes, which holds only numbers.
        unsafe {
            let mut call: libc::seccomp_notif = std::mem::zeroed();
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call);
            let mut response = libc::seccomp_notif_resp { id: call.id, val: 1, error: 0, flags: 0 };
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response);
        }
    }
}
