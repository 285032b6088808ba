//! Per-call counters: what `TAPMALLOC_PERF_COUNTER` measures, and the table at exit.
//!
//! The heap and the hooks call [`begin`] and [`end`] around each call. A call that cannot be
//! measured is counted apart, and never as a zero.

mod tally;
mod thread;

use core::ffi::c_void;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};
use core::{fmt, hint, ptr};

use self::tally::Tally;
use self::thread::Recipe;
use super::support::{nothing, reserve, reserve_unlisted, subscribe};
use super::wipe::WipedOnFork;
use crate::event::{Event, Kind};
use crate::hub::profiler::{self, Call, Figures};
use crate::os::counter::Source;
use crate::os::file::{Failure, File, Identity};
use crate::os::{clock, isolated, line, object, schedule, task};

/// In the order of the setting's choices, after `none` and before `time`. Page faults need no
/// counter, since the kernel keeps their sum for each thread.
const SOURCES: [Option<Source>; 7] = [
    Some(Source::INSTRUCTIONS),
    Some(Source::CYCLES),
    None,
    Some(Source::L1_DATA),
    Some(Source::L1_INSTRUCTIONS),
    Some(Source::TLB_DATA),
    Some(Source::TLB_INSTRUCTIONS),
];
const TIME: usize = SOURCES.len() + 1;
/// In place of a reading that failed.
const UNREAD: u64 = u64::MAX;

#[derive(Clone, Copy)]
enum Method {
    Time,
    PageFaults,
    Hardware(Recipe),
}

struct Meter {
    /// The place of the counter among the setting's choices.
    choice: usize,
    method: Method,
    /// What an empty call counts.
    overhead: AtomicU64,
    /// The key whose destructor closes a thread's counter.
    key: libc::pthread_key_t,
    /// A copy of standard error, and its identity. Many programs close theirs before they exit.
    spare: (File, Option<Identity>),
    tallies: &'static Tallies,
    wiped: WipedOnFork,
}

/// A fork finds zeros here, and so counts its own calls.
struct Tallies {
    /// The id of this process, or 0.
    process: AtomicU32,
    unmeasured: AtomicU64,
    /// One for each call, and then one for empty calls.
    calls: [Tally; Call::COUNT + 1],
}

static METER: AtomicPtr<Meter> = AtomicPtr::new(ptr::null_mut());

#[cold]
#[inline(never)]
pub(super) fn start(choice: usize) -> Result<(), Failure> {
    object::pin();
    let (choice, method) = available(choice);
    let (place, tallies, mut key) = (reserve::<Meter>()?, reserve_unlisted::<Tallies>()?, 0);
    let spare = File(libc::STDERR_FILENO).high_copy().unwrap_or(File(-1));
    // SAFETY: both mappings are new and last for good, and zeros are valid tallies.
    let meter = unsafe {
        if let error @ 1.. = libc::pthread_key_create(&raw mut key, Some(at_thread_exit)) {
            return Err(Failure(error));
        }
        place.write(Meter {
            choice,
            method,
            overhead: AtomicU64::new(0),
            key,
            spare: (spare, spare.identity()),
            tallies: tallies.as_ref(),
            wiped: WipedOnFork::new(tallies.addr().get(), size_of::<Tallies>()),
        });
        place.as_ref()
    };
    task::at_exit(at_exit);
    schedule::at_fork(nothing, nothing, in_child);
    // A subscriber brings the hooks in, and has them take the path on which they measure.
    extern "C" fn ignore(_: *mut Event, _: *mut c_void) {}
    // SAFETY: the handler uses no argument.
    unsafe { subscribe(Kind::CALLS, 0, ignore, ptr::null_mut()) }?;
    METER.store(place.as_ptr(), Release);
    const TRIES: u64 = 201;
    for _ in 0..hint::black_box(TRIES) {
        Call(Call::COUNT as u8).measure(true, || ());
    }
    let overhead = meter.tallies.calls[Call::COUNT].at_rank(TRIES.div_ceil(2));
    meter.overhead.store(overhead, Relaxed);
    Ok(())
}

/// The choice to use in place of `choice`, and how to read it.
fn available(choice: usize) -> (usize, Method) {
    let failure = match SOURCES.get(choice.wrapping_sub(1)) {
        None => return (TIME, Method::Time),
        // No program gets this far without a fault, but some sandboxes count none.
        Some(None) if task::page_faults() > Some(0) => return (choice, Method::PageFaults),
        Some(None) => Failure(libc::ENOENT),
        Some(&Some(source)) => match recipe_for(source) {
            Ok(recipe) => return (choice, Method::Hardware(recipe)),
            Err(failure) => failure,
        },
    };
    let reason: &dyn fmt::Display = match failure.0 {
        libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP | libc::EINVAL => {
            &"this machine has no such counter"
        }
        libc::EACCES | libc::EPERM => &"kernel.perf_event_paranoid or a sandbox forbids counters",
        _ => &failure,
    };
    let name = profiler::counter_name(choice).unwrap_or_default();
    line::report(format_args!("measuring time instead of {name}: {reason}"));
    (TIME, Method::Time)
}

