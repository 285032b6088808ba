//! The profiler's recorder: a subscriber that writes each event, with its stack, to a trace.
//!
//! | Module | Its job |
//! |---|---|
//! | `listen` | Turns the allocator's events into the trace's. |
//! | `thread` | Each thread's state, and how it writes an event. |
//! | `countdown`, `sampled` | Pick blocks by bytes, and remember which. |
//! | `thinning` | Tells the heap which block events sampling has no use for. |
//! | `session` | One process's recording: its clock, its lanes and its end. |
//! | `lane` | One stream of records, written by one thread at a time. |
//! | `output` | The file, handed out in mapped chunks. |
//! | `name` | Which file a process gets. |
//! | `buffers` | Which pages of named buffers each phase touches. |
//! | `perf` | Per-call counters, which need no trace. |
//!
//! Its memory comes from the kernel, not from the heap that it watches, and only once it is asked
//! to record. When anything fails it says so and stops, and the program goes on.
//!
//! It may call `hub`, `event`, `os`, `sync` and `config`.

#![allow(unsafe_code)]

pub(crate) mod buffers;
mod countdown;
mod lane;
mod listen;
mod name;
mod output;
pub(crate) mod perf;
mod sampled;
mod session;
pub(crate) mod thinning;
mod thread;

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::{self, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use tapmalloc_trace::{FileHeader, Loader};

use self::name::Path;
use self::session::Session;
use crate::config::{self, Key};
use crate::event::{Handler, Kind, Request};
use crate::hub;
use crate::os::clock::Clock;
use crate::os::file::{self, Failure};
use crate::os::memory::{self, PageRange};
use crate::os::process::Environment;
use crate::os::{errno, line, object, schedule, task};

/// How many threads can write at once.
const LANES: usize = 64;

/// What a process and its forks have in common.
struct Recorder {
    current: &'static Current,
    /// The last session to begin, which in a fork is the parent's.
    latest: AtomicPtr<Session>,
    clock: Clock,
    sample_interval: u64,
    /// For [`FileHeader::flags`].
    flags: u32,
    path: Path,
    loader: Loader,
}

/// The session of this very process. A fork finds zeros here, and so begins its own.
struct Current {
    /// Null until it has begun, and after it has stopped.
    session: AtomicPtr<Session>,
    claimed: AtomicBool,
    settled: AtomicBool,
}

static RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(ptr::null_mut());

type Strings = *const *const c_char;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: unsafe extern "C" fn(c_int, Strings, Strings) = at_load;

unsafe extern "C" fn at_load(_count: c_int, _arguments: Strings, environment: Strings) {
    // SAFETY: glibc passes each constructor the environment.
    config::load(unsafe { Environment::from_raw(environment) });
    // Where there are two copies of the crate, the owner's recorder hears both.
    if let Some(path) = Key::Record.text()
        && hub::is_owner()
        && let Err(failure) = errno::preserve(|| start(path))
    {
        line::report(format_args!("TAPMALLOC_RECORD is ignored: {failure}"));
    }
    if let Some(choice @ 1..) = Key::PerfCounter.get()
        && hub::is_owner()
        && let Err(failure) = errno::preserve(|| perf::start(choice))
    {
        line::report(format_args!("TAPMALLOC_PERF_COUNTER is ignored: {failure}"));
    }
}

#[cold]
#[inline(never)]
fn start(path: &CStr) -> Result<(), Failure> {
    object::pin();
    (hub::get().install)();
    let is_hooked = (hub::get().status)().mode != crate::hub::Mode::None;
    let current = reserve::<Current>()?;
    let (start, length) = (current.cast(), memory::page_size());
    let place = reserve::<Recorder>()?;
    // SAFETY: both mappings are new and last for good, and zeros are a valid `Current`.
    let recorder = unsafe {
        task::wipe_on_fork(PageRange { start, length });
        place.write(Recorder {
            current: current.as_ref(),
            latest: AtomicPtr::default(),
            clock: Clock::choose(),
            sample_interval: Key::Sample.get().unwrap_or(0) as u64,
            flags: if is_hooked { 0 } else { FileHeader::UNHOOKED },
            path: Path::absolute(path)?,
            loader: Loader::inspect(),
        });
        place.as_ref()
    };
    if recorder.session().is_none() {
        return Ok(());
    }
    RECORDER.store(place.as_ptr(), Release);
    hub::OWN.on_allocating.set(listen::note_start);
    task::at_exit(at_exit);
    schedule::at_fork(nothing, nothing, in_child);
    buffers::start();
    // Ahead of a call, to see when it starts; and ahead of a handler that might crash.
    // SAFETY: the handler takes a `Recorder`, which lasts for good.
    unsafe {
        subscribe(
            listen::KINDS,
            i32::MIN,
            listen::handle,
            place.as_ptr().cast(),
        )
    }
}

/// Subscribes for good.
///
/// # Safety
/// `handler` may be called with `argument` at any time.
unsafe fn subscribe(
    kinds: Kind,
    priority: i32,
    handler: Handler,
    argument: *mut c_void,
) -> Result<(), Failure> {
    let request = Request {
        kinds,
        priority,
        existing: false,
        handler,
        argument,
        destructor: None,
    };
    // SAFETY: the caller's promise.
    match unsafe { (hub::get().subscribe)(&request) } {
        0 => Err(Failure(libc::EUSERS)),
        _ => Ok(()),
    }
}

extern "C" fn at_exit(_: *mut c_void) {
    if let Some(session) = Recorder::get().and_then(Recorder::running) {
        buffers::finish();
        session.finish();
    }
}

extern "C" fn nothing() {}

extern "C" fn in_child() {
    let Some(recorder) = Recorder::get() else {
        return;
    };
    let latest = recorder.latest();
    if let Some(parent) = latest.filter(|session| session.process != schedule::process_id()) {
        errno::preserve(|| parent.leave_to_parent());
        // This stands in for `MADV_WIPEONFORK` on emulators that ignore it.
        recorder.current.session.store(ptr::null_mut(), Relaxed);
        recorder.current.claimed.store(false, Relaxed);
        recorder.current.settled.store(false, Relaxed);
    }
}

impl Recorder {
    #[inline(always)]
    fn get() -> Option<&'static Self> {
        // SAFETY: it is null, or a recorder that was filled in and lasts for good.
        unsafe { RECORDER.load(Acquire).as_ref() }
    }

    #[inline(always)]
    fn running(&self) -> Option<&'static Session> {
        // SAFETY: it is null, or a session that was filled in and lasts for good.
        unsafe { self.current.session.load(Acquire).as_ref() }
    }

    fn latest(&self) -> Option<&'static Session> {
        // SAFETY: it is null, or a session of this process or an ancestor, which lasts for good.
        unsafe { self.latest.load(Relaxed).as_ref() }
    }

    /// This process's session, begun now if this is its first event. `None` after a failure.
    #[inline(always)]
    fn session(&'static self) -> Option<&'static Session> {
        self.running().or_else(|| self.begin_session())
    }

    #[cold]
    fn begin_session(&'static self) -> Option<&'static Session> {
        let Current {
            session,
            claimed,
            settled,
        } = self.current;
        let mut round = 0;
        while !settled.load(Acquire) {
            // A signal handler that mapped memory here would wait for the thread that it stopped.
            task::without_signals(|| {
                if claimed.swap(true, Relaxed) {
                    return schedule::pause(&mut round);
                }
                if let Some(new) = Session::begin(self, self.latest()) {
                    self.latest.store(new.as_ptr(), Relaxed);
                    session.store(new.as_ptr(), Release);
                }
                settled.store(true, Release);
            });
        }
        self.running()
    }
}

/// Zeroed memory for a `T`, for good, that raises no event.
fn reserve<T>() -> Result<NonNull<T>, Failure> {
    let length = size_of::<T>().next_multiple_of(memory::page_size());
    let start = hub::quietly(Kind::MMAP, 0, length, || file::map_sparse(length))?;
    // Huge pages would make the sparse tables resident, and show in the program's RSS.
    let range = PageRange { start, length };
    hub::quietly(Kind::MADVISE, range.address(), length, || {
        memory::set_huge_pages(range, false)
    });
    Ok(start.cast())
}
