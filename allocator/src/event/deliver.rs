//! Calling the handlers of one event.
//!
//! The usual case, one subscriber and no handler on the stack, is inlined into each hook, with one
//! atomic operation and no loop. Everything else goes through [`deliver`].

use core::ffi::c_void;
use core::mem;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

use super::readers::{Claim, Span};
use super::registry::{Entry, REGISTRY, Subscriber};
use super::thread::{Thread, current};
use super::{Event, Kind};

/// Takes an event, and the argument that was given with the handler.
pub type Handler = unsafe extern "C" fn(*mut Event, *mut c_void);

/// A handler that is on the stack already is not called from this many deliveries deep. The
/// others still are, so one runaway handler does not cost them their events.
pub(super) const SELF_DEPTH: u8 = 4;
/// Nobody is called from this many deliveries deep.
pub(super) const MAX_DEPTH: u8 = 8;

/// Which handlers an event goes to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Those with a priority below 0, which may change the event.
    BeforeCall,
    /// The rest.
    AfterCall,
    Both,
}

/// Whether any of `kinds` has a subscriber.
#[inline(always)]
pub(crate) fn wanted(kinds: Kind) -> bool {
    REGISTRY.listeners(kinds.bits()) != 0
}

/// How many subscribers want any of `kinds`.
#[cfg(feature = "record")]
pub(crate) fn subscribers(kinds: Kind) -> u32 {
    REGISTRY.listeners(kinds.bits()).count_ones()
}

/// Sends an event of `kind` to each of its subscribers, except a block event that a handler
/// raised. `make` writes the event straight into the place where the handler reads it.
#[inline(always)]
pub(crate) fn send(kind: Kind, make: impl Fn() -> Event + Copy) {
    let slots = REGISTRY.listeners_of(kind.bits());
    if slots != 0 && send_to_sole::<false>(slots, kind, Span::NONE, make).is_none() {
        deliver(slots, &mut make(), Phase::Both);
    }
}

/// Sends `event` to the subscribers of one phase.
#[inline]
pub(crate) fn send_call(event: &mut Event, phase: Phase) {
    let slots = REGISTRY.listeners_of(event.kind.bits());
    if slots != 0 {
        deliver(slots, event, phase);
    }
}

/// Sends `event` to one subscriber alone.
pub(super) fn send_to(subscriber: Subscriber, event: &Event) {
    if REGISTRY.live(subscriber.slot).map(Subscriber::id) == Some(subscriber.id()) {
        deliver(1 << subscriber.slot, &mut { *event }, Phase::Both);
    }
}

/// The fast path: one subscriber, no handler on the stack, and the thread's last reader slot free.
/// Otherwise it does nothing, and returns `None`. `slots` is not 0.
///
/// `BEGINS_CALL` does the work of `deferred::begin_call`, which here is one store.
#[inline(always)]
pub(super) fn send_to_sole<const BEGINS_CALL: bool>(
    slots: u64,
    kind: Kind,
    span: Span,
    make: impl Fn() -> Event,
) -> Option<Claim> {
    debug_assert_ne!(slots, 0);
    current::with(
        #[inline(always)]
        |thread| {
            if slots & slots.wrapping_sub(1) != 0 || !thread.is_at_rest() {
                return None;
            }
            if BEGINS_CALL {
                thread.may_catch_up.set(false);
            }
            thread.nest(1, slots);
            let claim = REGISTRY.try_call(
                slots.trailing_zeros() as usize,
                thread.reader_slot(),
                span,
                #[inline(always)]
                |entry| call(thread, entry, kind, &mut make()),
            );
            thread.unnest(0);
            claim
        },
    )
}

#[inline(never)]
pub(super) fn deliver(mut slots: u64, event: &mut Event, phase: Phase) {
    current::with(|thread| {
        let (depth, kind) = (thread.depth.get(), event.kind);
        let inside = match depth {
            0 => thread.cut_off.get(),
            _ => thread.inside.get(),
        };
        if depth >= MAX_DEPTH || (depth != 0 && kind.intersects(Kind::BLOCKS)) {
            return;
        }
        if depth == 0 || depth >= SELF_DEPTH {
            slots &= !inside;
        }
        while let Some(next) = REGISTRY.first(slots) {
            slots &= !(1 << next.slot);
            match (phase, next.is_early()) {
                (Phase::BeforeCall, false) => break,
                (Phase::AfterCall, true) => continue,
                _ => {}
            }
            // Each gets a copy, so that what one scribbles on it cannot mislead the next.
            let mut copy = *event;
            thread.nest(depth + 1, inside | 1 << next.slot);
            let run = |entry| call(thread, entry, kind, &mut copy);
            let claim = REGISTRY.call(next, thread.reader_slot(), Span::NONE, run);
            thread.inside.set(inside);
            thread.unnest(depth);
            thread.remember(claim);
            if phase == Phase::BeforeCall {
                *event = Event { kind, ..copy };
            }
        }
    });
}

#[inline(always)]
fn call(thread: &Thread, entry: Entry, kind: Kind, event: &mut Event) {
    // The slot may have changed hands since it was picked.
    if entry.kinds & kind.bits() != 0 {
        event.flags = event.flags | thread.flags.get();
        // SAFETY: `subscribe` stored a `Handler`, and its argument lives while the call does.
        thread.preserve_errno(|| unsafe {
            mem::transmute::<*mut c_void, Handler>(entry.handler)(event, entry.argument);
        });
    }
}

impl Thread {
    /// Whether no handler is on the stack, and none is cut off.
    #[inline(always)]
    fn is_at_rest(&self) -> bool {
        u64::from(self.depth.get()) | self.cut_off.get() == 0
    }

    /// A signal handler must know that it is nested for as long as this thread is in a call.
    #[inline(always)]
    fn nest(&self, depth: u8, inside: u64) {
        self.depth.set(depth);
        compiler_fence(SeqCst);
        self.inside.set(inside);
        compiler_fence(SeqCst);
    }

    #[inline(always)]
    fn unnest(&self, depth: u8) {
        compiler_fence(SeqCst);
        self.depth.set(depth);
    }
}

/// Has the compiler lay the calling branch out of the way.
#[cold]
#[inline(always)]
pub(crate) fn unusual() {}
