//! Has a process sample for a while, and fetches its heaps' profiles.

#![allow(unsafe_code)]

use std::hash::{BuildHasher, RandomState};
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tapmalloc_trace::live::{Directory, LEASE_MS, Memory, Request, Snapshot, Status};

use super::process::Process;

/// The request is repeated, and the profile fetched in case the process exits, this often.
const BEAT: Duration = Duration::from_secs(1);
/// How soon a signal is noticed.
const NAP: Duration = Duration::from_millis(20);

/// What one heap has shown.
#[derive(Default)]
pub struct Seen {
    /// The program's own profile, as it was at the start.
    pub before: Option<Box<Snapshot>>,
    pub latest: Option<Box<Snapshot>>,
    /// The profile ended and another began, so the latest covers only the end of the window.
    pub was_restarted: bool,
}

pub struct Window {
    pub heaps: Vec<Seen>,
    pub length: Duration,
    /// The process ended first, and the profiles are from shortly before.
    pub has_exited: bool,
    /// This command stood still for so long that the process may have stopped sampling.
    pub was_suspended: bool,
}

/// Asks for sampling until it drops.
struct Asking<'a> {
    process: &'a Process,
    ticket: u64,
}

impl Asking<'_> {
    fn ask(&self, interval: u64) -> io::Result<()> {
        for heap in &self.process.heaps {
            let request = heap.request.addr();
            self.process.write(
                request + offset_of!(Request, interval),
                &interval.to_ne_bytes(),
            )?;
            self.process.write(
                request + offset_of!(Request, ticket),
                &self.ticket.to_ne_bytes(),
            )?;
            self.process.write(heap.is_asked.addr(), &[u8::MAX])?;
        }
        Ok(())
    }

    fn status(&self, heap: &Directory) -> Option<Status> {
        self.process.reader().at(heap.status.addr() as u64, 0)
    }

    /// The heap's profile, unless it has none or that of an earlier run of the command.
    fn fetch(&self, heap: &Directory) -> Option<Box<Snapshot>> {
        // SAFETY: zeros are an empty snapshot.
        let mut snapshot = unsafe { Box::<Snapshot>::new_zeroed().assume_init() };
        snapshot.take(&self.process.reader(), heap)?;
        // The reader has shown the same status throughout.
        let (then, now) = (&snapshot.status, self.status(heap)?);
        let is_whole = then.start.load(Relaxed) == now.start.into_inner();
        (is_whole && [0, self.ticket].contains(&then.ticket.load(Relaxed))).then_some(snapshot)
    }

    fn update(&self, heaps: &mut [Seen]) -> Result<()> {
        for (heap, seen) in self.process.heaps.iter().zip(heaps) {
            ensure!(
                self.status(heap)
                    .is_none_or(|it| it.refused.into_inner() != self.ticket),
                "process {} has no address space for a profile's tables. Raise its limit, as with prlimit --as",
                self.process.id
            );
            if let Some(new) = self.fetch(heap) {
                let start = |snapshot: &Snapshot| snapshot.status.start.load(Relaxed);
                let old = seen.latest.as_deref().or(seen.before.as_deref());
                seen.was_restarted |= old.is_some_and(|old| start(old) != start(&new));
                seen.latest = Some(new);
            }
        }
        Ok(())
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        // Without this the process stops by itself, a little later.
        _ = self.ask(0);
    }
}

/// Samples for `length`, or until a signal asks us to end. `announce` runs once the request is made.
pub fn watch(
    process: &Process,
    interval: u64,
    length: Duration,
    announce: impl FnOnce(),
) -> Result<Window> {
    let is_over = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // A second signal ends us at once.
        signal_hook::flag::register_conditional_default(signal, is_over.clone())?;
        signal_hook::flag::register(signal, is_over.clone())?;
    }
    process.claim()?;
    let ticket = RandomState::new().hash_one(process.id) | 1;
    let asking = Asking { process, ticket };
    let seen = |heap| Seen {
        before: asking.fetch(heap),
        ..Seen::default()
    };
    let mut heaps = Vec::from_iter(process.heaps.iter().map(seen));
    let start = Instant::now();
    (asking.ask(interval)).with_context(|| format!("cannot write to process {}", process.id))?;
    announce();
    let (mut next_beat, mut next_fetch, mut seen_for) = (BEAT, NAP, Duration::ZERO);
    let mut was_suspended = false;
    loop {
        thread::sleep(NAP.min(length.saturating_sub(start.elapsed())));
        let now = start.elapsed();
        let is_last = now >= length || is_over.load(Relaxed);
        was_suspended |= now.saturating_sub(next_beat) + BEAT >= Duration::from_millis(LEASE_MS);
        if now >= next_fetch || is_last {
            asking.update(&mut heaps)?;
            // Often at first, for a short program; and never for more than a tenth of the time.
            next_fetch = now + (now / 4).min(BEAT).max((start.elapsed() - now) * 10);
            if process.is_running() {
                seen_for = now;
            }
        }
        if now >= next_beat {
            _ = asking.ask(interval);
            next_beat = now + BEAT;
        }
        let has_exited = !process.is_running();
        if is_last || has_exited {
            return Ok(Window {
                heaps,
                length: seen_for,
                has_exited,
                was_suspended,
            });
        }
    }
}
