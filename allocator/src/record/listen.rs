//! Turns the allocator's events into the trace's.
//!
//! Nearly all are allocations and frees, so each of those has a copy of the writer to itself.

use core::ffi::c_void;

use tapmalloc_trace::{Event as Traced, Operation};

use super::leaks;
use super::recorder::Recorder;
use super::sampling;
use super::session::Session;
use super::support::is_of_dlclose;
use super::thread::{Thread, current};
use crate::event::{Event, Flags, Kind};

/// The calls that map pages. They are heard only for the time at which they start.
const MAPPING_CALLS: Kind = Kind::MMAP
    .union(Kind::MREMAP)
    .union(Kind::SHMAT)
    .union(Kind::SBRK)
    .union(Kind::BRK);
const DEVICE: Kind = Kind::MEM_TYPE_ALLOC.union(Kind::MEM_TYPE_FREE);
pub(super) const KINDS: Kind = Kind::BLOCKS
    .union(Kind::PAGES)
    .union(DEVICE)
    .union(MAPPING_CALLS);

/// A heap has begun an allocation. Its event comes only at the end.
pub(super) extern "C" fn note_start() {
    if let Some(recorder) = Recorder::get() {
        let now = recorder.settings.clock.roughly();
        current::with(|thread| thread.block_start.set(now));
    }
}

pub(super) unsafe extern "C" fn handle(event: *mut Event, recorder: *mut c_void) {
    // SAFETY: a handler is given a valid event, and the recorder that it was subscribed with.
    let (event, recorder) = unsafe { (&*event, &*recorder.cast::<Recorder>()) };
    current::with(|thread| {
        let session = recorder.running();
        let usual = session.filter(|session| thread.is_in(session) && session.sampled.is_none());
        match (usual, event.kind) {
            (Some(session), Kind::ALLOC) => on_allocation(event, session, thread),
            (Some(session), Kind::FREE) => on_free(event, session, thread),
            _ => on_any(event, recorder, thread),
        }
    });
}

#[inline(never)]
fn on_allocation(event: &Event, session: &Session, thread: &Thread) {
    let traced = translate(Operation::Alloc, event);
    thread.write(session, traced, thread.block_start.take());
}

#[inline(never)]
fn on_free(event: &Event, session: &Session, thread: &Thread) {
    thread.write(session, translate(Operation::Free, event), 0);
}

#[inline(never)]
fn on_any(event: &Event, recorder: &'static Recorder, thread: &Thread) {
    let Some(session) = recorder.session() else {
        return;
    };
    if !thread.is_in(session) {
        thread.join(session);
    }
    let Some((operation, start)) = classify(event, session, thread) else {
        return;
    };
    let traced = translate(operation, event);
    let wanted = match session.sampled {
        Some(sampled) if Kind::BLOCKS.contains(event.kind) => {
            sampling::pick(sampled, traced, session, thread)
        }
        _ => Some(traced),
    };
    if let Some(traced) = wanted {
        thread.write(session, traced, start);
    }
}

/// What to record, if anything, and the clock at its start, or 0 if that is not known.
fn classify(event: &Event, session: &Session, thread: &Thread) -> Option<(Operation, u64)> {
    let is_tentative = event.flags.contains(Flags::TENTATIVE);
    Some(match event.kind {
        Kind::ALLOC => (Operation::Alloc, thread.block_start.take()),
        Kind::REALLOC => (Operation::Realloc, thread.block_start.take()),
        Kind::FREE => (Operation::Free, 0),
        Kind::VM_MAPPED if event.flags.contains(Flags::HEAP) => (Operation::Map, 0),
        Kind::VM_MAPPED => (Operation::Map, thread.mapping_start.take()),
        Kind::VM_UNMAPPED if event.cause == Kind::MADVISE => (Operation::Discard, 0),
        Kind::VM_UNMAPPED => {
            session.count_unmap();
            (!is_of_dlclose(event)).then_some((Operation::Unmap, 0))?
        }
        Kind::MEM_TYPE_ALLOC => {
            session.name_memory_type(event.memory_type);
            (Operation::DeviceAlloc, 0)
        }
        // An exact one follows for each allocation that does go.
        Kind::MEM_TYPE_FREE if is_tentative => return None,
        Kind::MEM_TYPE_FREE => (Operation::DeviceFree, 0),
        _ => {
            thread.mapping_start.set(session.settings.clock.roughly());
            return None;
        }
    })
}

/// Copies only the fields that `operation` has, so that a constant one leaves the rest constant.
#[inline(always)]
fn translate(operation: Operation, event: &Event) -> Traced {
    let flag = |ours, theirs| theirs * u32::from(event.flags.contains(ours));
    let mut traced = Traced::new(operation);
    (traced.address, traced.queue) = (event.address.addr() as u64, event.arena);
    if operation != Operation::Free {
        traced.size = event.size as u64;
        traced.flags = flag(Flags::ZEROED, Traced::ZEROED) | flag(Flags::HEAP, Traced::HEAP);
    }
    match operation {
        Operation::Alloc => traced.flags |= leaks::entry::hooked() << Traced::ENTRY_SHIFT,
        Operation::Realloc => traced.old_address = event.old_address.addr() as u64,
        Operation::DeviceAlloc | Operation::DeviceFree => {
            (traced.memory_type, traced.device) = (event.memory_type, event.device.cast_unsigned());
        }
        _ => {}
    }
    traced
}
