//! Hooks a vendor's library that is loaded after the subscription, as CUDA's driver usually is.
//!
//! Code that loads a library calls `dlsym` before it can call into it, so that is where to catch
//! up. The stand-in for `dlsym` does so and then jumps to the real one, which still sees who called
//! and so gets `RTLD_NEXT` right. `dlopen` cannot be used this way: our work would have to follow
//! it, and it chooses its search path by the return address.
//!
//! Until a vendor's library turns up, this takes no lock that `dlsym` itself does not. The lock on
//! the loader's list is not reset in the child of a `fork`.

use core::arch::naked_asm;
use core::cell::Cell;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::{mem, ptr};

use tapmalloc_reloc::c_library::LOADER_LIBRARIES;
use tapmalloc_reloc::{Hook, find_object, pin, redirect};

use super::functions::{Api, FUNCTIONS};
use super::hooks::LazyHook;
use super::vendor;
use crate::devices::Vendor;
use crate::devices::names::Name;
use crate::hook::{asked_mode, link_map};
use crate::hub::Mode;
use crate::os::tls::thread_area;
use crate::os::{c_library, errno, schedule};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

static DLSYM: LazyHook = LazyHook::new();

// The `identity` of the last handle that this thread searched for the vendors' libraries.
thread_area!(mod searched: Cell<u64>);

/// Hooks the vendors' libraries that are loaded, and arranges to hook those that follow.
pub(crate) fn hook_now_and_later() {
    /// The process that hooked `dlsym`, or 0.
    static WATCHER: AtomicU32 = AtomicU32::new(0);
    if asked_mode() == Some(Mode::None) {
        return;
    }
    let (watcher, process) = (WATCHER.load(Acquire), schedule::process_id());
    if watcher == 0 {
        hook_dlsym().inspect(|()| WATCHER.store(process, Release));
    } else if watcher != process && has_unhooked_library() == Some(false) {
        // A child may have inherited the list's lock held, so it takes that only for a reason.
        return;
    }
    vendor::install(Vendor::Cuda, false);
    vendor::install(Vendor::Hip, false);
}

/// Judges by the names of the files, which needs no lock on the list. `None` if that failed.
fn has_unhooked_library() -> Option<bool> {
    const NAMES: [(&[u8], Api); 3] = [
        (b"libcuda.", Api::CudaDriver),
        (b"libcudart", Api::CudaRuntime),
        (b"libamdhip64", Api::Hip),
    ];
    link_map::any_file_name(c_library::own_link(), |name| {
        let is_new = |&(start, api)| name.starts_with(start) && !vendor::is_hooked(api);
        NAMES.iter().any(is_new)
    })
}

fn hook_dlsym() -> Option<()> {
    // libc's own. A preloaded wrapper ends up there too.
    let home = find_object(|object| {
        let &name = LOADER_LIBRARIES.iter().find(|it| object.is_named(it))?;
        object.symbol(c"dlsym").map(|_| name)
    })?;
    pin(stand_in as *const ()).ok()?;
    DLSYM.set(Hook::new(c"dlsym", stand_in as *const ()).defined_in(home));
    // SAFETY: the stand-in is pinned, and ends in `dlsym` with the arguments that it was given.
    unsafe { redirect(&[DLSYM.get()?]) }.ok().map(drop)
}

/// # Safety
/// The hook is in, and the arguments are valid for `dlsym`.
#[unsafe(naked)]
unsafe extern "C" fn stand_in(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "sub rsp, 24",
        ".cfi_adjust_cfa_offset 24",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "call {before}",
        "mov rdi, [rsp]",
        "mov rsi, [rsp + 8]",
        "add rsp, 24",
        ".cfi_adjust_cfa_offset -24",
        "jmp rax",
        ".cfi_endproc",
        before = sym before_dlsym,
    );
    // `hint 34` is BTI's landing pad, which also accepts a jump through x16.
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "hint 34",
        "stp x29, x30, [sp, -32]!",
        ".cfi_def_cfa_offset 32",
        ".cfi_offset x29, -32",
        ".cfi_offset x30, -24",
        "mov x29, sp",
        "stp x0, x1, [sp, 16]",
        "bl {before}",
        "mov x16, x0",
        "ldp x0, x1, [sp, 16]",
        "ldp x29, x30, [sp], 32",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "br x16",
        ".cfi_endproc",
        before = sym before_dlsym,
    );
}

/// Hooks what this look-up could lead to, and returns the function that is to make it.
///
/// # Safety
/// As for [`stand_in`].
unsafe extern "C" fn before_dlsym(handle: *mut c_void, name: *const c_char) -> *const () {
    // SAFETY: the hook is made before it is put in.
    let hook = unsafe { DLSYM.get().unwrap_unchecked() };
    errno::preserve(|| {
        // SAFETY: `dlsym` takes a C string.
        let name = Name::new(unsafe { CStr::from_ptr(name) });
        match FUNCTIONS.iter().find(|it| Some(it.name) == name) {
            Some(function) if !vendor::is_hooked(function.api) => {
                vendor::install(function.api.vendor(), false);
            }
            _ if [libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&handle) => {}
            // SAFETY: a hook that is in has its original, and the handle is from `dlopen`.
            _ => unsafe { search(mem::transmute::<*const (), Dlsym>(hook.original()), handle) },
        }
    });
    hook.previous()
}

/// Hooks the vendors' libraries among the dependencies of `handle`. The error of a look-up that
/// fails here is replaced by the program's own look-up, which follows.
///
/// # Safety
/// `handle` is an open one from `dlopen`.
unsafe fn search(dlsym: Dlsym, handle: *mut c_void) {
    // A look-up that fails allocates its message, so a run of them on one handle searches once.
    // That also ends the recursion if the allocator calls `dlsym`.
    // SAFETY: the handle is open.
    let identity = unsafe { identity(handle) };
    if searched::with(|last| last.replace(identity)) == identity {
        return;
    }
    // CUDA's runtime needs no search, since it asks for the driver's functions by name.
    for api in [Api::CudaDriver, Api::Hip] {
        // SAFETY: the handle is open, and the name is a C string.
        if !vendor::is_hooked(api) && !unsafe { dlsym(handle, api.witness().as_ptr()) }.is_null() {
            vendor::install(api.vendor(), false);
        }
    }
}

/// A hash of the handle and its path, since a closed handle's address is soon used again.
///
/// # Safety
/// `handle` is an open one from `dlopen`.
unsafe fn identity(handle: *mut c_void) -> u64 {
    /// The start of `struct link_map` in `<link.h>`.
    #[repr(C)]
    struct LinkMap {
        _base: usize,
        path: *const c_char,
    }
    // The `libc` crate has these for glibc only.
    const RTLD_DI_LINKMAP: c_int = 2;
    unsafe extern "C" {
        fn dlinfo(handle: *mut c_void, request: c_int, answer: *mut *const LinkMap) -> c_int;
    }
    const FNV_PRIME: u64 = 0x100_0000_01b3;
    let mut map = ptr::null::<LinkMap>();
    // SAFETY: the request writes one pointer, to an entry that lives as long as the handle is open.
    let path = unsafe {
        dlinfo(handle, RTLD_DI_LINKMAP, &raw mut map);
        let map = map.as_ref().filter(|it| !it.path.is_null());
        map.map_or(c"", |it| CStr::from_ptr(it.path))
    };
    let mix = |hash: u64, &byte| (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME);
    path.to_bytes().iter().fold(handle.addr() as u64, mix)
}
