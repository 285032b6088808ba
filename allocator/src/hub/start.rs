//! What the environment asks for at load. With nothing asked, this only reads the settings.

use core::ffi::{c_char, c_int};

use crate::config::{self, Key};
use crate::event::log;
use crate::os::process::Environment;

type Strings = *const *const c_char;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: unsafe extern "C" fn(c_int, Strings, Strings) = at_load;

unsafe extern "C" fn at_load(_count: c_int, _arguments: Strings, environment: Strings) {
    // SAFETY: glibc passes each constructor the environment; `environ` may not be set yet.
    config::load(unsafe { Environment::from_raw(environment) });
    if Key::Log.is_on() {
        // SAFETY: the handler uses no argument.
        unsafe { (super::get().subscribe)(&log::request()) };
    }
}
