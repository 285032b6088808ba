//! Turning a closure into a subscription.

#![allow(unsafe_code)]

use core::ffi::{c_int, c_void};
use core::mem::ManuallyDrop;
use core::ptr::NonNull;

use super::{Error, Event, Kind, check};
use crate::event::{Destructor, Handler, Request};
use crate::hub;
use crate::os::c_heap;

/// A subscription to be made.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Subscriber {
    kinds: Kind,
    priority: i32,
    existing: bool,
}

impl Subscriber {
    /// One to `kinds`, with priority 0.
    pub const fn new(kinds: Kind) -> Self {
        Self {
            kinds,
            priority: 0,
            existing: false,
        }
    }

    /// Handlers run from the lowest priority up, and in order of subscription among equals. Those
    /// below 0 hear of a call before it is made, and the rest after.
    pub const fn priority(mut self, priority: i32) -> Self {
        self.priority = priority;
        self
    }

    /// Asks for a [`Kind::VM_MAPPED`] for each mapping that exists, before subscribing returns.
    /// The kinds must include that one.
    pub const fn existing(mut self) -> Self {
        self.existing = true;
        self
    }

    /// Subscribes a handler that only listens.
    pub fn listen(
        self,
        handler: impl Fn(&Event) + Send + Sync + 'static,
    ) -> Result<Subscription, Error> {
        // SAFETY: the handler changes nothing.
        unsafe { self.intercept(move |event| handler(event)) }
    }

    /// Subscribes a handler that may change a call's arguments, or take its place with
    /// [`Event::supply_result`]. Changes count only with a priority below 0.
    ///
    /// # Safety
    /// Whoever made the call, in any library, must be able to rely on its outcome as on the real
    /// one's: for instance, the result of an `MMAP` is theirs alone, for the size they asked.
    pub unsafe fn intercept<F>(self, handler: F) -> Result<Subscription, Error>
    where
        F: Fn(&mut Event) + Send + Sync + 'static,
    {
        let boxed = place(handler)?.as_ptr().cast();
        // SAFETY: `call` and `destroy` take the `F` that `place` stored, and any thread may use it.
        // If the subscription fails, nothing else has seen it.
        unsafe {
            self.start(call::<F>, boxed, Some(destroy::<F>))
                .inspect_err(|_| destroy::<F>(boxed))
        }
    }

    /// Subscribes a C function. It allocates nothing of its own.
    ///
    /// # Safety
    /// Any thread may call `handler` with `argument` until the subscription has ended and its last
    /// call has returned. What it changes is bound as in [`intercept`](Self::intercept).
    #[doc(hidden)]
    pub unsafe fn raw(
        self,
        handler: unsafe extern "C" fn(*mut Event, *mut c_void),
        argument: *mut c_void,
    ) -> Result<Subscription, Error> {
        // SAFETY: the caller keeps `handler` callable with `argument` until its last call has
        // returned, and there is no destructor.
        unsafe { self.start(handler, argument, None) }
    }

    /// # Safety
    /// Any thread may call `handler` with `argument`, until one has called `destructor`.
    pub(super) unsafe fn start(
        self,
        handler: Handler,
        argument: *mut c_void,
        destructor: Option<Destructor>,
    ) -> Result<Subscription, Error> {
        check(self.kinds, Kind::KNOWN)?;
        if self.existing && !self.kinds.contains(Kind::VM_MAPPED) {
            return Err(Error::UnsuitableKinds(self.kinds));
        }
        let request = Request {
            kinds: self.kinds,
            priority: self.priority,
            existing: self.existing,
            handler,
            argument,
            destructor,
        };
        // SAFETY: the caller lets any thread call `handler` with `argument` until `destructor` runs.
        match unsafe { (hub::get().subscribe)(&request) } {
            0 => Err(Error::TooManySubscribers),
            id => Ok(Subscription(id)),
        }
    }
}

/// Ends its subscription when it drops; [`forget`](core::mem::forget) it to listen for good.
///
/// No call starts after the drop. Outside a handler, the drop waits for the calls under way and
/// then drops the closure. Inside one it cannot wait, so a closure that is in use is dropped when
/// some subscription next starts, or ends outside a handler.
#[derive(Debug)]
#[must_use = "the subscription ends when this drops"]
pub struct Subscription(u32);

impl Subscription {
    /// For the C API: gives the subscription up for its id.
    #[doc(hidden)]
    pub fn into_id(self) -> c_int {
        ManuallyDrop::new(self).0.cast_signed()
    }

    /// For the C API: ends the subscription `id`. False if there is none.
    #[doc(hidden)]
    pub fn end_by_id(id: c_int) -> bool {
        (hub::get().unsubscribe)(id.cast_unsigned())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        (hub::get().unsubscribe)(self.0);
    }
}

/// Moves `value` to C's heap. A `Box` would oblige every user to have a global allocator.
fn place<T>(value: T) -> Result<NonNull<T>, Error> {
    let mut memory = NonNull::<T>::dangling().as_ptr().cast();
    if size_of::<T>() != 0 {
        memory = c_heap::allocate_aligned(align_of::<T>(), size_of::<T>());
    }
    let memory = NonNull::new(memory.cast::<T>()).ok_or(Error::OutOfMemory)?;
    // SAFETY: the memory is fresh, and fits a `T`.
    unsafe { memory.write(value) };
    Ok(memory)
}

/// Being `extern "C"`, this aborts on a panic.
unsafe extern "C" fn call<F: Fn(&mut Event)>(event: *mut Event, handler: *mut c_void) {
    // SAFETY: the event is this call's own copy, and `handler` is the `F` that `place` stored.
    unsafe { (*handler.cast::<F>())(&mut *event) }
}

unsafe extern "C" fn destroy<T>(value: *mut c_void) {
    // SAFETY: `value` came from `place`, and this is its last use.
    unsafe {
        value.cast::<T>().drop_in_place();
        if size_of::<T>() != 0 {
            c_heap::free(value);
        }
    }
}
