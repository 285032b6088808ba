//! Events about blocks and pages. There are none on this target, so every request fails with
//! [`Error::Unsupported`].

#![allow(unsafe_code)]
#![allow(unused_variables, reason = "the names are part of the documentation")]

#[path = "../api/events/error.rs"]
mod error;
#[allow(dead_code)]
#[path = "../event/kind.rs"]
mod kind;
#[allow(dead_code)]
#[path = "../event/record.rs"]
mod record;

use core::convert::Infallible;
use core::ffi::c_void;

pub use self::error::Error;
pub use self::kind::{Flags, Kind};
pub use self::record::Event;

/// Fails with [`Error::Unsupported`].
pub fn subscribe(
    kinds: Kind,
    handler: impl Fn(&Event) + Send + Sync + 'static,
) -> Result<Subscription, Error> {
    Err(Error::Unsupported)
}

/// False, since no release is ever announced.
pub fn release_in_flight(address: *const c_void, size: usize) -> bool {
    false
}

/// Fails with [`Error::Unsupported`].
pub fn emit(event: Event) -> Result<Emitted, Error> {
    Err(Error::Unsupported)
}

/// A release that was [emitted](emit). There is none on this target.
#[derive(Debug)]
pub struct Emitted {
    _never: Infallible,
}

/// A subscription to be made.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Subscriber {
    _private: (),
}

impl Subscriber {
    /// One to `kinds`.
    pub const fn new(kinds: Kind) -> Self {
        Self { _private: () }
    }

    /// Would set the handler's place among others.
    pub const fn priority(self, priority: i32) -> Self {
        self
    }

    /// Would ask for an event for each mapping that exists.
    pub const fn existing(self) -> Self {
        self
    }

    /// Fails with [`Error::Unsupported`].
    pub fn listen(
        self,
        handler: impl Fn(&Event) + Send + Sync + 'static,
    ) -> Result<Subscription, Error> {
        Err(Error::Unsupported)
    }

    /// Fails with [`Error::Unsupported`].
    ///
    /// # Safety
    /// On a native target, whoever made a call must be able to rely on the outcome that the handler
    /// gives it.
    pub unsafe fn intercept<F>(self, handler: F) -> Result<Subscription, Error>
    where
        F: Fn(&mut Event) + Send + Sync + 'static,
    {
        Err(Error::Unsupported)
    }
}

/// A subscription. There is none on this target.
#[derive(Debug)]
#[must_use = "the subscription ends when this drops"]
pub struct Subscription(Infallible);

impl Drop for Subscription {
    fn drop(&mut self) {
        match self.0 {}
    }
}

/// A queue of releases. There is none on this target.
#[derive(Debug)]
pub struct Queue {
    subscription: Subscription,
}

impl Queue {
    /// Fails with [`Error::Unsupported`].
    pub fn new(kinds: Kind, capacity: usize) -> Result<Self, Error> {
        Err(Error::Unsupported)
    }

    /// Would pass `handler` each release since the last drain.
    pub fn drain(&mut self, handler: impl FnMut(&Event)) {
        match self.subscription.0 {}
    }
}
