//! Keeps from the program the `SIGBUS` that the trace's mappings can raise.
//!
//! Records are stored straight into a mapping of the file, which is what makes them survive
//! `SIGKILL`. If someone truncates the file, or its disk fails, the next store faults. Our handler
//! then puts zeros in the mapping's place, so that the store goes on, and notes the loss.
//!
//! The kernel kills a thread that faults while it blocks the signal. So a thread touches the
//! mappings only within [`unblocked`], or while [`is_up`]: shortly after it was seen not to block
//! the signal, with no call of `sigprocmask` or `pthread_sigmask` since.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::mem;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use libc::{SIGBUS, sigset_t};
use tapmalloc_reloc::Hook;
use tapmalloc_trace::ChunkHeader;

use super::actions;
use crate::os::tls::thread_area;
use crate::os::{file, raw, signals, trap};

/// How many of the clock's ticks a look at the mask and the handler is good for: under a millisecond.
const VALIDITY: u64 = 1 << 18;
/// The smallest page of any supported machine.
const UNIT: usize = 4096;
/// The slot of the file's first page. Each lane's is its number.
pub(super) const HEADER_SLOT: usize = ChunkHeader::LANES;

/// The trace's mappings, [packed](pack).
static MAPPINGS: [AtomicUsize; HEADER_SLOT + 1] = [const { AtomicUsize::new(0) }; HEADER_SLOT + 1];
static HAS_FAULTED: AtomicBool = AtomicBool::new(false);

static SIGPROCMASK: Hook = Hook::new(c"sigprocmask", change_mask::<false> as *const ());
static PTHREAD_SIGMASK: Hook = Hook::new(c"pthread_sigmask", change_mask::<true> as *const ());

/// Zeros are a thread of which nothing is known.
struct Thread {
    /// The clock up to which the thread is taken not to block the signal.
    up_until: Cell<u64>,
    /// The clock up to which the kernel is taken to have our handler.
    claimed_until: Cell<u64>,
    /// The program blocks the signal, and we have unblocked it.
    is_borrowing: Cell<bool>,
    /// Meanwhile it was sent to the process, and to this thread.
    was_sent: [Cell<bool>; 2],
}

thread_area!(mod current: Thread);

/// Installs the handler. Fails if the hooks could not go in, as in a static program, where a change
/// of mask or handler is then noticed only by looking again.
#[cold]
pub(super) fn install() -> Result<(), tapmalloc_reloc::Error> {
    let [first, second, third] = actions::HOOKS;
    let hooks = [first, second, third, &SIGPROCMASK, &PTHREAD_SIGMASK];
    // SAFETY: each replacement keeps its function's contract, and the recorder has pinned them. The
    // filter takes any `SIGBUS`.
    unsafe {
        let hooked = tapmalloc_reloc::redirect(&hooks);
        actions::claim(SIGBUS, on_signal);
        hooked.map(drop)
    }
}

/// Whether the calling thread may touch the mappings at `now` without more ado.
#[inline(always)]
pub(super) fn is_up(now: u64) -> bool {
    current::with(|thread| now < thread.up_until.get())
}

/// Runs `work` with our handler in place and able to run. If `may_stay_up`, and the thread does not
/// block the signal, it need not come here again for a while.
pub(super) fn raised<T>(now: u64, may_stay_up: bool, work: impl FnOnce() -> T) -> T {
    current::with(|thread| {
        if now >= thread.claimed_until.get() {
            thread.claimed_until.set(now + VALIDITY);
            actions::reclaim(SIGBUS);
        }
        unblocked(|| {
            if may_stay_up && !thread.is_borrowing.get() {
                thread.up_until.set(thread.claimed_until.get());
            }
            work()
        })
    })
}

