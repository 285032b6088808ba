//! The gate at the head of a thread's cache, which the fast paths must pass.

use core::mem::offset_of;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU16, AtomicU32, AtomicUsize, Ordering::Relaxed};

use super::sign::{STRIDE, Sign};
use super::{Bin, Cache};
use crate::slab::class::{SMALL_LIMIT, STEP};

/// The two numbers that the fast paths compare with anyway. Closing the gate changes them so that
/// every comparison fails, which diverts a thread at no cost to those that are not diverted.
#[repr(C)]
pub(crate) struct Gate {
    /// Smaller sizes may take the fast path.
    limit: AtomicUsize,
    /// See [`Sign`].
    key: AtomicU32,
}

/// The gate of threads that have no cache.
pub(super) static CLOSED: Gate = Gate::closed();

impl Gate {
    pub(super) const fn closed() -> Self {
        Self {
            limit: AtomicUsize::new(0),
            key: AtomicU32::new(Sign::CLOSED_KEY),
        }
    }

    /// Opens the gate with `key`, or closes it.
    pub(super) fn set(&self, key: Option<u16>) {
        let limit = if key.is_some() { SMALL_LIMIT + 1 } else { 0 };
        self.limit.store(limit, Relaxed);
        self.key
            .store(key.map_or(Sign::CLOSED_KEY, u32::from), Relaxed);
    }
}

/// The address of a [`Gate`]: [`CLOSED`], or the head of the calling thread's [`Cache`].
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Door(pub(super) NonNull<Gate>);

impl Door {
    #[inline(always)]
    fn gate(self) -> &'static Gate {
        // SAFETY: the invariant of `Door`.
        unsafe { self.0.as_ref() }
    }

    /// The cache, whether or not its gate is open.
    #[inline(always)]
    pub(crate) fn cache(self) -> Option<&'static Cache> {
        // SAFETY: any other gate is the head of a cache.
        (self.0 != NonNull::from(&CLOSED)).then(|| unsafe { self.0.cast().as_ref() })
    }

    /// The cache, if the gate is open.
    #[inline(always)]
    pub(crate) fn open(self) -> Option<&'static Cache> {
        // SAFETY: only the gate of a cache is ever open.
        (self.gate().limit.load(Relaxed) != 0).then(|| unsafe { self.0.cast().as_ref() })
    }

    /// The bin for blocks of `size`, if that is small and the gate is open.
    #[inline(always)]
    pub(crate) fn bin_for_size(self, size: usize) -> Option<Admitted> {
        // SAFETY: a limit above 0 is that of a cache, and admits small sizes only.
        (size < self.gate().limit.load(Relaxed))
            .then(|| unsafe { self.bin_at(size.wrapping_add(STEP - 1) / STEP * STRIDE) })
    }

    /// Combines a page-map tag, the one at `index`, with the gate's key.
    #[inline(always)]
    pub(crate) fn read(self, tags: &[AtomicU16], index: usize) -> Pass {
        let _tag = &tags[index];
        let sign: usize;
        // The compiler spends an extra instruction on each atomic load.
        #[cfg(target_arch = "x86_64")]
        // SAFETY: these are relaxed loads of a tag that exists and of `key`.
        unsafe {
            core::arch::asm!(
                "movzx {sign:e}, word ptr [{tags} + {index} * 2]",
                "or {sign:e}, dword ptr [{gate} + {key}]",
                sign = out(reg) sign,
                tags = in(reg) tags.as_ptr(),
                index = in(reg) index,
                gate = in(reg) self.0.as_ptr(),
                key = const offset_of!(Gate, key),
                options(readonly, nostack),
            );
        }
        #[cfg(not(target_arch = "x86_64"))]
        {
            sign = usize::from(_tag.load(Relaxed)) | self.gate().key.load(Relaxed) as usize;
        }
        Pass {
            sign: Sign(sign),
            door: self,
        }
    }

    /// # Safety
    /// This is the door of a cache, and `words` is the offset of one of its bins from the first.
    #[inline(always)]
    unsafe fn bin_at(self, words: usize) -> Admitted {
        // SAFETY: the caller's promise.
        Admitted(
            unsafe {
                self.0
                    .as_ptr()
                    .byte_add(offset_of!(Cache, bins) + words * 8)
            }
            .cast(),
        )
    }
}

/// A bin of the calling thread's. An `Option` of a reference would cost a needless test for null.
#[derive(Clone, Copy)]
pub(crate) struct Admitted(*const Bin);

impl core::ops::Deref for Admitted {
    type Target = Bin;

    #[inline(always)]
    fn deref(&self) -> &Bin {
        // SAFETY: only `bin_at` makes one.
        unsafe { &*self.0 }
    }
}

/// A tag as one thread's gate read it.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Pass {
    pub(crate) sign: Sign,
    door: Door,
}

impl Pass {
    /// The thread's own bin for the block, if the gate was open and the thread may keep it.
    #[inline(always)]
    pub(crate) fn own_bin(self) -> Option<Admitted> {
        // SAFETY: only the key of a cache makes such a sign, whose rest is a small class's offset.
        (self.sign.is_own())
            .then(|| unsafe { self.door.bin_at(self.sign.0.wrapping_sub(Sign::OWN)) })
    }

    /// What the gate would have read had it been open, if the thread has a cache.
    #[inline(always)]
    pub(crate) fn as_if_open(self) -> Option<Self> {
        let sign = Sign(usize::from(self.sign.bits() | self.cache()?.key.get()));
        Some(Self { sign, ..self })
    }

    /// The cache, if the gate was open.
    #[inline(always)]
    pub(crate) fn open(self) -> Option<&'static Cache> {
        // SAFETY: only the gate of a cache is ever open.
        (self.sign.is_open()).then(|| unsafe { self.door.0.cast().as_ref() })
    }

    /// The cache, whether or not its gate was open.
    #[inline(always)]
    pub(crate) fn cache(self) -> Option<&'static Cache> {
        self.door.cache()
    }
}
