//! What the environment asks for at load. With nothing asked, this only reads the settings and
//! registers fork handlers.

use core::ffi::{c_char, c_int};
use core::sync::atomic::Ordering::Release;

use crate::config::{self, Key};
use crate::event::log;
use crate::hub::{self, Mode};
use crate::os::process::Environment;
use crate::os::{line, schedule};
use crate::{hook, interpose};

type Strings = *const *const c_char;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: unsafe extern "C" fn(c_int, Strings, Strings) = at_load;

unsafe extern "C" fn at_load(_count: c_int, _arguments: Strings, environment: Strings) {
    // SAFETY: that is the constructor's third argument.
    config::load(unsafe { Environment::of_constructor(environment) });
    // After the heap's handlers, so that a fork waits for the loader's list before it locks the heap.
    let [prepare, parent, child] = tapmalloc_reloc::FORK_HANDLERS;
    schedule::at_fork(prepare, parent, child);
    super::OWN.is_loaded.store(true, Release);
    interpose::forward_tuning();
    #[cfg(not(feature = "record"))]
    report_missing_profiler();
    // The owner has read the same variables.
    if !(Key::HookMode.is_on() || Key::Log.is_on()) || !hub::is_owner() {
        return;
    }
    if Key::HookMode.is_on() {
        super::install();
        let status = hook::status();
        if let (Mode::None, Some(reason)) = (status.mode, status.shortfall()) {
            let reason = reason.to_str().unwrap_or_default();
            line::report(format_args!(
                "TAPMALLOC_MMAP_HOOK_MODE is ignored: {reason}"
            ));
        }
    }
    if Key::Log.get() == Some(log::EVENTS) {
        // SAFETY: the handler uses no argument.
        unsafe { (hub::get().subscribe)(&log::request()) };
    }
}

/// Names each setting that asks for the profiler, unless the C library is there to provide it.
#[cfg(not(feature = "record"))]
fn report_missing_profiler() {
    for key in [Key::Record, Key::PerfCounter, Key::Leaks] {
        if key.is_on() && hub::is_owner() {
            line::report(format_args!(
                "{} is ignored: build with the crate's `record` feature",
                config::SETTINGS[key as usize].name
            ));
        }
    }
}
