//! The ELF note that lets an x86-64 process keep its shadow stack (CET's SHSTK) with this code in it.
//!
//! The promise is that every `ret` goes back to its own `call`. Compiled code keeps it, and so do the
//! stubs and trampolines of patch mode, which only jump. IBT is not claimed: it needs a landing pad
//! in every function, which stable Rust cannot emit.

core::arch::global_asm!(
    ".pushsection .note.gnu.property,\"a\",@note",
    ".p2align 3",
    ".long 4, 16, 5", // sizes of the name and the data; NT_GNU_PROPERTY_TYPE_0
    ".asciz \"GNU\"",
    ".long 0xc0000002, 4, 2", // GNU_PROPERTY_X86_FEATURE_1_AND, its size, and SHSTK
    ".p2align 3",
    ".popsection",
);
