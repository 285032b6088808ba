//! Which pages a call may release, and which it has mapped. In doubt, the answer is more.

use core::ops::Range;

use super::segments::attached_at;
use crate::event::pages::covering;
use crate::event::{Event, Flags, Kind};
use crate::os::memory::page_size;
use crate::os::others;

const NOTHING: Range<usize> = 0..0;

const SMALLEST_HUGE_PAGE: usize = if cfg!(target_arch = "x86_64") {
    2 << 20
} else {
    64 << 10
};

/// What a call may release.
pub(super) struct Releases {
    /// What it takes away, and whether that is certain.
    pub(super) source: (Range<usize>, Flags),
    /// What it lands on.
    pub(super) target: Range<usize>,
}

/// What `call`, a call of `kind`, may release. `old_break` is the program break, for its calls.
#[inline(always)]
pub(super) fn before(kind: Kind, call: &Event, old_break: usize) -> Releases {
    let (address, options) = (call.address.addr(), call.options);
    let (mut source, mut flags, mut target) = (NOTHING, Flags::NONE, NOTHING);
    match kind {
        Kind::MUNMAP => source = covering(address, call.size),
        Kind::MADVISE if discards(options) => source = covering(address, call.size),
        Kind::MMAP if options & libc::MAP_FIXED != 0 => {
            target = covering(address, mapped_length(call, address));
        }
        Kind::MREMAP => {
            let (old, new) = (
                covering(address, call.size),
                covering(address, call.new_size),
            );
            source = if must_move(call) {
                old
            } else if may_move(call) {
                flags = Flags::TENTATIVE;
                old
            } else {
                new.end.max(old.start)..old.end
            };
            if options & libc::MREMAP_FIXED != 0 {
                target = covering(call.new_address.addr(), call.new_size);
            }
        }
        Kind::SHMAT if options & libc::SHM_REMAP != 0 => {
            target = attachment(address & !(page_size() - 1), call.descriptor);
        }
        Kind::SHMDT => source = attached_at(address),
        Kind::SBRK => {
            let new_break = others::libc_break().checked_add_signed(call.increment);
            source = new_break.map_or(NOTHING, |new_break| between(new_break, old_break));
        }
        // The kernel takes 0 for a question.
        Kind::BRK if address != 0 => source = between(address, old_break),
        _ => {}
    }
    Releases {
        source: (source, flags),
        target,
    }
}

/// What `call`, a call of `kind` that has succeeded, has mapped.
#[inline(always)]
pub(super) fn after(kind: Kind, call: &Event, old_break: usize) -> Range<usize> {
    let result = call.result.cast_unsigned();
    match kind {
        Kind::MMAP => covering(result, mapped_length(call, result)),
        // What was announced as released comes back whole, even if it stayed where it was.
        Kind::MREMAP if must_move(call) || may_move(call) => covering(result, call.new_size),
        Kind::MREMAP => covering(result, call.size).end..covering(result, call.new_size).end,
        Kind::SHMAT => covering(result, others::shared_size(call.descriptor).unwrap_or(0)),
        Kind::SBRK => between(result, result.saturating_add_signed(call.increment)),
        Kind::BRK => between(old_break, call.address.addr()),
        _ => NOTHING,
    }
}

/// Whether `advice` makes `madvise` give pages up.
#[inline]
pub(super) fn discards(advice: i32) -> bool {
    const MADV_GUARD_INSTALL: i32 = 102;
    matches!(
        advice,
        libc::MADV_DONTNEED
            | libc::MADV_DONTNEED_LOCKED
            | libc::MADV_FREE
            | libc::MADV_REMOVE
            | MADV_GUARD_INSTALL
    )
}

fn between(start: usize, end: usize) -> Range<usize> {
    covering(start, end.saturating_sub(start))
}

fn must_move(remap: &Event) -> bool {
    remap.options & (libc::MREMAP_FIXED | libc::MREMAP_DONTUNMAP) != 0
}

fn may_move(remap: &Event) -> bool {
    let grows = covering(0, remap.new_size).end > covering(0, remap.size).end;
    grows && remap.options & libc::MREMAP_MAYMOVE != 0
}

