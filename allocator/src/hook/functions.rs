//! The functions of libc that are hooked, and what stands in for each.

use core::ffi::{c_int, c_void};
use core::hint::black_box;
use core::mem;

use tapmalloc_reloc::Hook;

use super::call::{self, Arguments};
use super::chain::{Function, is_known};
use super::later_patcher::Prologues;
use super::observe::observe;
use super::syscall::SYSCALL;
use super::{dlclose, host, process_madvise, usual};
use crate::event::{self, Kind, Release};
use crate::hub::Known;
use crate::os::c_library::UNLOADS_LIBRARIES;

/// Every hook.
pub(super) static HOOKS: [&Hook; 12] = [
    &MMAP.hook,
    &MMAP64.hook,
    &MUNMAP.hook,
    &MREMAP.hook,
    &MADVISE.hook,
    &SHMAT.hook,
    &SHMDT.hook,
    &BRK.hook,
    &SBRK.hook,
    &PROCESS_MADVISE.hook,
    &DLCLOSE.hook,
    &SYSCALL.hook,
];

pub(super) static PROLOGUES: Prologues<12> = Prologues::new(&HOOKS);

/// Declares the hook of a function whose calls are events of one kind.
///
/// Where libc has one function under two names, a later patcher patches only the first name's hook.
/// So the second name's calls go through that.
macro_rules! observed {
    ($($number:literal: $function:ident = $name:literal as $kind:ident $(like $twin:ident)?,)*) => {$(
        static $function: Function = {
            const KIND: Kind = Kind::$kind;
            unsafe extern "C" fn hook(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
                // Registers that the function does not read need not be kept.
                let arguments @ [a, b, c, d, e, f] = call::encode(KIND, &call::decode(KIND, [a, b, c, d, e, f]));
                // SAFETY: each target is this function, and the caller answers for the arguments.
                unsafe {
                    $(if $function.is_alias_of(&$twin) {
                        return invoke(black_box($twin.hook.replacement()), arguments);
                    })?
                    let call = |target| call::narrow(KIND, invoke(target, arguments));
                    usual::release(&$function, KIND, arguments, call).unwrap_or_else(|| rest(a, b, c, d, e, f))
                }
            }
            #[inline(never)]
            unsafe extern "C" fn rest(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
                observe(&$function, KIND, [a, b, c, d, e, f], |target, arguments| {
                    // SAFETY: the target is this function, and the caller answers for the arguments.
                    call::narrow(KIND, unsafe { invoke(target, arguments) })
                })
            }
            unsafe extern "C" fn entry(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
                // SAFETY: the caller answers for the arguments.
                unsafe { observe_entry(&$function, KIND, [a, b, c, d, e, f]) }
            }
            let hook = Hook::new($name, hook as *const ()).at_entry(entry as *const ());
            // musl has dropped the second name.
            $(let _ = &$twin;
            let hook = hook.optional();)?
            Function { hook, number: $number }
        };
    )*};
}

observed! {
    0: MMAP = c"mmap" as MMAP,
    1: MMAP64 = c"mmap64" as MMAP like MMAP,
    2: MUNMAP = c"munmap" as MUNMAP,
    3: MREMAP = c"mremap" as MREMAP,
    4: MADVISE = c"madvise" as MADVISE,
    5: SHMAT = c"shmat" as SHMAT,
    6: SHMDT = c"shmdt" as SHMDT,
    7: BRK = c"brk" as BRK,
    8: SBRK = c"sbrk" as SBRK,
}

/// glibc has it from 2.36 on.
static PROCESS_MADVISE: Function = Function {
    hook: Hook::new(c"process_madvise", advise_process::<false> as *const ())
        .at_entry(advise_process::<true> as *const ())
        .optional(),
    number: 9,
};

/// Before glibc 2.34 it is in a library that may not be loaded.
static DLCLOSE: Function = Function {
    hook: Hook::new(c"dlclose", close_library::<false> as *const ())
        .at_entry(close_library::<true> as *const ())
        .optional(),
    number: 10,
};

/// # Safety
/// `target` is a function of at most six integers, which may be called with these.
#[inline(always)]
unsafe fn invoke(target: *const (), [a, b, c, d, e, f]: Arguments) -> isize {
    // Variadic, as `mremap` is. The others find their arguments in the same registers.
    type Any = unsafe extern "C" fn(usize, ...) -> isize;
    // SAFETY: `target` takes these integers, and ignores any that it has no use for.
    unsafe { mem::transmute::<*const (), Any>(target)(a, b, c, d, e, f) }
}

/// A call that arrived by a patched entry point. It has been through the neighbours, or comes from
/// inside libc and is none of their business.
///
/// # Safety
/// `function` may be called with `arguments`.
#[inline(never)]
unsafe fn observe_entry(function: &Function, kind: Kind, arguments: Arguments) -> isize {
    let call = |_, arguments| {
        let known = Known::of(&call::decode(kind, arguments));
        // SAFETY: the target is this function, and the caller answers for the arguments.
        let call = |target| unsafe { invoke(target, arguments) };
        call::narrow(kind, PROLOGUES.pass_on(&function.hook, known, call))
    };
    event::with_flags(host::entry_flags(), || {
        observe(function, kind, arguments, call)
    })
}

unsafe extern "C" fn advise_process<const AT_ENTRY: bool>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
) -> isize {
    let arguments = [a, b, c, d, e, 0];
    // SAFETY: the target is this function, and the caller answers for the arguments.
    let call = |target| unsafe { invoke(PROCESS_MADVISE.onward::<AT_ENTRY>(target), arguments) };
    process_madvise::observe(&PROCESS_MADVISE, arguments, call)
}

unsafe extern "C" fn close_library<const AT_ENTRY: bool>(handle: *mut c_void) -> c_int {
    let known = Known::new(Kind::NONE, handle.expose_provenance(), 0);
    let is_heard = UNLOADS_LIBRARIES && event::wanted(Kind::VM_UNMAPPED);
    let release = match is_heard && !is_known(known) {
        true => dlclose::announce(handle.addr()),
        false => Release::NONE,
    };
    // SAFETY: the target is this function, and the caller answers for the handle.
    let call = |target| unsafe {
        invoke(
            DLCLOSE.onward::<AT_ENTRY>(target),
            [handle.addr(), 0, 0, 0, 0, 0],
        )
    };
    let result = DLCLOSE.pass_on(known, call);
    release.end();
    result as c_int
}
