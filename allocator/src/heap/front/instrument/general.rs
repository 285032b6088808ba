//! Each call with every instrument that is on wrapped around it.

use super::{events, stale};
use crate::chunk::HEADER;
use crate::config::Key;
use crate::fault::Fault;
use crate::heap::base::{FreedBy, Mode, Request, UNSIZED, canary};
use crate::heap::front::lookup::Located;
use crate::heap::front::{foreign, resize, route};
use crate::heap::init;
use crate::heap::sampler::{self, Sampled};
use crate::hub::profiler::Call;
use crate::slab::Block;

/// Whether to send events for a call, which `allocates` or only frees.
#[inline(always)]
fn begin_report(mode: Mode, sampled: &Option<Sampled>, allocates: bool) -> bool {
    let reports = mode.contains(Mode::EVENTS) || sampled.as_ref().is_some_and(Sampled::is_recorded);
    if reports && allocates {
        events::allocating();
    }
    reports
}

/// The mode, once the settings and any request from outside have been read.
#[inline(always)]
fn settled_mode() -> Mode {
    // The very first call comes here too.
    if Mode::or_all_if_asked().contains(Mode::UNSTARTED) {
        init::start();
        sampler::attend();
    }
    Mode::current()
}

/// What to ask the heap for. A block with a class is zeroed only after its stamp has been read.
#[inline(always)]
fn padded(mode: Mode, mut request: Request) -> Request {
    if mode.contains(Mode::CHECK) {
        request.size = canary::padded(request.size);
        request.zeroed &= request.class().is_none();
    }
    request
}

fn perturbation() -> u8 {
    Key::Perturb.get().unwrap_or(0) as u8
}

#[inline(never)]
pub(crate) extern "C" fn allocate(size: usize, align: usize, zeroed: bool) -> Option<Block> {
    let (mode, request) = (settled_mode(), Request::new(size, align, zeroed));
    let sampled = Sampled::begin(mode, None, Some(size));
    let reports = begin_report(mode, &sampled, true);
    let call = match (zeroed, align) {
        (true, _) => Call::CALLOC,
        (_, ..=HEADER) => Call::MALLOC,
        _ => Call::MEMALIGN,
    };
    let scrubs = reports && stale::must_go(0);
    let is_clear = zeroed || scrubs && size > stale::LARGEST_CLEARED && stale::must_go(size);
    let allocate = || route::allocate(padded(mode, Request::new(size, align, is_clear)));
    let block = (call.measure(mode.contains(Mode::COUNTED), allocate)).or_else(route::fail)?;
    // SAFETY: the block was just allocated for the padded request.
    unsafe {
        prepare(mode, block, request);
        if scrubs {
            let is_filled = is_clear || mode.contains(Mode::PERTURB);
            clear_rest(mode, block, if is_filled { size } else { 0 });
        }
    }
    if reports {
        events::allocated(block, size, zeroed, Sampled::verdict(&sampled));
    }
    // SAFETY: the block is live, and the program has yet to get it.
    unsafe { Sampled::end(sampled, Some(block)) };
    Some(block)
}

/// Clears all that the program may use of `block` from `start` on, for the leak check.
///
/// # Safety
/// The block is live, and the program has no use for what is in those bytes.
#[inline(never)]
unsafe fn clear_rest(mode: Mode, block: Block, start: usize) {
    // SAFETY: the block is live, and this stays within what the program may use.
    unsafe {
        let located = Located::at(block, Fault::UseOfFreed);
        let usable = usable_size(mode, block, located, Fault::UseOfFreed);
        let end = match located {
            // Further pages are fresh from the kernel.
            Located::Direct(_) => usable.min(start + stale::LARGEST_CLEARED),
            _ => usable,
        };
        stale::clear(block, start, end);
    }
}

/// Checks a new block, fills it and gives it its canary.
///
/// # Safety
/// `block` was just allocated for the padded `request`, or a larger one.
#[inline(always)]
unsafe fn prepare(mode: Mode, block: Block, request: Request) {
    // SAFETY: the block is live, has room for the canary, and nobody has seen it yet.
    unsafe {
        if mode.contains(Mode::CHECK) {
            let located = Located::at(block, Fault::UseOfFreed);
            let usable = located.usable();
            if matches!(located, Located::Slab(..) | Located::Chunk(_, Some(_))) {
                canary::verify_free(block, usable);
                if request.zeroed {
                    block.write_bytes(0, request.size);
                }
            }
            canary::arm(block, usable, request.size);
        }
        if mode.contains(Mode::PERTURB) && !request.zeroed {
            block.write_bytes(!perturbation(), request.size);
        }
    }
}

