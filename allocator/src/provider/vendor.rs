//! Finds the vendors' libraries and hooks them. A library that has a hook is never unloaded.
//!
//! There is no lock. Threads that race each do the work, and so does the child of a `fork` that
//! interrupted it.

use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use tapmalloc_reloc::{Hook, find_object, pin, redirect};

use super::functions::{Api, COUNT, FUNCTIONS};
use super::{hooks, query, wrap};
use crate::devices::{Outcome, Vendor};
use crate::hook::asked_mode;
use crate::hub::Mode;
use crate::os::{errno, object};

static IS_HOOKED: [AtomicBool; Api::ALL.len()] = [const { AtomicBool::new(false) }; _];

pub(super) fn is_hooked(api: Api) -> bool {
    IS_HOOKED[api as usize].load(Acquire)
}

#[inline(never)]
fn make_hook(index: usize, replacement: *const ()) {
    if let Some((place, function)) = hooks::HOOKS.get(index).zip(FUNCTIONS.get(index))
        && place.get().is_none()
    {
        place.set(Hook::new(function.name.text(), replacement).optional());
    }
}

fn make_hooks() {
    macro_rules! make {
        ($($index:literal)*) => {
            const { assert!([$($index),*].len() == COUNT) };
            $(make_hook($index, wrap::replacement::<$index> as *const ());)*
        };
    }
    make!(
        0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25
        26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51
    );
}

fn symbol(name: &CStr) -> Option<*const ()> {
    find_object(|object| object.symbol(name))
}

/// Hooks the libraries of `vendor` that are loaded, after loading its driver if `load` says so.
/// Calling it again takes in those that have been loaded since.
pub(crate) extern "C" fn install(vendor: Vendor, load: bool) -> Outcome {
    if asked_mode() == Some(Mode::None) {
        return Outcome::SwitchedOff;
    }
    let (library, driver) = match vendor {
        Vendor::Cuda => (c"libcuda.so.1", Api::CudaDriver),
        Vendor::Hip => (c"libamdhip64.so", Api::Hip),
    };
    if load && symbol(driver.witness()).is_none() {
        errno::preserve(|| object::open(library, 0));
    }
    // A runtime may be loaded without its driver, which it opens at its first call.
    let is_loaded = Api::ALL.map(|it| it.vendor() == vendor && symbol(it.witness()).is_some());
    if !is_loaded.contains(&true) {
        return Outcome::NoLibrary;
    }
    // SAFETY: the function has that name, and is pinned.
    unsafe { query::prepare(vendor, |name| symbol(name).filter(|&it| pin(it).is_ok())) };
    make_hooks();
    let Some(first) = hooks::get(0) else {
        return Outcome::Refused;
    };
    let (mut chosen, mut count) = ([first; COUNT], 0);
    let mut pinned = pin(install as *const ());
    for (index, function) in FUNCTIONS.iter().enumerate() {
        if is_loaded[function.api as usize]
            && let Some(definition) = symbol(function.name.text())
            && let Some((place, hook)) = chosen.get_mut(count).zip(hooks::get(index))
        {
            pinned = pinned.and_then(|()| pin(definition));
            (*place, count) = (hook, count + 1);
        }
    }
    let chosen = chosen.get(..count).unwrap_or_default();
    // SAFETY: each replacement passes its call on unchanged, and all the objects stay loaded.
    if pinned.and_then(|()| unsafe { redirect(chosen) }).is_err() {
        return Outcome::Refused;
    }
    for (flag, _) in IS_HOOKED.iter().zip(is_loaded).filter(|it| it.1) {
        flag.store(true, Release);
    }
    Outcome::Hooked
}
