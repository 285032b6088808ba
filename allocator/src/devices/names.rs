//! The memory types and their names. A type is never taken back, and its name never changes.

use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Release};

use crate::sync::Turn;

pub(crate) const HOST: u32 = 0;
pub(crate) const CUDA: u32 = 1;
pub(crate) const CUDA_MANAGED: u32 = 2;
pub(crate) const ROCM: u32 = 3;
pub(crate) const ROCM_MANAGED: u32 = 4;
pub(crate) const SOFTWARE: u32 = 5;
/// Numbers below this are kept for the types that ship with tapmalloc.
const FIRST_REGISTERED: u32 = 32;
const REGISTERED: usize = 32;

/// A C string in place, which unlike a pointer to one needs no relocation.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Name<const SIZE: usize = 32>([u8; SIZE]);

impl<const SIZE: usize> Name<SIZE> {
    /// `None` if `text` is empty, or leaves no room for its final zero.
    pub(crate) const fn new(text: &CStr) -> Option<Self> {
        let (mut name, text) = ([0; SIZE], text.to_bytes());
        if text.is_empty() || text.len() >= name.len() {
            return None;
        }
        name.split_at_mut(text.len()).0.copy_from_slice(text);
        Some(Self(name))
    }

    /// For constants.
    pub(crate) const fn of(text: &CStr) -> Self {
        Self::new(text).expect("a short name")
    }

    pub(crate) fn text(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }
}

static BUILT_IN: [Name; 6] = [
    Name::of(c"host"),
    Name::of(c"cuda"),
    Name::of(c"cuda-managed"),
    Name::of(c"rocm"),
    Name::of(c"rocm-managed"),
    Name::of(c"software"),
];

#[repr(C)]
pub(crate) struct Names {
    writer: Turn,
    count: AtomicU32,
    names: [UnsafeCell<Name>; REGISTERED],
}

// SAFETY: a name is written once, in the writer's turn, before `count` lets anyone read it.
unsafe impl Sync for Names {}

impl Names {
    pub(super) const fn new() -> Self {
        Self {
            writer: Turn::new(),
            count: AtomicU32::new(0),
            names: [const { UnsafeCell::new(Name([0; 32])) }; REGISTERED],
        }
    }

    pub(crate) fn get(&self, memory_type: u32) -> Option<&CStr> {
        let Some(index) = memory_type.checked_sub(FIRST_REGISTERED) else {
            return BUILT_IN.get(memory_type as usize).map(Name::text);
        };
        let name = self.names.get(index as usize)?;
        // SAFETY: a name that is counted is never written again.
        (index < self.count.load(Acquire)).then(|| unsafe { &*name.get() }.text())
    }

    /// The type called `name`, which is new if there was none. `None` if there is no room.
    pub(crate) fn register(&self, name: Name) -> Option<u32> {
        self.writer.take(|| {
            let count = self.count.load(Acquire);
            let next = FIRST_REGISTERED + count;
            let known = (0..next).find(|&number| self.get(number) == Some(name.text()));
            known.or_else(|| {
                // SAFETY: it is this thread's turn, and the name is not counted yet.
                unsafe { *self.names.get(count as usize)?.get() = name };
                self.count.store(count + 1, Release);
                Some(next)
            })
        })
    }
}
