//! The profiler's recorder: a subscriber that writes each event, with its stack, to a trace.
//!
//! Each module uses only those above it:
//!
//! | Module | Its job |
//! |---|---|
//! | `support` | Memory and subscriptions for all the others. |
//! | `shield` | Catches the `SIGBUS` of a truncated trace. |
//! | `name` | Which file a process gets. |
//! | `pieces` | Under a size limit, begins the next file and deletes the oldest. |
//! | `libraries` | Keeps the libraries that the program might delete. |
//! | `trace_file` | Grows that file, out of the program's reach. |
//! | `descendants` | Counts the processes that may have no trace. |
//! | `chunk`, `output` | The trace, handed out in mapped chunks. |
//! | `lane`, `lanes` | Streams of records, each written by one thread at a time. |
//! | `countdown`, `sampled` | Pick blocks by bytes, and remember which. |
//! | `session` | One process's recording: its clock, its lanes and its end. |
//! | `thread` | Each thread's state, and how it writes an event. |
//! | `sampling` | Drops the block events that are not sampled. |
//! | `recorder` | Gives each process its session. |
//! | `leaks` | The leak check, which needs no trace. |
//! | `listen` | Turns the allocator's events into the trace's. |
//! | `buffers` | Which pages of named buffers each phase touches. |
//! | `perf` | Per-call counters, which need no trace. |
//!
//! Its memory comes from the kernel, not from the heap that it watches, and only once it is asked
//! to record. When anything fails it says so and stops, and the program goes on.
//!
//! It may call `actions`, `hub`, `event`, `os`, `sync` and `config`.

#![allow(unsafe_code)]

pub(crate) mod buffers;
mod chunk;
mod countdown;
mod descendants;
mod lane;
mod lanes;
pub(crate) mod leaks;
mod libraries;
mod listen;
mod name;
mod output;
pub(crate) mod perf;
mod pieces;
mod recorder;
mod sampled;
pub(crate) mod sampling;
mod session;
mod shield;
mod support;
mod thread;
mod trace_file;
mod wipe;

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr;

use self::recorder::Recorder;
use self::support::{nothing, subscribe};
use crate::actions;
use crate::config::{self, Key};
use crate::hub;
use crate::os::file::Failure;
use crate::os::process::Environment;
use crate::os::{errno, line, object, schedule, task};

type Strings = *const *const c_char;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: unsafe extern "C" fn(c_int, Strings, Strings) = at_load;

unsafe extern "C" fn at_load(_count: c_int, _arguments: Strings, environment: Strings) {
    // SAFETY: that is the constructor's third argument.
    config::load(unsafe { Environment::of_constructor(environment) });
    // Where there are two copies of the crate, the owner's recorder hears both.
    if let Some(path) = Key::Record.text()
        && hub::is_owner()
        // SAFETY: it is the process's environment, which no thread may change during a load.
        && let Err(failure) = errno::preserve(|| unsafe { start(path, Environment::of_constructor(environment)) })
    {
        line::report(format_args!("TAPMALLOC_RECORD is ignored: {failure}"));
    }
    if leaks::may_be_wanted() && hub::is_owner() {
        errno::preserve(leaks::finish_start);
    }
    if let Some(choice @ 1..) = Key::PerfCounter.get()
        && hub::is_owner()
        && let Err(failure) = errno::preserve(|| perf::start(choice))
    {
        line::report(format_args!("TAPMALLOC_PERF_COUNTER is ignored: {failure}"));
    }
}

/// # Safety
/// `environment` is the process's, and no other thread is using it.
#[cold]
#[inline(never)]
unsafe fn start(path: &CStr, environment: Environment) -> Result<(), Failure> {
    object::pin();
    (hub::get().install)();
    let is_hooked = (hub::get().status)().mode != hub::Mode::None;
    let recorder = Recorder::new(path, is_hooked)?;
    if !path.to_bytes().starts_with(b"/") {
        // SAFETY: the environment is the process's, and this thread's alone for now.
        unsafe {
            recorder
                .settings
                .path
                .export(environment.as_ptr().cast_mut())
        }?;
    }
    if let Some(Err(failure)) = Key::KeepLibraries.text().map(libraries::keep_in) {
        line::report(format_args!(
            "TAPMALLOC_KEEP_LIBRARIES is ignored: {failure}"
        ));
    }
    let signal_hooks = shield::install();
    if recorder.session().is_none() {
        return Ok(());
    }
    if !recorder.settings.loader.can_unwind_program() {
        line::report(format_args!(
            "recorded stacks will end at the program's code; link it with -Wl,--eh-frame-hdr"
        ));
    }
    recorder.publish();
    hub::OWN.on_allocating.set(listen::note_start);
    task::at_exit(at_exit);
    schedule::at_fork(nothing, nothing, recorder::in_child);
    match signal_hooks {
        _ if !Key::TrackReads.is_on() => {}
        Ok(()) => buffers::track_reads(),
        Err(error) => line::report(format_args!("TAPMALLOC_TRACK_READS is ignored: {error}")),
    }
    let argument = ptr::from_ref(recorder).cast_mut().cast();
    // Ahead of a call, to see when it starts; and ahead of a handler that might crash.
    // SAFETY: the handler takes a `Recorder`, which lasts for good.
    unsafe { subscribe(listen::KINDS, i32::MIN, listen::handle, argument) }
}

/// The path of this process's trace. A fork that has had no event begins its trace here.
pub(crate) fn path() -> Option<&'static CStr> {
    errno::preserve(|| Recorder::get()?.path())
}

extern "C" fn at_exit(_: *mut c_void) {
    if let Some(session) = Recorder::get().and_then(Recorder::running) {
        buffers::finish();
        session.finish();
    }
}
