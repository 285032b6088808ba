//! Turns the allocator's events into the trace's, and writes them.
//!
//! An event is timed after what it obtains and before what it gives back. So in order of time a
//! block is freed before its address is allocated again, whichever threads do it.

use core::cell::Cell;
use core::ffi::c_void;
use core::ptr;

use tapmalloc_trace::{Event as Traced, Operation, Record};

use super::Recorder;
use super::lane::Lane;
use super::sample::{Countdown, Sampled};
use super::session::Session;
use crate::event::{Event, Flags, Kind};
use crate::os::task;
use crate::os::tls::thread_area;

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

pub(super) struct Thread {
    /// The session that the rest is for. A fork inherits its parent's.
    session: Cell<*const Session>,
    /// The clock at the start of the allocation, or of the mapping call, under way; or 0.
    block_start: Cell<u64>,
    mapping_start: Cell<u64>,
    pub(super) countdown: Countdown,
    /// A digest of the name in the trace.
    name: Cell<u64>,
    id: Cell<u32>,
    events: Cell<u16>,
    lane: Cell<u8>,
    /// Sampling has left out a block event since the last one that it recorded.
    pub(super) gap: Cell<bool>,
}

thread_area!(pub(super) mod current: Thread);

/// A heap has begun an allocation. Its event comes only at the end.
pub(super) extern "C" fn note_start() {
    if let Some(recorder) = Recorder::get() {
        current::with(|thread| thread.block_start.set(recorder.clock.roughly()));
    }
}

pub(super) unsafe extern "C" fn handle(event: *mut Event, recorder: *mut c_void) {
    // SAFETY: a handler is given a valid event, and the recorder that it was subscribed with.
    let (event, recorder) = unsafe { (&*event, &*recorder.cast::<Recorder>()) };
    let Some(session) = recorder.session() else {
        return;
    };
    current::with(|thread| {
        if !ptr::eq(thread.session.get(), session) {
            thread.join(session);
        }
        if let Some((traced, start)) = thread.translate(session, event) {
            thread.write(session, traced, start);
        }
    });
}

impl Thread {
    #[cold]
    fn join(&self, session: &Session) {
        self.session.set(session);
        self.id.set(task::thread_id());
        self.name.set(0);
        self.events.set(0);
        let seed = session.recorder.clock.now() ^ u64::from(self.id.get()) << 40;
        self.countdown.seed(seed, session.recorder.sample_interval);
    }

    /// What to record, if anything, and the clock at its start, if that is known.
    #[inline(always)]
    fn translate(&self, session: &Session, event: &Event) -> Option<(Traced, u64)> {
        let (operation, start) = match event.kind {
            Kind::ALLOC => (Operation::Alloc, self.block_start.take()),
            Kind::REALLOC => (Operation::Realloc, self.block_start.take()),
            Kind::FREE => (Operation::Free, 0),
            _ => self.translate_other(session, event)?,
        };
        let mut traced = Traced::new(operation);
        (traced.address, traced.old_address) =
            (event.address.addr() as u64, event.old_address.addr() as u64);
        traced.queue = event.arena;
        if operation != Operation::Free {
            traced.size = event.size as u64;
        }
        for (ours, theirs) in [(Flags::ZEROED, Traced::ZEROED), (Flags::HEAP, Traced::HEAP)] {
            traced.flags |= if event.flags.contains(ours) {
                theirs
            } else {
                0
            };
        }
        match session.sampled {
            Some(sampled) if Kind::BLOCKS.contains(event.kind) => {
                Some((self.sample(session, sampled, traced)?, start))
            }
            _ => Some((traced, start)),
        }
    }

    #[inline(never)]
    fn translate_other(&self, session: &Session, event: &Event) -> Option<(Operation, u64)> {
        match event.kind {
            Kind::VM_MAPPED if event.flags.contains(Flags::HEAP) => Some((Operation::Map, 0)),
            Kind::VM_MAPPED => Some((Operation::Map, self.mapping_start.take())),
            Kind::VM_UNMAPPED if event.cause == Kind::MADVISE => Some((Operation::Discard, 0)),
            Kind::VM_UNMAPPED => {
                session.count_unmap();
                // Before a `dlclose` every library is announced, and nothing says which stayed.
                let is_guess = event.flags.contains(Flags::TENTATIVE) && event.cause == Kind::NONE;
                (!is_guess).then_some((Operation::Unmap, 0))
            }
            Kind::MEM_TYPE_ALLOC => Some((Operation::DeviceAlloc, 0)),
            Kind::MEM_TYPE_FREE => Some((Operation::DeviceFree, 0)),
            _ => {
                self.mapping_start.set(session.recorder.clock.roughly());
                None
            }
        }
    }

    /// The part of a block event that concerns picked blocks. A resize is picked afresh.
    #[inline(never)]
    fn sample(&self, session: &Session, sampled: &Sampled, mut event: Traced) -> Option<Traced> {
        let (old, is_new) = match event.operation {
            Operation::Free => (event.address, false),
            _ => (
                event.old_address,
                !self.countdown.passes(event.size as usize),
            ),
        };
        let was_picked = old != 0 && sampled.remove(old as usize);
        if is_new {
            self.countdown.draw(session.recorder.sample_interval);
            if !sampled.insert(event.address as usize) {
                session.stop("too many sampled blocks are live, so sample less often");
            }
        }
        // If a resize's new block is left out, the gap follows this event.
        let gap_follows = !is_new && (!was_picked || event.operation == Operation::Realloc);
        if self.gap.replace(gap_follows) {
            event.flags |= Traced::AFTER_GAP;
        }
        match (was_picked, is_new) {
            (false, false) => return None,
            (false, true) => (event.operation, event.old_address) = (Operation::Alloc, 0),
            (true, false) => {
                (event.operation, event.address) = (Operation::Free, old);
                (event.size, event.old_address) = (0, 0);
            }
            (true, true) => {}
        }
        Some(event)
    }

    #[inline(always)]
    fn write(&self, session: &Session, mut event: Traced, start: u64) {
        let clock = session.recorder.clock;
        let end = clock.now();
        if start != 0 {
            event.duration = end.saturating_sub(start);
        }
        let time = session.ticks(end);
        session.with_lane(&self.lane, |lane| {
            lane.switch_to(session, self.id.get());
            // Threads are mostly named early, so look often at first and rarely later.
            let events = self.events.replace(self.events.get().wrapping_add(1));
            if events & events.wrapping_sub(1) == 0 {
                self.write_name(session, lane);
            }
            // A free is charged to the stack of its block. Its own would double the cost.
            if event.operation != Operation::Free {
                event.stack = lane.capture(session);
            }
            lane.stream
                .write_inline(session, time, &Record::Event(event));
            session.gauge_if_due(lane, time);
        });
        clock.wait_past(end);
    }

    #[cold]
    #[inline(never)]
    fn write_name(&self, session: &Session, lane: &mut Lane) {
        let name = task::thread_name();
        let whole = u128::from_ne_bytes(name);
        let digest = whole as u64 ^ ((whole >> 64) as u64).rotate_left(29);
        if self.name.replace(digest) != digest {
            let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
            lane.stream.write(session, 0, &Record::ThreadName(name));
        }
    }
}
