//! Code that runs before every constructor, where `-z initfirst` cannot see to that.
//!
//! The loader honours the flag in one object only, and before glibc 2.34 libpthread takes it. But
//! it calls the resolver of an indirect function while it relocates, which is earlier still.

extern "C" fn before_at_load() -> usize {
    tapmalloc::internal::at_relocation();
    0
}

// The function is never called. The word that would hold its address is kept ("R") for the relocation.
core::arch::global_asm!(
    ".pushsection .text.early_at_load,\"ax\",@progbits",
    ".type tapmalloc_early,@gnu_indirect_function",
    "tapmalloc_early:",
    #[cfg(target_arch = "x86_64")]
    "endbr64\njmp {resolver}",
    #[cfg(target_arch = "aarch64")]
    "hint 34\nb {resolver}",
    ".popsection",
    ".pushsection .data.rel.ro.tapmalloc_early,\"awR\",@progbits",
    ".p2align 3",
    ".quad tapmalloc_early",
    ".popsection",
    resolver = sym before_at_load,
);
