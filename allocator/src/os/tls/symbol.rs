//! A thread-local variable, declared in assembly.

/// Declares `$size` bytes of TLS, which are zeros but for a first word with the address of `$first`.
/// The symbol is hidden, and named after the static `$anchor`, whose name is mangled. So two versions
/// of the crate do not share it.
macro_rules! declare {
    ($anchor:path, $size:expr $(, $first:path)?) => {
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
            anchor = sym $anchor,
            size = const $size,
            $(first = sym $first,)?
        );
    };
}

pub(crate) use declare;
