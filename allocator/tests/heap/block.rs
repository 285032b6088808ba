//! A block of the heap, with what it must contain. Each call checks what it was promised.

use std::alloc::{GlobalAlloc, Layout};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{ptr, slice};

use tapmalloc::Tapmalloc;
use tapmalloc::internal::{c, libc};

/// A prime, so that contents that were moved by any likely distance do not match.
const PERIOD: usize = 4093;
/// No byte is 0, so that a block leaves dirt wherever it was.
static PATTERN: [u8; 2 * PERIOD] = {
    let (mut pattern, mut index) = ([0; 2 * PERIOD], 0);
    while index < pattern.len() {
        pattern[index] = ((index * index * 2_654_435_761) >> 13) as u8 | 1;
        index += 1;
    }
    pattern
};
static ZEROS: [u8; PERIOD] = [0; PERIOD];

/// The call that makes a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Alloc,
    AllocZeroed,
    Malloc,
    Calloc,
    Memalign,
    PosixMemalign,
}

#[derive(Debug)]
pub struct Block {
    start: *mut u8,
    size: usize,
    /// The bytes that may be written, and are.
    usable: usize,
    align: usize,
    is_rust: bool,
    /// Where in the pattern its contents start.
    phase: usize,
}

// SAFETY: any thread may use and free a block.
unsafe impl Send for Block {}

/// Runs a call, which must set `errno` if and only if it returns null.
fn with_errno(call: impl FnOnce() -> *mut u8) -> *mut u8 {
    // SAFETY: this is the calling thread's `errno`.
    unsafe {
        *libc::__errno_location() = libc::EDOM;
        let start = call();
        let expected = if start.is_null() {
            libc::ENOMEM
        } else {
            libc::EDOM
        };
        assert_eq!(*libc::__errno_location(), expected);
        start
    }
}

impl Block {
    /// `None` if the heap refuses. Calls that take no alignment ignore `align`.
    pub fn new(call: Call, size: usize, align: usize) -> Option<Self> {
        let is_rust = matches!(call, Call::Alloc | Call::AllocZeroed);
        let (size, align) = match call {
            _ if is_rust => (
                Layout::from_size_align(size.max(1), align).ok()?.size(),
                align,
            ),
            Call::Malloc | Call::Calloc => (size, 16),
            _ => (size, align.max(16)),
        };
        let layout = || Layout::from_size_align(size, align).unwrap();
        // SAFETY: the layout's size is not 0, and the output is writable.
        let start = with_errno(|| unsafe {
            match call {
                Call::Alloc => Tapmalloc.alloc(layout()),
                Call::AllocZeroed => Tapmalloc.alloc_zeroed(layout()),
                Call::Malloc => c::malloc(size).cast(),
                Call::Calloc => c::calloc(1, size).cast(),
                Call::Memalign => c::memalign(align, size).cast(),
                Call::PosixMemalign => {
                    let mut output = ptr::null_mut();
                    let error = c::posix_memalign(&mut output, align, size);
                    assert_eq!(error != 0, output.is_null());
                    output.cast()
                }
            }
        });
        if start.is_null() {
            return None;
        }
        let mut block = Self {
            start,
            size,
            usable: size,
            align,
            is_rust,
            phase: 0,
        };
        if matches!(call, Call::AllocZeroed | Call::Calloc) {
            assert!(block.repeats(size, &ZEROS), "not zeroed: {block:?}");
        }
        block.fill();
        Some(block)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn addresses(&self) -> Range<usize> {
        self.start.addr()..self.start.addr() + self.usable.max(1)
    }

    fn layout(&self) -> Layout {
        Layout::from_size_align(self.size, self.align).unwrap()
    }

    fn pattern(&self) -> &'static [u8] {
        &PATTERN[self.phase..][..PERIOD]
    }

    fn repeats(&self, length: usize, pattern: &[u8]) -> bool {
        // SAFETY: the block has that many bytes.
        let bytes = unsafe { slice::from_raw_parts(self.start, length) };
        bytes
            .chunks(PERIOD)
            .all(|part| part == &pattern[..part.len()])
    }

    /// Checks where the block is, and gives it new contents.
    fn fill(&mut self) {
        static FILLS: AtomicUsize = AtomicUsize::new(0);
        assert!(
            self.start.addr().is_multiple_of(self.align),
            "misaligned: {self:?}"
        );
        assert!(c::owns(self.start.cast()), "disowned: {self:?}");
        self.usable = match self.is_rust {
            true => self.size,
            // SAFETY: the block is live.
            false => unsafe { c::malloc_usable_size(self.start.cast()) },
        };
        assert!(self.usable >= self.size, "too short: {self:?}");
        self.phase = FILLS.fetch_add(1, Relaxed) % PERIOD;
        for offset in (0..self.usable).step_by(PERIOD) {
            let length = PERIOD.min(self.usable - offset);
            // SAFETY: the block has `usable` bytes.
            unsafe {
                self.start
                    .add(offset)
                    .copy_from(self.pattern().as_ptr(), length)
            };
        }
    }

    pub fn verify(&self) {
        assert!(
            self.repeats(self.usable, self.pattern()),
            "changed: {self:?}"
        );
    }

    /// False if the heap refuses, which must leave the block as it was.
    pub fn reallocate(&mut self, size: usize) -> bool {
        let size = size.max(1);
        if self.is_rust && Layout::from_size_align(size, self.align).is_err() {
            return false;
        }
        // SAFETY: the block is live with this layout, and the new size is valid for it.
        let start = with_errno(|| unsafe {
            match self.is_rust {
                true => Tapmalloc.realloc(self.start, self.layout(), size),
                false => c::realloc(self.start.cast(), size).cast(),
            }
        });
        if start.is_null() {
            self.verify();
            return false;
        }
        if !self.is_rust {
            assert!(
                size != self.usable || start == self.start,
                "moved: {self:?}"
            );
            self.align = 16;
        }
        (self.start, self.size) = (start, size);
        let kept = self.repeats(self.usable.min(size), self.pattern());
        assert!(kept, "contents lost in realloc: {self:?}");
        self.fill();
        true
    }

    /// Reallocates to the size that the block has in fact.
    pub fn claim_all(&mut self) {
        assert!(self.reallocate(self.usable));
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        self.verify();
        with_errno(|| {
            // SAFETY: the block is live with this size and alignment, and is not used again.
            unsafe {
                match (self.is_rust, self.phase % 4) {
                    (true, _) => Tapmalloc.dealloc(self.start, self.layout()),
                    (false, 0) => c::free_aligned_sized(self.start.cast(), self.align, self.size),
                    (false, _) => c::free(self.start.cast()),
                }
            }
            self.start
        });
    }
}
