//! The subscriber behind `TAPMALLOC_LOG=events`.

use core::ffi::c_void;
use core::{fmt, ptr};

use super::{Event, Flags, Kind, Request};
use crate::os::line;

/// The place of `events` among the setting's choices.
pub(crate) const EVENTS: usize = 1;

/// A subscription that prints each mapping and release, ahead of any handler that might crash.
pub(crate) fn request() -> Request {
    Request {
        kinds: Kind::PAGES | Kind::MEM_TYPE_ALLOC | Kind::MEM_TYPE_FREE,
        priority: i32::MIN,
        existing: false,
        handler: print,
        argument: ptr::null_mut(),
        destructor: None,
    }
}

unsafe extern "C" fn print(event: *mut Event, _: *mut c_void) {
    // SAFETY: a handler is given a valid event.
    let event = unsafe { &*event };
    let (kind, address, size) = (event.kind, event.address, event.size);
    let details = fmt::from_fn(|out| {
        if event.cause != Kind::NONE {
            write!(out, " cause={:?}", event.cause)?;
        }
        if event.memory_type != 0 {
            write!(out, " type={} device={}", event.memory_type, event.device)?;
        }
        if event.flags != Flags::NONE {
            write!(out, " flags={:?}", event.flags)?;
        }
        Ok(())
    });
    line::report(format_args!(
        "{kind:?} address={address:p} size={size}{details}"
    ));
}
