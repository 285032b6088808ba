//! The start of the heap in a process, and the start and end of a cache in a thread.
//!
//! The first call may come from the loader or from inside libc, so starting allocates nothing, and
//! whatever may allocate finds the heap usable without a cache.

use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use crate::config::{self, Key};
use crate::event::heaps::{Heap, Visit};
use crate::heap::base::Mode;
use crate::heap::inspect::stats;
use crate::heap::tcache::{self, lifetime};
use crate::heap::vm::pages;
use crate::heap::{direct, reclaim, survey};
use crate::os::process::Environment;
use crate::os::{errno, huge_page_mode, random, time};
use crate::thread::{self, Cache};
use crate::{chunk, hub};

/// The key whose destructor tells of a thread's exit, unless libc had none left.
static STARTED: spin::Once<Option<libc::pthread_key_t>> = spin::Once::new();

/// Reads the settings, the first time. Any function of libc's that this calls may have a wrapper
/// that allocates; such a call is served without a cache.
#[cold]
pub(crate) fn start() -> Option<libc::pthread_key_t> {
    static HAS_SERVED_A_WRAPPER: AtomicBool = AtomicBool::new(false);
    if let Some(key) = STARTED.get() {
        return *key;
    }
    if thread::forbid_cache(true) {
        HAS_SERVED_A_WRAPPER.store(true, Relaxed);
        return None;
    }
    let key = *STARTED.call_once(|| {
        // A wrapper of `getauxval` that allocates has had its block sealed with the first keys.
        let keys = [random::secret("chunks"), random::secret("direct maps")];
        if !HAS_SERVED_A_WRAPPER.load(Relaxed) {
            // SAFETY: every allocation waits for this start, but for those of wrappers.
            unsafe { chunk::set_seal_key(keys[0] as u32) };
            direct::SEAL_KEY.store(keys[1] as usize | 1, Relaxed);
        }
        config::load(Environment::current());
        Mode::CHECK.turn(Key::Check.is_on() && !HAS_SERVED_A_WRAPPER.load(Relaxed));
        Mode::PERTURB.turn(Key::Perturb.is_on());
        Mode::COUNTED.turn(Key::PerfCounter.is_on());
        let must_refuse = !pages::are_huge_pages_allowed() && huge_page_mode::may_be_always();
        pages::MUST_REFUSE_HUGE_PAGES.store(must_refuse, Relaxed);
        time::bind();
        (hub::get().attach)(&HEAP);
        survey::publish();
        Mode::UNSTARTED.turn(false);
        let mut key = 0;
        // SAFETY: `key` is writable, and this object is never unloaded.
        (unsafe { libc::pthread_key_create(&raw mut key, Some(at_thread_exit)) } == 0)
            .then_some(key)
    });
    thread::forbid_cache(false);
    key
}

/// Lends `work` the calling thread's cache, made now if it has none and may have one.
#[inline(always)]
pub(crate) fn with_cache<T>(work: impl FnOnce(Option<&Cache>) -> T) -> T {
    if thread::with_cache(|cache| cache.is_none()) {
        start_thread();
    }
    tcache::visit(work)
}

#[cold]
#[inline(never)]
fn start_thread() {
    let key = start();
    if thread::forbid_cache(true) {
        return;
    }
    if let Some(key) = key.filter(|_| lifetime::create().is_some()) {
        // SAFETY: the key exists. Any value but null has its destructor run.
        errno::preserve(|| unsafe { libc::pthread_setspecific(key, ptr::dangling()) });
    }
    thread::forbid_cache(false);
}

extern "C" fn at_thread_exit(_value: *mut c_void) {
    thread::forbid_cache(true);
    // SAFETY: libc runs this at the end of the thread, outside any call of the heap.
    unsafe { lifetime::destroy() };
    reclaim::after_thread_exit();
}

/// What the process's events need from the heap.
static HEAP: Heap = Heap {
    next: AtomicPtr::new(ptr::null_mut()),
    report_blocks,
    each_mapping,
    catch_up,
    each_own_range,
};

extern "C" fn report_blocks(on: bool) {
    #[cfg(feature = "record")]
    let on = on && !is_sample_enough();
    Mode::EVENTS.turn(on);
}

/// Has the sampler serve a recorder that samples. True if nobody wants more events than that.
#[cfg(feature = "record")]
fn is_sample_enough() -> bool {
    use crate::heap::sampler;
    let interval = crate::record::sampling::interval();
    interval.is_some_and(sampler::profile::serve_recorder)
        && crate::event::subscribers(crate::event::Kind::BLOCKS) == 1
        && !sampler::HAS_LOST_RECORDED.load(Relaxed)
}

unsafe extern "C" fn each_mapping(visit: Visit, context: *mut c_void) {
    // SAFETY: the caller gave that context for `visit`.
    stats::each_mapping(|range| unsafe { visit(range.address(), range.end(), context) });
}

extern "C" fn catch_up() {
    direct::unmap_deferred();
    reclaim::after_free(None);
}

/// # Safety
/// `visit` may be called with `context`.
unsafe extern "C" fn each_own_range(
    visit: crate::event::heaps::Visit,
    context: *mut core::ffi::c_void,
) {
    let depot = crate::heap::sampler::profile::range_of_depot();
    // SAFETY: the caller gave that context for `visit`.
    unsafe {
        visit(depot.start, depot.end, context);
        crate::heap::inspect::own::each_range(visit, context);
    }
}
