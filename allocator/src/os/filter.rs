//! Passes text through another program, from a process whose heap and locks cannot be trusted.
//!
//! Every call is a [`raw`] one, so no fork handler runs and nothing is allocated.

use core::ffi::{CStr, c_char, c_int};
use core::ptr;

use super::process::Environment;
use super::raw::{self, pointer};
use super::signals;

/// The program is killed if it takes longer.
const PATIENCE_SECONDS: i64 = 60;
/// It gets no more of the environment's entries.
const MOST_VARIABLES: usize = 512;
/// Those that would put it on this library, or set a recording going.
const WITHHELD: [&[u8]; 2] = [b"LD_PRELOAD=", b"TAPMALLOC_"];

/// Runs `command`, a path and up to three arguments, with `text` as its input and our standard
/// error as its output. True if it read all the text and succeeded. Signals are blocked.
pub(crate) fn to_standard_error(command: &[&CStr], text: &[u8]) -> bool {
    let mut ends: [c_int; 2] = [0; 2];
    let kind = (libc::SOCK_STREAM | libc::SOCK_CLOEXEC) as usize;
    let arguments = [libc::AF_UNIX as usize, kind, 0, pointer(&raw mut ends)];
    // SAFETY: each pointer is to a local or to `text`, with its length. The descriptors are ours,
    // and the child has its own copy of all memory.
    unsafe {
        if raw::call(libc::SYS_socketpair, arguments).is_err() {
            return false;
        }
        let [ours, theirs] = ends.map(|end| end as usize);
        let at_once = libc::MSG_DONTWAIT as usize;
        let is_sent = raw::call(libc::SYS_sendto, [ours, pointer(text), text.len(), at_once])
            == Ok(text.len())
            && raw::call(libc::SYS_shutdown, [ours, libc::SHUT_WR as usize]).is_ok();
        let child = is_sent.then(|| raw::call(libc::SYS_clone, [libc::SIGCHLD as usize]));
        if child == Some(Ok(0)) {
            become_command(command, theirs);
        }
        _ = raw::call(libc::SYS_close, [theirs]);
        let succeeded = matches!(child, Some(Ok(child)) if wait(child, ours));
        _ = raw::call(libc::SYS_close, [ours]);
        succeeded
    }
}

/// # Safety
/// This is the child of a fork.
unsafe fn become_command(command: &[&CStr], input: usize) -> ! {
    let is_passed = |entry: &&CStr| !WITHHELD.iter().any(|it| entry.to_bytes().starts_with(it));
    let arguments = ending_in_null::<5>(command.iter().copied());
    let variables = ending_in_null::<MOST_VARIABLES>(Environment::current().filter(is_passed));
    // SAFETY: both lists are of C strings and end in null. The descriptors are this process's copies.
    unsafe {
        // A copy, since `input` may itself be 0 or 1.
        if let Ok(input) = raw::call(libc::SYS_fcntl, [input, libc::F_DUPFD_CLOEXEC as usize, 3])
            && raw::call(libc::SYS_dup3, [input, 0]).is_ok()
            && raw::call(libc::SYS_dup3, [2, 1]).is_ok()
        {
            signals::change_mask(libc::SIG_SETMASK, 0);
            let path = pointer(arguments[0]);
            _ = raw::call(
                libc::SYS_execve,
                [path, pointer(&arguments), pointer(&variables)],
            );
        }
        loop {
            _ = raw::call(libc::SYS_exit_group, [127]);
        }
    }
}

fn ending_in_null<'a, const SIZE: usize>(
    strings: impl Iterator<Item = &'a CStr>,
) -> [*const c_char; SIZE] {
    let mut list = [ptr::null(); SIZE];
    for (place, string) in list.iter_mut().take(SIZE - 1).zip(strings) {
        *place = string.as_ptr();
    }
    list
}

/// Whether `child` succeeded. Its end closes the other side of `socket`.
fn wait(child: usize, socket: usize) -> bool {
    let mut watched = libc::pollfd {
        fd: socket as c_int,
        events: libc::POLLIN,
        revents: 0,
    };
    let (mut limit, mut status) = ([PATIENCE_SECONDS, 0], 0);
    let poll = [pointer(&raw mut watched), 1, pointer(&raw mut limit)];
    // SAFETY: each pointer is to a local of the type that the call takes. While the socket is open
    // the child is there, so its id is still its own.
    unsafe {
        let has_ended = raw::call(libc::SYS_ppoll, poll) == Ok(1);
        if !has_ended {
            _ = raw::call(libc::SYS_kill, [child, libc::SIGKILL as usize]);
        }
        // The status stays 0 if the program ignores `SIGCHLD`, or another thread has taken it.
        _ = raw::call(libc::SYS_wait4, [child, pointer::<c_int>(&raw mut status)]);
        // A socket that is closed with text unread leaves an error on this side.
        has_ended && watched.revents & libc::POLLERR == 0 && status == 0
    }
}
