//! The statistics calls, in the shapes of glibc and others. No lock is held while they print.

use core::ffi::{CStr, c_int};

use crate::heap::inspect::stats::{self, ArenaFigures};
use crate::os::c_library::{Mallinfo, Mallinfo2};
use crate::os::line;

/// `mallinfo2`. What threads keep at hand counts as glibc's fast bins do.
pub fn mallinfo2() -> Mallinfo2 {
    let figures = stats::figures();
    Mallinfo2 {
        arena: figures.arenas.mapped,
        ordblks: figures.arenas.free_chunks,
        smblks: figures.cached_blocks,
        hblks: figures.direct.count,
        hblkhd: figures.direct.bytes,
        usmblks: 0,
        fsmblks: figures.cached,
        uordblks: figures.arenas.taken,
        fordblks: figures.arenas.mapped - figures.arenas.taken,
        keepcost: figures.arenas.releasable,
    }
}

/// `mallinfo`, whose figures wrap as glibc's do.
pub fn mallinfo() -> Mallinfo {
    let wide = mallinfo2();
    Mallinfo {
        arena: wide.arena as c_int,
        ordblks: wide.ordblks as c_int,
        smblks: wide.smblks as c_int,
        hblks: wide.hblks as c_int,
        hblkhd: wide.hblkhd as c_int,
        usmblks: wide.usmblks as c_int,
        fsmblks: wide.fsmblks as c_int,
        uordblks: wide.uordblks as c_int,
        fordblks: wide.fordblks as c_int,
        keepcost: wide.keepcost as c_int,
    }
}

/// The heap's bytes in jemalloc's terms. Each of the first three includes the one before.
pub struct Totals {
    /// In the program's blocks.
    pub allocated: usize,
    /// In the slabs and chunks that hold them.
    pub active: usize,
    /// At most this much is resident.
    pub resident: usize,
    /// The rest of what is mapped.
    pub purged: usize,
}

/// The totals, for a program that asks its jemalloc or tcmalloc for them.
pub fn totals() -> Totals {
    let stats::Figures { arenas, direct, .. } = stats::figures();
    let resident = arenas.occupied + arenas.releasable;
    Totals {
        allocated: arenas.taken + direct.bytes,
        active: arenas.occupied + direct.bytes,
        resident: resident + direct.bytes,
        purged: arenas.mapped.saturating_sub(resident),
    }
}

/// `malloc_stats`.
pub fn malloc_stats() {
    let usage = |mapped: usize, taken: usize| {
        line::write(format_args!("system bytes     = {mapped:10}"));
        line::write(format_args!("in use bytes     = {taken:10}"));
    };
    for (index, arena) in stats::arenas().enumerate() {
        line::write(format_args!("Arena {index}:"));
        usage(arena.mapped, arena.taken);
    }
    let all = stats::figures();
    line::write(format_args!("Total (incl. mmap):"));
    usage(
        all.arenas.mapped + all.direct.bytes,
        all.arenas.taken + all.direct.bytes,
    );
    line::write(format_args!(
        "max mmap regions = {:10}",
        all.direct.most_count
    ));
    line::write(format_args!(
        "max mmap bytes   = {:10}",
        all.direct.most_bytes
    ));
}

/// `malloc_info`.
///
/// # Safety
/// `stream` is open for writing.
pub unsafe fn malloc_info(options: c_int, stream: *mut libc::FILE) -> c_int {
    if options != 0 {
        return libc::EINVAL;
    }
    // SAFETY: the stream is open, and no format below takes more than two `size_t`.
    let print = |format: &CStr, first: usize, second: usize| unsafe {
        libc::fprintf(stream, format.as_ptr(), first, second);
    };
    let totals = |arena: ArenaFigures, cached_blocks: usize, cached: usize| {
        let rest = (arena.mapped - arena.taken).saturating_sub(cached);
        print(
            c"<total type=\"fast\" count=\"%zu\" size=\"%zu\"/>\n",
            cached_blocks,
            cached,
        );
        print(
            c"<total type=\"rest\" count=\"%zu\" size=\"%zu\"/>\n",
            arena.free_chunks,
            rest,
        );
    };
    let space = |arena: ArenaFigures| {
        print(
            c"<system type=\"current\" size=\"%zu\"/>\n",
            arena.mapped,
            0,
        );
        print(
            c"<system type=\"max\" size=\"%zu\"/>\n",
            arena.most_mapped,
            0,
        );
        print(c"<aspace type=\"total\" size=\"%zu\"/>\n", arena.mapped, 0);
        print(
            c"<aspace type=\"mprotect\" size=\"%zu\"/>\n",
            arena.mapped,
            0,
        );
    };
    print(c"<malloc version=\"1\">\n", 0, 0);
    for (index, arena) in stats::arenas().enumerate() {
        print(c"<heap nr=\"%zu\">\n<sizes>\n</sizes>\n", index, 0);
        totals(arena, 0, 0);
        space(arena);
        print(c"</heap>\n", 0, 0);
    }
    let all = stats::figures();
    totals(all.arenas, all.cached_blocks, all.cached);
    print(
        c"<total type=\"mmap\" count=\"%zu\" size=\"%zu\"/>\n",
        all.direct.count,
        all.direct.bytes,
    );
    space(all.arenas);
    print(c"</malloc>\n", 0, 0);
    0
}
