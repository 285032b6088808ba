//! What takes the place of each function of jemalloc, tcmalloc and mimalloc.
//!
//! Invariant: every function that takes a block is here, and passes on those that are not ours. Of
//! those that hand one out, the common ones are here. They pass on what the heap refuses, so that a
//! call fails in its allocator's own way; where that is to throw, the call is a jump.
//!
//! A row may have more parameters than some of its functions. Those are registers that nobody reads.

use core::ffi::{CStr, c_char, c_int};
use core::mem::{self, MaybeUninit};
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use tapmalloc::internal::c::{self, owns};
use tapmalloc::internal::reloc::Object;

use super::blocks::{
    Block, allocate, duplicate, free, malloc, move_to, promised, realloc, resize, usable_size,
};
use super::hooks::{Hooks, room_for};
use super::mallctl;

/// The allocator's own functions, in the order of the rows. Those that it lacks are never read.
static ORIGINALS: AtomicPtr<*const ()> = AtomicPtr::new(ptr::null_mut());

/// The functions that an allocator has been found to have.
struct Found<'a> {
    object: &'a Object,
    hooks: Hooks,
    originals: &'static mut [MaybeUninit<*const ()>],
}

impl Found<'_> {
    /// `name` ends in a zero, and `replacement` is from its row.
    #[inline(never)]
    fn add(&mut self, place: Place, name: &'static str, replacement: *const ()) {
        let name = CStr::from_bytes_until_nul(name.as_bytes()).unwrap_or_default();
        let original = self.object.function(name);
        if let (Some(original), Some(noted)) = (original, self.originals.get_mut(place as usize)) {
            noted.write(original);
            // SAFETY: a row keeps its functions' contracts, for blocks of either heap.
            unsafe { self.hooks.add(name, replacement) };
        }
    }
}

/// Defines a replacement for each name in each row. In a row's code, `$original` is the allocator's
/// own function, and `$pass` calls it with the same arguments.
macro_rules! functions {
    ($original:ident, $pass:ident; $([$($name:ident)+] $parameters:tt -> $result:ty $code:block)+) => {
        #[allow(non_camel_case_types)]
        enum Place { $($($name,)+)+ Count }

        /// The hooks on those of the functions that `object` has.
        pub(super) fn hooks_on(object: &Object) -> Option<Hooks> {
            let hooks = Hooks::on(object, Place::Count as usize)?;
            let originals = room_for(Place::Count as usize)?;
            let mut found = Found { object, hooks, originals };
            $($({
                functions!(@one $original, $pass, $name $parameters -> $result $code);
                found.add(Place::$name, concat!(stringify!($name), "\0"), replacement as *const ());
            })+)+
            ORIGINALS.store(found.originals.as_mut_ptr().cast(), Release);
            Some(found.hooks)
        }
    };
    (@one $original:ident, $pass:ident, $name:ident ($($argument:ident: $type:ty),*) -> $result:ty $code:block) => {
        #[allow(unused_variables)]
        unsafe extern "C" fn replacement($($argument: $type),*) -> $result {
            type Original = unsafe extern "C" fn($($type),*) -> $result;
            // SAFETY: a replacement is reached only once its original has been noted. The C caller
            // keeps the contract of that function, so a block that the heap owns is live.
            unsafe {
                let $original = |$($argument),*| {
                    let noted = *ORIGINALS.load(Acquire).add(Place::$name as usize);
                    mem::transmute::<*const (), Original>(noted)($($argument),*)
                };
                let $pass = || $original($($argument),*);
                $code
            }
        }
    };
}

const NULL: Block = ptr::null_mut();

#[inline(always)]
fn or(block: Block, pass: impl FnOnce() -> Block) -> Block {
    if block.is_null() { pass() } else { block }
}

/// The `MALLOCX_` flags. Those that choose a thread cache mean nothing here.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Flags(u32);

impl Flags {
    fn align(self) -> usize {
        1 << (self.0 & 0x3f)
    }

    fn is_zeroed(self) -> bool {
        self.0 & 0x40 != 0
    }

    /// An arena may have memory of its own kind, or be reset, so its blocks stay jemalloc's.
    fn names_arena(self) -> bool {
        self.0 >> 20 != 0
    }
}

/// Null unless both are given, as jemalloc has it.
fn answer(place: *mut usize, length: *mut usize) -> *mut usize {
    if length.is_null() {
        ptr::null_mut()
    } else {
        place
    }
}

