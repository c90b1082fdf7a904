//! The seccomp filter: which system calls go to the supervisor, and which are refused at once.

use std::os::fd::{FromRawFd, OwnedFd};

use libc::{c_int, c_long, sock_filter};
use rustix::io::Errno;

/// What the supervisor must look after, besides files.
#[derive(Clone, Copy)]
pub struct Needs {
    pub sockets: bool,
    pub signals: bool,
}

/// How a call reaches the supervisor.
#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    Notification,
    Trace,
}

/// Every machine has this number for it.
pub const SYS_FCHMODAT2: c_long = 452;
/// `setxattrat`. This and all later calls are said not to exist, since any may be a new way to change a file.
const FIRST_UNKNOWN_CALL: u32 = 463;

#[cfg(target_arch = "x86_64")]
const MACHINE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const MACHINE: u32 = 0xc000_00b7;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const MACHINE: u32 = 0;
pub const KNOWS_THIS_MACHINE: bool = MACHINE != 0;

const CHANGES_TO_FILES: &[c_long] = &[
    libc::SYS_mkdirat,
    libc::SYS_mknodat,
    libc::SYS_symlinkat,
    libc::SYS_linkat,
    libc::SYS_unlinkat,
    libc::SYS_renameat2,
    SYS_RENAMEAT,
    libc::SYS_truncate,
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    SYS_FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
];
/// The libc crate names it only for some machines.
pub const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
#[cfg(target_arch = "x86_64")]
const OLDER_CHANGES_TO_FILES: &[c_long] = &[
    libc::SYS_creat,
    libc::SYS_mkdir,
    libc::SYS_mknod,
    libc::SYS_symlink,
    libc::SYS_link,
    libc::SYS_unlink,
    libc::SYS_rmdir,
    libc::SYS_rename,
    libc::SYS_chmod,
    libc::SYS_chown,
    libc::SYS_lchown,
];
/// Each has its target as its first argument.
pub const SIGNALS: [c_long; 5] = [
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
];
/// Programs do without these. They would get past the filter, hold up the supervisor, or read the user's keyring.
const ABSENT: [c_long; 6] = [
    libc::SYS_openat2,
    libc::SYS_io_uring_setup,
    libc::SYS_userfaultfd,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
];
/// `FS_IOC_SETFLAGS`, `FS_IOC_FSSETXATTR` and `FS_IOC_ENABLE_VERITY` change a file that is open only for reading.
/// `TIOCSTI` and `TIOCLINUX` type into a terminal. Without `TIOCGPTPEER`, programs open a new terminal by its name.
const REFUSED_IOCTLS: [u32; 6] = [0x4008_6602, 0x401c_5820, 0x4080_6685, 0x5412, 0x541c, 0x5441];
/// `FIOSETOWN` and `SIOCSPGRP`, and then `F_SETSIG` and `F_SETOWN_EX`, which have the kernel signal another process.
const SIGNALLING_IOCTLS: [u32; 2] = [0x8901, 0x8902];
const SIGNALLING_FCNTLS: [u32; 2] = [10, 15];
const SOCKET_TYPE_BITS: u32 = 0xf;

/// Whether some bits of 32 of a call's arguments have a value, or do not.
#[derive(Clone, Copy)]
struct Test {
    offset: u32,
    mask: u32,
    value: u32,
    is_equal: bool,
}

fn is(argument: u32, value: impl TryInto<u32>) -> Test {
    Test { offset: 16 + 8 * argument, mask: !0, value: value.try_into().unwrap_or_default(), is_equal: true }
}

fn has_any(argument: u32, bits: c_int) -> Test {
    Test { mask: bits.cast_unsigned(), is_equal: false, ..is(argument, 0) }
}

fn fail(errno: c_int) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno.cast_unsigned()
}

/// Of its rules, the first that fits a call decides.
struct Program(Vec<sock_filter>);

impl Program {
    fn new() -> Self {
        let mut program = Self(Vec::new());
        program.load(4);
        program.push(libc::BPF_JMP | libc::BPF_JEQ, MACHINE, 1, 0);
        program.push(libc::BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0, 0);
        program.load(0);
        program.push(libc::BPF_JMP | libc::BPF_JGE, FIRST_UNKNOWN_CALL, 0, 1);
        program.push(libc::BPF_RET, fail(libc::ENOSYS), 0, 0);
        program
    }

    fn push(&mut self, code: u32, k: u32, skip_if_true: usize, skip_if_false: usize) {
        self.0.push(sock_filter { code: code as u16, jt: skip_if_true as u8, jf: skip_if_false as u8, k });
    }

