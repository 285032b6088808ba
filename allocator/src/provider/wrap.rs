//! What stands in for the vendors' functions.
//!
//! A runtime calls its driver, and both are hooked, so only the outermost call on a thread raises
//! events. Its handlers run outside that call.

use core::cell::Cell;
use core::ffi::{CStr, c_int};
use core::{mem, ptr};

use super::functions::{Api, COUNT, Effect, FUNCTIONS, Function};
use super::{each, hooks, query, shared};
use crate::devices::table::Record;
use crate::event::{Flags, Kind};
use crate::hub;
use crate::os::tls::thread_area;

/// The registers that hold a call's arguments. Both calling conventions let a function be passed
/// more of them than it reads, so one type serves for all.
type Arguments = [usize; 5];
type Target = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> c_int;

/// `cuGetProcAddress`'s flags.
const LEGACY_STREAM: usize = 1;
const PER_THREAD_STREAM: usize = 2;

// A bit for each function that this thread is inside.
thread_area!(mod inside: Cell<u64>);
const _: () = assert!(COUNT <= u64::BITS as usize);

/// # Safety
/// As for the function at `INDEX`, whose hook is in.
pub(super) unsafe extern "C" fn replacement<const INDEX: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
) -> c_int {
    // SAFETY: the program passed these arguments to the function that this one stands in for.
    unsafe { observe(INDEX, &FUNCTIONS[INDEX], [a, b, c, d, e]) }
}

/// # Safety
/// The hook at `index` is in, and its function may be called with these arguments.
unsafe fn pass_on(index: usize, [a, b, c, d, e]: Arguments) -> c_int {
    let Some(hook) = hooks::get(index) else {
        return -1;
    };
    inside::with(|inside| {
        let outer = inside.replace(inside.get() | 1 << index);
        // A preloaded wrapper that chains by `RTLD_NEXT` comes round to us again.
        let target = match outer & 1 << index {
            0 => hook.previous(),
            _ => hook.original(),
        };
        debug_assert!(!target.is_null());
        // SAFETY: a hook that is in has both targets, and either takes the function's arguments.
        let result = unsafe { mem::transmute::<*const (), Target>(target)(a, b, c, d, e) };
        inside.set(outer);
        result
    })
}

/// # Safety
/// As for [`pass_on`].
#[inline(never)]
unsafe fn observe(index: usize, function: &Function, arguments: Arguments) -> c_int {
    let result = Cell::new(0);
    let call = || {
        // SAFETY: the hook is in, and these are the arguments that its function was called with.
        result.set(unsafe { pass_on(index, arguments) });
        result.get() == 0
    };
    // SAFETY: it is used only on the outputs of a call that succeeded.
    let output = |pointer| unsafe { ptr::with_exposed_provenance::<usize>(pointer).read() };
    let ([first, second, _, fourth, _], api) = (arguments, function.api);
    let [plain, managed] = api.memory_types();
    match function.effect {
        // SAFETY: the call succeeded with these arguments.
        Effect::LookUp => _ = call().then(|| unsafe { divert(first, second) }),
        _ if inside::with(Cell::get) != 0 => _ = call(),
        Effect::Allocate => _ = call().then(|| enter(api, plain, output(first), second)),
        Effect::AllocateManaged => _ = call().then(|| enter(api, managed, output(first), second)),
        Effect::AllocateRows => {
            let size = || output(second).saturating_mul(fourth);
            call().then(|| enter(api, plain, output(first), size()));
        }
        Effect::Map => _ = call().then(|| enter(api, plain, first, second)),
        Effect::Free => free(api, first, call),
        Effect::Unmap => unmap(api, first, second, call),
        Effect::EndContext => end_context(api, call),
    }
    result.get()
}

fn enter(api: Api, memory_type: u32, address: usize, size: usize) {
    let device = query::current_device(api);
    // One that finds no room is still announced when it is freed, as one from before the hooks is.
    if let Some(record) = Record::new(memory_type, device, address, size).filter(|_| address != 0) {
        super::allocated(record);
    }
}