functions! { original, pass;
    // The standard names are for callers that are bound to the allocator itself, as by `RTLD_DEEPBIND`.
    [
        free cfree vfree free_sized free_aligned_sized dallocx sdallocx
        _ZdlPv _ZdlPvm _ZdlPvRKSt9nothrow_t _ZdaPv _ZdaPvm _ZdaPvRKSt9nothrow_t
        _ZdlPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdlPvSt11align_val_tRKSt9nothrow_t
        _ZdaPvSt11align_val_t _ZdaPvmSt11align_val_t _ZdaPvSt11align_val_tRKSt9nothrow_t
        tc_free tc_cfree tc_free_sized tc_free_aligned_sized
        tc_delete tc_delete_sized tc_delete_nothrow
        tc_delete_aligned tc_delete_sized_aligned tc_delete_aligned_nothrow
        tc_deletearray tc_deletearray_sized tc_deletearray_nothrow
        tc_deletearray_aligned tc_deletearray_sized_aligned tc_deletearray_aligned_nothrow
        mi_free mi_cfree mi_free_small mi_free_size mi_free_aligned mi_free_size_aligned
    ] (block: Block, second: usize, third: usize) -> () {
        if owns(block) { free(block) } else { pass() }
    }
    [
        malloc_usable_size malloc_size sallocx tc_malloc_size MallocExtension_GetAllocatedSize
        mi_usable_size mi_malloc_size mi_malloc_usable_size
    ] (block: Block, flags: usize) -> usize {
        if owns(block) { usable_size(block) } else { pass() }
    }
    [nallocx tc_nallocx malloc_good_size mi_good_size mi_malloc_good_size] (size: usize) -> usize {
        promised(size)
    }
    [realloc tc_realloc] (block: Block, size: usize) -> Block {
        if owns(block) || block.is_null() { realloc(block, size) } else { pass() }
    }

    // jemalloc.
    [mallocx] (size: usize, flags: Flags) -> Block {
        match flags.names_arena() {
            true => pass(),
            false => allocate(size, flags.align(), flags.is_zeroed()),
        }
    }
    [rallocx] (block: Block, size: usize, flags: Flags) -> Block {
        match owns(block) {
            true => resize(block, size, flags.align(), flags.is_zeroed()),
            false => pass(),
        }
    }
    // It may always answer that the block has stayed as it was.
    [xallocx] (block: Block, size: usize, extra: usize, flags: Flags) -> usize {
        if owns(block) { usable_size(block) } else { pass() }
    }
    [mallctl] (name: *const c_char, old: *mut usize, length: *mut usize, new: Block, size: usize) -> c_int {
        mallctl::by_name(name, answer(old, length), pass)
    }
    [mallctlnametomib] (name: *const c_char, mib: *mut usize, length: *mut usize) -> c_int {
        mallctl::translate(name, mib, length, pass)
    }
    [mallctlbymib] (
        mib: *const usize, depth: usize, old: *mut usize, length: *mut usize, new: Block, size: usize
    ) -> c_int {
        let error = pass();
        if error == 0 {
            mallctl::after_mib(mib, depth, answer(old, length));
        }
        error
    }

    // tcmalloc and mimalloc.
    [
        tc_malloc_skip_new_handler tc_new tc_new_nothrow tc_newarray tc_newarray_nothrow
        mi_malloc mi_malloc_small mi_new mi_new_nothrow
    ] (size: usize, tag: usize) -> Block {
        or(malloc(size), pass)
    }
    [
        tc_new_aligned tc_new_aligned_nothrow tc_newarray_aligned tc_newarray_aligned_nothrow
        mi_malloc_aligned mi_new_aligned mi_new_aligned_nothrow
    ] (size: usize, align: usize, tag: usize) -> Block {
        or(allocate(size, align, false), pass)
    }
    [tc_memalign mi_memalign mi_aligned_alloc] (align: usize, size: usize) -> Block {
        or(allocate(size, align, false), pass)
    }
    [tc_posix_memalign mi_posix_memalign] (output: *mut Block, align: usize, size: usize) -> c_int {
        if !output.is_null() && c::posix_memalign(output, align, size) == 0 { 0 } else { pass() }
    }
    [tc_calloc mi_calloc] (count: usize, size: usize) -> Block {
        or(allocate(count.saturating_mul(size), 1, true), pass)
    }

    // tcmalloc. Its constructor sets up its heap by a first call of this function.
    [tc_malloc] (size: usize) -> Block {
        static HAS_BEEN_CALLED: AtomicBool = AtomicBool::new(false);
        if HAS_BEEN_CALLED.load(Relaxed) {
            return or(malloc(size), pass);
        }
        HAS_BEEN_CALLED.store(true, Relaxed);
        pass()
    }
    // The methods behind `MallocExtension::instance()`, for both C and C++.
    [_ZN22TCMallocImplementation16GetAllocatedSizeEPKv] (this: Block, block: Block) -> usize {
        if owns(block) { usable_size(block) } else { pass() }
    }
    [_ZN22TCMallocImplementation25GetEstimatedAllocatedSizeEm] (this: Block, size: usize) -> usize {
        size
    }
    [_ZN22TCMallocImplementation12GetOwnershipEPKv] (this: Block, block: Block) -> c_int {
        const OWNED: c_int = 1;
        if owns(block) { OWNED } else { pass() }
    }
    [_ZN22TCMallocImplementation18GetNumericPropertyEPKcPm] (
        this: Block, name: *const c_char, value: *mut usize
    ) -> bool {
        let is_known = pass();
        if is_known {
            *value += mallctl::property(CStr::from_ptr(name));
        }
        is_known
    }
    [_ZN22TCMallocImplementation15ReleaseToSystemEm] (this: Block, bytes: usize) -> () {
        tapmalloc::trim();
        pass()
    }

    // mimalloc. Resizing to 0 bytes gives a block.
    [mi_mallocn mi_new_n] (count: usize, size: usize) -> Block {
        or(malloc(count.saturating_mul(size)), pass)
    }
    [mi_zalloc mi_zalloc_small] (size: usize) -> Block {
        or(allocate(size, 1, true), pass)
    }
    [mi_zalloc_aligned] (size: usize, align: usize) -> Block {
        or(allocate(size, align, true), pass)
    }
    [strdup mi_strdup] (text: *const c_char) -> Block {
        or(duplicate(text, usize::MAX), pass)
    }
    [strndup mi_strndup] (text: *const c_char, limit: usize) -> Block {
        or(duplicate(text, limit), pass)
    }
    [mi_realloc] (block: Block, size: usize) -> Block {
        if owns(block) || block.is_null() { realloc(block, size.max(1)) } else { pass() }
    }
    [reallocarray mi_reallocarray mi_reallocn] (block: Block, count: usize, size: usize) -> Block {
        let total = count.saturating_mul(size).max(1);
        if owns(block) || block.is_null() { realloc(block, total) } else { pass() }
    }
    [reallocarr mi_reallocarr] (place: *mut Block, count: usize, size: usize) -> c_int {
        let Some(block) = place.as_mut().filter(|block| owns(**block)) else {
            return pass();
        };
        match realloc(*block, count.saturating_mul(size).max(1)) {
            new if new.is_null() => return libc::ENOMEM,
            new => *block = new,
        }
        0
    }
    [mi_realloc_aligned] (block: Block, size: usize, align: usize) -> Block {
        match owns(block) {
            true if align.is_power_of_two() => resize(block, size, align, false),
            true => move_to(original(NULL, size, align), block),
            false => pass(),
        }
    }
    [mi_expand mi__expand] (block: Block, size: usize) -> Block {
        match owns(block) {
            true if size <= usable_size(block) => block,
            true => NULL,
            false => pass(),
        }
    }
    // The rarer ways to resize. Given null, each allocates as it would have, and the block moves there.
    [
        mi_rezalloc mi_rezalloc_aligned mi_rezalloc_aligned_at mi_realloc_aligned_at
        mi_recalloc mi_recalloc_aligned mi_recalloc_aligned_at
        mi_aligned_recalloc mi_aligned_offset_recalloc mi_new_realloc mi_new_reallocn
    ] (block: Block, a: usize, b: usize, c: usize, d: usize) -> Block {
        if owns(block) { move_to(original(NULL, a, b, c, d), block) } else { pass() }
    }
    [
        mi_heap_realloc mi_heap_reallocn mi_heap_realloc_aligned mi_heap_realloc_aligned_at
        mi_heap_rezalloc mi_heap_rezalloc_aligned mi_heap_rezalloc_aligned_at
        mi_heap_recalloc mi_heap_recalloc_aligned mi_heap_recalloc_aligned_at
        mi_theap_realloc mi_theap_rezalloc
    ] (heap: Block, block: Block, a: usize, b: usize, c: usize, d: usize) -> Block {
        if owns(block) { move_to(original(heap, NULL, a, b, c, d), block) } else { pass() }
    }
    [reallocf mi_reallocf] (block: Block, size: usize) -> Block {
        if !owns(block) {
            return pass();
        }
        or(realloc(block, size.max(1)), || (free(block), NULL).1)
    }
    [mi_heap_reallocf] (heap: Block, block: Block, size: usize) -> Block {
        if !owns(block) {
            return pass();
        }
        or(move_to(original(heap, NULL, size), block), || (free(block), NULL).1)
    }
    [mi_urealloc] (block: Block, size: usize, before: *mut usize, after: *mut usize) -> Block {
        if !owns(block) {
            return pass();
        }
        before.as_mut().into_iter().for_each(|it| *it = usable_size(block));
        move_to(original(NULL, size, ptr::null_mut(), after), block)
    }
    [mi_ufree] (block: Block, size: *mut usize) -> () {
        if !owns(block) {
            return pass();
        }
        size.as_mut().into_iter().for_each(|it| *it = usable_size(block));
        free(block)
    }
    [mi_is_in_heap_region mi_check_owned] (block: Block) -> bool {
        owns(block) || pass()
    }
    [mi_heap_contains_block] (heap: Block, block: Block) -> bool {
        !owns(block) && pass()
    }
    [mi_collect] (is_forced: bool) -> () {
        if is_forced {
            tapmalloc::trim();
        }
        pass()
    }
}
