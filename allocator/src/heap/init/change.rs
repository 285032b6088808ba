//! Changes of settings while the program runs. The heap reads most of them afresh at each use.

use core::ffi::c_int;

use super::background;
use super::start::start;
use crate::config::{self, Key};
use crate::heap::base::Mode;

/// Applies a call of `mallopt`. False if the parameter is not one of ours.
pub(crate) fn set_parameter(parameter: c_int, value: c_int) -> bool {
    start();
    let is_ours = config::set_parameter(parameter, value);
    follow_perturb();
    is_ours
}

/// Acts on the new value of `key`. Fails with an `errno` if a thread did not start.
pub(crate) fn follow_setting(key: Key) -> Result<(), c_int> {
    match key {
        Key::Perturb => follow_perturb(),
        Key::Background => background::follow()?,
        _ => {}
    }
    Ok(())
}

fn follow_perturb() {
    // Again if another thread has changed it meanwhile.
    while Mode::PERTURB.is_on() != Key::Perturb.is_on() {
        Mode::PERTURB.turn(Key::Perturb.is_on());
    }
}
