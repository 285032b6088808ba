//! How the fast paths get from the gate to a cache bin, in as few instructions as can be.

use core::marker::PhantomData;
use core::mem::offset_of;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU16, Ordering::Relaxed};

use super::bin::CacheBin;
use super::cache::Cache;
use super::gate::Gate;
use super::keyed_tag::{KeyedTag, STRIDE};
use crate::slab::SizeClass;
use crate::slab::class::{SMALL_LIMIT, STEP};

/// The calling thread's gate: the head of its [`Cache`], or a closed one if it has none.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct GateRef<'a>(NonNull<Gate>, PhantomData<&'a Cache>);

impl<'a> GateRef<'a> {
    /// # Safety
    /// `gate` is [`Gate::of_no_cache`], or heads the calling thread's cache for all of `'a`.
    #[inline(always)]
    pub(super) unsafe fn new(gate: NonNull<Gate>) -> Self {
        Self(gate, PhantomData)
    }

    #[inline(always)]
    fn gate(self) -> &'a Gate {
        // SAFETY: the gate is a static, or part of a cache that lives for `'a`.
        unsafe { self.0.as_ref() }
    }

    /// The cache, whether or not its gate is open.
    #[inline(always)]
    pub(crate) fn cache(self) -> Option<&'a Cache> {
        // SAFETY: any other gate is the head of a cache.
        (self.0 != Gate::of_no_cache()).then(|| unsafe { self.0.cast().as_ref() })
    }

    /// The cache, whether or not its gate is open, unless it is claimed. Like an open gate, that
    /// allows one push or pop on a bin.
    #[inline(always)]
    pub(crate) fn unclaimed(self) -> Option<Ref<'a, Cache>> {
        // The gate of no cache counts as claimed.
        (!self.gate().is_claimed.load(Relaxed)).then(|| Ref(self.0.as_ptr().cast(), PhantomData))
    }

    /// The cache, if the gate is open.
    #[inline(always)]
    pub(crate) fn open(self) -> Option<&'a Cache> {
        // SAFETY: only the gate of a cache is ever open.
        (self.gate().limit.load(Relaxed) != 0).then(|| unsafe { self.0.cast().as_ref() })
    }

    /// The cache bin for `size`, if that is small and the gate is open. For 0 it is always empty.
    #[inline(always)]
    pub(crate) fn bin_for_size(self, size: usize) -> Option<Ref<'a, CacheBin>> {
        // SAFETY: a limit above 0 is that of a cache, and admits small sizes only.
        self.admits(size).then(|| unsafe { self.small_bin(size) })
    }

    /// The cache bin for the block of `size` bytes at `address`, if that is small, the gate is not closed,
    /// and the block is neither a guarded one nor near a sample.
    ///
    /// # Safety
    /// `root` is the page map's: a pointer for each 4 GiB to a tag for each 16 KiB, which cover the address.
    #[inline(always)]
    pub(crate) unsafe fn bin_for_free(
        self,
        address: usize,
        size: usize,
        root: *const *const AtomicU16,
    ) -> Option<Ref<'a, CacheBin>> {
        // SAFETY: the root covers the address. Only the gate of a cache lets a block pass, and a small one.
        unsafe {
            let passes = size < self.gate().sized_limit.load(Relaxed) || {
                unlikely();
                self.is_ordinary(address, size, root)
            };
            passes.then(|| self.small_bin(size))
        }
    }

    /// Whether the block is small, and lies below the guarded ones or, at a counting gate, has an unmarked tag.
    ///
    /// # Safety
    /// As for [`bin_for_free`](Self::bin_for_free).
    #[inline(always)]
    unsafe fn is_ordinary(
        self,
        address: usize,
        size: usize,
        root: *const *const AtomicU16,
    ) -> bool {
        // Written in Rust, this makes `dealloc` look too long to inline, at a cost to every call.
        #[cfg(all(target_arch = "x86_64", not(loom)))]
        // SAFETY: these are the loads of the version below.
        unsafe {
            core::arch::asm!(
                "cmp {size}, qword ptr [{gate} + {counted}]",
                "jae 2f",
                "mov {index}, {address}",
                "shr {index}, 32",
                "mov {leaf}, qword ptr [{root} + {index} * 8]",
                "mov {index:e}, {address:e}",
                "shr {index:e}, 14",
                "test byte ptr [{leaf} + {index} * 2 + 1], {small}",
                "jnz {passes}",
                "2:",
                "cmp {size}, {limit}",
                "ja 3f",
                "cmp {address}, qword ptr [{gate} + {below}]",
                "jb {passes}",
                "3:",
                address = in(reg) address,
                size = in(reg) size,
                gate = in(reg) self.0.as_ptr(),
                root = in(reg) root,
                leaf = out(reg) _,
                index = out(reg) _,
                counted = const offset_of!(Gate, counted_limit),
                below = const offset_of!(Gate, sized_below),
                limit = const SMALL_LIMIT,
                small = const KeyedTag::SMALL_BIT >> 8,
                passes = label { return true },
                options(readonly, nostack),
            );
            false
        }
        #[cfg(any(not(target_arch = "x86_64"), loom))]
        {
            // SAFETY: the root covers the address.
            let tag = || unsafe {
                (*(*root.add((address >> 32) as u16 as usize)).add(address as u32 as usize >> 14))
                    .load(Relaxed)
            };
            self.counting(size).is_some() && tag() & KeyedTag::SMALL_BIT != 0
                || size <= SMALL_LIMIT && address < self.gate().sized_below.load(Relaxed)
        }
    }

    /// Whether `size` is small and the gate is open.
    #[inline(always)]
    pub(crate) fn admits(self, size: usize) -> bool {
        size < self.gate().limit.load(Relaxed)
    }

    /// # Safety
    /// The gate has just admitted or counted some size, and `size` is small.
    #[inline(always)]
    pub(crate) unsafe fn small_bin(self, size: usize) -> Ref<'a, CacheBin> {
        // SAFETY: only the gate of a cache admits a size, and each small one has a bin.
        unsafe { self.bin_at(size.wrapping_add(STEP - 1) / STEP * STRIDE) }
    }

    /// The cache, if the gate is counting and `size` is small.
    #[inline(always)]
    pub(crate) fn counting(self, size: usize) -> Option<Ref<'a, Cache>> {
        // Only the gate of a cache has a limit above 0.
        (size < self.gate().counted_limit.load(Relaxed))
            .then(|| Ref(self.0.as_ptr().cast(), PhantomData))
    }

    /// The cache and the class of `size`, if that is medium and the gate is open.
    #[inline(always)]
    pub(crate) fn medium(self, size: usize) -> Option<(Ref<'a, Cache>, SizeClass)> {
        // SAFETY: only the gate of a cache admits sizes here, and only medium ones.
        (size.wrapping_sub(SMALL_LIMIT + 1) < self.gate().medium_sizes.load(Relaxed)).then(
            || unsafe {
                (
                    Ref(self.0.as_ptr().cast(), PhantomData),
                    SizeClass::medium(size).unwrap_unchecked(),
                )
            },
        )
    }

    /// Combines a page-map tag, the one at `index`, with the gate's key.
    ///
    /// # Safety
    /// Each of `tags` that is as high as a slab's came from [`KeyedTag::of_slab`].
    #[inline(always)]
    pub(crate) unsafe fn look_up(self, tags: &[AtomicU16], index: usize) -> TagLookup<'a> {
        let _tag = &tags[index];
        let keyed: usize;
        // The compiler spends an extra instruction on each atomic load.
        #[cfg(all(target_arch = "x86_64", not(loom)))]
        // SAFETY: these are relaxed loads of a tag that exists and of `key`.
        unsafe {
            core::arch::asm!(
                "movzx {keyed:e}, word ptr [{tags} + {index} * 2]",
                "or {keyed:e}, dword ptr [{gate} + {key}]",
                keyed = out(reg) keyed,
                tags = in(reg) tags.as_ptr(),
                index = in(reg) index,
                gate = in(reg) self.0.as_ptr(),
                key = const offset_of!(Gate, key),
                options(readonly, nostack),
            );
        }
        #[cfg(any(not(target_arch = "x86_64"), loom))]
        {
            keyed = usize::from(_tag.load(Relaxed)) | self.gate().key.load(Relaxed) as usize;
        }
        let (tag, gate) = (KeyedTag(keyed), self);
        TagLookup { tag, gate }
    }

    /// # Safety
    /// This is the gate of a cache, and one of its bins lies `words` words after the first.
    #[inline(always)]
    unsafe fn bin_at(self, words: usize) -> Ref<'a, CacheBin> {
        debug_assert!(words.is_multiple_of(STRIDE) && self.cache().is_some());
        // SAFETY: the offset is that of a bin, within the cache.
        let bin = unsafe { (self.0.as_ptr()).byte_add(offset_of!(Cache, bins) + words * 8) };
        Ref(bin.cast(), PhantomData)
    }
}

