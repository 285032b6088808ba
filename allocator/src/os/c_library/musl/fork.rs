//! Takes the heap's locks at the point in `fork` where musl takes its own malloc's.
//!
//! After the `pthread_atfork` handlers, `fork` takes the lock on stdio's list of files. A thread in
//! `fflush(NULL)` holds that one while it allocates, or waits for a thread that does. So a handler
//! that held the heap's locks could hang, and it cannot take the list's lock first, as on glibc.
//! There are two later points:
//!
//! | Program | The locks are taken in |
//! |---|---|
//! | Static, with our `malloc` | `__malloc_atfork`, which `fork` calls, and which is then ours |
//! | Dynamic | A patch on `_Fork`, which goes in at the first `fork` that has threads to fear |
//!
//! With neither, the handler takes them. That is safe where stdio does not use this heap.

use core::ffi::c_int;
use core::mem;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::Relaxed};

use tapmalloc_reloc::c_library::is_single_threaded;
use tapmalloc_reloc::{Hook, LIBC, find_object, patch};

use crate::os::c_library::HeapLocks;
use crate::os::errno;

/// Takes -1 before the fork, and then 0 in the parent and 1 in the child.
type Step = unsafe extern "C" fn(c_int);

/// The heap's [`Step`], once it has registered.
static STEP: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());
/// The thread between its handlers that has left the locks for later, or 0. musl lets one in.
static FORKER: AtomicUsize = AtomicUsize::new(0);

static FORK: Hook = Hook::new(c"_Fork", fork_with_locks as *const ()).defined_in(LIBC);

/// Defines `__malloc_atfork`. It is weak, like the stand-in beside `fork`, which the linker meets
/// later. Where musl's malloc is linked in, that one's definition wins.
#[unsafe(naked)]
unsafe extern "C" fn own_malloc_atfork(who: c_int) {
    core::arch::naked_asm!(
        ".ifndef .Lhas_malloc_atfork",
        ".set .Lhas_malloc_atfork, 1",
        ".weak __malloc_atfork",
        ".hidden __malloc_atfork",
        "__malloc_atfork:",
        ".endif",
        #[cfg(target_arch = "x86_64")]
        "jmp {late_step}",
        #[cfg(target_arch = "aarch64")]
        "b {late_step}",
        late_step = sym late_step,
    );
}

unsafe extern "C" {
    fn __malloc_atfork(who: c_int);
}

fn this_thread() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

unsafe extern "C" fn late_step(who: c_int) {
    // `_Fork` is also called by itself, from signal handlers, where no lock may be taken.
    if FORKER.load(Relaxed) == this_thread() {
        // SAFETY: `STEP` was set before the handler that set `FORKER` was registered.
        unsafe { mem::transmute::<*mut (), Step>(STEP.load(Relaxed))(who) };
    }
}

unsafe extern "C" fn fork_with_locks() -> libc::pid_t {
    type Fork = unsafe extern "C" fn() -> libc::pid_t;
    // SAFETY: the original is `_Fork`, and the steps come in order around it.
    unsafe {
        late_step(-1);
        let child = mem::transmute::<*const (), Fork>(FORK.original())();
        errno::preserve(|| late_step(c_int::from(child == 0)));
        child
    }
}

/// Whether `fork` will call [`late_step`].
fn has_late_step() -> bool {
    static IS_PATCHED: AtomicBool = AtomicBool::new(false);
    if !tapmalloc_reloc::c_library::is_dynamic() {
        let called = core::hint::black_box(__malloc_atfork as *const ());
        return called == own_malloc_atfork as *const ();
    }
    let is_ours = |object: &tapmalloc_reloc::Object| {
        object.function(c"malloc")?;
        Some(object.contains((late_step as *const ()).addr()))
    };
    if !IS_PATCHED.load(Relaxed) && find_object(is_ours) == Some(true) {
        // SAFETY: the replacement is a `_Fork`, and musl unloads nothing.
        IS_PATCHED.store(unsafe { patch(&[&FORK]) }.is_ok(), Relaxed);
    }
    IS_PATCHED.load(Relaxed)
}

/// Has `fork` call the handlers of `H`.
pub(crate) fn lock_around_fork<H: HeapLocks>() {
    /// Whether the fork that is under way, or has just made this process, took the locks.
    static HAS_LOCKED: AtomicBool = AtomicBool::new(false);

    unsafe extern "C" fn step<H: HeapLocks>(who: c_int) {
        // SAFETY: this runs before and after a fork, on the thread that makes it.
        unsafe {
            match who {
                ..0 => H::hold(),
                _ if !H::are_held() => {}
                0 => H::release_in_parent(),
                1.. => H::release_in_child(),
            }
        }
    }
    unsafe extern "C" fn prepare<H: HeapLocks>() {
        HAS_LOCKED.store(!is_single_threaded(), Relaxed);
        if !HAS_LOCKED.load(Relaxed) {
        } else if errno::preserve(has_late_step) {
            FORKER.store(this_thread(), Relaxed);
        } else {
            // SAFETY: one of the other two handlers follows.
            unsafe { step::<H>(-1) };
        }
    }
    unsafe extern "C" fn parent<H: HeapLocks>() {
        FORKER.store(0, Relaxed);
        // SAFETY: `prepare` has run.
        unsafe { step::<H>(0) };
    }
    unsafe extern "C" fn child<H: HeapLocks>() {
        FORKER.store(0, Relaxed);
        // SAFETY: `prepare` has run, before the fork.
        unsafe { step::<H>(1) };
        if HAS_LOCKED.load(Relaxed) {
            H::resume_in_child();
        }
    }
    STEP.store(step::<H> as *mut (), Relaxed);
    // SAFETY: the handlers may run at any `fork`.
    unsafe { libc::pthread_atfork(Some(prepare::<H>), Some(parent::<H>), Some(child::<H>)) };
}
