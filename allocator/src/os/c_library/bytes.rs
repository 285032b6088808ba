//! Copying and clearing, where the heap does that often.
//!
//! On x86-64, musl does both with `rep` instructions, which take dozens of cycles to start, and it
//! copies backwards a byte at a time. So there, all but long runs are done here, with SSE2.

use core::mem::MaybeUninit;
use core::ptr;

const IS_LIBC_SLOW: bool = cfg!(all(target_env = "musl", target_arch = "x86_64"));
/// From this many bytes on, `rep` is as fast as a loop.
const LONG: usize = 1024;

/// What one register holds.
#[cfg(target_arch = "x86_64")]
type Piece = core::arch::x86_64::__m128i;
#[cfg(not(target_arch = "x86_64"))]
type Piece = u128;
const PIECE: usize = size_of::<Piece>();

/// As [`ptr::copy`].
#[inline(always)]
pub(crate) unsafe fn copy<T>(from: *const T, to: *mut T, count: usize) {
    // SAFETY: the caller lends both ranges.
    unsafe {
        match IS_LIBC_SLOW {
            true => copy_in_pieces(from.cast(), to.cast(), count * size_of::<T>()),
            false => ptr::copy(from, to, count),
        }
    }
}

/// As [`ptr::copy_nonoverlapping`].
#[inline(always)]
pub(crate) unsafe fn copy_nonoverlapping<T>(from: *const T, to: *mut T, count: usize) {
    // SAFETY: the caller lends both ranges, which are apart.
    unsafe {
        match IS_LIBC_SLOW {
            true => copy(from, to, count),
            false => ptr::copy_nonoverlapping(from, to, count),
        }
    }
}

/// Clears `size` bytes and returns `start`, as `memset` does, so that a caller can end with this.
///
/// # Safety
/// The bytes are writable.
#[inline(always)]
pub(crate) unsafe fn clear(start: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: the bytes are writable.
    unsafe {
        match IS_LIBC_SLOW {
            true => clear_in_pieces(start, size),
            false => libc::memset(start.cast(), 0, size).cast(),
        }
    }
}

/// Keeps the compiler from turning a loop back into a call of libc's.
#[inline(always)]
fn barrier() {
    // SAFETY: the assembly is empty.
    unsafe { core::arch::asm!("", options(nostack, preserves_flags)) };
}

/// # Safety
/// As for [`ptr::copy`].
#[inline(never)]
unsafe extern "C" fn copy_in_pieces(from: *const u8, to: *mut u8, size: usize) {
    type Pair = [MaybeUninit<Piece>; 2];
    const PAIR: usize = size_of::<Pair>();
    let goes_forwards = to.addr().wrapping_sub(from.addr()) >= size;
    // SAFETY: every access lies in the first `size` bytes. Each byte is read before it is written
    // over: the ends are read first, and the loop runs away from the side that overlaps.
    unsafe {
        match size {
            8..PIECE => return copy_ends::<u64>(from, to, size),
            PIECE..PAIR => return copy_ends::<Piece>(from, to, size),
            PAIR.. if size < LONG || !goes_forwards => {}
            _ => return ptr::copy(from, to, size),
        }
        let read = |offset| from.add(offset).cast::<Pair>().read_unaligned();
        let write = |offset, pair| to.add(offset).cast::<Pair>().write_unaligned(pair);
        let (first, last) = (read(0), read(size - PAIR));
        let between = (1..(size - 1) / PAIR).map(|index| index * PAIR);
        let step = |offset| {
            write(offset, read(offset));
            barrier();
        };
        match goes_forwards {
            true => between.for_each(step),
            false => between.rev().for_each(step),
        }
        write(0, first);
        write(size - PAIR, last);
    }
}

/// # Safety
/// As for [`ptr::copy`], and `size` is from one to two `T`.
#[inline(always)]
unsafe fn copy_ends<T>(from: *const u8, to: *mut u8, size: usize) {
    let offsets = [0, size - size_of::<T>()];
    // SAFETY: both lie in the ranges, and are read before either is written.
    unsafe {
        let ends = offsets.map(|at| from.add(at).cast::<MaybeUninit<T>>().read_unaligned());
        for (at, end) in offsets.into_iter().zip(ends) {
            to.add(at).cast::<MaybeUninit<T>>().write_unaligned(end);
        }
    }
}

/// # Safety
/// As for [`clear`].
#[inline(never)]
unsafe extern "C" fn clear_in_pieces(start: *mut u8, size: usize) -> *mut u8 {
    const PAIR: usize = 2 * PIECE;
    // SAFETY: every access lies in the first `size` bytes.
    unsafe {
        if !(PAIR..LONG).contains(&size) {
            return libc::memset(start.cast(), 0, size).cast();
        }
        for index in 0..(size - 1) / PAIR {
            start.add(index * PAIR).write_bytes(0, PAIR);
            barrier();
        }
        start.add(size - PAIR).write_bytes(0, PAIR);
    }
    start
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    fn sizes() -> impl Iterator<Item = usize> {
        (0..200).chain(LONG - 40..LONG + 40)
    }

    fn pattern() -> Vec<u8> {
        (0..4 * LONG).map(|at| (at % 251 + 1) as u8).collect()
    }

    #[test]
    fn a_copy_of_any_size_and_overlap_is_that_of_memmove() {
        const FROM: usize = LONG + 100;
        for size in sizes() {
            for to in (FROM - 70..FROM + 70).chain([0, FROM + size]) {
                let (mut expected, mut found) = (pattern(), pattern());
                expected.copy_within(FROM..FROM + size, to);
                let start = found.as_mut_ptr();
                // SAFETY: `copy_within` has checked both ranges.
                unsafe { copy_in_pieces(start.add(FROM), start.add(to), size) };
                assert!(found == expected, "{size} bytes to {to}");
            }
        }
    }

    #[test]
    fn clearing_touches_its_bytes_alone() {
        for size in sizes() {
            let (mut expected, mut found) = (pattern(), pattern());
            expected[3..3 + size].fill(0);
            let start = found[3..].as_mut_ptr();
            // SAFETY: `fill` has checked the range.
            assert_eq!(unsafe { clear_in_pieces(start, size) }, start);
            assert!(found == expected, "{size} bytes");
        }
    }
}
