//! The bits of kinds and flags, and the hook modes. The header needs them as literals.

use tapmalloc::events::{Flags, Kind};
use tapmalloc::hooks::Mode;

/// A call to `mmap`.
pub const TAPMALLOC_EVENT_MMAP: u32 = 1 << 0;
/// A call to `munmap`.
pub const TAPMALLOC_EVENT_MUNMAP: u32 = 1 << 1;
/// A call to `mremap`.
pub const TAPMALLOC_EVENT_MREMAP: u32 = 1 << 2;
/// A call to `shmat`.
pub const TAPMALLOC_EVENT_SHMAT: u32 = 1 << 3;
/// A call to `shmdt`.
pub const TAPMALLOC_EVENT_SHMDT: u32 = 1 << 4;
/// A call to `sbrk`.
pub const TAPMALLOC_EVENT_SBRK: u32 = 1 << 5;
/// A call to `madvise`.
pub const TAPMALLOC_EVENT_MADVISE: u32 = 1 << 6;
/// A call to `brk`.
pub const TAPMALLOC_EVENT_BRK: u32 = 1 << 7;
/// A range of pages has been mapped.
pub const TAPMALLOC_EVENT_VM_MAPPED: u32 = 1 << 8;
/// A range is about to lose its pages. It may cover too much, never too little.
pub const TAPMALLOC_EVENT_VM_UNMAPPED: u32 = 1 << 9;
/// The heap has handed out a block.
pub const TAPMALLOC_EVENT_ALLOC: u32 = 1 << 10;
/// The heap is about to take a block back.
pub const TAPMALLOC_EVENT_FREE: u32 = 1 << 11;
/// The heap has resized or moved a block.
pub const TAPMALLOC_EVENT_REALLOC: u32 = 1 << 12;
/// Memory that the CPU may not be able to touch has been allocated.
pub const TAPMALLOC_EVENT_MEM_TYPE_ALLOC: u32 = 1 << 13;
/// Memory that the CPU may not be able to touch is about to be freed.
pub const TAPMALLOC_EVENT_MEM_TYPE_FREE: u32 = 1 << 14;

/// The pages are the heap's own.
pub const TAPMALLOC_FLAG_HEAP: u32 = 1 << 0;
/// The mapping was there before the subscription.
pub const TAPMALLOC_FLAG_EXISTING: u32 = 1 << 1;
/// The program emitted the event itself.
pub const TAPMALLOC_FLAG_EXTERNAL: u32 = 1 << 2;
/// The range may well keep its pages: only the call itself will tell.
pub const TAPMALLOC_FLAG_TENTATIVE: u32 = 1 << 3;
/// A queue was full, so the event covers every address.
pub const TAPMALLOC_FLAG_OVERFLOW: u32 = 1 << 4;
/// The call has been made or answered: `result` and `error` hold its outcome.
pub const TAPMALLOC_FLAG_DONE: u32 = 1 << 5;
/// The block was asked for filled with zeros.
pub const TAPMALLOC_FLAG_ZEROED: u32 = 1 << 6;
/// Another `malloc` may be holding its lock on this thread. If it is glibc's, the handler's calls
/// of it are diverted; otherwise the handler must not call it.
pub const TAPMALLOC_FLAG_MALLOC_LOCKED: u32 = 1 << 7;
/// The backstop reports it, so the pages have gone already.
pub const TAPMALLOC_FLAG_LATE: u32 = 1 << 8;

/// Other code's calls are not caught. The heap still reports its own pages.
pub const TAPMALLOC_HOOK_MODE_NONE: i32 = 0;
/// GOT slots, data relocations and libc's symbol table lead to the hooks.
pub const TAPMALLOC_HOOK_MODE_RELOC: i32 = 1;
/// libc's entry points lead to the hooks too, which catches its internal calls.
pub const TAPMALLOC_HOOK_MODE_PATCH: i32 = 2;

const _: () = {
    assert!(TAPMALLOC_EVENT_MMAP == Kind::MMAP.bits());
    assert!(TAPMALLOC_EVENT_MUNMAP == Kind::MUNMAP.bits());
    assert!(TAPMALLOC_EVENT_MREMAP == Kind::MREMAP.bits());
    assert!(TAPMALLOC_EVENT_SHMAT == Kind::SHMAT.bits());
    assert!(TAPMALLOC_EVENT_SHMDT == Kind::SHMDT.bits());
    assert!(TAPMALLOC_EVENT_SBRK == Kind::SBRK.bits());
    assert!(TAPMALLOC_EVENT_MADVISE == Kind::MADVISE.bits());
    assert!(TAPMALLOC_EVENT_BRK == Kind::BRK.bits());
    assert!(TAPMALLOC_EVENT_VM_MAPPED == Kind::VM_MAPPED.bits());
    assert!(TAPMALLOC_EVENT_VM_UNMAPPED == Kind::VM_UNMAPPED.bits());
    assert!(TAPMALLOC_EVENT_ALLOC == Kind::ALLOC.bits());
    assert!(TAPMALLOC_EVENT_FREE == Kind::FREE.bits());
    assert!(TAPMALLOC_EVENT_REALLOC == Kind::REALLOC.bits());
    assert!(TAPMALLOC_EVENT_MEM_TYPE_ALLOC == Kind::MEM_TYPE_ALLOC.bits());
    assert!(TAPMALLOC_EVENT_MEM_TYPE_FREE == Kind::MEM_TYPE_FREE.bits());
    assert!(TAPMALLOC_FLAG_HEAP == Flags::HEAP.bits());
    assert!(TAPMALLOC_FLAG_EXISTING == Flags::EXISTING.bits());
    assert!(TAPMALLOC_FLAG_EXTERNAL == Flags::EXTERNAL.bits());
    assert!(TAPMALLOC_FLAG_TENTATIVE == Flags::TENTATIVE.bits());
    assert!(TAPMALLOC_FLAG_OVERFLOW == Flags::OVERFLOW.bits());
    assert!(TAPMALLOC_FLAG_DONE == Flags::DONE.bits());
    assert!(TAPMALLOC_FLAG_ZEROED == Flags::ZEROED.bits());
    assert!(TAPMALLOC_FLAG_MALLOC_LOCKED == Flags::MALLOC_LOCKED.bits());
    assert!(TAPMALLOC_FLAG_LATE == Flags::LATE.bits());
    assert!(TAPMALLOC_HOOK_MODE_NONE == Mode::None as i32);
    assert!(TAPMALLOC_HOOK_MODE_RELOC == Mode::Reloc as i32);
    assert!(TAPMALLOC_HOOK_MODE_PATCH == Mode::Patch as i32);
};