/// The usual size of a huge page: what one page of page-table entries maps.
fn huge_page_size() -> usize {
    page_size() / size_of::<usize>() * page_size()
}

fn round_up(size: usize, unit: usize) -> usize {
    size.checked_next_multiple_of(unit).unwrap_or(usize::MAX)
}

/// The kernel rounds a mapping of huge pages up to whole ones, and aligns it for them.
#[inline]
fn mapped_length(map: &Event, address: usize) -> usize {
    let is_file = map.options & libc::MAP_ANONYMOUS == 0;
    if is_file && address.is_multiple_of(SMALLEST_HUGE_PAGE) {
        return round_up(map.size, others::page_size_of(map.descriptor));
    }
    if is_file || map.options & libc::MAP_HUGETLB == 0 {
        return map.size;
    }
    match map.options >> libc::MAP_HUGE_SHIFT & libc::MAP_HUGE_MASK {
        0 => round_up(map.size, huge_page_size()),
        shift => round_up(map.size, 1 << shift),
    }
}

/// What attaching `segment` at `address` would cover. A segment does not say whether it has huge
/// pages, but only an address that is aligned for them can take one that does.
fn attachment(address: usize, segment: i32) -> Range<usize> {
    let size = others::shared_size(segment).unwrap_or(0);
    match address.is_multiple_of(huge_page_size()) {
        true => covering(address, round_up(size, huge_page_size())),
        false => covering(address, size),
    }
}

#[cfg(test)]
mod tests {
    use libc::{MREMAP_DONTUNMAP, MREMAP_FIXED, MREMAP_MAYMOVE};

    use super::super::call::decode;
    use super::*;

    /// In pages: what a call takes away, lands on and, ending up at `result`, has mapped.
    fn effects(kind: Kind, arguments: [usize; 6], result: usize) -> [Range<usize>; 3] {
        let mut call = decode(kind, arguments);
        let Releases { source, target } = before(kind, &call, 0);
        call.supply_result((result * page_size()).cast_signed(), 0);
        [source.0, target, after(kind, &call, 0)].map(|range| match range.is_empty() {
            true => NOTHING,
            false => range.start / page_size()..range.end / page_size(),
        })
    }

    #[test]
    fn mremap_reports_what_it_drops_moves_and_lands_on() {
        let page = page_size();
        let (anywhere, fixed) = (MREMAP_MAYMOVE, MREMAP_MAYMOVE | MREMAP_FIXED);
        for (new_size, flags, result, expected) in [
            (page + 1, 0, 10, [12..14, NOTHING, NOTHING]),
            (page, anywhere, 10, [11..14, NOTHING, NOTHING]),
            (4 * page - 1, anywhere, 10, [NOTHING; 3]),
            (6 * page, 0, 10, [NOTHING, NOTHING, 14..16]),
            (6 * page, anywhere, 10, [10..14, NOTHING, 10..16]),
            (6 * page, anywhere, 30, [10..14, NOTHING, 30..36]),
            (page, fixed, 50, [10..14, 50..51, 50..51]),
            (
                4 * page,
                anywhere | MREMAP_DONTUNMAP,
                30,
                [10..14, NOTHING, 30..34],
            ),
        ] {
            let arguments = [10 * page, 4 * page, new_size, flags as usize, 50 * page, 0];
            assert_eq!(effects(Kind::MREMAP, arguments, result), expected);
        }
    }

    #[test]
    fn a_fixed_mapping_of_huge_pages_covers_whole_ones() {
        let flags = libc::MAP_FIXED | libc::MAP_ANONYMOUS | libc::MAP_HUGETLB | libc::MAP_HUGE_1GB;
        let pages = (1 << 30) / page_size();
        let found = effects(Kind::MMAP, [1 << 30, 1, 0, flags as usize, 0, 0], pages);
        assert_eq!(found, [NOTHING, pages..2 * pages, pages..2 * pages]);
    }

    #[test]
    fn a_length_that_wraps_stops_at_the_end_of_memory() {
        let [source, ..] = effects(Kind::MUNMAP, [page_size(), usize::MAX, 0, 0, 0, 0], 0);
        assert_eq!(source, 1..usize::MAX / page_size());
    }
}