/// The bytes of `block` that the program may use, after checking it. `freed` is the fault to name
/// if it has been freed.
///
/// # Safety
/// `block` is `located`.
#[inline(always)]
pub(in crate::heap::front) unsafe fn usable_size(
    mode: Mode,
    block: Block,
    located: Located,
    freed: Fault,
) -> usize {
    // SAFETY: a canary is read only at the start of one of our blocks, and all were padded.
    unsafe {
        let address = block.addr().get();
        match located {
            _ if !mode.contains(Mode::CHECK) => located.usable(),
            Located::Foreign(_) => located.usable(),
            Located::Slab(class, _) if class.geometry().index_at(address).is_none() => {
                Fault::InteriorPointer.stop(address)
            }
            _ => canary::verify_live(block, located.usable(), freed),
        }
    }
}

/// Frees `block`, which the program says has `claimed` bytes.
///
/// # Safety
/// `block` is live, and is not used again.
#[inline(never)]
pub(crate) unsafe extern "C" fn free(block: Block, claimed: usize) {
    // SAFETY: the block is live until it is discarded.
    unsafe {
        let (mode, located) = (Mode::current(), Located::at(block, Fault::DoubleFree));
        if let Located::Foreign(_) = located {
            return foreign::free(block);
        }
        let size = usable_size(mode, block, located, Fault::DoubleFree);
        if mode.contains(Mode::CHECK) && claimed != UNSIZED && claimed != size {
            Fault::WrongSize.stop(block.addr().get());
        }
        let sampled = Sampled::begin(mode, Some(block), None);
        if begin_report(mode, &sampled, false) {
            events::freeing(block, size, Sampled::verdict(&sampled));
        }
        let discard = || discard(mode, block, located, size);
        Call::FREE.measure(mode.contains(Mode::COUNTED), discard);
    }
}

/// # Safety
/// The program has given up `block`, which is `located`, and `size` bytes of it were the program's.
#[inline(always)]
unsafe fn discard(mode: Mode, block: Block, located: Located, size: usize) {
    // SAFETY: the block is given up, and each write is within it.
    unsafe {
        if !matches!(located, Located::Direct(_)) {
            if mode.contains(Mode::PERTURB) {
                block.write_bytes(perturbation(), size);
            }
            if mode.contains(Mode::CHECK) {
                canary::stamp_free(block, located.usable());
            }
        }
        init::with_cache(|cache| route::free(cache, block, located));
    }
}

/// # Safety
/// `block` is live, and only the result is used if there is one.
#[inline(never)]
pub(crate) unsafe fn reallocate(
    block: Block,
    request: Request,
    freed_by: FreedBy,
) -> Option<Block> {
    let (mode, size) = (settled_mode(), request.size);
    // SAFETY: the old block is live until it is discarded, and each write is within what its block
    // was sized for.
    unsafe {
        let located = Located::at(block, Fault::UseOfFreed);
        if let Located::Foreign(_) = located {
            return foreign::reallocate(block, size, &|| allocate(size, HEADER, false));
        }
        let sampled = Sampled::begin(mode, Some(block), Some(size));
        let new = Call::REALLOC.measure(mode.contains(Mode::COUNTED), || {
            let reports = begin_report(mode, &sampled, true);
            let padded = padded(mode, request);
            let old_size = usable_size(mode, block, located, Fault::UseOfFreed);
            if reports {
                events::resizing(block, old_size);
            }
            let report = |new| {
                if reports && stale::must_go(0) {
                    let is_filled = mode.contains(Mode::PERTURB) && new != block;
                    clear_rest(mode, new, if is_filled { size } else { size.min(old_size) });
                }
                reports.then(|| events::reallocated(block, new, size, Sampled::verdict(&sampled)))
            };
            let without_copy = |new: Block| {
                if mode.contains(Mode::CHECK) {
                    canary::arm(new, Located::at(new, Fault::UseOfFreed).usable(), size);
                }
                report(new);
                new
            };
            let stayed = (size == old_size && mode.contains(Mode::CHECK)).then_some(block);
            // A mapping that moved could be reused by another thread before the event was sent.
            let resize = || resize::without_copy(block, located, padded, freed_by, !reports);
            if let Some(new) = stayed.or_else(resize) {
                return Some(without_copy(new));
            }
            let usable = located.usable();
            let Some(new) = resize::successor(usable, padded) else {
                return resize::can_stay(usable, padded, freed_by).then(|| without_copy(block));
            };
            prepare(mode, new, request);
            new.copy_from_nonoverlapping(block, old_size.min(size));
            report(new);
            discard(mode, block, located, old_size);
            Some(new)
        });
        Sampled::end(sampled, new);
        new
    }
}