/// Has the compiler lay a branch out of the usual path's way.
#[cold]
#[inline(always)]
pub(crate) fn unlikely() {}

/// A `&T`. An `Option` of a real reference would cost a needless test for null.
pub(crate) struct Ref<'a, T>(*const T, PhantomData<&'a T>);

impl<T> core::ops::Deref for Ref<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: one is made only of a cache, or of a bin in it, that lives as long as this may.
        unsafe { &*self.0 }
    }
}

/// A block's page-map tag as the calling thread's gate read it. It fits two registers.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct TagLookup<'a> {
    tag: KeyedTag,
    gate: GateRef<'a>,
}

impl<'a> TagLookup<'a> {
    /// The tag. Its high bits are changed by the key, if the gate was open.
    #[inline(always)]
    pub(crate) fn bits(self) -> u16 {
        self.tag.bits()
    }

    /// The thread's own bin for the block, if the gate was not closed and the thread may keep it.
    #[inline(always)]
    pub(crate) fn own_bin(self) -> Option<Ref<'a, CacheBin>> {
        // SAFETY: only a cache's key makes such a tag, whose rest is the offset of a small class.
        (self.tag.is_own())
            .then(|| unsafe { self.gate.bin_at(self.tag.0.wrapping_sub(KeyedTag::OWN)) })
    }

    /// The cache, if the gate was not closed.
    #[inline(always)]
    pub(crate) fn open(self) -> Option<Ref<'a, Cache>> {
        // Only the gate of a cache is ever open.
        (self.tag.is_open()).then(|| Ref(self.gate.0.as_ptr().cast(), PhantomData))
    }

    /// See [`GateRef::unclaimed`].
    #[inline(always)]
    pub(crate) fn unclaimed(self) -> Option<Ref<'a, Cache>> {
        self.gate.unclaimed()
    }
}
