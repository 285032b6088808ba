//! The usual release: a `munmap` or `madvise` with one subscriber, who wants only `VM_UNMAPPED`.
//!
//! It has no branch but those that leave for [`observe`](super::observe), which does the same and
//! all else. It takes about 130 instructions, of which one is atomic.
//!
//! Where libc's function is untouched, the system call is made here instead. A kernel that guards
//! against speculation makes each return after it a misprediction, which is half of a hook's cost.

use super::call::Arguments;
use super::chain::{Function, is_known};
use super::effects::discards;
use crate::event::{self, Event, Kind, Release, pages};
use crate::hub::Known;
use crate::os::{bypass, errno};

/// Announces a call of `kind` and makes it with `invoke`; or does neither, if it is not usual.
///
/// # Safety
/// `function` is that of `kind`, its hook is in, and it may be called with these arguments.
#[inline(always)]
pub(super) unsafe fn release(
    function: &Function,
    kind: Kind,
    [address, size, advice, ..]: Arguments,
    invoke: impl FnOnce(*const ()) -> isize,
) -> Option<isize> {
    let is_release = kind == Kind::MUNMAP || kind == Kind::MADVISE && discards(advice as i32);
    if !is_release
        || event::wanted(kind)
        || function.has_neighbour()
        || is_known(Known::new(kind, address, size))
    {
        return None;
    }
    let (start, length) = pages::covering_low(address, size)?;
    let make = || Event {
        size: length,
        ..Event::of_pages(Kind::VM_UNMAPPED, start..start, kind)
    };
    let release = Release::try_announce(start, length, make)?;
    let target = function.hook.previous();
    let number = match kind {
        Kind::MUNMAP => libc::SYS_munmap,
        _ => libc::SYS_madvise,
    };
    // SAFETY: the target is readable code, and if untouched would make this very call.
    let result = unsafe {
        match bypass::is_untouched(target, number) {
            true => as_libc_has_it(bypass::system_call(number, [address, size, advice])),
            false => invoke(target),
        }
    };
    release.end();
    Some(result)
}

#[inline(always)]
fn as_libc_has_it(result: isize) -> isize {
    if result < 0 {
        errno::set(-result as i32);
        return -1;
    }
    result
}
