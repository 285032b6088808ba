//! Queued delivery.

use core::ffi::{c_int, c_void};

use tapmalloc::events::{self, Kind};
use tapmalloc::internal::c_heap;

use super::events::Handler;
use super::negative;

/// Collects releases, for code that cannot take a handler's call at any moment. Releases may be
/// made in signal handlers, and the child of a `fork` may go on using its copy.
pub struct Queue(events::Queue);

/// Sets `*queue` to a queue with room for at least `capacity` events of `events`, which are among
/// `VM_UNMAPPED`, `FREE` and `MEM_TYPE_FREE`. Returns 0, `-EINVAL`, `-ENOSPC` or `-ENOMEM`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_queue_create(
    events: u32,
    capacity: usize,
    queue: *mut *mut Queue,
) -> c_int {
    if queue.is_null() {
        return -libc::EINVAL;
    }
    events::Queue::new(Kind::from_bits(events), capacity).map_or_else(negative, |created| {
        // SAFETY: the block fits a `Queue`, and the caller lends `queue` for writing.
        unsafe {
            let block = c_heap::allocate(size_of::<Queue>()).cast::<Queue>();
            if block.is_null() {
                return -libc::ENOMEM;
            }
            block.write(Queue(created));
            queue.write(block);
        }
        0
    })
}

/// Calls `handler` for each release since the last drain. If some found no room, one more event
/// has `TAPMALLOC_FLAG_OVERFLOW` and covers every address. One thread may drain a queue at a time.
/// Returns 0, or `-EINVAL` for a null queue or handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_queue_drain(
    queue: *mut Queue,
    handler: Handler,
    arg: *mut c_void,
) -> c_int {
    // SAFETY: the queue is null or live, and this thread's alone for now.
    let (Some(Queue(queue)), Some(handler)) = (unsafe { queue.as_mut() }, handler) else {
        return -libc::EINVAL;
    };
    // SAFETY: the C caller gave `handler` to be called with `arg` here, and the event is a copy.
    queue.drain(|event| unsafe { handler(&mut { *event }, arg) });
    0
}

/// Ends a queue's subscription and frees it. Null is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tapmalloc_queue_destroy(queue: *mut Queue) {
    if !queue.is_null() {
        // SAFETY: it came from `tapmalloc_queue_create`, and this is its last use.
        unsafe {
            queue.drop_in_place();
            c_heap::free(queue.cast());
        }
    }
}
