//! Which file a process records to.
//!
//! The first process gets the path as given. Any that finds it taken, as a child or the program
//! after an `exec` does, gets `app.PID.tap`, then `app.PID.2.tap` and so on. Nothing is overwritten.
//! The finished pieces of `app.tap` are `app.piece-1.tap` and so on.

use core::ffi::{CStr, c_char};
use core::fmt::{self, Write};

use tapmalloc_trace::{FileHeader, State};

use super::support::reserve;
use crate::os::file::{self, Failure, File};
use crate::os::{line, names, schedule, task};

const CAPACITY: usize = libc::PATH_MAX as usize;

/// A C string in a buffer of its own, since programs overwrite their environment. Zeros are empty.
pub(super) struct Path {
    bytes: [u8; CAPACITY],
    length: usize,
}

impl Path {
    /// `path` as seen from the working folder, which the program may leave.
    pub(super) fn absolute(path: &CStr) -> Result<Self, Failure> {
        let mut absolute = Self {
            bytes: [0; CAPACITY],
            length: 0,
        };
        if !path.to_bytes().starts_with(b"/")
            && let Some(length) = file::working_folder(&mut absolute.bytes)
        {
            absolute.length = length;
            absolute.push(b"/")?;
        }
        absolute.push(path.to_bytes())?;
        Ok(absolute)
    }

    pub(super) fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }

    /// Makes this the value of `TAPMALLOC_RECORD`, so that the programs that this one starts record
    /// beside it from whatever folder. `setenv` would allocate, and `main`'s `envp` would miss it.
    ///
    /// # Safety
    /// `entries` is the process's environment, and no other thread is using it.
    pub(super) unsafe fn export(&self, mut entries: *mut *const c_char) -> Result<(), Failure> {
        const NAME: &[u8] = b"TAPMALLOC_RECORD=";
        // SAFETY: the mapping is new and lasts for good, and zeros are an empty path.
        let entry = unsafe { reserve::<Self>()?.as_mut() };
        entry.push(NAME)?;
        entry.push(self.as_c_str().to_bytes())?;
        // SAFETY: the array is null, or holds C strings up to a null, and may be written.
        unsafe {
            while let Some(place) = entries.as_mut().filter(|place| !place.is_null()) {
                if CStr::from_ptr(*place).to_bytes().starts_with(NAME) {
                    *place = entry.as_c_str().as_ptr();
                }
                entries = entries.add(1);
            }
        }
        Ok(())
    }

    /// Creates this process's file, and becomes its path. Also returns how many names came before.
    pub(super) fn create(&mut self, given: &Self, is_fork: bool) -> Result<(File, u32), Failure> {
        let mut attempt = u32::from(is_fork);
        loop {
            self.derive(given, schedule::process_id(), attempt)?;
            match names::create(self.as_c_str()) {
                Err(Failure(libc::EEXIST)) => attempt += 1,
                result => return Ok((result?, attempt)),
            }
        }
    }

    /// For the second name: says so, unless an ancestor has the first as it should.
    pub(super) fn explain(&mut self, given: &Self) -> Result<(), Failure> {
        let is_expected = self.is_of_this_run(given);
        self.derive(given, schedule::process_id(), 1)?;
        if !is_expected {
            line::report(format_args!("{given} exists, so the trace goes to {self}"));
        }
        Ok(())
    }

    /// Whether `given` was taken by an ancestor rather than by an earlier run. It uses `self` up.
    fn is_of_this_run(&mut self, given: &Self) -> bool {
        let header = |path: &Self| {
            FileHeader::parse(file::read_small(
                path.as_c_str(),
                &mut [0; FileHeader::LENGTH],
            ))
            .ok()
        };
        header(given)
            .is_some_and(|first| first.state != State::Exited && task::is_alive(first.process))
            || self.derive(given, task::parent_id(), 1).is_ok() && header(self).is_some()
    }

    fn derive(&mut self, given: &Self, process: u32, attempt: u32) -> Result<(), Failure> {
        match attempt {
            0 => {
                self.length = 0;
                self.push(given.as_c_str().to_bytes())
            }
            1 => self.beside(given, format_args!("{process}.tap")),
            _ => self.beside(given, format_args!("{process}.{attempt}.tap")),
        }
    }

    /// Becomes the path of a finished piece of `trace`.
    pub(super) fn of_piece(&mut self, trace: &Self, number: u32) -> Result<(), Failure> {
        self.beside(trace, format_args!("piece-{number}.tap"))
    }

    /// Becomes `trace`, with `ending` in the place of `tap`.
    pub(super) fn beside(
        &mut self,
        trace: &Self,
        ending: fmt::Arguments<'_>,
    ) -> Result<(), Failure> {
        let trace = trace.as_c_str().to_bytes();
        self.length = 0;
        self.push(trace.strip_suffix(b".tap").unwrap_or(trace))?;
        write!(self, ".{ending}").map_err(|_| Failure(libc::ENAMETOOLONG))
    }

    pub(super) fn push(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let room = self.bytes.get_mut(self.length..=self.length + bytes.len());
        let room = room.ok_or(Failure(libc::ENAMETOOLONG))?;
        room.iter_mut()
            .zip(bytes.iter().chain(&[0]))
            .for_each(|(place, &byte)| *place = byte);
        self.length += bytes.len();
        Ok(())
    }
}

impl Write for Path {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes()).map_err(|_| fmt::Error)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut chunks = self.as_c_str().to_bytes().utf8_chunks();
        chunks.try_for_each(|chunk| formatter.write_str(chunk.valid()))
    }
}
