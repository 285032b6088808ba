//! Each thread's counter: opened at its first call, and closed when it exits.

use core::cell::Cell;
use core::ffi::c_void;
use core::ptr;

use super::Meter;
use crate::event::Kind;
use crate::hub;
use crate::os::counter::{Counter, Source};
use crate::os::errno;
use crate::os::memory::{self, PageRange};
use crate::os::tls::thread_area;

struct Thread {
    counter: Cell<Counter>,
    /// The process in which the counter was opened, or 0. In a fork it counts another's thread.
    process: Cell<u32>,
    /// The destructor has run, so nothing would close a counter that stayed open.
    is_exiting: Cell<bool>,
}

thread_area!(mod current: Thread);

/// Reads the counter as a call begins, and opens it if need be.
pub(super) fn first_reading(meter: &Meter, source: Source) -> Option<u64> {
    current::with(|thread| {
        errno::preserve(|| {
            thread.read(meter).or_else(|| {
                thread.reopen(meter, source);
                thread.read(meter)
            })
        })
    })
}

/// Reads it as the call ends.
pub(super) fn second_reading(meter: &Meter) -> Option<u64> {
    current::with(|thread| {
        errno::preserve(|| {
            let reading = thread.read(meter);
            if thread.is_exiting.get() {
                thread.close(meter);
            }
            reading
        })
    })
}

pub(super) extern "C" fn at_thread_exit(_: *mut c_void) {
    current::with(|thread| {
        thread.is_exiting.set(true);
        Meter::get().inspect(|meter| errno::preserve(|| thread.close(meter)));
    });
}

impl Thread {
    #[inline(never)]
    fn read(&self, meter: &Meter) -> Option<u64> {
        (self.process.get() == meter.process()).then(|| self.counter.get().read())?
    }

    #[cold]
    fn reopen(&self, meter: &Meter, source: Source) {
        self.close(meter);
        let Ok(mut counter) = Counter::open(source, meter.user_only) else {
            return;
        };
        if source.has_register() {
            let length = memory::page_size();
            counter.page = hub::quietly(Kind::MMAP, 0, length, || counter.file.map(0, length)).ok();
        }
        self.counter.set(counter);
        self.process.set(meter.process());
        // This may allocate, and so comes last.
        // SAFETY: the key exists. Any value but null has its destructor run.
        unsafe { libc::pthread_setspecific(meter.key, ptr::dangling()) };
    }

    #[cold]
    fn close(&self, meter: &Meter) {
        let is_own = self.process.replace(0) == meter.process();
        let counter = self.counter.replace(Counter::CLOSED);
        if let Some(start) = counter.page.filter(|_| is_own) {
            let length = memory::page_size();
            // SAFETY: this process mapped the page, and the only pointer to it is gone.
            let unmap = || unsafe { memory::unmap(PageRange { start, length }) };
            hub::quietly(Kind::MUNMAP, start.addr().get(), length, unmap);
        }
        if counter.is_open() {
            counter.file.close();
        }
    }
}
