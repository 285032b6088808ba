//! The leak check: keeps a table of the live blocks, and finds those that nothing points to.
//!
//! Each module uses only those above it:
//!
//! | Module | Its job |
//! |---|---|
//! | `table`, `depots` | The live blocks, and the stacks that allocated them. |
//! | `entry` | Which function gave a block. |
//! | `channel` | Talks to `tapmalloc leaks`. |
//! | `tasks`, `caution` | The process's threads; what a mere recording leaves undone. |
//! | `tracker` | Turns block events into the table. |
//! | `list`, `memory`, `context`, `room` | What a scan needs of the kernel and the processor. |
//! | `stop` | Stops the other threads. |
//! | `stacks`, `roots` | Where the program keeps pointers. |
//! | `blocks`, `mark` | Follows them. |
//! | `findings` | One scan, and its records. |
//! | `filter`, `sandbox` | Reads a seccomp filter; notices one. |
//! | `exit` | Where the program called `exit`. |
//! | `check` | When a scan is made, and who hears of it. |
//! | `exec` | Follows the process into its next program. |
//!
//! The heap does its part in `instrument/stale.rs` and `instrument/scrub.rs`, which clear stale pointers.

mod blocks;
mod caution;
mod channel;
mod check;
mod context;
mod depots;
pub(super) mod entry;
mod exec;
mod exit;
mod filter;
mod findings;
mod list;
mod mark;
mod memory;
mod room;
mod roots;
mod sandbox;
mod stacks;
mod stop;
mod table;
mod tasks;
mod tracker;

use core::ffi::c_void;
use core::mem;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tapmalloc_reloc::Hook;

use self::channel::Channel;
pub(crate) use self::check::on_demand;
use self::tracker::Tracker;
use crate::config::Key;
use crate::hook::host::Definers;
use crate::os::file::Failure;
use crate::os::process::Environment;
use crate::os::{errno, line, object, schedule, task};
use crate::record::descendants;
use crate::record::recorder::Recorder;
use crate::record::support::{IS_SANDBOXED, nothing};

/// Whether any setting may ask for the leak check, or for its hooks.
#[inline(always)]
pub(crate) fn may_be_wanted() -> bool {
    Key::Leaks.is_on() || Key::LeaksSocket.get().is_some() || Key::Record.get().is_some()
}

/// Starts the table if it is wanted, the first time. A heap's start calls it, so that no block comes earlier.
#[cold]
#[inline(never)]
pub(crate) fn track() {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    let with_trace = Key::Record.get().is_some() && !Key::Sample.is_on();
    let is_wanted = Key::Leaks.get().map_or(with_trace, |switch| switch != 0);
    if (is_wanted || Key::LeaksSocket.get().is_some())
        && !HAS_BEGUN.swap(true, Relaxed)
        && let Err(failure) = errno::preserve(start_tracker)
    {
        line::report(format_args!("the leak check cannot start: {failure}"));
    }
}

fn start_tracker() -> Result<(), Failure> {
    let entries = Environment::current().or_initial().into_iter().flatten();
    let library = entries
        .filter_map(|entry| exec::library_in(entry.to_bytes()))
        .last();
    let channel = Key::LeaksSocket.text();
    let channel = channel.map(|value| Channel::new(value, library.unwrap_or_default()));
    let channel = channel.transpose()?;
    Tracker::start(channel, channel.is_some())?;
    channel.inspect(|channel| channel.begin());
    Ok(())
}

/// Puts in what the leak check needs besides its table. It comes after the recorder's start, so that
/// its exit handler runs before the recorder's.
#[cold]
#[inline(never)]
pub(super) fn finish_start() {
    track();
    object::pin();
    let definers = Definers::find(|_| ());
    check::note_malloc(definers.is_first_another_s());
    sandbox::watch();
    task::at_exit(check::at_exit);
    schedule::at_fork(nothing, nothing, in_child);
    // Each on its own, since the check can do without any of them.
    for hook in [
        &exit::EXIT,
        &exit::QUICK_EXIT,
        &check::EXIT_NOW,
        &exec::EXECVE,
        &exec::FEXECVE,
    ] {
        // SAFETY: each replacement keeps its function's contract, and is pinned.
        let redirect = || unsafe { tapmalloc_reloc::redirect(&[hook]) }.map(drop);
        // SAFETY: the same; and none allocates, or takes a lock of libc's.
        let patch = || unsafe { tapmalloc_reloc::patch(&[hook]) };
        if crate::hook::asked_mode().is_some_and(|mode| mode != crate::hub::Mode::Patch)
            || patch().is_err()
        {
            _ = redirect();
        }
    }
    let Some(tracker) = Tracker::get() else {
        return;
    };
    caution::note_start();
    if let Err(failure) = tracker.watch_unmaps() {
        line::report(format_args!(
            "the leak check cannot follow unmapped stacks: {failure}"
        ));
    }
    // SAFETY: each replacement keeps its function's contract, and is pinned. Beside a wrapper of
    // `malloc`, `new` has been redirected already.
    unsafe {
        let mut hooks = [&USABLE_SIZE; 1 + entry::HOOKS.len()];
        hooks[1..].copy_from_slice(&entry::HOOKS);
        let count = if definers.are_us_and_others() {
            1
        } else {
            hooks.len()
        };
        _ = tapmalloc_reloc::redirect(&hooks[..count]);
    }
}

/// A child is known from its start, so that it is missed if it dies before it allocates.
extern "C" fn in_child() {
    if IS_SANDBOXED.load(Relaxed) {
        return;
    }
    errno::preserve(|| {
        // An earlier handler may have allocated.
        let session = Recorder::get().and_then(Recorder::running);
        if session.is_none_or(|it| it.process != schedule::process_id()) {
            descendants::count_fork();
        }
        Tracker::get().map(Tracker::enter_child)
    });
}

static USABLE_SIZE: Hook = Hook::new(c"malloc_usable_size", usable_size as *const ())
    .defined_in(entry::LIBRARY)
    .optional();

/// A program that asks may keep pointers past the size that it asked for. So it is told that size, as by
/// the other leak checkers; but a recording, which must not change the program, scans the rest too.
unsafe extern "C" fn usable_size(block: *mut c_void) -> usize {
    type UsableSize = unsafe extern "C" fn(*mut c_void) -> usize;
    // SAFETY: the original is `malloc_usable_size`, and gets the program's argument.
    let usable = unsafe { mem::transmute::<*const (), UsableSize>(USABLE_SIZE.original())(block) };
    let Some(table) = Tracker::get().map(|tracker| &tracker.table) else {
        return usable;
    };
    match table.size(block.addr()) {
        Some((size, true)) if Key::Record.get().is_none() => return size.min(usable),
        Some((size, true)) if size < usable => _ = table.insert(block.addr(), usable, None),
        _ => {}
    }
    usable
}
