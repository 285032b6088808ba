//! A call's arguments as registers hold them, and as an event does.
//!
//! Every hooked function takes at most six integers or pointers and returns one, and on both
//! architectures those travel in the same registers whatever their types. So one signature serves
//! for all, and for the system calls behind them; only the narrowing to `int` is done here.

use core::ptr;

use crate::event::{Event, Kind};

pub(super) type Arguments = [usize; 6];

/// The event for a call of `kind`.
#[inline(always)]
pub(super) fn decode(kind: Kind, [a, b, c, d, e, f]: Arguments) -> Event {
    let pointer = ptr::with_exposed_provenance_mut;
    let mut call = Event::new(kind, pointer(a), b);
    match kind {
        Kind::MMAP => {
            (call.protection, call.options) = (c as i32, d as i32);
            (call.descriptor, call.offset) = (e as i32, f as i64);
        }
        Kind::MREMAP => {
            (call.new_size, call.options) = (c, d as i32);
            // Otherwise there is no fifth argument.
            if call.options & (libc::MREMAP_FIXED | libc::MREMAP_DONTUNMAP) != 0 {
                call.new_address = pointer(e);
            }
        }
        Kind::MADVISE => call.options = c as i32,
        Kind::SHMAT => {
            (call.descriptor, call.address, call.options) = (a as i32, pointer(b), c as i32);
            call.size = 0;
        }
        Kind::SBRK => (call.address, call.size, call.increment) = (pointer(0), 0, a as isize),
        Kind::SHMDT | Kind::BRK => call.size = 0,
        _ => {}
    }
    call
}

/// The arguments of `call`, a call of `kind`.
#[inline(always)]
pub(super) fn encode(kind: Kind, call: &Event) -> Arguments {
    let (address, size) = (call.address.expose_provenance(), call.size);
    let (descriptor, options) = (call.descriptor as usize, call.options as u32 as usize);
    match kind {
        Kind::MMAP => {
            let (protection, offset) = (call.protection as u32 as usize, call.offset as usize);
            [address, size, protection, options, descriptor, offset]
        }
        Kind::MREMAP => {
            let target = call.new_address.expose_provenance();
            [address, size, call.new_size, options, target, 0]
        }
        Kind::SHMAT => [descriptor, address, options, 0, 0, 0],
        Kind::SBRK => [call.increment as usize, 0, 0, 0, 0, 0],
        _ => [address, size, options, 0, 0, 0],
    }
}

/// The result of libc's function for `kind`, from the whole of the register that holds it.
#[inline(always)]
pub(super) fn narrow(kind: Kind, register: isize) -> isize {
    let returns_int = Kind::MUNMAP | Kind::MADVISE | Kind::SHMDT | Kind::BRK;
    match returns_int.contains(kind) {
        true => register as i32 as isize,
        false => register,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_call_keeps_its_own_arguments_and_no_stray_register() {
        let fixed = libc::MREMAP_FIXED as usize;
        let stray = [0x10, 0x20, 0x30, 0x40, 0x50, 0x60];
        let huge = [1, 2, 3, 34 << 26, usize::MAX, 1 << 40];
        for (kind, given, expected) in [
            (Kind::MMAP, huge, huge),
            (Kind::MUNMAP, stray, [0x10, 0x20, 0, 0, 0, 0]),
            (Kind::MREMAP, stray, [0x10, 0x20, 0x30, 0x40, 0, 0]),
            (Kind::MREMAP, [1, 2, 3, fixed, 5, 6], [1, 2, 3, fixed, 5, 0]),
            (
                Kind::MADVISE,
                [1, 2, 1 << 32 | 4, 9, 9, 9],
                [1, 2, 4, 0, 0, 0],
            ),
            (Kind::SHMAT, stray, [0x10, 0x20, 0x30, 0, 0, 0]),
            (Kind::SHMDT, stray, [0x10, 0, 0, 0, 0, 0]),
            (Kind::BRK, stray, [0x10, 0, 0, 0, 0, 0]),
            (Kind::SBRK, stray, [0x10, 0, 0, 0, 0, 0]),
        ] {
            assert_eq!(encode(kind, &decode(kind, given)), expected, "{kind:?}");
        }
    }
}
