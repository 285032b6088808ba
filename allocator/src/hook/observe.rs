//! The events around one call, in order:
//!
//! 1. `VM_UNMAPPED`, for what the call may release. This is first, because a handler that takes
//!    the call's place may release those pages itself.
//! 2. The call's own event, to handlers with a priority below 0; and if they changed its
//!    arguments, `VM_UNMAPPED` for the new ones.
//! 3. The call, unless a handler supplied its result. The release is in flight until here.
//! 4. `VM_MAPPED`, and the call's own event to the other handlers.

use core::ops::Range;

use super::call::{self, Arguments};
use super::chain::{Function, is_known};
use super::effects::{self, Releases};
use super::segments;
use crate::config::Key;
use crate::event::{self, Event, Flags, Kind, Phase, Release, deferred, pages};
use crate::hub::Known;
use crate::hub::profiler::Call;
use crate::os::{errno, others};

/// Makes a call of `kind` that came in through `function`, and raises its events. `invoke` calls
/// the target it is given, and returns -1 with `errno` set for a failure.
///
/// Most subscribers want only the events about pages. For them the call stays in registers.
#[inline(always)]
pub(super) fn observe(
    function: &Function,
    kind: Kind,
    arguments: Arguments,
    invoke: impl Fn(*const (), Arguments) -> isize,
) -> isize {
    let mut call = call::decode(kind, arguments);
    let is_break = (Kind::BRK | Kind::SBRK).contains(kind);
    if event::wanted(kind) || is_known(Known::of(&call)) || function.has_neighbour() || is_break {
        event::unusual();
        return observe_fully(function, kind, call::encode(kind, &call), &invoke);
    }
    deferred::begin_call();
    let release = announce(kind, &call, 0);
    call.result = invoke(function.hook.previous(), call::encode(kind, &call));
    release.end();
    report_mapped(kind, &call, 0);
    call.result
}

#[inline(never)]
fn observe_fully(
    function: &Function,
    kind: Kind,
    arguments: Arguments,
    invoke: &dyn Fn(*const (), Arguments) -> isize,
) -> isize {
    let mut call = call::decode(kind, arguments);
    let known = Known::of(&call);
    if !event::wanted(kind | Kind::PAGES) || is_known(known) {
        return function.pass_on(known, |target| invoke(target, arguments));
    }
    let is_break = (Kind::BRK | Kind::SBRK).contains(kind);
    let old_break = if is_break { others::kernel_break() } else { 0 };

    deferred::begin_call();
    let release = announce_any(&call, old_break);
    event::send_call(&mut call, Phase::BeforeCall);
    let changed = call::encode(kind, &call);
    let second_release = match changed == arguments {
        true => Release::NONE,
        false => announce_any(&call, old_break),
    };

    if !call.flags.contains(Flags::DONE) {
        let make = || function.pass_on(Known::of(&call), |target| invoke(target, changed));
        let result = Call::hooked(kind).measure(Key::PerfCounter.is_on(), make);
        call.supply_result(result, if result == -1 { errno::get() } else { 0 });
    } else if call.result == -1 {
        errno::set(call.error);
    }
    let may_release = release.is_announced() || !event::wanted(Kind::VM_UNMAPPED);
    second_release.end();
    release.end();

    report_mapped(kind, &call, old_break);
    event::send_call(&mut call, Phase::AfterCall);
    if may_release {
        deferred::end_call();
    }
    call.result
}

#[inline(always)]
fn announce(kind: Kind, call: &Event, old_break: usize) -> Release {
    if !event::wanted(Kind::VM_UNMAPPED) {
        return Release::NONE;
    }
    let Releases { source, target } = effects::before(kind, call, old_break);
    let (range, flags) = match (source.0.is_empty(), target.is_empty()) {
        (true, true) => return Release::NONE,
        (false, true) => source,
        (true, false) => (target, Flags::NONE),
        (false, false) => {
            let release = Release::begin(pages::hull(source.0.clone(), target.clone()));
            send_released(source.0, kind, source.1);
            send_released(target, kind, Flags::NONE);
            return release;
        }
    };
    let (start, end) = (range.start, range.end);
    let make = move || Event::of_pages(Kind::VM_UNMAPPED, start..end, kind).with(flags);
    Release::announce(Kind::VM_UNMAPPED, range, make)
}

#[inline(never)]
fn announce_any(call: &Event, old_break: usize) -> Release {
    announce(call.kind, call, old_break)
}

#[inline(always)]
fn report_mapped(kind: Kind, call: &Event, old_break: usize) {
    if kind == Kind::SHMAT && call.result != -1 && event::wanted(Kind::VM_UNMAPPED) {
        segments::note(call.result.cast_unsigned(), call.descriptor);
    }
    if call.result != -1 && event::wanted(Kind::VM_MAPPED) {
        let mapped = effects::after(kind, call, old_break);
        if !mapped.is_empty() {
            event::send(Kind::VM_MAPPED, || {
                Event::of_pages(Kind::VM_MAPPED, mapped.clone(), kind)
            });
        }
    }
}

/// Sends one of several `VM_UNMAPPED` events of a call, unless `range` is empty.
#[inline(never)]
pub(super) fn send_released(range: Range<usize>, cause: Kind, flags: Flags) {
    if !range.is_empty() {
        let make = || Event::of_pages(Kind::VM_UNMAPPED, range.clone(), cause).with(flags);
        event::send(Kind::VM_UNMAPPED, make);
    }
}
