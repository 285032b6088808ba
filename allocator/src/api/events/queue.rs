//! Queued delivery: a subscriber that only writes releases down.

#![allow(unsafe_code)]

use core::ffi::c_void;
use core::ptr::{self, NonNull};
use core::{fmt, slice};

use super::{Error, Event, Flags, Kind, Subscriber, Subscription, check};
use crate::event::ring::{Cell, Ring};
use crate::os::c_heap::{self, free};

/// Collects releases, for code that cannot take a handler's call at any moment: say, because it
/// frees memory under the lock that the handler would need.
///
/// [Drain](Self::drain) it before each use of what the releases would invalidate. Releases
/// may be made in signal handlers, and the child of a `fork` may go on using its copy.
pub struct Queue {
    shared: NonNull<Shared>,
    /// Its end frees `shared`.
    _subscription: Subscription,
}

/// All zeros at first, and followed in its block by the cells.
#[repr(C)]
struct Shared {
    ring: Ring,
    capacity: usize,
}

// SAFETY: the shared part is atomic, and only `&mut self` drains it.
unsafe impl Send for Queue {}
// SAFETY: `&self` reaches only the atomic part.
unsafe impl Sync for Queue {}

impl Queue {
    /// A queue with room for at least `capacity` events of `kinds`, which are among `VM_UNMAPPED`,
    /// `FREE` and `MEM_TYPE_FREE`.
    pub fn new(kinds: Kind, capacity: usize) -> Result<Self, Error> {
        check(kinds, Kind::VM_UNMAPPED | Kind::FREE | Kind::MEM_TYPE_FREE)?;
        let shared = allocate(capacity).ok_or(Error::OutOfMemory)?;
        let argument = shared.as_ptr().cast();
        // SAFETY: `push` takes a `Shared`, which lives until `free` is called on it. If the
        // subscription fails, nothing else has seen it.
        let subscription = unsafe {
            let started = Subscriber::new(kinds).start(push, argument, Some(free));
            started.inspect_err(|_| free(argument))?
        };
        Ok(Self {
            shared,
            _subscription: subscription,
        })
    }

    /// Passes `handler` each release since the last drain, with its kind, address and size.
    ///
    /// If some found no room, one more event of their kind has [`Flags::OVERFLOW`] and covers
    /// every address. What `handler` itself releases may wait for the next drain.
    #[inline]
    pub fn drain(&mut self, mut handler: impl FnMut(&Event)) {
        // SAFETY: the block lives as long as the subscription.
        let (ring, cells) = unsafe { parts(self.shared.as_ptr()) };
        ring.drain(cells, |kind, address, size| {
            let address = ptr::with_exposed_provenance_mut(address);
            handler(&Event::new(Kind::from_bits(kind), address, size));
        });
        let overflowed = Kind::from_bits(ring.take_overflowed());
        if overflowed != Kind::NONE {
            for kind in overflowed.each() {
                handler(&Event::new(kind, ptr::null_mut(), usize::MAX).with(Flags::OVERFLOW));
            }
        }
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Queue").finish_non_exhaustive()
    }
}

fn allocate(capacity: usize) -> Option<NonNull<Shared>> {
    // A ring of one cell would have none left if a fork cut a push short.
    let capacity = capacity.max(2).checked_next_power_of_two()?;
    let size = size_of::<Cell>().checked_mul(capacity)?;
    let size = size.checked_add(size_of::<Shared>())?;
    let mut shared = NonNull::new(c_heap::allocate_zeroed(size).cast::<Shared>())?;
    // SAFETY: the block is fresh, and zeros are a valid `Shared`.
    unsafe { shared.as_mut().capacity = capacity };
    Some(shared)
}

/// # Safety
/// `shared` came from [`allocate`], and lives for `'a`.
#[inline]
unsafe fn parts<'a>(shared: *const Shared) -> (&'a Ring, &'a [Cell]) {
    // SAFETY: the cells follow the header, and need no more alignment than it has.
    unsafe {
        debug_assert!((*shared).capacity.is_power_of_two());
        let cells = slice::from_raw_parts(shared.add(1).cast(), (*shared).capacity);
        (&(*shared).ring, cells)
    }
}

unsafe extern "C" fn push(event: *mut Event, shared: *mut c_void) {
    // SAFETY: a handler is given a valid event, and its argument lives while it runs.
    let (event, (ring, cells)) = unsafe { (&*event, parts(shared.cast())) };
    let address = event.address.expose_provenance();
    ring.push(cells, event.kind.bits(), address, event.size);
}
