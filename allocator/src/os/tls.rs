//! Thread-local storage that needs no `std` and never calls `malloc`.
//!
//! `thread_local!` in a shared object goes through `__tls_get_addr`, which is slow and may
//! allocate. [`thread_area!`] declares an initial-exec variable in assembly instead. Its symbol is
//! hidden, and named after a mangled static so that two versions of the crate do not share it.
//! The `dynamic-tls` feature falls back to the general model, for libraries that are `dlopen`ed
//! into a process with no static TLS to spare.

/// Declares `mod $name`, whose `with(|area| ...)` lends the calling thread's own `$type`.
///
/// The value starts as zero bytes, which must be a valid `$type`, and is never dropped. With
/// `first_word = STATIC` its first word starts as the address of that static, and `first_word()`
/// reads it in two instructions. Use `Cell`s for the fields. The calling module allows `unsafe`.
macro_rules! thread_area {
    ($visibility:vis mod $name:ident: $type:ty $(, first_word = $first:path)?) => {
        $visibility mod $name {
            use super::*;

            static ANCHOR: u8 = 0;

            static_assertions::const_assert!(align_of::<$type>() <= 8 && size_of::<$type>() >= 8);

            core::arch::global_asm!(
                ".pushsection .tdata,\"awT\",@progbits",
                ".p2align 3",
                ".globl {anchor}_tls",
                ".hidden {anchor}_tls",
                ".type {anchor}_tls,@tls_object",
                ".size {anchor}_tls,{size}",
                "{anchor}_tls:",
                concat!(".quad 0" $(, "+{first} /* ", stringify!($first), " */")?),
                ".zero {size}-8",
                ".popsection",
                anchor = sym ANCHOR,
                size = const size_of::<$type>(),
                $(first = sym $first,)?
            );

            #[inline(always)]
            pub(crate) fn with<T>(work: impl FnOnce(&$type) -> T) -> T {
                // SAFETY: this is the address of the calling thread's area, which holds a valid
                // value from the start and outlives the call.
                work(unsafe { &*$crate::os::tls::area_address!(ANCHOR).cast() })
            }

            $(
                #[doc = concat!("The first word, initially the address of `", stringify!($first), "`.")]
                #[inline(always)]
                pub(crate) fn first_word() -> *mut u8 {
                    // SAFETY: the area is at least a word long and belongs to the calling thread.
                    unsafe { $crate::os::tls::area_first_word!(ANCHOR) }
                }
            )?
        }
    };
}

#[cfg(all(target_arch = "x86_64", not(feature = "dynamic-tls")))]
macro_rules! area_address {
    ($anchor:path) => {{
        let address: *mut u8;
        core::arch::asm!(
            "mov {address}, qword ptr fs:[0]",
            "add {address}, qword ptr [rip + {anchor}_tls@GOTTPOFF]",
            address = out(reg) address,
            anchor = sym $anchor,
            options(pure, readonly, nostack),
        );
        address
    }};
}

#[cfg(all(target_arch = "x86_64", feature = "dynamic-tls"))]
macro_rules! area_address {
    ($anchor:path) => {{
        let address: *mut u8;
        // The prefixes pad the sequence to the length that the linker expects to relax.
        core::arch::asm!(
            ".byte 0x66",
            "lea rdi, [rip + {anchor}_tls@TLSGD]",
            ".byte 0x66, 0x66, 0x48",
            "call __tls_get_addr@PLT",
            anchor = sym $anchor,
            out("rax") address,
            clobber_abi("C"),
        );
        address
    }};
}

#[cfg(all(target_arch = "aarch64", not(feature = "dynamic-tls")))]
macro_rules! area_address {
    ($anchor:path) => {{
        let (thread, offset): (*mut u8, usize);
        core::arch::asm!(
            "mrs {thread}, tpidr_el0",
            "adrp {offset}, :gottprel:{anchor}_tls",
            "ldr {offset}, [{offset}, :gottprel_lo12:{anchor}_tls]",
            thread = out(reg) thread,
            offset = out(reg) offset,
            anchor = sym $anchor,
            options(pure, readonly, nostack, preserves_flags),
        );
        thread.wrapping_add(offset)
    }};
}

#[cfg(all(target_arch = "aarch64", feature = "dynamic-tls"))]
macro_rules! area_address {
    ($anchor:path) => {{
        let (thread, offset): (*mut u8, usize);
        core::arch::asm!(
            "adrp x0, :tlsdesc:{anchor}_tls",
            "ldr x1, [x0, :tlsdesc_lo12:{anchor}_tls]",
            "add x0, x0, :tlsdesc_lo12:{anchor}_tls",
            ".tlsdesccall {anchor}_tls",
            "blr x1",
            "mrs x1, tpidr_el0",
            anchor = sym $anchor,
            out("x0") offset,
            out("x1") thread,
            clobber_abi("C"),
        );
        thread.wrapping_add(offset)
    }};
}

#[cfg(all(target_arch = "x86_64", not(feature = "dynamic-tls")))]
macro_rules! area_first_word {
    ($anchor:path) => {{
        let word: *mut u8;
        core::arch::asm!(
            "mov {word}, qword ptr [rip + {anchor}_tls@GOTTPOFF]",
            "mov {word}, qword ptr fs:[{word}]",
            word = out(reg) word,
            anchor = sym $anchor,
            options(pure, readonly, nostack, preserves_flags),
        );
        word
    }};
}

#[cfg(not(all(target_arch = "x86_64", not(feature = "dynamic-tls"))))]
macro_rules! area_first_word {
    ($anchor:path) => {
        $crate::os::tls::area_address!($anchor)
            .cast::<*mut u8>()
            .read()
    };
}

pub(crate) use {area_address, area_first_word, thread_area};

#[cfg(test)]
mod tests {
    use core::cell::Cell;

    static START: u8 = 7;

    thread_area!(mod area: [Cell<usize>; 3], first_word = START);

    #[test]
    fn each_thread_starts_with_its_own_initial_area() {
        let initial = [(&raw const START).addr(), 0, 0];
        let read = || area::with(|words| words.each_ref().map(Cell::get));
        assert_eq!(read(), initial);
        area::with(|words| words.iter().for_each(|word| word.set(9)));
        assert_eq!(std::thread::spawn(read).join().unwrap(), initial);
        assert_eq!(area::first_word().addr(), 9);
    }
}