    fn load(&mut self, offset: u32) {
        self.push(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    }

    /// Starts and ends with the call's number loaded.
    fn rule(&mut self, call: c_long, tests: &[Test], action: u32) {
        let reloads = usize::from(!tests.is_empty());
        self.push(libc::BPF_JMP | libc::BPF_JEQ, call as u32, 0, 3 * tests.len() + 1 + reloads);
        for (done, test) in (1..).zip(tests) {
            let to_reload = 3 * (tests.len() - done) + 1;
            let (if_equal, otherwise) = if test.is_equal { (0, to_reload) } else { (to_reload, 0) };
            self.load(test.offset);
            self.push(libc::BPF_ALU | libc::BPF_AND, test.mask, 0, 0);
            self.push(libc::BPF_JMP | libc::BPF_JEQ, test.value, if_equal, otherwise);
        }
        self.push(libc::BPF_RET, action, 0, 0);
        if !tests.is_empty() {
            self.load(0);
        }
    }

    fn each(&mut self, calls: &[c_long], action: u32) {
        calls.iter().for_each(|&call| self.rule(call, &[], action));
    }

    fn guard_files(&mut self, supervise: u32) {
        let changes = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
        self.rule(libc::SYS_openat, &[has_any(2, changes)], supervise);
        self.each(CHANGES_TO_FILES, supervise);
        #[cfg(target_arch = "x86_64")]
        {
            self.rule(libc::SYS_open, &[has_any(1, changes)], supervise);
            self.each(OLDER_CHANGES_TO_FILES, supervise);
        }
        for request in REFUSED_IOCTLS {
            self.rule(libc::SYS_ioctl, &[is(1, request)], fail(libc::EPERM));
        }
    }

    /// A datagram can be sent to any address without a connection, so there are none.
    fn guard_sockets(&mut self, supervise: u32) {
        let of_type = |kind: c_int| Test { mask: SOCKET_TYPE_BITS, ..is(1, kind) };
        for kind in [libc::SOCK_STREAM, libc::SOCK_SEQPACKET] {
            for call in [libc::SYS_socket, libc::SYS_socketpair] {
                self.rule(call, &[is(0, libc::AF_UNIX), of_type(kind)], libc::SECCOMP_RET_ALLOW);
            }
        }
        for family in [libc::AF_INET, libc::AF_INET6] {
            for protocol in [0, libc::IPPROTO_TCP] {
                let tests = [is(0, family), of_type(libc::SOCK_STREAM), is(2, protocol)];
                self.rule(libc::SYS_socket, &tests, libc::SECCOMP_RET_ALLOW);
            }
        }
        // It lists the machine's interfaces.
        self.rule(
            libc::SYS_socket,
            &[is(0, libc::AF_NETLINK), is(2, libc::NETLINK_ROUTE)],
            libc::SECCOMP_RET_ALLOW,
        );
        self.each(&[libc::SYS_socket, libc::SYS_socketpair], fail(libc::EACCES));
        self.each(&[libc::SYS_connect, libc::SYS_listen], supervise);
        // With this flag a send connects.
        for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
            self.rule(call, &[has_any(flags, libc::MSG_FASTOPEN)], fail(libc::EOPNOTSUPP));
        }
    }

    fn guard_signals(&mut self, supervise: u32) {
        self.each(&SIGNALS, supervise);
        self.rule(libc::SYS_fcntl, &[is(1, libc::F_SETOWN)], supervise);
        self.rule(libc::SYS_pidfd_send_signal, &[], fail(libc::ENOSYS));
        for (call, requests) in [(libc::SYS_ioctl, SIGNALLING_IOCTLS), (libc::SYS_fcntl, SIGNALLING_FCNTLS)] {
            requests.iter().for_each(|&request| self.rule(call, &[is(1, request)], fail(libc::EPERM)));
        }
    }

    fn guard_supervision(&mut self, delivery: Delivery) {
        self.each(&ABSENT, fail(libc::ENOSYS));
        // A listener or a tracer of its own could let the supervisor's calls through.
        let new_listener = has_any(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int);
        self.rule(libc::SYS_seccomp, &[new_listener], fail(libc::EBUSY));
        if delivery == Delivery::Trace {
            self.rule(libc::SYS_ptrace, &[], fail(libc::EPERM));
        }
        // This would hide its arguments from the supervisor. Some programs exit unless it seems to work.
        self.rule(libc::SYS_prctl, &[is(0, libc::PR_SET_DUMPABLE), is(1, 0)], fail(0));
        // Lowering the host's limits would have the kernel kill it.
        let (of_another, new_limit) = (has_any(0, !0), has_any(2, !0));
        for half in [new_limit, Test { offset: new_limit.offset + 4, ..new_limit }] {
            self.rule(libc::SYS_prlimit64, &[of_another, half], fail(libc::EPERM));
        }
    }
}

/// For the calling thread and its descendants. Returns the listener for notifications.
#[allow(unsafe_code)]
pub fn install(needs: Needs, delivery: Delivery) -> Result<Option<OwnedFd>, Errno> {
    let (supervise, flags) = match delivery {
        Delivery::Notification => (
            libc::SECCOMP_RET_USER_NOTIF,
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
        ),
        Delivery::Trace => (libc::SECCOMP_RET_TRACE, 0),
    };
    let mut program = Program::new();
    program.guard_files(supervise);
    program.guard_supervision(delivery);
    if needs.sockets {
        program.guard_sockets(supervise);
    }
    if needs.signals {
        program.guard_signals(supervise);
    }
    program.push(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
    let header = libc::sock_fprog { len: program.0.len() as u16, filter: program.0.as_mut_ptr() };
    // Older kernels would otherwise slow the child down with defences against its own code.
    let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the header and its instructions outlive the call, which copies them.
    match unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const header) }
    {
        -1 => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
        _ if delivery == Delivery::Trace => Ok(None),
        // SAFETY: with those flags the result is a new descriptor.
        listener => Ok(Some(unsafe { OwnedFd::from_raw_fd(listener as c_int) })),
    }
}