/// The best way of reading `source` that works here.
fn recipe_for(source: Source) -> Result<Recipe, Failure> {
    let mut failure = Failure(libc::EBUSY);
    for (user_only, is_mapped) in [(false, true), (false, false), (true, true), (true, false)] {
        let recipe = Recipe {
            source,
            user_only,
            is_mapped,
        };
        // SAFETY: this thread has just made the counter, and closes it last.
        let counts = recipe
            .make()
            .map(|it| unsafe { (it.read().is_some(), it.close()).0 });
        match counts {
            Ok(true) => return Ok(recipe),
            Ok(false) => {}
            Err(refusal) => failure = refusal,
        }
    }
    Err(failure)
}

impl Meter {
    fn get() -> Option<&'static Self> {
        // SAFETY: it is null, or a meter that was filled in and lasts for good.
        unsafe { METER.load(Acquire).as_ref() }.inspect(|meter| meter.wiped.refresh())
    }

    /// The id of this process, without a system call.
    fn process(&self) -> u32 {
        if self.tallies.process.load(Relaxed) == 0 {
            self.tallies.process.store(schedule::process_id(), Relaxed);
        }
        self.tallies.process.load(Relaxed)
    }

    fn spare(&self) -> Option<File> {
        let (file, identity) = self.spare;
        (identity.is_some() && file.identity() == identity).then_some(file)
    }
}

pub(crate) extern "C" fn begin() -> u64 {
    let reading = Meter::get().and_then(|meter| match meter.method {
        Method::Time => Some(clock::nanoseconds(libc::CLOCK_MONOTONIC)),
        Method::PageFaults => task::page_faults(),
        Method::Hardware(recipe) => thread::first_reading(recipe, meter.key, meter.process()),
    });
    reading.unwrap_or(UNREAD)
}

pub(crate) extern "C" fn end(call: Call, start: u64) {
    let Some(meter) = Meter::get() else { return };
    let reading = match meter.method {
        Method::Time => Some(clock::nanoseconds(libc::CLOCK_MONOTONIC)),
        Method::PageFaults => task::page_faults(),
        Method::Hardware(_) => thread::second_reading(meter.process()),
    };
    let count = reading.and_then(|reading| reading.checked_sub(start));
    match count.zip(meter.tallies.calls.get(usize::from(call.0))) {
        Some((count, tally)) => tally.add(count.saturating_sub(meter.overhead.load(Relaxed))),
        None => _ = meter.tallies.unmeasured.fetch_add(1, Relaxed),
    }
}

pub(crate) extern "C" fn counter() -> usize {
    Meter::get().map_or(0, |meter| meter.choice)
}

pub(crate) extern "C" fn figures(call: Call) -> Figures {
    let tally = Meter::get().and_then(|meter| meter.tallies.calls.get(usize::from(call.0)));
    tally.map(Tally::figures).unwrap_or_default()
}

/// A daemon that kept the copy would keep its parent's pipe open.
extern "C" fn in_child() {
    if let Some(spare) = Meter::get().and_then(Meter::spare) {
        spare.close();
    }
}

extern "C" fn at_thread_exit(_: *mut c_void) {
    Meter::get().inspect(|meter| thread::at_exit(meter.process()));
}

extern "C" fn at_exit(_: *mut c_void) {
    let Some(meter) = Meter::get() else { return };
    if File(libc::STDERR_FILENO).identity().is_some() {
        return print_table(meter, libc::STDERR_FILENO);
    }
    isolated::run(Some(meter.spare.0.0), |_| {
        meter.spare().inspect(|spare| print_table(meter, spare.0));
    });
}

fn print_table(meter: &Meter, output: i32) {
    let print = |text: fmt::Arguments<'_>| line::write_to(output, text);
    print(format_args!(
        "tapmalloc: {}{} per call in process {}, less {} for measuring",
        profiler::counter_name(meter.choice).unwrap_or_default(),
        match meter.method {
            Method::Time => " in nanoseconds",
            Method::Hardware(recipe) if recipe.user_only => " in user mode",
            _ => "",
        },
        u64::from(meter.process()),
        meter.overhead.load(Relaxed),
    ));
    print(format_args!(
        "Name               Avg       Events     Median        P99        Max"
    ));
    for (name, figures) in profiler::measured() {
        let Figures {
            events,
            total,
            median,
            percentile_99,
            maximum,
        } = figures;
        // Printing a float would bring in several kilobytes of code.
        let thousandths = (total as f64 * 1000.0 / events as f64 + 0.5) as u64;
        let (whole, fraction) = (thousandths / 1000, thousandths % 1000);
        print(format_args!(
            "{name:8} {whole:9}.{fraction:03} {events:12} {median:10} {percentile_99:10} {maximum:10}"
        ));
    }
    if let calls @ 1.. = meter.tallies.unmeasured.load(Relaxed) {
        print(format_args!(
            "tapmalloc: {calls} calls are left out, since their thread had no counter. Each takes a descriptor or a locked page: see ulimit -n and -l"
        ));
    }
}
