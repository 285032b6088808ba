//! Starting and ending a subscription. The request has been checked already.

use core::ffi::c_void;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};
use core::{mem, ptr};

use super::registry::{Entry, REGISTRY, Removed, Subscriber};
use super::thread::{current, handlers_on_stack};
use super::{Event, Flags, Handler, Kind, deliver, fork, heaps, in_handler};
use crate::os::{errno, maps, schedule};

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
    fork::recover();
    sweep();
    let entry = Entry {
        kinds: request.kinds.bits(),
        handler: request.handler as *mut c_void,
        argument: request.argument,
        destructor: request.destructor.map_or(ptr::null_mut(), |it| it as _),
    };
    let subscriber = changing_registry(|| REGISTRY.add(entry, request.priority))?;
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
///
/// A handler that ends its own may be in a signal handler. So that uses the heap only if the
/// subscription was to blocks.
pub(crate) fn unsubscribe(id: u32) -> bool {
    fork::recover();
    let Some(emptied) = changing_registry(|| {
        let removed = REGISTRY.remove(id)?;
        if Kind::from_bits(REGISTRY.kinds_of(&removed)).intersects(Kind::BLOCKS) {
            heaps::refresh();
        }
        Some(empty_or_retire(removed))
    }) else {
        return false;
    };
    emptied.into_iter().for_each(dispose);
    if !in_handler() {
        sweep();
    }
    true
}

/// Waits for the calls under way and returns what the slot held; or, in a handler, does not wait.
fn empty_or_retire(mut removed: Removed) -> Option<Entry> {
    // After a fork in a handler, the reader slots no longer show this thread's own calls.
    let is_own = removed.is_among(handlers_on_stack());
    let mut round = 0;
    loop {
        if !is_own {
            match REGISTRY.empty(removed) {
                Ok(entry) => return Some(entry),
                Err(busy) => removed = busy,
            }
        }
        // The call may be this thread's own, or one that is waiting for this thread's.
        if in_handler() {
            REGISTRY.retire(removed);
            return None;
        }
        schedule::pause(&mut round);
    }
}

/// Disposes of the retired subscribers whose last calls have ended.
fn sweep() {
    changing_registry(|| REGISTRY.sweep(handlers_on_stack(), dispose));
}

/// Runs `work` so that, if a signal handler forks meanwhile, the child lets it finish.
fn changing_registry<T>(work: impl FnOnce() -> T) -> T {
    current::with(|thread| {
        let outer = thread.is_changing_registry.replace(true);
        compiler_fence(SeqCst);
        let result = work();
        compiler_fence(SeqCst);
        thread.is_changing_registry.set(outer);
        result
    })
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
