//! The start and end of the heap in a process, and of a cache in a thread.
//!
//! The first call may come from the loader or from inside libc, so starting allocates nothing, and
//! whatever may allocate finds the heap usable without a cache.

use core::ffi::{c_char, c_int, c_void};
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::tap::{self, Caller};
use super::watch::{self, Watch};
use super::{affinity, direct, draw, fork, release, report, shard, sweep};
use crate::config::{self, Key};
use crate::os::process::{self, Environment};
use crate::os::{errno, line, object, time};
use crate::sync::Lock;
use crate::thread::{self, Cache, Registry};

pub(super) static THREADS: Lock<Registry> = Lock::new(Registry::new());

/// The key whose destructor tells of a thread's exit, unless libc had none left.
static STARTED: spin::Once<Option<libc::pthread_key_t>> = spin::Once::new();

type Strings = *const *const c_char;

// Early, so that our fork handlers are registered before others and run closest to the fork.
#[used]
#[unsafe(link_section = ".init_array.00001")]
static AT_LOAD: unsafe extern "C" fn(c_int, Strings, Strings) = at_load;

#[used]
#[unsafe(link_section = ".fini_array.00001")]
static AT_EXIT: extern "C" fn() = at_exit;

unsafe extern "C" fn at_load(_count: c_int, _arguments: Strings, environment: Strings) {
    // SAFETY: glibc passes each constructor the environment; `environ` may not be set yet.
    config::load(unsafe { Environment::from_raw(environment) });
    start();
    if Key::Check.is_on() && !watch::is_checking() {
        line::report(format_args!(
            "TAPMALLOC_CHECK is ignored: a block was allocated before it could be read"
        ));
    }
    fork::register();
    object::pin();
}

extern "C" fn at_exit() {
    if Key::Stats.is_on() {
        report::summarise();
    }
}

/// Reads the settings, the first time.
///
/// Any function of libc's that this calls may have a wrapper that allocates. Such a call finds the
/// thread barred, and is served without a cache.
fn start() -> Option<libc::pthread_key_t> {
    static HAS_SERVED_A_WRAPPER: AtomicBool = AtomicBool::new(false);
    if let Some(key) = STARTED.get() {
        return *key;
    }
    if thread::bar(true) {
        HAS_SERVED_A_WRAPPER.store(true, Relaxed);
        return None;
    }
    let key = *STARTED.call_once(|| {
        config::load(Environment::current());
        Watch::CHECK.set(Key::Check.is_on() && !HAS_SERVED_A_WRAPPER.load(Relaxed));
        Watch::PERTURB.set(Key::Perturb.is_on());
        time::bind();
        if Key::PerfCounter.is_on() {
            Watch::MEASURED.set(true);
        }
        tap::started();
        let mut key = 0;
        // SAFETY: `key` is writable, and this object is never unloaded.
        (unsafe { libc::pthread_key_create(&raw mut key, Some(at_thread_exit)) } == 0)
            .then_some(key)
    });
    thread::bar(false);
    key
}

/// Applies a call of `mallopt`.
pub(crate) fn set_parameter(parameter: c_int, value: c_int) {
    start();
    config::set_parameter(parameter, value);
    Watch::PERTURB.set(Key::Perturb.is_on());
}

/// The calling thread's cache, made now if it has none and may have one.
#[inline(always)]
pub(super) fn cache() -> Option<&'static Cache> {
    thread::cache().or_else(create_cache)
}

#[cold]
#[inline(never)]
fn create_cache() -> Option<&'static Cache> {
    let key = start();
    if thread::bar(true) {
        return None;
    }
    let cache = thread::cache().or_else(|| {
        let key = key?;
        let inherited = THREADS.lock().find(process::thread_identity());
        let cache = inherited.or_else(new_cache)?;
        thread::set_cache(Some(cache));
        // SAFETY: the key exists. Any value but null has its destructor run.
        errno::preserve(|| unsafe { libc::pthread_setspecific(key, ptr::dangling()) });
        Some(cache)
    });
    thread::bar(false);
    cache
}

fn new_cache() -> Option<&'static Cache> {
    let shard = shard::join();
    let Some(place) = draw::internal(shard, size_of::<Cache>(), align_of::<Cache>()) else {
        shard.leave();
        return None;
    };
    // SAFETY: the place was just allocated, and is freed only when the thread exits.
    let cache = unsafe { Cache::create(place.cast()) };
    THREADS.lock().insert(cache, process::thread_identity());
    affinity::settle(cache, shard);
    Some(cache)
}

/// Gives up the thread's cache. Its arena, with the slabs that it used, goes to the next thread.
extern "C" fn at_thread_exit(_value: *mut c_void) {
    thread::bar(true);
    if let Some(cache) = thread::cache() {
        thread::set_cache(None);
        sweep::empty_cache(cache);
        THREADS.lock().remove(cache);
        affinity::arena_of(cache).leave();
        // SAFETY: the cache is an internal block, which neither the thread nor the registry has.
        unsafe { draw::free_internal(NonNull::from(cache).cast()) };
    }
    if tap::may_release(Caller::Freeing) {
        direct::release_deferred();
        release::after_thread_exit();
    }
}
