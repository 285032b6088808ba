//! Tells which function gave a block, for suppressions such as `leak:operator new`.
//!
//! No frame shows that, since each jumps to the next. So the library's own definitions are redirected to
//! functions that note their place in the trace crate's `ENTRIES`, and jump on. An exception meets no
//! frame of theirs.

use core::cell::Cell;
use core::mem;

use tapmalloc_reloc::Hook;

use crate::event::{Event, Flags, Kind};
use crate::os::tls::thread_area;

pub(super) const LIBRARY: &core::ffi::CStr = c"libtapmalloc.so.0";

const CALLOC: u8 = 1;
const REALLOC: u8 = 2;

// The entry of the allocation under way, or 0 if no hook has seen it.
thread_area!(mod current: Cell<usize>);

/// None of them takes more than three words.
type Function = unsafe extern "C" fn(usize, usize, usize) -> usize;

macro_rules! hooks {
    ($($entry:literal $name:literal)+) => {
        [$({
            unsafe extern "C" fn replacement(first: usize, second: usize, third: usize) -> usize {
                // `new[]` calls `new`.
                current::with(|entry| entry.update(|outer| if outer == 0 { $entry } else { outer }));
                // SAFETY: the function gets the arguments that the program gave.
                unsafe { mem::transmute::<*const (), Function>(HOOK.original())(first, second, third) }
            }
            static HOOK: Hook = Hook::new($name, replacement as *const ()).defined_in(LIBRARY).optional();
            &HOOK
        }),+]
    };
}

pub(super) static HOOKS: [&Hook; 13] = hooks! {
    3 c"posix_memalign"
    4 c"aligned_alloc"
    5 c"memalign"
    6 c"valloc"
    7 c"pvalloc"
    8 c"_Znwm"
    9 c"_Znam"
    10 c"_ZnwmRKSt9nothrow_t"
    11 c"_ZnamRKSt9nothrow_t"
    12 c"_ZnwmSt11align_val_t"
    13 c"_ZnamSt11align_val_t"
    14 c"_ZnwmSt11align_val_tRKSt9nothrow_t"
    15 c"_ZnamSt11align_val_tRKSt9nothrow_t"
};

/// The entry of the allocation under way, if its event does not show it. Otherwise 0.
#[inline(always)]
pub(in crate::record) fn hooked() -> u32 {
    current::with(|entry| entry.get() as u32)
}

/// The entry of the allocation that `event` ends.
#[inline(always)]
pub(super) fn take(event: &Event) -> u8 {
    match current::with(Cell::take) {
        _ if event.kind == Kind::REALLOC => REALLOC,
        _ if event.flags.contains(Flags::ZEROED) => CALLOC,
        entry => entry as u8,
    }
}