/// Runs `work` with the signal unblocked, and leaves the mask as it was.
pub(super) fn unblocked<T>(work: impl FnOnce() -> T) -> T {
    let bus = signals::only(SIGBUS);
    current::with(|thread| {
        // A pending signal arrives before the call returns.
        let outer = thread.is_borrowing.replace(true);
        let was_blocked = signals::change_mask(libc::SIG_UNBLOCK, bus) & bus != 0;
        thread.is_borrowing.set(outer || was_blocked);
        let result = work();
        if was_blocked {
            signals::change_mask(libc::SIG_BLOCK, bus);
        }
        thread.is_borrowing.set(outer);
        for (was_sent, to_thread) in thread.was_sent.iter().zip([false, true]) {
            if !outer && was_sent.take() {
                trap::raise(SIGBUS, to_thread);
            }
        }
        result
    })
}

/// Whether a store to the trace has gone astray.
pub(super) fn has_faulted() -> bool {
    HAS_FAULTED.load(Relaxed)
}

/// Makes this the mapping of `slot`, and unmaps the one before it.
///
/// # Safety
/// The caller owns the mapping, in which zeros are valid. The slot's last one is not used again.
pub(super) unsafe fn replace(slot: usize, address: usize, length: usize) {
    let last = MAPPINGS[slot % MAPPINGS.len()].swap(pack(address, length), SeqCst);
    if let Some((address, length)) = unpack(last) {
        // SAFETY: the mapping came from `raw::map`, and the caller uses it no more.
        unsafe { raw::unmap(address, length) };
    }
}

/// A range of pages as one word, which a signal handler and a fork find whole: its address, with its
/// length in [`UNIT`]s in the low bits.
pub(super) fn pack(address: usize, length: usize) -> usize {
    debug_assert!((address | length).is_multiple_of(UNIT) && length / UNIT < UNIT);
    address | (length / UNIT)
}

/// The address and the length, unless the range is empty.
pub(super) fn unpack(word: usize) -> Option<(usize, usize)> {
    (!word.is_multiple_of(UNIT)).then_some((word - word % UNIT, word % UNIT * UNIT))
}

/// For a fork: whatever it still stores in its parent's mappings no longer reaches the file.
pub(super) fn detach() {
    for slot in MAPPINGS.iter().filter(|slot| slot.load(Relaxed) != 0) {
        // SAFETY: the mapping is ours, and zeros are valid there.
        unpack(slot.swap(0, SeqCst))
            .map(|(address, length)| unsafe { file::cover(address, length) });
    }
    HAS_FAULTED.store(false, Relaxed);
}

/// # Safety
/// `info` is what the kernel gave to a handler of `SIGBUS`.
unsafe fn on_signal(info: *mut libc::siginfo_t, _: *mut c_void) -> bool {
    // SAFETY: it is valid while the handler runs.
    let info = unsafe { &*info };
    current::with(|thread| {
        // The next event finds the loss, or else the program's handler may block the signal.
        thread.up_until.set(0);
        if !trap::is_fault(info) {
            // The program has blocked it, so it is sent again once that holds again.
            let is_put_off = thread.is_borrowing.get();
            if is_put_off {
                thread.was_sent[usize::from(info.si_code == libc::SI_TKILL)].set(true);
            }
            return is_put_off;
        }
        // SAFETY: a fault has an address.
        let place = unsafe { info.si_addr() }.addr();
        let mut mappings = MAPPINGS.iter().filter_map(|slot| unpack(slot.load(SeqCst)));
        let ours = mappings.find(|&(address, length)| place.wrapping_sub(address) < length);
        ours.is_some_and(|(address, length)| {
            HAS_FAULTED.store(true, Relaxed);
            // SAFETY: this thread is using the mapping, so it stays. Zeros are valid there.
            unsafe { file::cover(address, length) }
        })
    })
}

unsafe extern "C" fn change_mask<const PTHREAD: bool>(
    how: c_int,
    new: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    type Change = unsafe extern "C" fn(c_int, *const sigset_t, *mut sigset_t) -> c_int;
    let hook = if PTHREAD {
        &PTHREAD_SIGMASK
    } else {
        &SIGPROCMASK
    };
    // SAFETY: both functions have this type, and get the arguments that the program gave.
    let result = actions::pass_on(hook, |next| unsafe {
        mem::transmute::<*const (), Change>(next)(how, new, old)
    });
    if how != libc::SIG_UNBLOCK && !new.is_null() {
        current::with(|thread| thread.up_until.set(0));
    }
    result
}
