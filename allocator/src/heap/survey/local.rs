//! The process reads its own heap, under the locks that keep what it reads mapped.

use core::ptr;

use tapmalloc_trace::live::{Memory, Snapshot, Survey};

use super::directory::DIRECTORY;
use crate::heap::base::CACHES;
use crate::heap::central::table;
use crate::heap::sampler::{Mapped, SAMPLES, profile};

/// This process's memory. Only this module makes one, and reads only where the directory leads.
pub(crate) struct Local(());

impl Memory for Local {
    #[inline(always)]
    fn copy(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let (from, to) = (
            ptr::with_exposed_provenance::<u8>(address as usize),
            into.as_mut_ptr(),
        );
        // SAFETY: the caller's lock keeps the address mapped. A counter that another thread may be
        // changing is aligned, and is read in one volatile load, as the command would from outside.
        unsafe {
            match into.len() {
                1 => to.write(from.read_volatile()),
                2 if address.is_multiple_of(2) => to
                    .cast::<u16>()
                    .write_unaligned(from.cast::<u16>().read_volatile()),
                4 if address.is_multiple_of(4) => to
                    .cast::<u32>()
                    .write_unaligned(from.cast::<u32>().read_volatile()),
                8 if address.is_multiple_of(8) => to
                    .cast::<u64>()
                    .write_unaligned(from.cast::<u64>().read_volatile()),
                length => to.copy_from_nonoverlapping(from, length),
            }
        }
        Some(())
    }
}

/// Adds up the caches and each arena. No two locks are held together.
pub(crate) fn survey() -> Survey<'static, Local> {
    let mut survey = Survey::new(&Local(()), &DIRECTORY);
    let caches = CACHES.lock();
    survey.add_caches();
    drop(caches);
    for arena in table::all() {
        let _state = arena.state.lock();
        survey.add_arena(ptr::from_ref(arena).expose_provenance() as u64);
    }
    survey
}

/// A copy of the profile, or else an `errno`: `ENOENT` if there is none.
pub(crate) fn snapshot() -> Result<Mapped<Snapshot>, i32> {
    // SAFETY: zeros are an empty snapshot.
    let mut snapshot = unsafe { Mapped::<Snapshot>::zeroed() }.ok_or(libc::ENOMEM)?;
    let taken = profile::with(|_| {
        let _samples = SAMPLES.lock();
        snapshot.take(&Local(()), &DIRECTORY)
    });
    taken.flatten().map(|()| snapshot).ok_or(libc::ENOENT)
}
