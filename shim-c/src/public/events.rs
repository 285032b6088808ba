//! Subscribing to events, and emitting them.

use core::ffi::{c_int, c_void};

use tapmalloc::events::{self, Event, Kind, Subscriber, Subscription};

use super::negative;

/// Takes an event, which is valid during the call, and the `arg` that was given with it.
/// It must return: no `longjmp`, exception or cancellation may leave it.
///
/// It may allocate and free, unless the event's call was made in a signal handler. It then runs in
/// that handler, which may have interrupted `malloc`, and must be async-signal-safe. A queue is.
pub type Handler = Option<unsafe extern "C" fn(event: *mut Event, arg: *mut c_void)>;

/// Has `handler` called for each event of `events`, an OR of kinds, on the thread that raised it.
///
/// Handlers run from the lowest priority up. One below 0 hears of a call before it is made, and
/// may change its arguments, or take its place by setting `result`, `error` and
/// `TAPMALLOC_FLAG_DONE`.
///
/// Returns an id above 0; `-EINVAL` for no kinds, unknown kinds or a null handler; or `-ENOSPC`
/// if there are 64 subscribers already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_subscribe(
    events: u32,
    priority: c_int,
    handler: Handler,
    arg: *mut c_void,
) -> c_int {
    let subscriber = Subscriber::new(Kind::from_bits(events)).priority(priority);
    // SAFETY: the C caller keeps `handler` callable with `arg` until it unsubscribes.
    unsafe { start(subscriber, handler, arg) }
}

/// As `tapmalloc_subscribe`, and before it returns, sends `handler` a `VM_MAPPED` for each mapping
/// that exists. `events` must include that kind.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_subscribe_existing(
    events: u32,
    priority: c_int,
    handler: Handler,
    arg: *mut c_void,
) -> c_int {
    let subscriber = Subscriber::new(Kind::from_bits(events)).priority(priority);
    // SAFETY: the C caller keeps `handler` callable with `arg` until it unsubscribes.
    unsafe { start(subscriber.existing(), handler, arg) }
}

/// # Safety
/// As for [`Subscriber::raw`].
unsafe fn start(subscriber: Subscriber, handler: Handler, arg: *mut c_void) -> c_int {
    let Some(handler) = handler else {
        return -libc::EINVAL;
    };
    // SAFETY: the caller keeps `handler` callable with `arg`, on any thread, until it unsubscribes.
    unsafe { subscriber.raw(handler, arg) }.map_or_else(negative, Subscription::into_id)
}

/// Ends a subscription: no call starts after this. Outside a handler it also waits for the calls
/// under way. Returns 0, or `-ENOENT` if there is no such subscription.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_unsubscribe(id: c_int) -> c_int {
    match Subscription::end_by_id(id) {
        true => 0,
        false => -libc::ENOENT,
    }
}

/// Returns 1 if a release that may touch the range has been announced and has not finished, else 0.
///
/// A cache first enters the range where its handler will find it, then asks this, then pins the
/// pages; and keeps the entry only if the answer was 0.
#[unsafe(no_mangle)]
pub extern "C" fn tapmalloc_release_in_flight(address: *const c_void, size: usize) -> c_int {
    events::release_in_flight(address, size).into()
}

/// Sends subscribers an event of one kind, not a call's, that the program has seen by its own means.
///
/// Then it calls `release(arg)`, unless that is null. A release counts as in flight until that
/// returns, so it is the place for the system call. Returns 0, or `-EINVAL` and does neither.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_emit(
    kind: u32,
    address: *mut c_void,
    size: usize,
    release: Option<unsafe extern "C" fn(arg: *mut c_void)>,
    arg: *mut c_void,
) -> c_int {
    let event = Event::new(Kind::from_bits(kind), address, size);
    events::emit(event).map_or_else(negative, |_in_flight| {
        if let Some(release) = release {
            // SAFETY: the C caller gave `release` to be called with `arg` here.
            unsafe { release(arg) };
        }
        0
    })
}
