//! The crate behind the C interface of `programs/driver.h`, so that tests can be programs that are
//! linked in every way. A request answers null, or its error's `Debug` text.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};
use std::ptr;

use tapmalloc_reloc::{self as reloc, Error, Hook};

type Text = *const c_char;
type List = *const Option<&'static Hook>;

/// # Safety
/// `text` is null or a string literal.
unsafe fn literal(text: Text) -> Option<&'static CStr> {
    // SAFETY: a string literal ends in a zero and lasts for good.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// # Safety
/// `list` ends in a null, and lasts for the request.
unsafe fn hooks<'a>(list: List) -> &'a [&'static Hook] {
    // SAFETY: the list ends in a null, and a `Some` has the layout of its reference.
    unsafe {
        let count = (0..).take_while(|&at| (*list.add(at)).is_some()).count();
        std::slice::from_raw_parts(list.cast(), count)
    }
}

fn answer(result: Result<(), Error>) -> Text {
    result.err().map_or(ptr::null(), |error| {
        let text = CString::new(format!("{error:?}: {error}")).expect("text without zeros");
        text.into_raw().cast_const()
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hook_with(
    name: Text,
    replacement: *const (),
    version: Text,
    object: Text,
    optional: bool,
) -> &'static Hook {
    // SAFETY: the tests pass literals.
    let [name, version, object] = [name, version, object].map(|it| unsafe { literal(it) });
    let mut hook = Hook::new(name.expect("a name"), replacement);
    if let Some(version) = version {
        hook = hook.version(version);
    }
    if let Some(object) = object {
        hook = hook.defined_in(object);
    }
    Box::leak(Box::new(if optional { hook.optional() } else { hook }))
}

#[unsafe(no_mangle)]
extern "C" fn previous(hook: &Hook) -> *const () {
    hook.previous()
}

#[unsafe(no_mangle)]
extern "C" fn original(hook: &Hook) -> *const () {
    hook.original()
}

#[unsafe(no_mangle)]
extern "C" fn is_redirected(hook: &Hook) -> bool {
    hook.is_redirected()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn redirect(list: List, report: Option<&mut [usize; 3]>) -> Text {
    // SAFETY: the tests pass well-formed lists of well-behaved replacements.
    answer(unsafe { reloc::redirect(hooks(list)) }.map(|done| {
        if let Some(report) = report {
            *report = [done.slots, done.skipped, done.later_loads.into()];
        }
    }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn redirect_symbols(list: List) -> Text {
    // SAFETY: as in `redirect`.
    answer(unsafe { reloc::redirect_symbols(hooks(list)) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn restore(list: List) -> Text {
    // SAFETY: as in `redirect`.
    answer(unsafe { reloc::restore(hooks(list)) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn patch(list: List) -> Text {
    // SAFETY: as in `redirect`.
    answer(unsafe { reloc::patch(hooks(list)) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unpatch(list: List) -> Text {
    // SAFETY: as in `redirect`.
    answer(unsafe { reloc::unpatch(hooks(list)) })
}

#[unsafe(no_mangle)]
extern "C" fn is_patched(hook: &Hook) -> bool {
    hook.is_patched()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hook_at_entry(
    name: Text,
    slots: *const (),
    entry: *const (),
) -> &'static Hook {
    // SAFETY: the tests pass literals.
    let name = unsafe { literal(name) }.expect("a name");
    Box::leak(Box::new(Hook::new(name, slots).at_entry(entry)))
}

#[unsafe(no_mangle)]
extern "C" fn pin(address: *const ()) -> Text {
    answer(reloc::pin(address))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn slot_of(object: Text, name: Text) -> usize {
    // SAFETY: the tests pass literals.
    let [object, name] = [object, name].map(|it| unsafe { literal(it) }.expect("a name"));
    let slot = reloc::find_object(|it| {
        let mut slots = it.relocations().filter(|_| it.is_named(object));
        Some(slots.find(|slot| slot.name() == name)?.address())
    });
    slot.expect("the object has a slot of that name")
}

#[unsafe(no_mangle)]
unsafe extern "C" fn is_bypassed(name: Text) -> bool {
    // SAFETY: the tests pass literals.
    reloc::is_bypassed(unsafe { literal(name) }.expect("a name"))
}
