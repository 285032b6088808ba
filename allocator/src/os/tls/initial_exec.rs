//! The initial-exec model: the offset from the thread pointer is the same in every thread, and
//! the loader leaves it in the GOT. The whole object's TLS must then fit in the static block.

#[cfg(target_arch = "x86_64")]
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

#[cfg(target_arch = "x86_64")]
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

#[cfg(target_arch = "aarch64")]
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

#[cfg(target_arch = "aarch64")]
macro_rules! area_first_word {
    ($anchor:path) => {
        $crate::os::tls::initial_exec::area_address!($anchor)
            .cast::<*mut u8>()
            .read()
    };
}

pub(crate) use {area_address, area_first_word};

pub(crate) fn start() {}

#[inline(always)]
pub(crate) fn direct_alignment() -> usize {
    crate::os::c_library::USUAL_ALIGNMENT
}

pub(crate) fn is_static() -> bool {
    true
}
