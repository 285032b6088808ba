//! Finding the vendors' libraries, hooking them, and asking them questions.
//!
//! The hooks are made at first use, since static ones would be relocated in every process. They
//! never come out, and a library that has one is never unloaded.

use core::ffi::{CStr, c_int};
use core::mem::transmute;

use spin::Once;
use tapmalloc_reloc::{Hook, find_object, pin, redirect};

use super::functions::{Api, COUNT, FUNCTIONS};
use super::wrap;
use crate::devices::{Outcome, Vendor};
use crate::hook::asked_mode;
use crate::hub::Mode;
use crate::os::{errno, object};

struct Made {
    hook: Hook,
    replacement: *const (),
}

// SAFETY: the pointers in it are to functions and constants.
unsafe impl Send for Made {}
// SAFETY: as above.
unsafe impl Sync for Made {}

static HOOKS: [Once<Made>; COUNT] = [const { Once::new() }; COUNT];

pub(super) fn hook(index: usize) -> Option<&'static Hook> {
    HOOKS.get(index)?.get().map(|made| &made.hook)
}

/// The replacement at `index`, if it has a function to pass calls on to.
pub(super) fn replacement(index: usize) -> Option<*const ()> {
    let made = HOOKS.get(index)?.get()?;
    (!made.hook.previous().is_null()).then_some(made.replacement)
}

#[inline(never)]
fn make_hook(index: usize, replacement: *const ()) {
    if let Some((place, function)) = HOOKS.get(index).zip(FUNCTIONS.get(index)) {
        let hook = Hook::new(function.name.text(), replacement).optional();
        place.call_once(|| Made { hook, replacement });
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
        0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19
        20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39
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
    let (library, witness) = match vendor {
        Vendor::Cuda => (c"libcuda.so.1", c"cuMemAlloc_v2"),
        Vendor::Hip => (c"libamdhip64.so", c"hipMalloc"),
    };
    if load && symbol(witness).is_none() {
        errno::preserve(|| object::open(library, 0));
    }
    // A runtime may be loaded without its driver, which it opens at its first call.
    let is_loaded = |name| symbol(name).is_some();
    if !(is_loaded(witness) || vendor == Vendor::Cuda && is_loaded(c"cudaMalloc")) {
        return Outcome::NoLibrary;
    }
    make_hooks();
    let Some(first) = hook(0) else {
        return Outcome::Refused;
    };
    let (mut hooks, mut count) = ([first; COUNT], 0);
    let mut pinned = pin(install as *const ());
    for (index, function) in FUNCTIONS.iter().enumerate() {
        if (function.api == Api::Hip) == (vendor == Vendor::Hip)
            && let Some(definition) = symbol(function.name.text())
            && let Some((place, hook)) = hooks.get_mut(count).zip(hook(index))
        {
            pinned = pinned.and_then(|()| pin(definition));
            (*place, count) = (hook, count + 1);
        }
    }
    // SAFETY: each replacement passes its call on unchanged, and all the objects stay loaded.
    match pinned.and_then(|()| unsafe { redirect(hooks.get(..count).unwrap_or_default()) }) {
        Ok(_) => Outcome::Hooked,
        Err(_) => Outcome::Refused,
    }
}

/// A function of the vendor's that is called and not hooked.
struct Question(Once<usize>);

impl Question {
    fn ask(&self, name: &CStr, [a, b, c]: [usize; 3]) -> Option<c_int> {
        type Function = unsafe extern "C" fn(usize, usize, usize) -> c_int;
        // The search takes the loader's lock, so it is kept out of the `Once`.
        let function = match self.0.get() {
            Some(function) => function,
            None => symbol(name).map(|found| self.0.call_once(|| found as usize))?,
        };
        // SAFETY: each caller passes the arguments of the function that it names.
        Some(unsafe { transmute::<usize, Function>(*function)(a, b, c) })
    }
}

/// The calling thread's device, or -1.
pub(super) fn current_device(api: Api) -> i32 {
    static QUESTIONS: [Question; 2] = [const { Question(Once::new()) }; 2];
    // The runtime has made its device's context current, and the driver keeps no "last error".
    let (question, name) = match api {
        Api::Hip => (&QUESTIONS[0], c"hipGetDevice"),
        _ => (&QUESTIONS[1], c"cuCtxGetDevice"),
    };
    let mut device: c_int = -1;
    match question.ask(name, [&raw mut device as usize, 0, 0]) {
        Some(0) => device,
        _ => -1,
    }
}

/// The bytes from `address` to the end of its allocation, if the driver can tell.
pub(super) fn size_of_allocation(api: Api, address: usize) -> Option<usize> {
    static QUESTIONS: [Question; 2] = [const { Question(Once::new()) }; 2];
    let (question, name) = match api {
        Api::Hip => (&QUESTIONS[0], c"hipMemGetAddressRange"),
        _ => (&QUESTIONS[1], c"cuMemGetAddressRange_v2"),
    };
    let (mut start, mut size) = (0_usize, 0_usize);
    let arguments = [&raw mut start as usize, &raw mut size as usize, address];
    (question.ask(name, arguments)? == 0).then_some(())?;
    start.checked_add(size)?.checked_sub(address)
}

/// Whether the driver says that it has no allocation at `address`. With CUDA this needs no context.
pub(super) fn has_forgotten(api: Api, address: usize) -> bool {
    const MEMORY_TYPE: usize = 2;
    const INVALID_VALUE: c_int = 1;
    static QUESTION: Question = Question(Once::new());
    if api == Api::Hip {
        return size_of_allocation(api, address).is_none();
    }
    let mut answer = 0_usize;
    let arguments = [&raw mut answer as usize, MEMORY_TYPE, address];
    QUESTION.ask(c"cuPointerGetAttribute", arguments) == Some(INVALID_VALUE)
}
