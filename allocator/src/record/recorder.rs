//! What a process and its forks have in common, and how each comes by a session of its own.

use core::ffi::CStr;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use tapmalloc_trace::{FileHeader, Loader};

use super::name::Path;
use super::session::{Session, Settings};
use super::support::{reserve, reserve_unlisted};
use super::wipe::WipedOnFork;
use super::{actions, sampling};
use crate::config::Key;
use crate::os::clock::Clock;
use crate::os::file::Failure;
use crate::os::{errno, schedule, signals};

pub(super) struct Recorder {
    current: &'static Current,
    wiped: WipedOnFork,
    /// The last session to begin, which in a fork is the parent's.
    latest: AtomicPtr<Session>,
    pub(super) settings: Settings,
}

/// The session of this very process. A fork finds zeros here, and so begins its own.
struct Current {
    /// Null until it has begun, and after it has stopped.
    session: AtomicPtr<Session>,
    /// Some thread is beginning it, or has.
    claimed: AtomicBool,
    /// That thread has succeeded or failed.
    settled: AtomicBool,
}

static RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(ptr::null_mut());

impl Recorder {
    /// `is_hooked` says whether the program's own mappings will raise events.
    pub(super) fn new(path: &CStr, is_hooked: bool) -> Result<&'static Self, Failure> {
        let current = reserve_unlisted::<Current>()?;
        let place = reserve::<Self>()?;
        // SAFETY: both mappings are new and last for good, and zeros are a valid `Current`.
        unsafe {
            place.write(Self {
                current: current.as_ref(),
                wiped: WipedOnFork::new(current.addr().get(), size_of::<Current>()),
                latest: AtomicPtr::default(),
                settings: Settings {
                    clock: Clock::choose(),
                    sample_interval: Key::Sample.get().unwrap_or(0) as u64,
                    flags: if is_hooked { 0 } else { FileHeader::UNHOOKED },
                    path: Path::absolute(path)?,
                    loader: Loader::inspect(),
                },
            });
            Ok(place.as_ref())
        }
    }

    /// Makes this the one that [`Self::get`] returns.
    pub(super) fn publish(&'static self) {
        RECORDER.store(ptr::from_ref(self).cast_mut(), Release);
    }

    #[inline(always)]
    pub(super) fn get() -> Option<&'static Self> {
        // SAFETY: it is null, or a recorder that was filled in and lasts for good.
        unsafe { RECORDER.load(Acquire).as_ref() }
    }

    #[inline(always)]
    pub(super) fn running(&self) -> Option<&'static Session> {
        self.wiped.refresh();
        // SAFETY: it is null, or a session that was filled in and lasts for good.
        unsafe { self.current.session.load(Acquire).as_ref() }
    }

    fn latest(&self) -> Option<&'static Session> {
        // SAFETY: it is null, or a session of this process or an ancestor, which lasts for good.
        unsafe { self.latest.load(Acquire).as_ref() }
    }

    /// This process's session, begun now if this is its first event. `None` after a failure.
    #[inline(always)]
    pub(super) fn session(&'static self) -> Option<&'static Session> {
        self.running().or_else(|| self.begin_session())
    }

    /// The path of this process's trace, even if the recording has stopped.
    pub(super) fn path(&'static self) -> Option<&'static CStr> {
        let session = self.session().or_else(|| self.latest())?;
        (session.process == schedule::process_id()).then(|| session.output.path().as_c_str())
    }

    #[cold]
    fn begin_session(&'static self) -> Option<&'static Session> {
        let current = self.current;
        let mut round = 0;
        while !current.settled.load(Acquire) {
            // A signal handler that mapped memory here would wait for the thread that it stopped.
            signals::all_blocked(|| {
                if current.claimed.swap(true, Relaxed) {
                    return schedule::pause(&mut round);
                }
                // `_Fork` and `clone` run no fork handler.
                let is_fork = self.latest().map(leave_to_parent).is_some();
                if let Some(new) = Session::begin(&self.settings, &current.session, is_fork) {
                    sampling::begin(self.settings.sample_interval);
                    let new = ptr::from_ref(new).cast_mut();
                    self.latest.store(new, Release);
                    current.session.store(new, Release);
                    super::descendants::settle_fork();
                } else {
                    super::descendants::count_fork_for_good();
                }
                current.settled.store(true, Release);
            });
        }
        self.running()
    }
}

fn leave_to_parent(session: &Session) {
    actions::inherit();
    session.output.detach();
}

/// The fork handler.
pub(super) extern "C" fn in_child() {
    let Some(recorder) = Recorder::get() else {
        return;
    };
    let latest = recorder.latest();
    if let Some(parent) = latest.filter(|session| session.process != schedule::process_id()) {
        errno::preserve(|| leave_to_parent(parent));
        // This stands in for `MADV_WIPEONFORK` on emulators that ignore it.
        recorder.current.session.store(ptr::null_mut(), Relaxed);
        recorder.current.claimed.store(false, Relaxed);
        recorder.current.settled.store(false, Relaxed);
    }
}
