//! The heap's constructor and destructor: what is done outside any call of `malloc`.

use core::ffi::{c_char, c_int};

use super::start::start;
use super::{background, fork};
use crate::config::{self, Key};
use crate::crash;
use crate::heap::base::Mode;
use crate::heap::guard;
use crate::heap::inspect::stats;
use crate::heap::sampler;
use crate::os::process::Environment;
use crate::os::{line, object, tls};

type Strings = *const *const c_char;

// Early, so that our fork handlers are registered before others and run closest to the fork.
#[used]
#[unsafe(link_section = ".init_array.00001")]
static AT_LOAD: unsafe extern "C" fn(c_int, Strings, Strings) = at_load;

// After the constructor in `export_malloc!`. Starting a thread allocates, and that one redirects
// `new` and `delete` only while the heap is unused.
#[used]
#[unsafe(link_section = ".init_array.00003")]
static AFTER_LOAD: extern "C" fn() = after_load;

#[used]
#[unsafe(link_section = ".fini_array.00001")]
static AT_EXIT: extern "C" fn() = at_exit;

unsafe extern "C" fn at_load(_count: c_int, _arguments: Strings, environment: Strings) {
    // SAFETY: that is the constructor's third argument.
    config::load(unsafe { Environment::of_constructor(environment) });
    tls::start();
    start();
    if Key::Check.is_on() && !Mode::CHECK.is_on() {
        let reason = "a block was allocated before it could be read";
        line::report(format_args!("TAPMALLOC_CHECK is ignored: {reason}"));
    }
    if let Some(interval @ 1..) = Key::Sample.get()
        && sampler::profile::start(interval).is_none()
    {
        line::report(format_args!(
            "TAPMALLOC_SAMPLE starts no heap profile: out of address space"
        ));
    }
    fork::register();
    object::pin();
}

extern "C" fn after_load() {
    guard::start();
    background::start();
}

extern "C" fn at_exit() {
    crash::wait_for_report();
    if Key::Stats.is_on() {
        stats::summarise();
    }
}
