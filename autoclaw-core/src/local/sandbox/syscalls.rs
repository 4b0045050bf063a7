//! Refuses the system calls that would get around a sandbox or its limits.

use std::{collections::BTreeMap, error::Error};

use seccompiler::{
    BpfProgram, SeccompAction,
    SeccompCmpArgLen::{self, Dword, Qword},
    SeccompCmpOp::{self, Eq, Gt, MaskedEq, Ne},
    SeccompCondition, SeccompFilter, SeccompRule,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// The calls to refuse. One with rules is refused if any of them holds, and one with none always.
type Refusals = BTreeMap<i64, Vec<SeccompRule>>;

const IN_EVERY_SANDBOX: &[i64] = &[
    // Work that the kernel does for a program passes by this filter.
    libc::SYS_io_uring_setup,
    // The user's keyrings.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // Memory that belongs to no process, and so is not counted.
    libc::SYS_memfd_create,
    libc::SYS_memfd_secret,
    libc::SYS_msgsnd,
    // The same in a file system, which anyone can mount in a namespace of their own.
    libc::SYS_fsopen,
    libc::SYS_mount,
    libc::SYS_open_tree,
];

const BESIDE_LANDLOCK: &[i64] = &[
    // Any network, and the sockets of other programs.
    libc::SYS_socket,
    // Leaving the process group that is killed at the deadline.
    libc::SYS_setsid,
    // Landlock does not guard a file's owner, mode, times and attributes. A descriptor that is open
    // only for reading is enough to change them.
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_setxattr,
    libc::SYS_fsetxattr,
    libc::SYS_lsetxattr,
    libc::SYS_removexattr,
    libc::SYS_fremovexattr,
    libc::SYS_lremovexattr,
    // fchmodat2, setxattrat, removexattrat and file_setattr, whose numbers are the same on every
    // architecture.
    452,
    463,
    466,
    469,
    // What the user's other processes share.
    libc::SYS_msgctl,
    libc::SYS_msgrcv,
    libc::SYS_semctl,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
];

#[cfg(target_arch = "x86_64")]
const OLDER_FORMS: &[i64] = &[
    libc::SYS_chmod,
    libc::SYS_chown,
    libc::SYS_lchown,
    libc::SYS_utime,
    libc::SYS_utimes,
    libc::SYS_futimesat,
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_FORMS: &[i64] = &[];

/// On x86-64, each call has a second number with this bit set, and `ioctl` has a third.
const X32: i64 = 0x4000_0000;
const X32_IOCTL: i64 = 514;
/// Enough for the small segment by which PostgreSQL and the like lock their data.
const MAX_SEGMENT_BYTES: u64 = 64 << 10;

/// Restricts this thread and its children, which can join no process group but `group`.
pub(super) fn restrict_beside_landlock(group: u32, memory: u64) -> Result<()> {
    let mut refusals = in_every_sandbox(memory)?;
    refusals.extend(BESIDE_LANDLOCK.iter().chain(OLDER_FORMS).map(|call| (*call, Vec::new())));
    // Each file system has requests of its own that change a file's flags or version. So only those
    // of terminals and pipes, which all have the type `T`, get through.
    let not_for_a_terminal = (8..16).map(|bit| {
        let mask = 1 << bit;
        when(&[(1, Dword, MaskedEq(mask), !(u64::from(b'T') << 8) & mask)])
    });
    refusals.extend([
        (libc::SYS_ioctl, not_for_a_terminal.collect::<Result<_>>()?),
        (X32 | X32_IOCTL, Vec::new()),
        (libc::SYS_setpgid, vec![when(&[(1, Dword, Ne, group.into())])?]),
        // Another process's limits.
        (libc::SYS_prlimit64, vec![when(&[(0, Dword, Ne, 0)])?]),
        // A pair of datagram or raw sockets can be pointed at another program's.
        (libc::SYS_socketpair, vec![when(&[(1, Dword, MaskedEq(2), 2)])?]),
    ]);
    Ok(seccompiler::apply_filter(&compile(refusals)?)?)
}

/// The filter as `bwrap --seccomp` reads it.
pub(super) fn for_bubblewrap(memory: u64) -> Result<Vec<u8>> {
    let mut refusals = in_every_sandbox(memory)?;
    refusals.extend([
        // The first process takes the others with it when this process dies, unless it is tampered
        // with.
        (libc::SYS_ptrace, vec![when(&[(1, Dword, Eq, 1)])?]),
        (libc::SYS_process_vm_writev, vec![when(&[(0, Dword, Eq, 1)])?]),
    ]);
    let mut bytes = Vec::new();
    for instruction in compile(refusals)? {
        bytes.extend(instruction.code.to_ne_bytes());
        bytes.extend([instruction.jt, instruction.jf]);
        bytes.extend(instruction.k.to_ne_bytes());
    }
    Ok(bytes)
}

fn in_every_sandbox(memory: u64) -> Result<Refusals> {
    let mut refusals: Refusals = IN_EVERY_SANDBOX.iter().map(|call| (*call, Vec::new())).collect();
    // The limit of each process covers only its private memory.
    let shared = u64::from((libc::MAP_SHARED | libc::MAP_ANONYMOUS).unsigned_abs());
    refusals.extend([
        (
            libc::SYS_mmap,
            vec![when(&[(1, Qword, Gt, memory), (3, Dword, MaskedEq(shared), shared)])?],
        ),
        (libc::SYS_shmget, vec![when(&[(1, Qword, Gt, MAX_SEGMENT_BYTES)])?]),
    ]);
    Ok(refusals)
}

/// A rule that holds if each of these arguments compares so with its value.
fn when(tests: &[(u8, SeccompCmpArgLen, SeccompCmpOp, u64)]) -> Result<SeccompRule> {
    let mut conditions = Vec::new();
    for (argument, size, test, value) in tests.iter().cloned() {
        conditions.push(SeccompCondition::new(argument, size, test, value)?);
    }
    Ok(SeccompRule::new(conditions)?)
}

fn compile(mut refusals: Refusals) -> Result<BpfProgram> {
    refusals.extend(refusals.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    let refuse = SeccompAction::Errno(libc::EPERM.unsigned_abs());
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(refusals, SeccompAction::Allow, refuse, architecture)?.try_into()?)
}
