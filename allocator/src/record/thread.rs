//! What the recorder keeps for each thread, and how a thread writes an event.
//!
//! An event is timed after what it obtains and before what it gives back. So in order of time a
//! block is freed before its address is allocated again, whichever threads do it.

use core::cell::Cell;
use core::ptr;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

use tapmalloc_trace::{Event, Operation, Record};

use super::countdown::Countdown;
use super::lane::Lane;
use super::session::Session;
use super::shield;
use crate::os::task;
use crate::os::tls::thread_area;

/// Zeros are a thread that has had no event. There is nothing to tear down.
pub(super) struct Thread {
    /// The session that the rest is for. A fork inherits its parent's.
    session: Cell<*const Session>,
    /// The clock at the start of the allocation, or of the mapping call, under way; or 0.
    pub(super) block_start: Cell<u64>,
    pub(super) mapping_start: Cell<u64>,
    pub(super) countdown: Countdown,
    /// A digest of the name in the trace.
    name: Cell<u64>,
    /// The piece of the trace that has that name.
    piece: Cell<u32>,
    id: Cell<u32>,
    events: Cell<u16>,
    lane: Cell<u16>,
    /// Sampling has left out a block event since the last one that it recorded.
    pub(super) gap: Cell<bool>,
    /// During an event whose block the heap has passed over, 1; or has picked, 2.
    pub(super) verdict: Cell<u8>,
}

thread_area!(pub(super) mod current: Thread);

impl Thread {
    #[inline(always)]
    pub(super) fn is_in(&self, session: &Session) -> bool {
        ptr::eq(self.session.get(), session)
    }

    #[cold]
    pub(super) fn join(&self, session: &Session) {
        self.id.set(task::thread_id());
        self.name.set(0);
        self.events.set(0);
        let seed = session.settings.clock.now() ^ u64::from(self.id.get()) << 40;
        self.countdown.seed(seed, session.settings.sample_interval);
        // Last, so that the event of a signal handler finds the rest filled in, or fills it in.
        compiler_fence(SeqCst);
        self.session.set(session);
    }

    /// Adds its times and its stack to `event`, and writes it. `start` is the clock then, or 0.
    #[inline(always)]
    pub(super) fn write(&self, session: &Session, event: Event, start: u64) {
        let end = session.settings.clock.now();
        // Other events come from signal handlers and from inside libc too, where a thread's signal
        // mask changes unseen. Each stands for a system call anyway.
        let is_block = matches!(
            event.operation,
            Operation::Alloc | Operation::Free | Operation::Realloc
        );
        match is_block && shield::is_up(end) {
            true => self.write_at(session, event, start, end),
            // A copy, so that only this branch needs the event in memory.
            false => self.write_shielded(session, &{ event }, start, end, is_block),
        }
    }

    #[cold]
    #[inline(never)]
    fn write_shielded(
        &self,
        session: &Session,
        event: &Event,
        start: u64,
        end: u64,
        is_block: bool,
    ) {
        session.shielded(end, is_block, || self.write_at(session, *event, start, end));
    }

    #[inline(always)]
    fn write_at(&self, session: &Session, mut event: Event, start: u64, end: u64) {
        let (settings, output) = (session.settings, &session.output);
        if start != 0 {
            event.duration = end.saturating_sub(start);
        }
        let time = session.ticks(end);
        session.with_lane(
            &self.lane,
            #[inline(always)]
            |lane| {
                if lane.switch_to(output, self.id.get())
                    && self.piece.replace(lane.stream.piece) != lane.stream.piece
                {
                    self.name.set(0);
                    self.events.set(0);
                }
                // Threads are mostly named early, so look often at first and rarely later.
                let events = self.events.replace(self.events.get().wrapping_add(1));
                if events & events.wrapping_sub(1) == 0 {
                    self.write_name(session, lane);
                }
                // A free is charged to the stack of its block. Its own would double the cost.
                if event.operation != Operation::Free {
                    event.stack = lane.capture(output, &settings.loader, session.unmaps());
                }
                let is_written = lane.stream.write_event(output, time, event);
                session.gauge_if_due(lane, time);
                is_written
            },
        );
        settings.clock.wait_past(end);
    }

    #[cold]
    #[inline(never)]
    fn write_name(&self, session: &Session, lane: &mut Lane) {
        let name = task::thread_name();
        let whole = u128::from_ne_bytes(name);
        let digest = whole as u64 ^ ((whole >> 64) as u64).rotate_left(29);
        if self.name.replace(digest) != digest {
            let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
            lane.stream
                .write(&session.output, 0, &Record::ThreadName(name));
        }
    }
}
