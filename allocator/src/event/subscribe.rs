//! Starting and ending a subscription. The request has been checked already.

use core::ffi::c_void;
use core::{mem, ptr};

use super::registry::{Entry, Subscriber};
use super::{Event, Flags, Kind, REGISTRY, deliver, fork, heaps, in_handler};
use crate::os::{errno, maps, schedule};

/// Takes an event, and the argument that was given with the handler.
pub type Handler = unsafe extern "C" fn(*mut Event, *mut c_void);
/// Disposes of a handler's argument after its last call.
pub(crate) type Destructor = unsafe extern "C" fn(*mut c_void);

#[repr(C)]
pub(crate) struct Request {
    pub(crate) kinds: Kind,
    pub(crate) priority: i32,
    /// Whether to start with a `VM_MAPPED` for each mapping that exists.
    pub(crate) existing: bool,
    pub(crate) handler: Handler,
    pub(crate) argument: *mut c_void,
    pub(crate) destructor: Option<Destructor>,
}

/// Returns the subscription's id, or `None` if there are too many.
///
/// # Safety
/// The handler may be called with its argument, on any thread, until the destructor is.
pub(crate) unsafe fn subscribe(request: &Request) -> Option<u32> {
    fork::watch();
    fork::settle();
    REGISTRY.sweep(dispose);
    let entry = Entry {
        kinds: request.kinds.bits(),
        handler: request.handler as *mut c_void,
        argument: request.argument,
        destructor: request.destructor.map_or(ptr::null_mut(), |it| it as _),
    };
    let subscriber = REGISTRY.add(entry, request.priority)?;
    if request.kinds.intersects(Kind::BLOCKS) {
        heaps::refresh();
    }
    if request.existing {
        tell_existing(subscriber);
    }
    Some(subscriber.id())
}

/// The subscription is live by now, so a mapping may be told twice but cannot be missed.
fn tell_existing(subscriber: Subscriber) {
    let tell = |range, flags| {
        let event = Event::of_pages(Kind::VM_MAPPED, range, Kind::NONE);
        deliver::send_to(subscriber, &event.with(Flags::EXISTING | flags));
    };
    if !maps::each_mapping(&mut |mapping| tell(mapping.range, Flags::NONE)) {
        heaps::each_mapping(&mut |range| tell(range, Flags::HEAP));
    }
}

/// Ends the subscription `id`. False if there is none.
pub(crate) fn unsubscribe(id: u32) -> bool {
    fork::settle();
    let had_blocks = super::wanted(Kind::BLOCKS);
    let Some(mut removed) = REGISTRY.remove(id) else {
        return false;
    };
    if had_blocks {
        heaps::refresh();
    }
    let mut round = 0;
    loop {
        match REGISTRY.empty(removed) {
            Ok(entry) => break dispose(entry),
            // The call may be this thread's own, or one that is waiting for this thread's.
            Err(busy) if in_handler() => break REGISTRY.retire(busy),
            Err(busy) => removed = busy,
        }
        schedule::pause(&mut round);
    }
    REGISTRY.sweep(dispose);
    true
}

fn dispose(entry: Entry) {
    // SAFETY: `subscribe` stored null or a `Destructor`, and the registry hands an entry back once,
    // after its last call.
    errno::preserve(|| unsafe {
        if let Some(destroy) = mem::transmute::<*mut c_void, Option<Destructor>>(entry.destructor) {
            destroy(entry.argument);
        }
    });
}
