//! The memory in which the heap keeps addresses of blocks. For a leak check, none of it is a root.

use core::ffi::c_void;
use core::ops::Range;
use core::ptr;

use crate::event::heaps::Visit;
use crate::heap::central::table;
use crate::heap::guard;
use crate::heap::vm::page_map;
use crate::slab::class::GRANULE;

fn range_of<T>(value: &T) -> Range<usize> {
    let start = ptr::from_ref(value).addr();
    start..start + size_of::<T>()
}

/// Visits the arenas, their state, the page map and the guarded pool. It takes no lock, and no other thread runs.
///
/// # Safety
/// `visit` may be called with `context`.
pub(crate) unsafe extern "C" fn each_range(visit: Visit, context: *mut c_void) {
    // SAFETY: the caller gave that context for `visit`.
    let mut visit = |range: Range<usize>| unsafe { visit(range.start, range.end, context) };
    table::all().map(range_of).for_each(&mut visit);
    visit(guard::range());
    visit(guard::range_of_stacks());
    page_map::each_table(&mut visit);
    let mut run = 0..0;
    for (granule, _) in page_map::granules().filter(|(_, tag)| tag.direct_offset().is_none()) {
        if granule != run.end {
            visit(core::mem::replace(&mut run, granule..granule));
        }
        run.end += GRANULE;
    }
    visit(run);
}
