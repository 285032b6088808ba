//! TLS descriptors, which work wherever the loader has put the object's TLS.
//!
//! A descriptor is a function and its argument. The function returns the variable's offset from the
//! thread pointer, and keeps the other registers. In a program, the linker replaces the call by a
//! constant.
//!
//! The compiler cannot know that, and on x86-64 would give the fast paths a stack frame for the
//! call. So there, a program reads the first word *directly*, at an offset that the linker fills in.

use core::ptr;
#[cfg(target_arch = "x86_64")]
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::os::c_library::USUAL_ALIGNMENT;

/// The thread pointer, and the area's offset from it. A variable that is named after the anchor
/// gets the descriptor's address, or the offset where the linker has done away with the descriptor.
#[cfg(target_arch = "x86_64")]
macro_rules! locate {
    ($anchor:path $(, $descriptor:ident)?) => {{
        let (thread, offset): (*mut u8, usize);
        core::arch::asm!(
            "lea rax, [rip + {anchor}_tls@TLSDESC]",
            $(concat!("mov {", stringify!($descriptor), "}, rax"),)?
            "call qword ptr [rax + {anchor}_tls@TLSCALL]",
            "mov {thread}, qword ptr fs:[0]",
            anchor = sym $anchor,
            $($descriptor = out(reg) $descriptor,)?
            thread = out(reg) thread,
            out("rax") offset,
            // Before 2.40, glibc forgets to keep these while it allocates a thread's storage.
            out("zmm0") _, out("zmm1") _, out("zmm2") _, out("zmm3") _,
            out("zmm4") _, out("zmm5") _, out("zmm6") _, out("zmm7") _,
            out("zmm8") _, out("zmm9") _, out("zmm10") _, out("zmm11") _,
            out("zmm12") _, out("zmm13") _, out("zmm14") _, out("zmm15") _,
            out("zmm16") _, out("zmm17") _, out("zmm18") _, out("zmm19") _,
            out("zmm20") _, out("zmm21") _, out("zmm22") _, out("zmm23") _,
            out("zmm24") _, out("zmm25") _, out("zmm26") _, out("zmm27") _,
            out("zmm28") _, out("zmm29") _, out("zmm30") _, out("zmm31") _,
            out("k1") _, out("k2") _, out("k3") _, out("k4") _,
            out("k5") _, out("k6") _, out("k7") _, out("k0") _,
        );
        (thread, offset)
    }};
}

#[cfg(target_arch = "aarch64")]
macro_rules! locate {
    ($anchor:path $(, $descriptor:ident)?) => {{
        let (thread, offset): (*mut u8, usize);
        core::arch::asm!(
            "adrp x0, :tlsdesc:{anchor}_tls",
            "ldr {thread}, [x0, :tlsdesc_lo12:{anchor}_tls]",
            "add x0, x0, :tlsdesc_lo12:{anchor}_tls",
            $(concat!("mov {", stringify!($descriptor), "}, x0"),)?
            ".tlsdesccall {anchor}_tls",
            "blr {thread}",
            "mrs {thread}, tpidr_el0",
            anchor = sym $anchor,
            $($descriptor = out(reg) $descriptor,)?
            thread = out(reg) thread,
            out("x0") offset,
            out("lr") _,
        );
        (thread, offset)
    }};
}

macro_rules! area_address {
    ($anchor:path) => {{
        let (thread, offset) = $crate::os::tls::descriptor::locate!($anchor);
        thread.wrapping_add(offset)
    }};
}

macro_rules! area_first_word {
    ($anchor:path) => {
        'word: {
            #[cfg(target_arch = "x86_64")]
            if $crate::os::tls::descriptor::direct_alignment() != 0 {
                let word: *mut u8;
                core::arch::asm!(
                    "mov {word}, qword ptr fs:[{anchor}_tls@DTPOFF]",
                    word = out(reg) word,
                    anchor = sym $anchor,
                    options(pure, readonly, nostack, preserves_flags),
                );
                break 'word word;
            }
            $crate::os::tls::descriptor::unlikely();
            break 'word $crate::os::tls::descriptor::area_address!($anchor).cast::<*mut u8>().read();
        }
    };
}

pub(crate) use {area_address, area_first_word, locate};

/// [`USUAL_ALIGNMENT`] once the direct way is known to work, and until then 0.
#[cfg(target_arch = "x86_64")]
static DIRECT_ALIGNMENT: AtomicUsize = AtomicUsize::new(0);

// So that a shared object may address it without the GOT.
#[cfg(target_arch = "x86_64")]
core::arch::global_asm!(".hidden {}", sym DIRECT_ALIGNMENT);

/// The anchor of a variable to ask about. Any will do, since an object's TLS is all in one piece.
static SAMPLE: u8 = 0;
super::symbol::declare!(SAMPLE, 8);

/// Opens the direct way if it leads to the right place, which it does in a program.
pub(crate) fn start() {
    #[cfg(target_arch = "x86_64")]
    {
        let linked: isize;
        // SAFETY: the first only loads a constant, and the anchor is that of an area.
        let (_, offset) = unsafe {
            // The linker counts from the thread pointer in a program, which gives a negative
            // number. In a library it counts from the start of the library's own TLS.
            core::arch::asm!(
                "mov {linked}, offset {anchor}_tls@DTPOFF",
                linked = out(reg) linked,
                anchor = sym SAMPLE,
                options(pure, nomem, nostack, preserves_flags),
            );
            locate!(SAMPLE)
        };
        if linked < 0 && linked.cast_unsigned() == offset {
            DIRECT_ALIGNMENT.store(USUAL_ALIGNMENT, Relaxed);
        }
    }
}

/// [`USUAL_ALIGNMENT`] if an area's first word is read directly, and 0 if that takes a call.
///
/// Rust's entry points compare each request's alignment with that constant anyway. By comparing it
/// with this instead, they choose the direct way for nothing.
#[inline(always)]
pub(crate) fn direct_alignment() -> usize {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: this is a relaxed load of one of those two values. The compiler is told that it never
    // changes, so that it loads it once in a function; a stale 0 only chooses the slower way.
    return unsafe {
        let alignment: usize;
        core::arch::asm!(
            "mov {alignment}, qword ptr [rip + {word}]",
            alignment = out(reg) alignment,
            word = sym DIRECT_ALIGNMENT,
            options(pure, nomem, nostack, preserves_flags),
        );
        core::hint::assert_unchecked(alignment <= USUAL_ALIGNMENT);
        alignment
    };
    #[cfg(not(target_arch = "x86_64"))]
    USUAL_ALIGNMENT
}

/// Whether the loader has put this object's TLS in the block that every thread starts with.
pub(crate) fn is_static() -> bool {
    let descriptor: usize;
    // SAFETY: the anchor is that of an area, and a descriptor is two words in the GOT.
    unsafe {
        let (_, offset) = locate!(SAMPLE, descriptor);
        // A static descriptor's argument is the offset itself.
        descriptor == offset
            || ptr::with_exposed_provenance::<usize>(descriptor)
                .add(1)
                .read()
                == offset
    }
}

/// Has the compiler move the code that follows out of the way.
#[cfg_attr(target_arch = "x86_64", cold)]
#[inline]
pub(crate) fn unlikely() {}