/// Runs `call` with an event about memory that the table does not have.
fn announce_unknown(api: Api, address: usize, size: usize, flags: Flags, call: impl Fn() -> bool) {
    let record = Record::new(api.memory_types()[0], -1, address, size);
    let _in_flight = record.map(|it| hub::announce(&it.event(Kind::MEM_TYPE_FREE).with(flags)));
    call();
}

fn free(api: Api, address: usize, call: impl Fn() -> bool) {
    if address == 0 {
        call();
    } else if shared().table.find(address).map(|it| it.start) == Some(address) {
        super::free(address..address + 1, |_| true, call);
    } else if let Some(size) = query::size_of_allocation(api, address) {
        announce_unknown(api, address, size, Flags::NONE, call);
    } else {
        announce_unknown(api, address, usize::MAX - address, Flags::TENTATIVE, call);
    }
}

fn unmap(api: Api, address: usize, size: usize, call: impl Fn() -> bool) {
    let range = address..address.saturating_add(size);
    let known = each(range.clone(), |_| true).map(|it| it.end - it.start);
    let free = || super::free(range.clone(), |_| true, &call);
    match known.sum::<usize>() == size {
        true => _ = free(),
        false => announce_unknown(api, address, size, Flags::TENTATIVE, free),
    }
}

/// Afterwards the driver tells which allocations it still has.
fn end_context(api: Api, call: impl Fn() -> bool) {
    let version = shared().table.version();
    let is_ours = |it: &Record| api.memory_types().contains(&it.memory_type);
    // Allocations from before the hooks may be anywhere.
    announce_unknown(api, 1, usize::MAX - 1, Flags::TENTATIVE, || {
        let is_ended = call();
        let is_gone = |it: &Record| it.version <= version && query::is_gone(api, it);
        if is_ended {
            for gone in each(0..usize::MAX, |it| is_ours(it) && is_gone(it)) {
                super::free(gone.start..gone.end, |it| *it == gone, || true);
            }
        }
        is_ended
    });
}

/// Has a look-up give our function in place of one that is hooked. The CUDA runtime reaches the
/// driver this way, also when it is linked statically.
///
/// The answer is compared with the driver's answer for the version whose signature is known, so a
/// form of the function that a later CUDA brings is left alone.
///
/// # Safety
/// `name` is the address of a C string, and `answer` that of the function pointer found for it.
unsafe fn divert(name: usize, answer: usize) {
    let answer = ptr::with_exposed_provenance_mut::<usize>(answer);
    // SAFETY: the look-up has just read the name and written the answer.
    let (asked, found) = unsafe { (CStr::from_ptr(name as _).to_bytes(), answer.read()) };
    let driver = || {
        let all = FUNCTIONS.iter().enumerate();
        all.filter(|(index, it)| it.api == Api::CudaDriver && hooks::replacement(*index).is_some())
    };
    // The newest form. The older one ignores the fifth argument.
    let Some((look_up, _)) = driver().rfind(|(_, it)| it.effect == Effect::LookUp) else {
        return;
    };
    for (candidate, function) in driver().filter(|_| found != 0) {
        let stream = match function.name.text().to_bytes().strip_prefix(asked) {
            Some(b"" | b"_v2") => LEGACY_STREAM,
            Some(b"_ptsz") => PER_THREAD_STREAM,
            _ => continue,
        };
        let (mut known, mut status) = (0_usize, 0_usize);
        let (known_at, status_at) = (&raw mut known as usize, &raw mut status as usize);
        let question = [name, known_at, function.since as usize, stream, status_at];
        // SAFETY: the look-up's hook is in, the name is a C string, and the outputs outlive the call.
        let is_same = unsafe { pass_on(look_up, question) } == 0 && known == found;
        if is_same && let Some(replacement) = hooks::replacement(candidate) {
            // SAFETY: the look-up has just written a function pointer there.
            return unsafe { answer.write(replacement.addr()) };
        }
    }
}
